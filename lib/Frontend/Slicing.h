// The slices that TensorFlow defines, and TFLite after it.

#ifndef TENON_FRONTEND_SLICING_H
#define TENON_FRONTEND_SLICING_H

#include "tenon/Dialect/NN/TensorExpr.h"
#include "tenon/Registry/Node.h"

namespace tenon {

// Both slice the node's first input, and give null after an error.

/// A size of -1 takes the rest of its axis.
Value sliceBySizes(Node &node, ArrayRef<nn::Extent> starts, nn::Shape sizes);

/// Python's `x[begin:end:stride, ...]`, with the masks of the node's
/// attributes.
struct StridedSlice {
  Value build(Node &node) const;

  nn::Shape begins, ends;
  SmallVector<int64_t> strides;
  /// Whether each end counts from its begin.
  bool endIsOffset = false;
  /// Whether `begin_mask` also holds for an axis that the slice removes.
  bool masksRemovedAxes = false;
};

} // namespace tenon

#endif // TENON_FRONTEND_SLICING_H
