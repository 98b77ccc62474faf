// Makes a microkernel for float32 GEMMs that may round to 16 bits.

#ifndef TENON_LIB_TARGET_CPU_HALFMICROKERNEL_H
#define TENON_LIB_TARGET_CPU_HALFMICROKERNEL_H

#include "IntegerMicrokernel.h"
#include "tenon/Dialect/NN/Precision.h"

namespace tenon::cpu {

/// The instruction's factors are int16, or the bits of bfloat16. Its sums are
/// int32 or float32 accordingly.
MicrokernelEntry describeHalfMicrokernel(StringRef features, int benefit,
                                         nn::Precision precision,
                                         DotProduct instruction);

/// The bits of a vector of int16, as a vector of bfloat16.
Value asBFloat16(KernelBuilder &b, Expr bits);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_HALFMICROKERNEL_H
