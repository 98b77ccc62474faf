// How much a kernel computes and moves.

#ifndef TENON_LIB_CODEGEN_WORK_H
#define TENON_LIB_CODEGEN_WORK_H

#include "tenon/Dialect/Plan/Plan.h"

namespace tenon::codegen {

/// What the kernel's ops ask for, whichever algorithm its code uses. A count
/// that is too large to represent is 0.
struct Work {
  /// Two for each multiply-add of its products and convolutions.
  nn::Extent operations;
  /// Of its results, and of as much of each input as it uses.
  nn::Extent bytes;
};

Work countWork(plan::KernelOp kernel);

/// Whether `kernels` should take less time to run, even as unoptimized code,
/// than to optimize.
bool areBrief(ArrayRef<plan::KernelOp> kernels);

} // namespace tenon::codegen

#endif // TENON_LIB_CODEGEN_WORK_H
