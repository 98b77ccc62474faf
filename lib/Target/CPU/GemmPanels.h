// The right side of a GEMM that is no constant: packed as it is needed.

#ifndef TENON_LIB_TARGET_CPU_GEMMPANELS_H
#define TENON_LIB_TARGET_CPU_GEMMPANELS_H

#include "tenon/Target/CPU/Gemm.h"

namespace tenon::cpu {

/// A part of one group's right side.
struct PanelPart {
  Expr group, firstColumn;
  int64_t vectors;
  /// The positions of K. A convolution's part has all of them.
  Expr begin, count;
};

/// Copies `part` to `to`, with a row of `part.vectors` for each position of K.
void packPanel(KernelBuilder &b, const GemmProblem &problem,
               const PanelPart &part, Value to);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_GEMMPANELS_H
