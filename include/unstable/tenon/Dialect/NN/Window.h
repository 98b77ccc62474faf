// The geometry that convolution and pooling share.

#ifndef TENON_DIALECT_NN_WINDOW_H
#define TENON_DIALECT_NN_WINDOW_H

#include "tenon/Dialect/NN/Extent.h"
#include "llvm/ADT/ArrayRef.h"

namespace tenon::nn {

/// A window that slides over the spatial axes of a tensor.
struct Window {
  Shape shape;
  ArrayRef<int64_t> strides, dilations;
  ArrayRef<Extent> padsBefore, padsAfter;
  bool channelsLast = false;
  bool ceilMode = false;

  /// The number of spatial axes.
  size_t rank() const { return strides.size(); }
  size_t channelAxis() const { return channelsLast ? rank() + 1 : 1; }
  size_t spatialAxis(size_t i) const { return channelsLast ? i + 1 : i + 2; }
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_WINDOW_H
