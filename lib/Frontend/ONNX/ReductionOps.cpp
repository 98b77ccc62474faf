// ONNX ops that combine the elements along axes: reductions and running totals.

#include "Arguments.h"
#include "Geometry.h"
#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Reduces `x` over rising `axes`, of which there may be none.
using Reducer = std::function<TensorExpr(TensorExpr x, ArrayRef<int64_t> axes,
                                         bool keepDims)>;

/// Splits each axis into a kept and a reduced one, of which one has the extent
/// 1. The axes to reduce are then the same in every run.
static LogicalResult reduceAtRunTime(Node &node, ListArgument &argument,
                                     const Reducer &reducer, bool keepDims,
                                     bool allIfNone) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0), extents(graph, graph.extents(x.shape()));
  // Only the result's rank needs the list's length.
  TensorExpr list(graph,
                  keepDims ? argument.getAnyList() : argument.getValue());
  int64_t rank = getRank(x);
  FailureOr<RunTimeAxes> axes = RunTimeAxes::get(list, rank);
  if (failed(axes))
    return failure();
  Extent count = list.shape().front();
  if (!keepDims && !count.isAtMost(rank))
    return node.error() << "'axes' has " << count.str()
                        << " values, but the input has rank " << rank;
  TensorExpr isReduced = axes->getMask();
  if (allIfNone)
    isReduced = isReduced | list.like(count).equals(0);
  FailureOr<Shape> kept = graph.toExtents(isReduced.select(1, extents));
  FailureOr<Shape> reduced = graph.toExtents(isReduced.select(extents, 1));
  FailureOr<Shape> result = kept;
  if (!keepDims)
    result = graph.toExtents(
        extents.gather(0, axes->getUnlisted(rank - count.getConstantTerm())));
  if (failed(kept) || failed(reduced) || failed(result))
    return failure();

  Shape pairs;
  SmallVector<int64_t> seconds;
  for (auto [first, second] : llvm::zip_equal(*kept, *reduced)) {
    pairs.append({first, second});
    seconds.push_back(std::ssize(pairs) - 1);
  }
  return node.setOutput(
      reducer(x.reshape(pairs), seconds, false).to(x.type()).reshape(*result));
}

static auto reduction(Reducer reducer) {
  return [reducer = std::move(reducer)](Node &node) {
    bool keepDims = node.getInt("keepdims");
    bool allIfNone = !node.getInt("noop_with_empty_axes", 0);
    ListArgument argument(node, "axes", 1);
    if (!argument.isConstant())
      return reduceAtRunTime(node, argument, reducer, keepDims, allIfNone);
    TensorExpr x = readInput(node, 0);
    FailureOr<SmallVector<int64_t>> axes = argument.getAxes(getRank(x));
    if (failed(axes))
      return failure();
    if (allIfNone && axes->empty())
      axes = llvm::to_vector(llvm::seq(getRank(x)));
    llvm::sort(*axes);
    return node.setOutput(reducer(x, *axes, keepDims).to(x.type()));
  };
}

static Reducer plain(StringRef kind) {
  return [kind](TensorExpr x, ArrayRef<int64_t> axes, bool keepDims) {
    if (x && x.type().isInteger(1) && (kind == "max" || kind == "min"))
      x = x.to(x.getGraph().getBuilder().getIntegerType(8, false));
    return x.reduce(kind, axes, keepDims);
  };
}

/// Exporters count elements as the product of a shape, which stays symbolic.
static TensorExpr productOf(TensorExpr x, ArrayRef<int64_t> axes,
                            bool keepDims) {
  if (axes.size() == 1 && x.shape().size() == 1)
    if (std::optional<Shape> values = nn::getSymbolicValues(x);
        values && nn::product(*values).isValid())
      return x.like(nn::product(*values)).reshape(Shape(keepDims, Extent(1)));
  return x.reduce("product", axes, keepDims);
}

static TensorExpr sumOfSquares(TensorExpr x, ArrayRef<int64_t> axes,
                               bool keepDims) {
  return (x * x).reduce("sum", axes, keepDims);
}

static TensorExpr l1Norm(TensorExpr x, ArrayRef<int64_t> axes, bool keepDims) {
  return x.apply("abs").reduce("sum", axes, keepDims);
}

static TensorExpr l2Norm(TensorExpr x, ArrayRef<int64_t> axes, bool keepDims) {
  if (!x || !isa<FloatType>(x.type()))
    return sumOfSquares(x.toFloat64(), axes, keepDims).apply("sqrt");
  TensorExpr scale = findScale(x, axes);
  TensorExpr norm = sumOfSquares(x / scale, axes, keepDims).apply("sqrt");
  return norm ? norm * scale.reshape(norm.shape()) : norm;
}

/// In float64, a sum of narrower floats cannot overflow.
static TensorExpr logSum(TensorExpr x, ArrayRef<int64_t> axes, bool keepDims) {
  return x.toFloat64().reduce("sum", axes, keepDims).apply("log");
}

static TensorExpr logSumExp(TensorExpr x, ArrayRef<int64_t> axes,
                            bool keepDims) {
  if (x && !isa<FloatType>(x.type()))
    x = x.toFloat64();
  TensorExpr shift = x.reduce("max", axes, /*keepDims=*/true);
  shift = (shift.apply("abs") < HUGE_VAL).select(shift, 0);
  TensorExpr total = (x - shift).apply("exp").reduce("sum", axes, keepDims);
  return total ? total.apply("log") + shift.reshape(total.shape()) : total;
}

/// `x` as three axes: those before `axis`, that one, and those after it.
static TensorExpr isolateAxis(TensorExpr x, TensorExpr axis) {
  GraphBuilder &graph = x.getGraph();
  FailureOr<RunTimeAxes> checked = RunTimeAxes::get(axis, getRank(x));
  if (failed(checked))
    return {graph, Value()};
  TensorExpr side = TensorExpr::iota(graph, getRank(x)) - checked->getListed();
  TensorExpr parts = axis.like(graph.extents({-1, 0, 1})).appendAxes(1);
  FailureOr<Shape> shape =
      graph.toExtents(parts.equals(side.clamp(-1, 1))
                          .select(graph.extents(x.shape()), 1)
                          .reduce("product", 1));
  return failed(shape) ? TensorExpr(graph, Value()) : x.reshape(*shape);
}

static auto running(StringRef kind) {
  return [kind](Node &node) {
    TensorExpr x = readInput(node, 0);
    TensorExpr given(node.getGraph(), getScalarInput(node, 1));
    if (!given)
      return failure();
    Shape shape = x.shape();
    FailureOr<int64_t> axis = 1;
    std::optional<Extent> known = getKnownScalar(given);
    if (known && known->isStatic())
      axis = normalizeAxis(node, known->getConstantTerm(), getRank(x));
    else
      x = isolateAxis(x, flatten(given.toInt64()));
    if (failed(axis))
      return failure();

    bool reverse = node.getInt("reverse");
    if (reverse)
      x = flip(x, *axis);
    if (node.getInt("exclusive"))
      x = x.pad(*axis, 1, -1, kind == "sum" ? 0 : 1);
    x = cumulate(x, *axis, kind);
    return node.setOutput((reverse ? flip(x, *axis) : x).reshape(shape));
  };
}

/// A scan with log(exp(a) + exp(b)), in float64. One shift for the whole axis
/// would lose the prefixes that are far below its maximum.
static LogicalResult parseLogCumSumExp(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  TensorExpr x = moveAxis(readInput(node, 0), *axis, 0);
  Shape shape = x.shape();
  auto step = [&](GraphBuilder &body, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr next = TensorExpr(body, x).gather(0, iteration).toFloat64();
    TensorExpr high = next.max(carried[0]), low = next.min(carried[0]);
    TensorExpr total =
        (high.apply("abs") < HUGE_VAL)
            .select(high + (low - high).apply("exp").apply("log1p"), high);
    return nn::LoopStep{{}, {total}, {total.to(x.type())}};
  };
  Value empty =
      asFloat64(graph, -HUGE_VAL).broadcast(ArrayRef(shape).drop_front());
  FailureOr<SmallVector<Value>> results =
      nn::buildLoop(graph, graph.extents(shape[0]), {}, empty, step);
  if (failed(results))
    return failure();
  return node.setOutput(
      moveAxis(x.like(results->back()).reshape(shape), 0, *axis));
}

static auto globalPool(StringRef kind) {
  return [kind](Node &node) -> LogicalResult {
    Value input = node.getInput(0);
    if (getRank(input) < 2)
      return node.error() << "the input needs a batch and a channel axis, but "
                          << "is " << nn::formatShape(getShape(input));
    auto axes = llvm::to_vector(llvm::seq<int64_t>(2, getRank(input)));
    return node.setOutput(
        reduce(node.getGraph(), input, kind, axes, /*keepDims=*/true));
  };
}

std::vector<OpEntry> onnx_frontend::getReductionOps() {
  return {
      {"CumProd", 26, running("product")},
      {"CumSum", 11, running("sum")},
      {"GlobalAveragePool", 1, globalPool("mean")},
      {"GlobalMaxPool", 1, globalPool("max")},
      {"LogCumSumExp", 29, requireFloats(parseLogCumSumExp)},
      {"ReduceL1", 1, reduction(l1Norm)},
      {"ReduceL2", 1, reduction(l2Norm)},
      {"ReduceLogSum", 1, reduction(logSum)},
      {"ReduceLogSumExp", 1, reduction(logSumExp)},
      {"ReduceMax", 1, reduction(plain("max"))},
      {"ReduceMean", 1, reduction(plain("mean"))},
      {"ReduceMin", 1, reduction(plain("min"))},
      {"ReduceProd", 1, reduction(productOf)},
      {"ReduceSum", 1, reduction(plain("sum"))},
      {"ReduceSumSquare", 1, reduction(sumOfSquares)},
  };
}
