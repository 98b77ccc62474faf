// Where the windows of convolutions and pools lie.

#ifndef TENON_TARGET_CPU_WINDOWS_H
#define TENON_TARGET_CPU_WINDOWS_H

#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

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

/// A vector of the number of taps that an average divides by, for the window
/// whose tap 0 is at `origin`.
Expr getDivisor(KernelBuilder &b, nn::AveragePoolOp pool,
                ArrayRef<Expr> origin);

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

#endif // TENON_TARGET_CPU_WINDOWS_H
