// A context owns its dialects, so the registry lives in a dialect with no ops.

#include "tenon/Registry/Registry.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectRegistry.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;

namespace {
class RegistryDialect : public Dialect {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(RegistryDialect)

  explicit RegistryDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context,
                TypeID::get<RegistryDialect>()) {
    context->getOrLoadDialect<nn::NNDialect>()->inferCustomShapes =
        [this](Operation *op, nn::ShapeContext &shapes) {
          return inferCustomShapes(cast<nn::CustomOp>(op), shapes);
        };
  }

  static constexpr StringLiteral getDialectNamespace() { return "tenon"; }

  Registry registry;

private:
  LogicalResult inferCustomShapes(nn::CustomOp op,
                                  nn::ShapeContext &shapes) const {
    CustomOpRule wanted{op.getDomain().str(), op.getOpType().str()};
    if (const auto *row = registry.customOps.find(wanted.key()))
      return row->entry.inferShapes(op, shapes);
    return shapes.fail("no shape rule is registered for the custom op '" +
                       wanted.key() + "'");
  }
};
} // namespace

std::string NodeParser::key() const {
  return format + ":" + domain + "::" + opType + "@" +
         std::to_string(sinceVersion);
}

std::string CustomOpRule::key() const { return domain + "::" + opType; }

Registry &Registry::get(MLIRContext *context) {
  return context->getOrLoadDialect<RegistryDialect>()->registry;
}

void Registry::addDependency(DialectRegistry &dialects) {
  dialects.insert<RegistryDialect>();
}

void Registry::addInitializer(DialectRegistry &dialects,
                              void (*populate)(Registry &)) {
  struct Initializer : DialectExtension<Initializer, RegistryDialect> {
    void apply(MLIRContext *, RegistryDialect *dialect) const override {
      populate(dialect->registry);
    }
    void (*populate)(Registry &) = nullptr;
  };
  auto initializer = std::make_unique<Initializer>();
  initializer->populate = populate;
  addDependency(dialects);
  dialects.addExtension(
      TypeID::getFromOpaquePointer(reinterpret_cast<const void *>(populate)),
      std::move(initializer));
}

const NodeParser *Registry::findNodeParser(StringRef format, StringRef domain,
                                           StringRef opType,
                                           int64_t version) const {
  const NodeParser *best = nullptr;
  for (const auto &row : nodeParsers.getRows()) {
    const NodeParser &parser = row.entry;
    if (parser.opType == opType && parser.domain == domain &&
        parser.format == format && parser.sinceVersion <= version &&
        (!best || parser.sinceVersion >= best->sinceVersion))
      best = &parser;
  }
  return best;
}

void Registry::removeOwner(StringRef owner) {
  modelParsers.removeOwner(owner);
  nodeParsers.removeOwner(owner);
  customOps.removeOwner(owner);
  fusions.removeOwner(owner);
}

void tenon::recordFusion(Operation *op, StringRef name, int64_t times) {
  auto module = dyn_cast<ModuleOp>(op);
  if (!module)
    module = op->getParentOfType<ModuleOp>();
  NamedAttrList counts(module->getAttrOfType<DictionaryAttr>(fusionsAttrName));
  if (auto before = dyn_cast_or_null<IntegerAttr>(counts.get(name)))
    times += before.getInt();
  counts.set(name, Builder(op).getI64IntegerAttr(times));
  module->setAttr(fusionsAttrName, counts.getDictionary(op->getContext()));
}
