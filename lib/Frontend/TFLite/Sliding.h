// How the window of a convolution or a pool moves over an image.

#ifndef TENON_FRONTEND_TFLITE_SLIDING_H
#define TENON_FRONTEND_TFLITE_SLIDING_H

#include "Ops.h"

namespace tenon::tflite_frontend {

struct Sliding {
  static FailureOr<Sliding> read(Node &node, ArrayRef<Extent> window);

  Extent getSpan(size_t axis) const {
    return (window[axis] - 1) * dilations[axis] + 1;
  }
  /// The amounts before each spatial axis of `image`, then those after each.
  Shape getPads(ArrayRef<Extent> image) const;
  SmallVector<NamedAttribute> getAttributes(TensorExpr image) const;
  /// The transposed convolution of `x`, which has its channels last, to a
  /// tensor of `sizes`. `weights` are `[channels, outputs, spatial...]`.
  TensorExpr spread(Node &node, TensorExpr x, TensorExpr weights,
                    ArrayRef<Extent> sizes) const;

  Shape window;
  SmallVector<int64_t> strides, dilations;
  bool isSame = false;
};

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_SLIDING_H
