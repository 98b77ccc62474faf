// A context owns its dialects, so the registry lives in a dialect with no ops.

#include "tenon/Registry/Registry.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectRegistry.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Emitter.h"
#include "tenon/Registry/Node.h"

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

  static constexpr StringLiteral getDialectNamespace() {
    return "tenon_registry";
  }

  Registry registry;

private:
  LogicalResult inferCustomShapes(nn::CustomOp op,
                                  nn::ShapeContext &shapes) const {
    if (const auto *rule =
            registry.findCustomOp(op.getDomain(), op.getOpType()))
      return rule->inferShapes(op, shapes);
    return shapes.fail("no shape rule is registered for the custom op '" +
                       op.getDomain() + "::" + op.getOpType() + "'");
  }
};
} // namespace

std::string NodeParser::key() const {
  return format + ":" + domain + "::" + opType + "@" +
         std::to_string(sinceVersion);
}

std::string CustomOpRule::key() const { return domain + "::" + opType; }

Registry::Registry() = default;
Registry::Registry(Registry &&) noexcept = default;
Registry::~Registry() = default;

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

/// Passes all of a node on to the custom op of the same name.
static LogicalResult parseAsCustomOp(Node &node) {
  size_t count = node.getNumInputs();
  while (count > 0 && !node.hasInput(count - 1))
    --count;
  SmallVector<Value> inputs;
  for (size_t i = 0; i < count; ++i)
    inputs.push_back(node.getInput(i));
  nn::GraphBuilder &graph = node.getGraph();
  Operation *op = graph.createOp(
      "custom", inputs,
      {graph.stringAttr("domain", node.getDomain()),
       graph.stringAttr("op_type", node.getOpType()),
       graph.getBuilder().getNamedAttr("parameters", node.getAttributes())},
      node.getNumOutputs());
  if (!op)
    return failure();
  for (OpResult result : op->getResults())
    (void)node.setOutput(result.getResultNumber(), result);
  return success();
}

const NodeParser *Registry::findNodeParser(StringRef format, StringRef domain,
                                           StringRef opType,
                                           int64_t version) const {
  auto findBest = [&] {
    const NodeParser *best = nullptr;
    std::pair<bool, int64_t> bestRank{false, INT64_MIN};
    for (const auto &[parser, key, owner] : nodeParsers.getRows()) {
      if (parser.opType != opType || parser.domain != domain ||
          parser.format != format || parser.sinceVersion > version)
        continue;
      std::pair rank{owner != builtinOwner, parser.sinceVersion};
      if (rank >= bestRank)
        std::tie(best, bestRank) = std::pair(&parser, rank);
    }
    return best;
  };
  const NodeParser *best = findBest();
  // The search for the custom op may also find a parser.
  bool isCustomOp = !best && findCustomOp(domain, opType);
  if (!best)
    best = findBest();
  if (best)
    return best->parse ? best : nullptr;
  static const NodeParser asCustomOp{.parse = parseAsCustomOp};
  // A parser for later versions says that this one is not understood.
  bool hasLaterParser = llvm::any_of(nodeParsers.getRows(), [&](auto &row) {
    return row.entry.opType == opType && row.entry.domain == domain &&
           row.entry.format == format;
  });
  return isCustomOp && !hasLaterParser ? &asCustomOp : nullptr;
}

const CustomOpRule *Registry::findCustomOp(StringRef domain,
                                           StringRef opType) const {
  std::string key = CustomOpRule{domain.str(), opType.str()}.key();
  if (searchForOp && !customOps.find(key))
    searchForOp(opType);
  const auto *row = customOps.find(key);
  return row ? &row->entry : nullptr;
}

void Registry::removeOwner(StringRef owner) {
  modelParsers.removeOwner(owner);
  nodeParsers.removeOwner(owner);
  customOps.removeOwner(owner);
  fusions.removeOwner(owner);
  passes.removeOwner(owner);
  schedule.removeOwner(owner);
  cpuEmitters.removeOwner(owner);
  gpuEmitters.removeOwner(owner);
  backends.removeOwner(owner);
  plugins.removeOwner(owner);
}
