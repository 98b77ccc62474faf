// The ordinary microkernel, which the paired one builds on.

#ifndef TENON_LIB_TARGET_CPU_FLOATMICROKERNEL_H
#define TENON_LIB_TARGET_CPU_FLOATMICROKERNEL_H

#include "Microkernels.h"

namespace tenon::cpu {

class FloatMicrokernel : public Microkernel {
public:
  FloatMicrokernel(KernelBuilder &b, const GemmProblem &p);
  void beginPanel(Value start, Expr count) override;
  Values multiply(const GemmTile &, const TileOperands &given,
                  const GemmRange &range, Values sums) override;

protected:
  /// Whether a run with one row, such as a decoder's step, has a loop of its
  /// own.
  bool streamsLoneRow = false;

private:
  Values multiplyRows(const TileOperands &operands, const GemmRange &range,
                      Values sums);

  /// Whether this is a matrix times a vector, whose weights do not stay in L2.
  bool isStreamed = false;
  /// As in `TileOperands`.
  Type storage;
  /// If many rows use narrow weights: the panel at hand, and its float32 copy.
  Value narrowPanel, widePanel;
};

/// Sets `plan.paired` on a float32 GEMM if the paired microkernel is faster on
/// `target`, and keeps the error local with its weights.
void choosePairing(plan::KernelOp kernel, const Target &target);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_FLOATMICROKERNEL_H
