// Builds the parts of attention layers from nn ops.

#include "Attention.h"

#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/NN.h"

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

TensorExpr KeySpans::contains(const Extent &keys) const {
  TensorExpr key = TensorExpr::iota(first.getGraph(), keys);
  auto spread = [](TensorExpr bound) {
    Shape shape = bound.broadcast({1, 1}).shape();
    return bound ? bound.reshape({shape[0], 1, shape[1], 1}) : bound;
  };
  TensorExpr hasBegun = spread(first) <= key;
  return hasBegun & (key < spread(end));
}

Shape Attention::getScoreShape() const {
  Shape shape = query.shape();
  shape[3] = key.shape()[2];
  return shape;
}

LogicalResult Attention::readBias(size_t index) {
  if (!node.hasInput(index))
    return success();
  bias = query.like(node.getInput(index));
  return requireBroadcastsTo(node, index, getScoreShape());
}

void Attention::hideFrom(TensorExpr end) {
  spans = {spans ? spans->first : end.like(0),
           spans ? spans->end.min(end) : end};
}

void Attention::hideBefore(TensorExpr first) {
  spans = {spans ? spans->first.max(first) : first,
           spans ? spans->end : first.like(key.shape()[2])};
}

static std::optional<double> findScale(const Attention &attention) {
  std::optional<int64_t> size = attention.query.shape()[3].getStatic();
  if (attention.scale || !size)
    return attention.scale;
  return 1 / std::sqrt(static_cast<double>(*size));
}

std::array<TensorExpr, 4> Attention::getStages() const {
  Shape shape = getScoreShape();
  std::optional<double> factor = findScale(*this);
  TensorExpr products =
      multiplyHeads(node,
                    factor ? query * *factor
                           : query / query.like(query.shape()[3]).apply("sqrt"),
                    key.transpose({0, 1, 3, 2}));
  TensorExpr capped = cap > 0 ? (products / cap).apply("tanh") * cap : products;
  TensorExpr masked = bias ? (capped + *bias).reshape(shape) : capped;
  if (spans)
    masked = spans->contains(shape[3]).select(masked, minusInfinity);
  TensorExpr all = isWide ? masked.toFloat64() : masked;
  if (sinks)
    all = all.concat(
        3, {sinks->appendAxes(2).broadcast({shape[0], shape[1], shape[2], 1})});
  TensorExpr weights =
      all.apply("softmax", {}, node.getGraph().intAttr("axis", 3));
  if (sinks)
    weights = weights.slice(3, 0, shape[3]);
  return {products, capped, masked, weights.to(masked.type())};
}

TensorExpr Attention::apply() const {
  std::optional<double> factor = findScale(*this);
  Shape own = query.shape(), shared = key.shape();
  // The tuned kernels of `nn.attention` need these.
  if (isWide || !factor || !query.type().isF32() || !value.type().isF32() ||
      !nn::getStatic({own[3], shared[3], value.shape()[3]}) ||
      (own[1] != shared[1] && !nn::getStatic({own[1], shared[1]}))) {
    TensorExpr weights = getStages().back();
    return multiplyHeads(node, weights, value.to(weights.type()));
  }
  GraphBuilder &graph = node.getGraph();
  SmallVector<Value> extras;
  if (bias)
    extras.push_back(*bias);
  if (spans)
    extras.push_back(nn::joinSpans(spans->first, spans->end));
  if (sinks)
    extras.push_back(sinks->broadcast(own[1]));
  if (llvm::is_contained(extras, Value()))
    return query.like(Value());
  return query.apply<nn::AttentionOp>(
      key, value, extras, *factor, /*heads_inner=*/std::array<bool, 4>{},
      /*nan_to_zero=*/false,
      cap > 0 ? graph.getBuilder().getF64FloatAttr(cap) : FloatAttr(),
      /*mask_replaces=*/false, spans.has_value(), sinks.has_value());
}

TensorExpr onnx_frontend::getCache(Node &node, size_t index,
                                   TensorExpr recent) {
  Shape shape = recent.shape();
  shape[2] = anyExtent;
  return getShapedInput(node, index, shape);
}

TensorExpr onnx_frontend::extendCache(Node &node, size_t index,
                                      TensorExpr recent) {
  if (!recent || !node.hasInput(index))
    return recent;
  return getCache(node, index, recent).concat(2, {recent});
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
