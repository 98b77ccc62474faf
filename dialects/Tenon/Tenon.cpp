// Verifies the attributes that passes share.

#include "tenon/Dialect/Tenon/Tenon.h"

#include "mlir/IR/BuiltinOps.h"

using namespace tenon;

#include "tenon/Dialect/Tenon/TenonDialect.cpp.inc"

void TenonDialect::initialize() {}

static bool isCounts(Attribute value) {
  auto counts = dyn_cast<DictionaryAttr>(value);
  return counts && llvm::all_of(counts, [](NamedAttribute entry) {
           auto count = dyn_cast<IntegerAttr>(entry.getValue());
           return count && count.getType().isSignlessInteger(64) &&
                  count.getInt() >= 0;
         });
}

static bool isListOf(Attribute value, function_ref<bool(Attribute)> isItem) {
  auto list = dyn_cast<ArrayAttr>(value);
  return list && llvm::all_of(list, isItem);
}

static bool isPort(Attribute value) {
  auto fields = dyn_cast<ArrayAttr>(value);
  return fields && !fields.empty() && isa<StringAttr>(fields[0]) &&
         (fields.size() == 1 ||
          (fields.size() == 2 && isa<TypeAttr>(fields[1])));
}

static bool isSignature(Attribute value) {
  auto isPorts = [](Attribute ports) { return isListOf(ports, isPort); };
  return isListOf(value, isPorts) && cast<ArrayAttr>(value).size() == 2;
}

static bool isShare(Attribute value) {
  auto share = dyn_cast<FloatAttr>(value);
  return share && !(share.getValueAsDouble() < 0);
}

static bool isSample(Attribute value) {
  return isListOf(value, llvm::IsaPred<ElementsAttr>);
}

static bool isInitializers(Attribute value) {
  return isListOf(value, [](Attribute item) {
    auto entry = dyn_cast<DictionaryAttr>(item);
    return entry && entry.getAs<StringAttr>("name") &&
           entry.getAs<StringAttr>("dtype") &&
           (!entry.contains("shape") ||
            isListOf(entry.get("shape"),
                     llvm::IsaPred<IntegerAttr, StringAttr>)) &&
           (!entry.contains("value") ||
            isa<DenseIntOrFPElementsAttr, DenseResourceElementsAttr>(
                entry.get("value")));
  });
}

static bool isUnit(Attribute value) { return isa<UnitAttr>(value); }

LogicalResult TenonDialect::verifyOperationAttribute(Operation *op,
                                                     NamedAttribute attribute) {
  struct Rule {
    StringLiteral name;
    bool isOfModule;
    bool (*isValid)(Attribute);
    StringLiteral requirement;
  };
  static constexpr Rule rules[] = {
      {FusionCounts::getNameStr(), true, isCounts, "be a dictionary of counts"},
      {OpCounts::getNameStr(), true, isCounts, "be a dictionary of counts"},
      {ReportFusionsMark::getNameStr(), true, isUnit, "have no value"},
      {KeptPorts::getNameStr(), true, isSignature,
       "list the inputs and the outputs"},
      {DeclaredTolerance::getNameStr(), true, isShare,
       "be a float that is not negative"},
      {ReproducerSample::getNameStr(), true, isSample, "be a list of tensors"},
      {OverridableList::getNameStr(), true, isInitializers,
       "be a list of initializers"},
      {AffineMark::getNameStr(), false, isUnit, "have no value"}};

  for (const Rule &rule : rules) {
    if (attribute.getName() != rule.name)
      continue;
    if (isa<ModuleOp>(op) != rule.isOfModule)
      return emitError(op->getLoc())
             << "'" << rule.name << "' must be on "
             << (rule.isOfModule ? "a module" : "an op of a graph")
             << ", but is on '" << op->getName() << "'";
    if (!rule.isValid(attribute.getValue()))
      return emitError(op->getLoc())
             << "'" << rule.name << "' must " << rule.requirement;
  }
  return success();
}
