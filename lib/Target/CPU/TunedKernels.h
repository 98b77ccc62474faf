// The hand-tuned kernels. Each emits the whole kernel and returns true, or
// emits nothing and returns false if the kernel is not of its kind.

#ifndef TENON_LIB_TARGET_CPU_TUNEDKERNELS_H
#define TENON_LIB_TARGET_CPU_TUNEDKERNELS_H

#include "KernelBuilder.h"

namespace tenon::cpu {

/// Elementwise ops, and transposes, slices and broadcasts that keep rows whole.
bool emitMap(KernelBuilder &b);
/// Transposes that break up rows; gathers, pads and concatenations of rows.
bool emitMovement(KernelBuilder &b);
/// What `plan::getRowWindow` takes, alone or in a chain.
bool emitSeparable(KernelBuilder &b);
/// Convolutions that the plan has marked for it.
bool emitWinograd(KernelBuilder &b);
bool emitAttention(KernelBuilder &b);
/// Any other pooling and depthwise convolution, channels last.
bool emitWindow(KernelBuilder &b);
/// Matrix products, and channels-last convolutions with constant weights.
bool emitGemm(KernelBuilder &b);
/// Softmax, layer normalization and reductions.
bool emitRows(KernelBuilder &b);

/// The weights of a depthwise convolution as one panel: for each tap, a row of
/// channels that is filled up to whole vectors.
Value packDepthwise(KernelBuilder &b, nn::ConvOp conv);

/// The taps of a window along one axis that fall inside the input.
struct TapRange {
  Expr begin, end;
};
/// `origin` is the input position of tap 0 on spatial axis `axis`, and `limit`
/// the position at which the input ends.
TapRange getTapRange(KernelBuilder &b, const nn::Window &window, size_t axis,
                     Expr origin, const Extent &limit);

/// Where the window of one output pixel starts, channels last.
struct WindowOrigin {
  /// The position of tap 0 on each spatial axis, which padding makes negative.
  nn::Indices position;
  /// The offset of that position in the input.
  Expr offset;
};
WindowOrigin getWindowOrigin(KernelBuilder &b, const nn::Window &window,
                             Expr pixel);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_TUNEDKERNELS_H
