// Builds the parts of attention layers from nn ops.

#include "Attention.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

TensorExpr onnx_frontend::splitHeads(Node &node, TensorExpr packed,
                                     const Extent &heads) {
  if (!packed)
    return packed;
  Shape shape = packed.shape();
  std::optional<int64_t> width = shape[2].getStatic();
  std::optional<int64_t> count = heads.getStatic();
  if (count && (*count < 1 || width.value_or(0) % *count)) {
    node.error() << "cannot split " << shape[2].str() << " features into "
                 << *count << " heads";
    return {node.getGraph(), {}};
  }
  Extent size = Extent::floorDiv(shape[2], heads);
  return packed.reshape({shape[0], shape[1], heads, size})
      .transpose({0, 2, 1, 3});
}

TensorExpr onnx_frontend::joinHeads(TensorExpr heads) {
  if (!heads)
    return heads;
  Shape shape = heads.shape();
  return heads.transpose({0, 2, 1, 3})
      .reshape({shape[0], shape[2], shape[1] * shape[3]});
}

/// Multiplies the matrices of two tensors of heads. The heads of `lhs` that
/// share one of `rhs` count as one taller matrix, so `rhs` is never repeated.
static TensorExpr multiplyHeads(Node &node, TensorExpr lhs, TensorExpr rhs) {
  TensorExpr null(node.getGraph(), {});
  if (!lhs || !rhs)
    return null;
  Shape left = lhs.shape(), right = rhs.shape();
  if (left[1] == right[1])
    return lhs.apply("matmul", {rhs});
  std::optional<int64_t> shared = right[1].getStatic();
  if (shared && (*shared < 1 || left[1].getStatic().value_or(0) % *shared)) {
    node.error() << "the " << left[1].str() << " heads of the query must be a "
                 << "multiple of the " << *shared << " of the key and value";
    return null;
  }
  Extent rows = Extent::floorDiv(left[1], right[1]) * left[2];
  return lhs.reshape({left[0], right[1], rows, left[3]})
      .apply("matmul", {rhs})
      .reshape({left[0], left[1], left[2], right[3]});
}

TensorExpr onnx_frontend::scoreKeys(Node &node, TensorExpr query,
                                    TensorExpr key,
                                    std::optional<double> scale) {
  if (!query)
    return query;
  Extent size = query.shape()[3];
  if (!scale && size.isStatic())
    scale = 1 / std::sqrt(static_cast<double>(size.getConstantTerm()));
  query = scale ? query * *scale : query / query.like(size).apply("sqrt");
  return multiplyHeads(node, query, key.transpose({0, 1, 3, 2}));
}

TensorExpr onnx_frontend::capScores(TensorExpr scores, double cap) {
  return cap > 0 ? (scores / cap).apply("tanh") * cap : scores;
}

TensorExpr onnx_frontend::addScoreBias(Node &node, TensorExpr scores,
                                       size_t index) {
  if (!scores || !node.hasInput(index))
    return scores;
  if (failed(requireBroadcastsTo(node, index, scores.shape())))
    return {node.getGraph(), {}};
  return (scores + node.getInput(index)).reshape(scores.shape());
}

TensorExpr onnx_frontend::getCausalMask(TensorExpr scores,
                                        const TensorExpr::Operand &past) {
  if (!scores)
    return scores;
  GraphBuilder &graph = scores.getGraph();
  Shape shape = scores.shape();
  return TensorExpr::iota(graph, shape[3]) <=
         TensorExpr::iota(graph, shape[2]).appendAxes(1) + past;
}

TensorExpr onnx_frontend::softmaxOverKeys(TensorExpr scores) {
  return scores.apply("softmax", {}, scores.getGraph().intAttr("axis", 3));
}

TensorExpr onnx_frontend::weighValues(Node &node, TensorExpr weights,
                                      TensorExpr value) {
  return multiplyHeads(node, weights, value.to(weights.type()));
}

TensorExpr onnx_frontend::extendCache(Node &node, size_t index,
                                      TensorExpr recent) {
  if (!recent || !node.hasInput(index))
    return recent;
  Shape shape = recent.shape();
  shape[2] = anyExtent;
  return getShapedInput(node, index, shape).concat(2, {recent});
}

TensorExpr onnx_frontend::rotateHeads(TensorExpr heads, TensorExpr cos,
                                      TensorExpr sin, bool interleaved) {
  if (!heads || !cos || !sin)
    return {heads.getGraph(), {}};
  Shape shape = heads.shape(), angles = cos.shape();
  Extent pairs = angles[2], width = 2 * pairs;
  angles.insert(angles.begin() + 1, 1);
  cos = cos.reshape(angles);
  sin = sin.reshape(angles);

  int64_t step = interleaved ? 2 : 1;
  TensorExpr x = heads.slice(3, 0, pairs, step);
  TensorExpr y = heads.slice(3, interleaved ? 1 : pairs, pairs, step);
  TensorExpr real = x * cos - y * sin, imaginary = x * sin + y * cos;
  TensorExpr rotated =
      interleaved ? real.appendAxes(1).concat(4, {imaginary.appendAxes(1)})
                  : real.concat(3, {imaginary});
  rotated = rotated.reshape({shape[0], shape[1], shape[2], width});
  if (width == shape[3])
    return rotated;
  return rotated.concat(3, {heads.slice(3, width, shape[3] - width)});
}

TensorExpr onnx_frontend::getInverseRms(TensorExpr x, int64_t axis,
                                        double epsilon) {
  if (!x)
    return x;
  auto axes = llvm::to_vector(llvm::seq(axis, getRank(x)));
  TensorExpr meanSquare = (x * x).reduce("mean", axes, /*keepDims=*/true);
  return 1 / (meanSquare + epsilon).apply("sqrt");
}
