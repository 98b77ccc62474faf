// ONNX ops that find elements by their values.

#include "Arguments.h"
#include "Sorting.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static auto argExtreme(StringRef kind) {
  return [kind](Node &node) {
    FailureOr<int64_t> axis = readAxis(node);
    if (failed(axis))
      return failure();
    TensorExpr found = findExtreme(readInput(node, 0), kind, *axis,
                                   node.getInt("select_last_index", 0));
    return node.setOutput(node.getInt("keepdims") ? found : found.at(*axis, 0));
  };
}

static LogicalResult parseTopK(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxis(node);
  FailureOr<Shape> k = node.hasInput(1) ? ListArgument(node, "k", 1).getSizes()
                                        : Shape{Extent(node.getInt("k"))};
  if (failed(axis) || failed(k))
    return failure();
  if (k->size() != 1)
    return node.error() << "'k' must have one value, but has " << k->size();
  if (failed(requireAtMost(node.getGraph(), k->front(), x.shape()[*axis],
                           "'k' is {0}, but the axis has only {1} elements")))
    return failure();
  // Where it is off, any order will do.
  node.ignoreAttribute("sorted");
  TensorExpr indices = argsort(x, *axis, node.getInt("largest", 1), k->front());
  if (node.isOutputUsed(0) &&
      failed(node.setOutput(gatherElements(x, indices, *axis))))
    return failure();
  return node.setOutput(1, indices);
}

static LogicalResult parseNonZero(Node &node) {
  TensorExpr x = readInput(node, 0), offsets = findNonZero(x);
  Shape shape = x.shape();
  if (!offsets)
    return failure();
  offsets = offsets.reshape({1, offsets.shape()[0]});
  if (shape.empty())
    return node.setOutput(offsets.slice(0, 0, 0));
  SmallVector<TensorExpr::Operand> later;
  for (const Extent &extent : llvm::reverse(ArrayRef(shape).drop_front())) {
    TensorExpr quotients = offsets / extent;
    later.insert(later.begin(), offsets - quotients * extent);
    offsets = quotients;
  }
  return node.setOutput(offsets.concat(0, later));
}

namespace {
/// The first input and one of its axes.
struct Slices {
  TensorExpr x;
  int64_t axis;
};
} // namespace

/// A node with no `axis` works on its input as one list.
static FailureOr<Slices> readSlices(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (!node.hasAttribute("axis"))
    return Slices{flatten(x), 0};
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  return Slices{x, *axis};
}

static LogicalResult parseCompress(Node &node) {
  FailureOr<Slices> slices = readSlices(node);
  if (failed(slices))
    return failure();
  TensorExpr condition = readInput(node, 1);
  if (getRank(condition) != 1)
    return node.error() << "the condition must be a list, but is "
                        << nn::formatShape(condition.shape());
  return node.setOutput(slices->x.gather(slices->axis, findNonZero(condition)));
}

static LogicalResult parseUnique(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<Slices> slices = readSlices(node);
  if (failed(slices))
    return failure();
  auto [x, axis] = *slices;
  Shape shape = x.shape();
  Extent length = shape[axis];
  shape.erase(shape.begin() + axis);
  auto permutation = llvm::to_vector(llvm::seq(getRank(x)));
  std::rotate(permutation.begin(), &permutation[axis], &permutation[axis] + 1);
  TensorExpr rows =
      x.transpose(permutation).reshape({length, nn::product(shape)});
  if (!rows)
    return failure();

  TensorExpr order = sortRows(rows), sorted = rows.gather(0, order);
  TensorExpr previous = sorted.pad(0, 1, -1), same = sorted.equals(previous);
  // As in NumPy, all NaNs count as one value.
  if (isa<FloatType>(x.type()))
    same = same | (isNaN(sorted) & isNaN(previous));
  TensorExpr isFirst = ((~same).toInt64().reduce("sum", 1) > 0) |
                       TensorExpr::iota(graph, length).equals(0);
  TensorExpr starts = findNonZero(isFirst);

  TensorExpr firsts = order.gather(0, starts);
  TensorExpr counts = starts.pad(0, -1, 1, length) - starts;
  TensorExpr inverse =
      scatter(order, order, cumulate(isFirst.toInt64(), 0) - 1);
  if (!node.getInt("sorted")) {
    TensorExpr byArrival = argsort(firsts, 0);
    firsts = firsts.gather(0, byArrival);
    counts = counts.gather(0, byArrival);
    inverse = argsort(byArrival, 0).gather(0, inverse);
  }
  std::array<Value, 4> results{x.gather(axis, firsts), firsts, inverse, counts};
  for (auto [index, result] : llvm::enumerate(results))
    if (failed(node.setOutput(index, result)))
      return failure();
  return success();
}

std::vector<OpEntry> onnx_frontend::getSearchOps() {
  return {
      {"ArgMax", 1, argExtreme("max")}, {"ArgMin", 1, argExtreme("min")},
      {"Compress", 9, parseCompress},   {"NonZero", 9, parseNonZero},
      {"TopK", 1, parseTopK},           {"Unique", 11, parseUnique},
  };
}
