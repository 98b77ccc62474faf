// Builds branches and loops.
//
// A body is built as a function that uses values from around the op freely.
// Afterwards those values become its arguments.

#include "tenon/Dialect/NN/ControlFlow.h"

#include "mlir/IR/IRMapping.h"
#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

using namespace tenon;
using namespace tenon::nn;

namespace {
/// The functions and symbols of one op under construction. Unless the op is
/// finished, its functions, and those of the ops in them, are erased.
class Construction {
public:
  explicit Construction(GraphBuilder &graph)
      : graph(graph), builder(graph.getBuilder()),
        module(builder.getInsertionBlock()
                   ->getParentOp()
                   ->getParentOfType<ModuleOp>()),
        lastBefore(&module.getBody()->back()) {}
  ~Construction() { discard(); }
  Construction(const Construction &) = delete;
  Construction &operator=(const Construction &) = delete;

  /// Builds a function that returns what `body` gives. Null after an error.
  func::FuncOp
  addBody(StringRef role, TypeRange arguments,
          function_ref<FailureOr<SmallVector<Value>>(ValueRange)> body);
  void discard();

  Extent addSymbol();
  /// Whether `extent` means nothing outside the bodies, or changes within them.
  bool isLocal(const Extent &extent) const;
  ArrayAttr getSymbols() const { return builder.getArrayAttr(symbols); }

  /// Makes arguments of the outer values that the bodies use, and returns them.
  SmallVector<Value> capture();
  FailureOr<SmallVector<Value>> finish(Operation *op);

private:
  GraphBuilder &graph;
  OpBuilder &builder;
  ModuleOp module;
  /// Null once the op is finished.
  Operation *lastBefore;
  SmallVector<func::FuncOp, 2> bodies;
  SmallVector<Attribute> symbols;
  llvm::StringSet<> localSymbols;
};
} // namespace

func::FuncOp Construction::addBody(
    StringRef role, TypeRange arguments,
    function_ref<FailureOr<SmallVector<Value>>(ValueRange)> body) {
  std::string name = (role + "_" + graph.makeName()).str();
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(module.getBody());
  auto function = builder.create<func::FuncOp>(
      graph.getLoc(), name, builder.getFunctionType(arguments, {}));
  function.setPrivate();
  builder.setInsertionPointToStart(function.addEntryBlock());
  FailureOr<SmallVector<Value>> results = body(function.getArguments());
  if (failed(results) || llvm::is_contained(*results, Value()))
    return {};
  builder.setInsertionPointToEnd(&function.front());
  builder.create<func::ReturnOp>(graph.getLoc(), *results);
  function.setType(
      builder.getFunctionType(arguments, ValueRange(*results).getTypes()));
  for (Operation &op : function.getOps())
    localSymbols.insert_range(getBoundSymbols(&op));
  bodies.push_back(function);
  return function;
}

void Construction::discard() {
  // A nested body comes after the one whose values it may use.
  while (lastBefore && &module.getBody()->back() != lastBefore)
    module.getBody()->back().erase();
  bodies.clear();
}

Extent Construction::addSymbol() {
  std::string name = graph.makeName();
  symbols.push_back(builder.getStringAttr(name));
  localSymbols.insert(name);
  return Extent::symbol(name);
}

bool Construction::isLocal(const Extent &extent) const {
  bool found = false;
  extent.walkSymbols(
      [&](StringRef name) { found |= localSymbols.contains(name); });
  return found;
}

static bool isConstant(Value value) {
  return getConstant(value) || value.getDefiningOp<ExtentsOp>();
}

/// Copies a constant, with the reshapes after it.
static Value copyConstant(OpBuilder &builder, Value value) {
  IRMapping mapping;
  for (Value operand : value.getDefiningOp()->getOperands())
    mapping.map(operand, copyConstant(builder, operand));
  return builder.clone(*value.getDefiningOp(), mapping)->getResult(0);
}

void nn::sinkConstants(Operation *op) {
  OperandRange captures = getCaptures(op);
  for (func::FuncOp body : getBodies(op)) {
    auto builder = OpBuilder::atBlockBegin(&body.front());
    for (auto [capture, argument] :
         llvm::zip(captures, body.getArguments().take_back(captures.size())))
      if (!argument.use_empty() && isConstant(capture))
        argument.replaceAllUsesWith(copyConstant(builder, capture));
  }
}

SmallVector<Value> Construction::capture() {
  SetVector<Value> captures;
  SmallVector<SmallVector<OpOperand *>, 2> uses(bodies.size());
  for (auto [body, outerUses] : llvm::zip(bodies, uses)) {
    for (Operation &op : body.getOps())
      for (OpOperand &use : op.getOpOperands())
        if (use.get().getParentBlock() != &body.front())
          outerUses.push_back(&use);
    for (OpOperand *use : outerUses)
      if (!isConstant(use->get()))
        captures.insert(use->get());
  }

  for (auto [body, outerUses] : llvm::zip(bodies, uses)) {
    Block &block = body.front();
    DenseMap<Value, Value> inner;
    for (Value value : captures)
      inner[value] = block.addArgument(value.getType(), value.getLoc());
    auto atStart = OpBuilder::atBlockBegin(&block);
    for (OpOperand *use : outerUses) {
      Value &copy = inner[use->get()];
      if (!copy)
        copy = copyConstant(atStart, use->get());
      use->set(copy);
    }
    body.setType(builder.getFunctionType(block.getArgumentTypes(),
                                         body.getResultTypes()));
  }
  return captures.takeVector();
}

FailureOr<SmallVector<Value>> Construction::finish(Operation *op) {
  if (failed(inferResultTypes(op))) {
    op->erase();
    return failure();
  }
  lastBefore = nullptr;
  return SmallVector<Value>(op->getResults());
}

/// Fails with an error unless the two have one element type and rank.
static LogicalResult requireAlike(GraphBuilder &graph, Type first, Type second,
                                  const Twine &what, StringRef firstPlace,
                                  StringRef secondPlace) {
  if (hasKnownShape(first) && hasKnownShape(second) &&
      getElementTypeOrSelf(first) == getElementTypeOrSelf(second) &&
      getShape(first).size() == getShape(second).size())
    return success();
  return emitNodeError(graph.getLoc())
         << what.str() << " must have one type and rank, but is "
         << describeType(first) << " " << firstPlace << " and "
         << describeType(second) << " " << secondPlace;
}

FailureOr<SmallVector<Value>> nn::buildIf(GraphBuilder &graph, Value condition,
                                          BranchBody thenBody,
                                          BranchBody elseBody) {
  condition = graph.reshape(condition, {});
  if (!condition)
    return failure();
  Construction construction(graph);
  func::FuncOp first =
      construction.addBody("then", {}, [&](auto) { return thenBody(graph); });
  if (!first)
    return failure();
  func::FuncOp second =
      construction.addBody("else", {}, [&](auto) { return elseBody(graph); });
  if (!second)
    return failure();
  if (first.getNumResults() != second.getNumResults())
    return emitNodeError(graph.getLoc())
           << "the branches must have as many results as each other, but have "
           << first.getNumResults() << " and " << second.getNumResults();

  SmallVector<Type> types;
  for (auto [i, one, other] :
       llvm::enumerate(first.getResultTypes(), second.getResultTypes())) {
    if (failed(requireAlike(graph, one, other, "result " + Twine(i),
                            "in one branch", "in the other")))
      return failure();
    Shape shape = getShape(one);
    for (auto [extent, otherExtent] : llvm::zip(shape, getShape(other)))
      if (extent != otherExtent)
        extent = construction.addSymbol();
    types.push_back(getTensorType(shape, getElementTypeOrSelf(one)));
  }
  SmallVector<Value> captures = construction.capture();
  return construction.finish(graph.getBuilder().create<IfOp>(
      graph.getLoc(), types, condition, captures, first.getName(),
      second.getName(), construction.getSymbols()));
}

static bool isAlwaysTrue(Value condition) {
  std::optional<Shape> values = getSymbolicValues(condition);
  return values && *values == Shape{1};
}

FailureOr<SmallVector<Value>> nn::buildLoop(GraphBuilder &graph,
                                            Value tripCount, Value condition,
                                            ArrayRef<Value> initial,
                                            LoopBody body) {
  OpBuilder &builder = graph.getBuilder();
  auto asCondition = [&](Value value) {
    return value ? graph.reshape(value, {})
                 : graph.scalar(1, builder.getI1Type());
  };
  tripCount =
      graph.reshape(tripCount ? graph.cast(tripCount, builder.getI64Type())
                              : graph.extents({INT64_MAX}),
                    {});
  condition = asCondition(condition);
  if (!tripCount || !condition || llvm::is_contained(initial, Value()))
    return failure();

  Construction construction(graph);
  SmallVector<Type> arguments{tripCount.getType()};
  llvm::append_range(arguments, ValueRange(initial).getTypes());
  MutableArrayRef<Type> carried = MutableArrayRef(arguments).drop_front();
  auto buildStep = [&](ValueRange values) -> FailureOr<SmallVector<Value>> {
    FailureOr<LoopStep> step =
        body(graph, values[0], llvm::to_vector_of<Value>(values.drop_front()));
    if (failed(step))
      return failure();
    if (step->carried.size() != initial.size())
      return emitNodeError(graph.getLoc())
             << "the loop carries " << initial.size()
             << " values, but its body gives " << step->carried.size();
    SmallVector<Value> results{asCondition(step->condition)};
    results.append(step->carried);
    results.append(step->stacked);
    return results;
  };

  // Each round but the last turns another extent into a symbol, so this ends.
  func::FuncOp function;
  for (bool isSettled = false; !isSettled;) {
    construction.discard();
    function = construction.addBody("loop", arguments, buildStep);
    if (!function)
      return failure();
    isSettled = true;
    for (auto [i, type] : llvm::enumerate(carried)) {
      Type next = function.getResultTypes()[i + 1];
      if (failed(requireAlike(graph, type, next, "carried value " + Twine(i),
                              "before an iteration", "after it")))
        return failure();
      Shape shape = getShape(type);
      for (auto [extent, after] : llvm::zip(shape, getShape(next)))
        if (extent != after && !construction.isLocal(extent)) {
          extent = construction.addSymbol();
          isSettled = false;
        }
      type = getTensorType(shape, getElementTypeOrSelf(type));
    }
  }

  SmallVector<Type> types(carried);
  ArrayRef<Type> stacked =
      function.getResultTypes().drop_front(initial.size() + 1);
  std::optional<Shape> trips = getSymbolicValues(tripCount);
  bool isCounted =
      trips && isAlwaysTrue(condition) &&
      isAlwaysTrue(function.front().getTerminator()->getOperand(0));
  Extent count = isCounted         ? Extent::max(trips->front(), 0)
                 : stacked.empty() ? Extent()
                                   : construction.addSymbol();
  for (Type type : stacked) {
    Shape shape{count};
    for (const Extent &extent : getShape(type))
      shape.push_back(construction.isLocal(extent) ? construction.addSymbol()
                                                   : extent);
    types.push_back(getTensorType(shape, getElementTypeOrSelf(type)));
  }
  SmallVector<Value> inputs(initial);
  inputs.append(construction.capture());
  return construction.finish(builder.create<LoopOp>(
      graph.getLoc(), types, tripCount, condition, inputs, function.getName(),
      initial.size(), construction.getSymbols()));
}
