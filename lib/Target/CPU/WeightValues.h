// Faster forms of a GEMM that its weights' values allow. Each gives the same
// results. An emitter sees no values, so selection marks the op.

#ifndef TENON_LIB_TARGET_CPU_WEIGHTVALUES_H
#define TENON_LIB_TARGET_CPU_WEIGHTVALUES_H

#include "tenon/Target/CPU/Gemm.h"

namespace tenon::cpu {

/// Sets `plan.storage` on a float32 GEMM, if int8, float16 or bfloat16 holds
/// all its weights exactly.
void chooseStorage(plan::KernelOp kernel, const Target &target);

/// Sets `plan.bounded` on an 8-bit GEMM, if no pair of its weights can saturate
/// a sum of two products in 16 bits.
void checkPairBounds(plan::KernelOp kernel);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_WEIGHTVALUES_H
