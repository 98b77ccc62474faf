// The tuned kernels, all for a float32 anchor whose tensors have elements. Each
// emits the whole kernel and returns true, or emits nothing and returns false
// if the kernel is not of its kind.

#ifndef TENON_LIB_TARGET_GPU_KERNELS_H
#define TENON_LIB_TARGET_GPU_KERNELS_H

#include "DeviceBuilder.h"

namespace tenon::accel {

/// Pooling, and depthwise convolution with constant weights.
bool emitWindow(DeviceBuilder &b);
/// Matrix products and other convolutions.
bool emitProduct(DeviceBuilder &b, bool onTensorCores);
/// Softmax, layer normalization and reductions.
bool emitRows(DeviceBuilder &b);
bool emitRunningSum(DeviceBuilder &b);
bool emitAttention(DeviceBuilder &b);

/// Whether the anchor is a product whose factors are all float16 numbers.
bool multipliesHalves(plan::KernelOp kernel);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_KERNELS_H
