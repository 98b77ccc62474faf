// Computations that many source ops share, built from nn ops.
//
// As with the builder, an error gives a null value, and so does a null operand.
// An axis must be in range.

#ifndef TENON_DIALECT_NN_ALGORITHMS_H
#define TENON_DIALECT_NN_ALGORITHMS_H

#include "tenon/Dialect/NN/TensorExpr.h"

namespace tenon::nn {

// A requirement that never holds is an error now, and one that may fail is
// checked in each run. In `message`, "{0}" and "{1}" stand for the two values.
LogicalResult requireAtMost(GraphBuilder &graph, const Extent &lhs,
                            const Extent &rhs, const Twine &message);
LogicalResult requireEqual(GraphBuilder &graph, const Extent &lhs,
                           const Extent &rhs, const Twine &message);
/// Requires `x`, which messages call `role`, to have exactly `shape`.
LogicalResult requireShape(TensorExpr x, ArrayRef<Extent> shape,
                           const Twine &role);

inline TensorExpr isNaN(TensorExpr x) { return ~x.equals(x); }
/// The remainder that has the sign of the divisor.
TensorExpr floorMod(TensorExpr x, const TensorExpr::Operand &divisor);
TensorExpr logSoftmax(TensorExpr x, size_t axis);
/// A positive divisor for the floats along `axes`, whose extents become 1,
/// after which a sum of their squares neither overflows nor vanishes.
TensorExpr findScale(TensorExpr x, ArrayRef<int64_t> axes);

TensorExpr flatten(TensorExpr x);
TensorExpr flip(TensorExpr x, size_t axis);
/// Pads with at most one mirror image of `x`, which may leave out the elements
/// at the ends. `pads` is as for `nn.extend`.
TensorExpr mirror(TensorExpr x, ArrayRef<Extent> pads, bool skipsEnds);
/// Each element's position on `axis`, in a tensor that broadcasts to `shape`.
TensorExpr getPositions(GraphBuilder &graph, ArrayRef<Extent> shape,
                        size_t axis);

// The nn ops of these names.
TensorExpr extend(TensorExpr x, ArrayRef<Extent> pads, StringRef mode);
TensorExpr cumulate(TensorExpr x, size_t axis, StringRef kind = "sum");
TensorExpr argsort(TensorExpr x, size_t axis, bool descending = false,
                   const std::optional<Extent> &count = std::nullopt);
TensorExpr scatter(TensorExpr x, TensorExpr indices, TensorExpr updates,
                   StringRef combine = "replace");

/// Checks that integer `indices` are in [-extent, extent), and gives them as
/// int64 counted from the front. `axis` is for the message.
TensorExpr normalizeIndices(TensorExpr indices, const Extent &extent,
                            size_t axis);
/// The row-major offsets, in a tensor of `shape`, of the elements that lie at
/// `indices` on `axis`, and where each index itself lies on the other axes.
TensorExpr locateElements(TensorExpr indices, ArrayRef<Extent> shape,
                          size_t axis);
/// Those elements of `x`, in the shape of `indices`.
TensorExpr gatherElements(TensorExpr x, TensorExpr indices, size_t axis);

/// The position of the largest (`kind` "max") or smallest ("min") element on
/// `axis`, whose extent becomes 1. NaN wins, and of equals the first or `last`.
TensorExpr findExtreme(TensorExpr x, StringRef kind, size_t axis,
                       bool last = false);
/// The rising row-major offsets of the elements of `x` that are not zero, in a
/// list whose length only a run knows.
TensorExpr findNonZero(TensorExpr x);

/// The spans of an `nn.attention`, from the first key of each query and the end
/// of its keys. Both broadcast to `[batch, queries]`.
TensorExpr joinSpans(TensorExpr first, TensorExpr end);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_ALGORITHMS_H
