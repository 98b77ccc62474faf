// Describes each op as a source node, so that the importer which all formats
// share can cut and specialise the graph. A node is parsed by copying its op.

#include "Reimport.h"

#include "StatePairs.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/NN/State.h"
#include "tenon/Dialect/NN/Substitution.h"
#include "tenon/Frontend/Overridable.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/ScopeExit.h"

using namespace tenon;
using nn::Extent;

/// The owner of the registry's entries for a stored graph.
constexpr StringLiteral owner = "the stored graph";

/// A custom op that no plugin defines keeps the types that it was stored with.
static void addMissingShapeRules(ModuleOp module) {
  Registry &registry = Registry::get(module.getContext());
  module.walk([&](nn::CustomOp op) {
    if (registry.findCustomOp(op.getDomain(), op.getOpType()))
      return;
    auto keep = [](Operation *custom, nn::ShapeContext &shapes) {
      for (Type type : custom->getResultTypes())
        shapes.keepResult(type);
      return success();
    };
    registry.customOps.add({op.getDomain().str(), op.getOpType().str(), keep},
                           owner);
  });
}

namespace {
class Reimporter {
public:
  Reimporter(ModuleOp stored, const ImportRequest &request)
      : stored(stored), request(request),
        main(stored.lookupSymbol<func::FuncOp>(nn::mainFunctionName)) {}

  OwningOpRef<ModuleOp> run();

private:
  StringRef claimName(StringRef wanted);
  void describeSignature();
  void keepStates();
  void describeOp(Operation &op);
  LogicalResult copyOp(Node &node);
  void learnSymbols(Type before, Type after);
  void learnFormulas(Type before, Type after);
  LogicalResult finish(ModuleOp module);

  ModuleOp stored;
  ImportRequest request;
  func::FuncOp main;
  SourceGraph graph{"tenon"};
  llvm::StringSet<> taken{""};
  DenseMap<Value, StringRef> names;
  /// The op of each node. A pass-through to an output has none.
  SmallVector<Operation *> ops;
  /// An op with effects writes a made-up tensor, which orders it before those
  /// that may use its symbols, and keeps it in a graph that is not cut.
  SmallVector<StringRef> effects;
  StringRef latestBinding;
  /// What the new inputs make of each stored symbol, and of whole formulas
  /// where an inner tensor has become an input.
  nn::Substitution substitution;
  Block *target = nullptr;
};
} // namespace

StringRef Reimporter::claimName(StringRef wanted) {
  std::string name = wanted.str();
  while (taken.contains(name))
    name = joinText(wanted.str(), "#", taken.size(), name.size());
  return taken.insert(name).first->getKey();
}

static StringRef getPortName(Attribute name) {
  auto text = dyn_cast_or_null<StringAttr>(name);
  return text ? text.getValue() : "";
}

static DeclaredTensor declare(StringRef name, Type type) {
  std::vector<Dimension> shape;
  for (const Extent &extent : nn::getShape(type))
    shape.push_back(
        {extent.getStatic(), extent.getSymbol().value_or("").str()});
  return {name, nn::getDTypeName(getElementTypeOrSelf(type)), shape};
}

/// Also names the several outputs of a custom op that is all of its node.
static StringRef getResultName(OpResult result) {
  Operation *op = result.getOwner();
  SmallVector<Origin> origins = getOrigins(op->getLoc());
  if (isa<nn::CustomOp>(op) && origins.size() == 1 &&
      origins[0].outputs.size() == op->getNumResults() &&
      llvm::none_of(op->getUsers(), [&](Operation *user) {
        return user->getLoc() == op->getLoc();
      }))
    return origins[0].outputs[result.getResultNumber()];
  return getTensorName(result);
}

void Reimporter::describeSignature() {
  for (BlockArgument input : main.getArguments()) {
    names[input] = claimName(
        getPortName(main.getArgAttr(input.getArgNumber(), nn::nameAttrName)));
    StringRef name = names[input];
    ElementsAttr value = findDefault(stored, name);
    (value ? graph.overridable : graph.inputs)
        .push_back(declare(name, input.getType()));
    if (!value)
      continue;
    graph.constants.push_back({name, [value] { return value; }});
    if (!request.foldsInitializers && !request.editGraph)
      request.overridable.push_back(name.str());
  }
  // The choice was made when the graph was stored.
  request.foldsInitializers = true;
  request.completeSignature = nullptr;
  for (OpOperand &output : main.front().back().getOpOperands()) {
    StringRef name = getPortName(
        main.getResultAttr(output.getOperandNumber(), nn::nameAttrName));
    graph.outputs.push_back(name);
    if (taken.insert(name).second)
      names.try_emplace(output.get(), name);
  }
  // Of the ops that stand for one node, the last computes its output.
  for (Operation &op : llvm::reverse(main.front()))
    for (OpResult result : op.getResults())
      if (!names.contains(result))
        names[result] = claimName(getResultName(result));
}

/// The importer takes stored states for inputs and outputs. They have to stay
/// in a graph that is cut, and to follow the new shapes of the other inputs.
void Reimporter::keepStates() {
  int64_t count = nn::countStates(main);
  if (!request.outputs.empty())
    for (StringRef name : ArrayRef(graph.outputs).take_back(count))
      request.outputs.push_back(name.str());
  llvm::StringMap<Dimension> changes;
  for (const InputShape &shape : request.inputShapes)
    for (const DeclaredTensor &input : graph.inputs)
      if (input.name == shape.name && input.shape)
        for (auto [old, now] : llvm::zip(*input.shape, shape.dimensions))
          if (!old.size && (now.size || !now.name.empty()))
            changes.try_emplace(old.name, now);
  for (DeclaredTensor &state : MutableArrayRef(graph.inputs).take_back(count))
    if (state.shape)
      for (Dimension &dimension : *state.shape)
        if (changes.contains(dimension.name))
          dimension = changes[dimension.name];
}

void Reimporter::describeOp(Operation &op) {
  if (auto constant = dyn_cast<nn::ConstantOp>(op))
    return graph.constants.push_back({names[constant], [constant]() mutable {
                                        return constant.getValue();
                                      }});
  SmallVector<Origin> origins = getOrigins(op.getLoc());
  SourceNode &node = graph.nodes.emplace_back(
      origins.empty() ? "" : origins[0].name,
      origins.empty() ? op.getName().stripDialect() : origins[0].type);
  ops.push_back(&op);
  for (Value operand : op.getOperands())
    node.inputs.push_back(names[operand]);
  for (Value result : op.getResults()) {
    node.outputs.push_back(names[result]);
    graph.hints.push_back(declare(names[result], result.getType()));
  }

  bool usesSymbols = false, hasEffects = !isMemoryEffectFree(&op);
  nn::walkUsedSymbols(&op, [&](StringRef) { usesSymbols = true; });
  if ((usesSymbols || hasEffects) && !latestBinding.empty())
    node.captures.push_back(latestBinding);
  if (!hasEffects)
    return;
  // `run-op` takes a node's outputs for real ones.
  if (isa<nn::CustomOp>(op) && !node.outputs.empty()) {
    if (request.outputs.empty())
      graph.checks.push_back(node.outputs.front());
    return;
  }
  node.outputs.push_back(effects.emplace_back(claimName("")));
  if (!isa<nn::RequireOp, nn::CustomOp>(op))
    latestBinding = effects.back();
}

//===----------------------------------------------------------------------===//
// Symbols
//===----------------------------------------------------------------------===//

void Reimporter::learnSymbols(Type before, Type after) {
  for (auto [old, now] : llvm::zip(nn::getShape(before), nn::getShape(after)))
    if (old.getSymbol())
      substitution.add(old, now);
}

void Reimporter::learnFormulas(Type before, Type after) {
  for (auto [old, now] : llvm::zip(nn::getShape(before), nn::getShape(after)))
    if (now.isStatic() && !substitution.apply(old).isStatic())
      substitution.add(old, now);
}

//===----------------------------------------------------------------------===//
// Copying
//===----------------------------------------------------------------------===//

LogicalResult Reimporter::copyOp(Node &node) {
  Operation *op = ops[node.getVersion()];
  SmallVector<Value> inputs = node.getInputs();
  if (!op)
    return node.setOutput(0, inputs.front());

  nn::GraphBuilder &within = node.getGraph();
  OpBuilder &builder = within.getBuilder();
  // A graph with state is imported twice.
  if (std::exchange(target, builder.getBlock()) != builder.getBlock())
    substitution = {};
  for (BlockArgument input : builder.getBlock()->getArguments())
    for (BlockArgument old : main.getArguments())
      if (names[old] == getTensorName(input))
        learnSymbols(old.getType(), input.getType());
  IRMapping mapping;
  for (auto [old, now] : llvm::zip_equal(op->getOperands(), inputs)) {
    learnSymbols(old.getType(), now.getType());
    mapping.map(old, now);
  }

  if (request.editGraph)
    for (auto [old, now] : llvm::zip_equal(op->getOperands(), inputs))
      learnFormulas(old.getType(), now.getType());

  // The stored passes relied on every static extent, so only symbols may vary.
  for (auto [index, now] : llvm::enumerate(inputs))
    if (Type old = op->getOperand(index).getType();
        substitution.apply(old) != now.getType())
      return node.error() << "'" << node.getInputName(index) << "' is "
                          << nn::describeType(now.getType())
                          << ", but the graph was stored for "
                          << nn::describeType(old);
  Operation *copy = builder.clone(*op, mapping);
  substitution.apply(copy);
  SmallVector<Value> outputs = copy->getResults();
  if (node.getNumOutputs() > outputs.size())
    outputs.push_back(within.scalar(0, builder.getI64Type()));
  return node.setOutputs(outputs);
}

/// Drops the made-up outputs, and adds what the importer knows nothing of.
LogicalResult Reimporter::finish(ModuleOp module) {
  auto copy = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  llvm::BitVector madeUp(copy.getNumResults());
  for (unsigned i = 0; i < madeUp.size(); ++i)
    madeUp[i] = llvm::is_contained(
        effects, getPortName(copy.getResultAttr(i, nn::nameAttrName)));
  copy.front().back().eraseOperands(madeUp);
  if (failed(copy.eraseResults(madeUp)))
    return failure();

  auto restoreParts = [&](ArrayAttr ports, ArrayAttr oldPorts) {
    auto getName = [](Attribute port) {
      return cast<DictionaryAttr>(port).get(nn::nameAttrName);
    };
    SmallVector<Attribute> list;
    if (ports)
      llvm::append_range(list, ports);
    for (Attribute &port : list)
      for (Attribute old :
           oldPorts ? oldPorts.getValue() : ArrayRef<Attribute>())
        if (getName(old) == getName(port) &&
            cast<DictionaryAttr>(old).size() > 1)
          port = old;
    return list;
  };
  copy.setAllArgAttrs(
      restoreParts(copy.getArgAttrsAttr(), main.getArgAttrsAttr()));
  copy.setAllResultAttrs(
      restoreParts(copy.getResAttrsAttr(), main.getResAttrsAttr()));
  moveStatesLast(copy);

  // Only the bodies that are still run come along.
  llvm::SetVector<Operation *> functions;
  functions.insert(copy);
  for (size_t i = 0; i < functions.size(); ++i)
    functions[i]->walk([&](Operation *op) {
      for (NamedAttribute attribute : op->getAttrDictionary())
        if (auto body = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
          if (Operation *found = stored.lookupSymbol(body))
            functions.insert(found);
    });
  for (auto body : llvm::make_early_inc_range(stored.getOps<func::FuncOp>()))
    if (functions.contains(body)) {
      substitution.apply(body);
      body->moveBefore(module.getBody(), module.getBody()->end());
    }
  module->setDiscardableAttrs(stored->getDiscardableAttrDictionary());
  return success();
}

OwningOpRef<ModuleOp> Reimporter::run() {
  if (request.editGraph)
    nn::exposeStates(main);
  describeSignature();
  keepStates();
  for (Operation &op : main.front().without_terminator())
    describeOp(op);
  llvm::StringSet<> defined;
  for (StringRef name : llvm::make_second_range(names))
    defined.insert(name);
  for (auto [name, value] :
       llvm::zip_equal(graph.outputs, main.front().back().getOperands()))
    if (defined.insert(name).second) {
      graph.nodes.push_back({name, "output", "", 1, {names[value]}, {name}});
      graph.hints.push_back(declare(name, value.getType()));
      ops.push_back(nullptr);
    }
  llvm::append_range(graph.outputs, effects);

  Registry &registry = Registry::get(stored.getContext());
  auto forget =
      llvm::make_scope_exit([&] { registry.nodeParsers.removeOwner(owner); });
  llvm::StringSet<> types;
  for (auto [index, node] : llvm::enumerate(graph.nodes)) {
    // The version is free to say which op the node stands for.
    node.version = static_cast<int64_t>(index);
    node.readAttributes = [](Node::Description &) { return Result<>(); };
    if (types.insert(node.opType).second)
      registry.nodeParsers.add({"tenon", "", node.opType.str(), 0,
                                [this](Node &read) { return copyOp(read); }},
                               owner);
  }
  OwningOpRef<ModuleOp> module =
      importGraph(*stored.getContext(), graph, request);
  if (!module || failed(finish(*module)))
    return {};
  return module;
}

OwningOpRef<ModuleOp> tenon::reimport(OwningOpRef<ModuleOp> stored,
                                      const ImportRequest &request) {
  addMissingShapeRules(*stored);
  if (nn::countStates(
          stored->lookupSymbol<func::FuncOp>(nn::mainFunctionName)) &&
      (asksForStates(request) || request.dropsStates)) {
    emitError(stored->getLoc()) << "--state does not apply: the graph was "
                                   "stored with its state; compile its source";
    return {};
  }
  if (!asksForStates(request) && request.inputShapes.empty() &&
      request.frozenInputs.empty() && request.outputs.empty() &&
      request.overridable.empty() && !request.foldsInitializers &&
      !request.editGraph)
    return stored;
  return Reimporter(*stored, request).run();
}
