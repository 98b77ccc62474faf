// ONNX ops that lay elements out in a pattern: diagonals, triangles, one-hot
// rows and tiles.

#include "Arguments.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// How far above the main diagonal each element of the last two axes lies.
static TensorExpr getDiagonals(GraphBuilder &graph, ArrayRef<Extent> shape) {
  TensorExpr columns = getPositions(graph, shape, shape.size() - 1);
  return columns - getPositions(graph, shape, shape.size() - 2);
}

static LogicalResult parseEyeLike(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (getRank(x) != 2)
    return node.error() << "the input must be a matrix, but is "
                        << nn::formatShape(x.shape());
  return node.setOutput(getDiagonals(node.getGraph(), x.shape())
                            .equals(Extent(node.getInt("k")))
                            .to(readElementType(node, "dtype", x.type())));
}

static LogicalResult parseTrilu(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (getRank(x) < 2)
    return node.error() << "the input must hold matrices, but is "
                        << nn::formatShape(x.shape());
  TensorExpr diagonals = getDiagonals(node.getGraph(), x.shape());
  TensorExpr k = node.hasInput(1)
                     ? diagonals.like(getScalarInput(node, 1)).toInt64()
                     : diagonals.like(0);
  TensorExpr isKept = node.getInt("upper") ? diagonals >= k : diagonals <= k;
  return node.setOutput(isKept.select(x, 0));
}

static FailureOr<Shape> readDepth(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr depth(graph, getScalarInput(node, 1));
  if (!depth)
    return failure();
  std::optional<double> real = nn::getFloatSplat(depth);
  if (real && std::abs(*real) < hugeOffset)
    return Shape{Extent(static_cast<int64_t>(*real))};
  return graph.toExtents(depth.toInt64());
}

static LogicalResult parseOneHot(Node &node) {
  TensorExpr indices = readInput(node, 0).toInt64();
  TensorExpr values = readInput(node, 2);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis"), std::ssize(indices.shape()) + 1);
  FailureOr<Shape> depth = readDepth(node);
  if (failed(axis) || failed(depth) ||
      failed(requireShape(values, Extent(2), "the values")))
    return failure();
  // Before opset 11, a negative index is out of range.
  if (node.getVersion() >= 11)
    indices = (indices < 0).select(indices + depth->front(), indices);
  if (!indices)
    return failure();
  Shape shape = indices.shape();
  shape.insert(shape.begin() + *axis, Extent(1));
  indices = indices.reshape(shape);
  shape[*axis] = depth->front();
  TensorExpr isOn = indices.equals(getPositions(node.getGraph(), shape, *axis));
  return node.setOutput(isOn.select(values.at(0, 1), values.at(0, 0)));
}

static LogicalResult parseTile(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<Shape> repeats = ListArgument(node, "repeats", 1).getSizes();
  if (failed(repeats))
    return failure();
  if (std::ssize(*repeats) != getRank(x))
    return node.error() << "'repeats' must have " << getRank(x)
                        << " values, but has " << repeats->size();
  // Each axis that repeats gets a new one in front of it.
  Shape single, repeated, result;
  for (auto [extent, count] : llvm::zip_equal(x.shape(), *repeats)) {
    if (count != 1) {
      single.push_back(1);
      repeated.push_back(count);
    }
    single.push_back(extent);
    repeated.push_back(extent);
    result.push_back(count * extent);
  }
  return node.setOutput(x.reshape(single).broadcast(repeated).reshape(result));
}

std::vector<OpEntry> onnx_frontend::getPatternOps() {
  return {
      {"EyeLike", 9, parseEyeLike},
      {"OneHot", 9, parseOneHot},
      {"Tile", 6, parseTile},
      {"Trilu", 14, parseTrilu},
  };
}
