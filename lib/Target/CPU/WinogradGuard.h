// Decides at run time whether Winograd's algorithm keeps a patch's error local.
//
// The patch's pixels form cells of 2x2, and every 3x3 window holds one cell
// whole. So the weakest cell bounds each output's own terms from below, while
// the whole patch bounds the rounding error. Both are measured as energy: a sum
// of squares, with each channel weighed by the filter's profile.

#ifndef TENON_LIB_TARGET_CPU_WINOGRADGUARD_H
#define TENON_LIB_TARGET_CPU_WINOGRADGUARD_H

#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {

class WinogradGuard {
public:
  using Values = KernelBuilder::Values;

  /// Where a patch lies along one axis of the image.
  struct Axis {
    /// The position of its first pixel, and the extent of the input.
    Expr origin, limit;
    /// The outputs from its first to the end of the result.
    Expr outputs;
  };

  /// A patch has `span` pixels on each axis.
  WinogradGuard(KernelBuilder &b, int64_t span) : b(b), cells(span / 2) {}

  /// The energies of no channels: one for each cell, and the patch's last.
  Values start();
  /// Between these two, `add` takes one vector of channels of each pixel, with
  /// the last pixel of a cell last. The addresses are those of their profile.
  void beginChannels(Values sofar, Value ceiling, Value floor);
  void add(int64_t row, int64_t column, Expr pixel);
  Values endChannels() { return energies; }

  /// Whether the patch passes. Squares underflow, so one with no energy passes
  /// only if `isBlank` finds nothing but zeros.
  Expr judge(const Values &all, const Axis &down, const Axis &across,
             function_ref<Expr()> isBlank);

private:
  KernelBuilder &b;
  int64_t cells;
  Values energies, squares;
  Expr ceilings, floors;
};

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_WINOGRADGUARD_H
