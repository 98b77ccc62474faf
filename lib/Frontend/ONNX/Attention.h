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

/// The scaled products of all queries with all keys, as [batch, heads, queries,
/// keys]. Neighbouring heads of `query` may share one of `key`. With no `scale`
/// it is one over the root of a head's size.
TensorExpr scoreKeys(Node &node, TensorExpr query, TensorExpr key,
                     std::optional<double> scale);
/// Squeezes scores smoothly into (-cap, cap), if `cap` is positive.
TensorExpr capScores(TensorExpr scores, double cap);
/// Adds input `index`, if the node has it, which must not widen `scores`.
TensorExpr addScoreBias(Node &node, TensorExpr scores, size_t index);
/// Whether each key comes no later than each query, as [..., queries, keys],
/// where `past` keys precede the first query.
TensorExpr getCausalMask(TensorExpr scores, const TensorExpr::Operand &past);
TensorExpr softmaxOverKeys(TensorExpr scores);
/// The weighted sums of values, whose heads may be shared as those of keys.
TensorExpr weighValues(Node &node, TensorExpr weights, TensorExpr value);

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
