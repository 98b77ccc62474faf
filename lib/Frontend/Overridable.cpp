// Chooses the initializers that a run may override, and carries their defaults
// from the importer to the compiled file.

#include "tenon/Frontend/Overridable.h"

#include "Ports.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Dialect/Tenon/Tenon.h"
#include "tenon/Format/ModelSignature.h"

using namespace tenon;

//===----------------------------------------------------------------------===//
// The module's list
//===----------------------------------------------------------------------===//

/// Constants with the same bytes share a resource, which packing frees after
/// the last op that reads it. So a default gets its own.
static ElementsAttr detach(ElementsAttr value) {
  if (!isa<DenseResourceElementsAttr>(value))
    return value;
  return DenseResourceElementsAttr::get(
      value.getShapedType(), "default",
      HeapAsmResourceBlob::allocateAndCopyInferAlign(nn::getBytes(value)));
}

void tenon::recordOverridable(ModuleOp module,
                              ArrayRef<OverridableInitializer> initializers) {
  Builder builder(module);
  SmallVector<Attribute> entries;
  for (const auto &[declared, value] : initializers) {
    NamedAttrList entry;
    entry.set("name", builder.getStringAttr(declared->name));
    entry.set("dtype", builder.getStringAttr(declared->dtype));
    if (declared->shape) {
      SmallVector<Attribute> shape;
      for (const auto &[size, name] : *declared->shape)
        shape.push_back(size ? Attribute(builder.getI64IntegerAttr(*size))
                             : builder.getStringAttr(name));
      entry.set("shape", builder.getArrayAttr(shape));
    }
    if (value)
      entry.set("value", detach(value));
    entries.push_back(entry.getDictionary(module.getContext()));
  }
  if (!entries.empty())
    module->setAttr(OverridableList::getNameStr(),
                    builder.getArrayAttr(entries));
}

static SmallVector<DictionaryAttr> getEntries(ModuleOp module) {
  auto list = module->getAttrOfType<ArrayAttr>(OverridableList::getNameStr());
  return list ? llvm::to_vector(list.getAsRange<DictionaryAttr>())
              : SmallVector<DictionaryAttr>();
}

ElementsAttr tenon::findDefault(ModuleOp module, StringRef name) {
  for (DictionaryAttr entry : getEntries(module))
    if (entry.getAs<StringAttr>("name") == name)
      return entry.getAs<ElementsAttr>("value");
  return {};
}

static DeclaredTensor readEntry(DictionaryAttr entry) {
  DeclaredTensor declared{entry.getAs<StringAttr>("name"),
                          entry.getAs<StringAttr>("dtype").str()};
  auto extents = entry.getAs<ArrayAttr>("shape");
  if (!extents)
    return declared;
  std::vector<Dimension> &shape = declared.shape.emplace();
  for (Attribute extent : extents)
    if (auto size = dyn_cast<IntegerAttr>(extent))
      shape.push_back({size.getValue().getSExtValue()});
    else
      shape.push_back({std::nullopt, cast<StringAttr>(extent).str()});
  return declared;
}

void tenon::readOverridable(ModuleOp module, CompiledModel &model) {
  // A stored graph may since have been given other inputs.
  for (TensorSignature &input : llvm::reverse(model.inputs)) {
    ElementsAttr value = findDefault(module, input.name);
    if (!value || nn::getDTypeName(value.getElementType()) != input.dtype)
      break;
    std::vector<int64_t> shape = value.getShapedType().getShape();
    if (!fitsShape(input, shape))
      break;
    ArrayRef<char> bytes = nn::getBytes(value);
    input.defaultValue = {shape, {bytes.data(), bytes.size()}};
  }
  ArrayRef required =
      ArrayRef(model.inputs).take_front(countRequired(model.inputs));
  for (DictionaryAttr entry : getEntries(module)) {
    TensorSignature port = getPorts(readEntry(entry)).back();
    if (llvm::none_of(required, [&](const TensorSignature &input) {
          return input.name == port.name;
        }))
      model.overridable.push_back(std::move(port));
  }
}

//===----------------------------------------------------------------------===//
// The choice
//===----------------------------------------------------------------------===//

// Many exporters list every weight as an input. An argument cannot be folded or
// packed ahead of time, so a list past either limit is taken for such a one.
constexpr size_t mostInitializers = 16;
constexpr int64_t mostElements = 1024;

static bool areFewAndSmall(const SourceGraph &graph) {
  if (graph.overridable.size() > mostInitializers)
    return false;
  int64_t elements = 0;
  for (const SourceConstant &constant : graph.constants) {
    if (llvm::none_of(graph.overridable, [&](const DeclaredTensor &declared) {
          return declared.name == constant.name;
        }))
      continue;
    Result<ElementsAttr> value = constant.read();
    if (!value)
      return false;
    elements += value->getNumElements();
    if (elements > mostElements)
      return false;
  }
  return true;
}

/// The weights of convolutions, and the operands of quantized ops, that depend
/// on an argument. The tuned kernels need them as constants.
static int64_t countLateWeights(ModuleOp module) {
  DenseSet<Value> late;
  auto isLate = [&](Value value) {
    return isa<BlockArgument>(value) || late.contains(value);
  };
  int64_t count = 0;
  module.walk([&](Operation *op) {
    if (auto conv = dyn_cast<nn::ConvOp>(op))
      count += isLate(conv.getWeights());
    else if (op->getName().getDialectNamespace() == "qnn")
      count += llvm::count_if(op->getOperands(), isLate);
    if (llvm::any_of(op->getOperands(), isLate))
      late.insert_range(op->getResults());
  });
  return count;
}

namespace {
/// What is known of a graph at compile time.
struct Knowledge {
  explicit Knowledge(ModuleOp module) : lateWeights(countLateWeights(module)) {
    module.walk([&](nn::BindOp) { ++lateExtents; });
    auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
    for (Type type : main.getResultTypes())
      outputs.emplace_back(cast<ShapedType>(type).getShape());
  }
  bool operator==(const Knowledge &) const = default;

  int64_t lateWeights, lateExtents = 0;
  std::vector<std::vector<int64_t>> outputs;
};
} // namespace

std::vector<std::string> tenon::chooseOverridable(const SourceGraph &graph,
                                                  TrialImport import) {
  if (graph.overridable.empty() || !areFewAndSmall(graph))
    return {};
  auto learn = [&](ArrayRef<std::string> names) {
    OwningOpRef<ModuleOp> module = import(names);
    return module ? std::optional(Knowledge(*module)) : std::nullopt;
  };
  std::optional<Knowledge> folded = learn({});
  if (!folded)
    return {};
  std::vector<std::string> chosen;
  for (const DeclaredTensor &declared : graph.overridable) {
    chosen.push_back(declared.name.str());
    std::optional<Knowledge> known = learn(chosen);
    // The model lists its weights after all.
    if (known && known->lateWeights > folded->lateWeights)
      return {};
    if (known != folded)
      chosen.pop_back();
  }
  return chosen;
}
