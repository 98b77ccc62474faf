// Builds the computations that many source ops share.

#include "tenon/Dialect/NN/Algorithms.h"

#include "tenon/Dialect/NN/NN.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::nn;

static TensorExpr makeNull(GraphBuilder &graph) { return {graph, Value()}; }

/// Reports what `shapes` has refuted, or leaves what it has deferred to a run.
static LogicalResult enforce(GraphBuilder &graph, const ShapeContext &shapes) {
  if (!shapes.getStatus())
    return emitNodeError(graph.getLoc()) << shapes.getStatus().message();
  for (const auto &[kind, lhs, rhs, message] : shapes.getConditions()) {
    Value left = graph.extents(lhs), right = graph.extents(rhs);
    Value holds = kind == Condition::Kind::Equal
                      ? graph.create<EqualOp>(left, right)
                      : graph.create<LessEqualOp>(left, right);
    if (failed(graph.require(holds, message)))
      return failure();
  }
  return success();
}

LogicalResult nn::requireAtMost(GraphBuilder &graph, const Extent &lhs,
                                const Extent &rhs, const Twine &message) {
  ShapeContext shapes;
  (void)shapes.requireAtMost(lhs, rhs, message);
  return enforce(graph, shapes);
}

LogicalResult nn::requireEqual(GraphBuilder &graph, const Extent &lhs,
                               const Extent &rhs, const Twine &message) {
  ShapeContext shapes;
  (void)shapes.requireEqual(lhs, rhs, message);
  return enforce(graph, shapes);
}

LogicalResult nn::requireShape(TensorExpr x, ArrayRef<Extent> shape,
                               const Twine &role) {
  if (!x)
    return failure();
  ShapeContext shapes;
  Shape found = x.shape();
  if (found.size() != shape.size())
    (void)shapes.fail(role + " must be " + formatShape(shape) + ", but is " +
                      formatShape(found));
  for (auto [axis, pair] : llvm::enumerate(llvm::zip(found, shape)))
    (void)shapes.requireEqual(std::get<0>(pair), std::get<1>(pair),
                              "axis " + Twine(axis) + " of " + role +
                                  " has the extent {0}, but needs {1}");
  return enforce(x.getGraph(), shapes);
}

/// Models pad a shape to a multiple with remainders, which must stay symbolic.
static Value foldFloorMod(TensorExpr x, TensorExpr y) {
  if (!x || !x.type().isSignlessInteger(64) || x.type() != y.type())
    return {};
  std::optional<Shape> values = getSymbolicValues(x);
  std::optional<Shape> divisors = getSymbolicValues(y);
  if (!values || !divisors || divisors->size() != 1 ||
      !Extent(1).isAtMost(divisors->front()))
    return {};
  for (Extent &value : *values) {
    value =
        value - Extent::floorDiv(value, divisors->front()) * divisors->front();
    if (!value.isValid())
      return {};
  }
  return x.like(x.getGraph().extents(*values))
      .reshape(x.shape())
      .broadcast(y.shape());
}

TensorExpr nn::floorMod(TensorExpr x, const TensorExpr::Operand &divisor) {
  TensorExpr y = x.like(divisor);
  if (Value folded = foldFloorMod(x, y))
    return x.like(folded);
  TensorExpr rest = x.apply<RemOp>(y);
  if (!rest || rest.type().isUnsignedInteger())
    return rest;
  TensorExpr crosses = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0));
  return crosses.select(rest + y, rest);
}

TensorExpr nn::logSoftmax(TensorExpr x, size_t axis) {
  return x.apply<LogSoftmaxOp>(axis);
}

TensorExpr nn::findScale(TensorExpr x, ArrayRef<int64_t> axes) {
  TensorExpr largest =
      x.apply<AbsOp>().reduce(Combiner::Max, axes, /*keepDims=*/true);
  return ((largest > 0) & (largest < HUGE_VAL)).select(largest, 1);
}

TensorExpr nn::flatten(TensorExpr x) { return x.reshape(product(x.shape())); }

TensorExpr nn::flip(TensorExpr x, size_t axis) {
  if (!x)
    return x;
  Extent extent = x.shape()[axis];
  return x.slice(axis, extent - 1, extent, -1);
}

TensorExpr nn::extend(TensorExpr x, ArrayRef<Extent> pads, StringRef mode) {
  OpBuilder &builder = x.getGraph().getBuilder();
  return x.apply<ExtendOp>(ExtentsAttr::get(builder.getContext(), pads),
                           builder.getStringAttr(mode));
}

TensorExpr nn::mirror(TensorExpr x, ArrayRef<Extent> pads, bool skipsEnds) {
  Shape shape = x.shape();
  for (auto [axis, extent] : llvm::enumerate(shape))
    if (failed(requireAtMost(x.getGraph(),
                             Extent::max(pads[axis], pads[shape.size() + axis]),
                             Extent::max(extent - skipsEnds, 0),
                             "a pad is {0}, but can mirror only {1}")))
      return makeNull(x.getGraph());
  return extend(x, pads, skipsEnds ? "reflect" : "symmetric");
}

TensorExpr nn::getPositions(GraphBuilder &graph, ArrayRef<Extent> shape,
                            size_t axis) {
  return TensorExpr::iota(graph, shape[axis])
      .appendAxes(shape.size() - axis - 1);
}

TensorExpr nn::cumulate(TensorExpr x, size_t axis, StringRef kind) {
  OpBuilder &builder = x.getGraph().getBuilder();
  return x.apply<CumulateOp>(
      builder.getStringAttr(kind),
      builder.getI64IntegerAttr(static_cast<int64_t>(axis)));
}

TensorExpr nn::argsort(TensorExpr x, size_t axis, bool descending,
                       const std::optional<Extent> &count) {
  GraphBuilder &graph = x.getGraph();
  if (x && x.type().isInteger(1))
    x = x.to(graph.getBuilder().getI8Type());
  return x.apply<ArgsortOp>(
      axis, descending,
      count ? ExtentsAttr::get(graph.getBuilder().getContext(), *count)
            : ExtentsAttr());
}

TensorExpr nn::scatter(TensorExpr x, TensorExpr indices, TensorExpr updates,
                       StringRef combine) {
  return x.apply<ScatterOp>(indices, updates,
                            x.getGraph().getBuilder().getStringAttr(combine));
}

TensorExpr nn::normalizeIndices(TensorExpr indices, const Extent &extent,
                                size_t axis) {
  GraphBuilder &graph = indices.getGraph();
  if (!indices)
    return indices;
  Type type = indices.type();
  if (!type.isInteger() || type.isInteger(1)) {
    emitNodeError(graph.getLoc())
        << "the indices must be integers, but are " << getDTypeName(type);
    return makeNull(graph);
  }
  indices = indices.toInt64();
  if (!type.isUnsignedInteger())
    indices = (indices < 0).select(indices + extent, indices);
  std::string message = "an index is out of range for axis " +
                        std::to_string(axis) + ", whose extent is " +
                        extent.str();
  if (failed(graph.require((indices >= 0) & (indices < extent), message)))
    return makeNull(graph);
  return indices;
}

TensorExpr nn::locateElements(TensorExpr indices, ArrayRef<Extent> shape,
                              size_t axis) {
  GraphBuilder &graph = indices.getGraph();
  Shape own = indices.shape(), strides = getStrides(shape);
  if (indices && own.size() != shape.size()) {
    emitNodeError(graph.getLoc())
        << "the indices must have the input's rank of " << shape.size()
        << ", but have rank " << own.size();
    return makeNull(graph);
  }
  TensorExpr offsets =
      normalizeIndices(indices, shape[axis], axis) * strides[axis];
  for (size_t other = 0; offsets && other < own.size(); ++other) {
    if (other == axis)
      continue;
    if (failed(requireAtMost(graph, own[other], shape[other],
                             "on axis " + Twine(other) +
                                 ", the indices have the extent {0}, but the "
                                 "input has only {1}")))
      return makeNull(graph);
    if (own[other] != 1)
      offsets = offsets + getPositions(graph, own, other) * strides[other];
  }
  return offsets;
}

TensorExpr nn::gatherElements(TensorExpr x, TensorExpr indices, size_t axis) {
  return x.apply<GatherElementsOp>(indices, axis);
}

TensorExpr nn::findExtreme(TensorExpr x, StringRef kind, size_t axis,
                           bool last) {
  GraphBuilder &graph = x.getGraph();
  auto along = static_cast<int64_t>(axis);
  TensorExpr best = x.reduce(kind, along, /*keepDims=*/true);
  if (!best)
    return best;
  Shape shape = x.shape();
  if (failed(requireAtMost(
          graph, Extent::min(product(best.shape()), 1), shape[axis],
          "axis " + Twine(axis) + " is empty, so it has no element to pick")))
    return makeNull(graph);
  TensorExpr wins = x.equals(best);
  if (isa<FloatType>(x.type()))
    wins = wins | isNaN(x);
  // A vector holds twice as many of the narrower positions.
  TensorExpr positions = getPositions(graph, shape, axis);
  if (shape[axis].isAtMost(INT32_MAX))
    positions = positions.to(graph.getBuilder().getI32Type());
  return wins.select(positions, last ? 0 : shape[axis])
      .reduce(last ? Combiner::Max : Combiner::Min, along, /*keepDims=*/true)
      .toInt64();
}

TensorExpr nn::findNonZero(TensorExpr x) {
  GraphBuilder &graph = x.getGraph();
  TensorExpr isKept = flatten(x).to(graph.getBuilder().getI1Type());
  FailureOr<Shape> count =
      graph.toExtents(isKept.toInt64().reduce(Combiner::Sum, 0));
  if (failed(count))
    return makeNull(graph);
  return isKept.apply<NonZeroOp>(*count);
}

TensorExpr nn::joinSpans(TensorExpr first, TensorExpr end) {
  first = first.toInt64().appendAxes(1);
  TensorExpr side = TensorExpr::iota(first.getGraph(), 2);
  return side.equals(0).select(first, end.toInt64().appendAxes(1));
}
