// The parts of attention layers that the standard's ops and Microsoft's share.
// A tensor of heads is [batch, heads, length, size].

#ifndef TENON_FRONTEND_ONNX_ATTENTION_H
#define TENON_FRONTEND_ONNX_ATTENTION_H

#include "Geometry.h"

namespace tenon::onnx_frontend {

/// In the shape that an input must have, an extent that may be anything.
inline const Extent anyExtent = Extent::invalid();
constexpr double minusInfinity = -std::numeric_limits<double>::infinity();

/// Turns [batch, length, heads * size] into a tensor of heads.
TensorExpr splitHeads(Node &node, TensorExpr packed, const Extent &heads);
TensorExpr joinHeads(TensorExpr heads);

/// The keys [first, end) that each query reads. Both broadcast to [batch,
/// queries].
struct KeySpans {
  /// Whether each key is in its query's span, with the rank of the scores.
  TensorExpr contains(const Extent &keys) const;

  TensorExpr first, end;
};

/// Softmax attention on tensors of heads. Neighbouring heads of `query` may
/// share one of `key` and `value`.
struct Attention {
  /// [batch, heads, queries, keys].
  Shape getScoreShape() const;
  /// Sets `bias` to input `index`, if the node has it. It must not widen the
  /// scores.
  LogicalResult readBias(size_t index);
  /// Narrows the spans. `positions` gives the place of each query among the
  /// keys.
  void hideFuture(TensorExpr positions) { hideFrom(positions + 1); }
  void hideFrom(TensorExpr end);
  void hideBefore(TensorExpr first);

  /// The scaled products, those after the cap, those after the bias and the
  /// spans, and the weights. Unlike `apply`, this builds them whole.
  std::array<TensorExpr, 4> getStages() const;
  /// The weighted sums of the values.
  TensorExpr apply() const;

  Node &node;
  TensorExpr query, key, value;
  /// By default, one over the root of a head's size.
  std::optional<double> scale;
  /// If positive, scores are squeezed smoothly into (-cap, cap).
  double cap = 0;
  std::optional<TensorExpr> bias;
  std::optional<KeySpans> spans;
  /// For each head, the score of one more key, which has no value.
  std::optional<TensorExpr> sinks;
  /// Whether the softmax is in float64.
  bool isWide = false;
};

/// Input `index`, which must have the shape of `recent` but for its length.
TensorExpr getCache(Node &node, size_t index, TensorExpr recent);
/// Appends `recent` to the tensor of heads in input `index`, if there is one.
TensorExpr extendCache(Node &node, size_t index, TensorExpr recent);

/// Rotates pairs of the leading elements of each head, by angles whose cosines
/// and sines are [batch, length, pairs]. A pair is two neighbours if
/// `interleaved`, and else one element from each half.
TensorExpr rotateHeads(TensorExpr heads, TensorExpr cos, TensorExpr sin,
                       bool interleaved);

/// One over the root of `epsilon` plus the mean square from `axis` on.
TensorExpr getInverseRms(TensorExpr x, int64_t axis, double epsilon);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_ATTENTION_H
