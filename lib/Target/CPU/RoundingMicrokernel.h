// Makes a microkernel for a `qnn.block_matmul` that rounds its input to int8.

#ifndef TENON_LIB_TARGET_CPU_ROUNDINGMICROKERNEL_H
#define TENON_LIB_TARGET_CPU_ROUNDINGMICROKERNEL_H

#include "IntegerMicrokernel.h"

namespace tenon::cpu {

/// For a machine with no 8-bit dot product.
struct PairProduct {
  /// Multiplies unsigned by signed bytes, and adds neighbours as int16.
  Expr (*multiply)(KernelBuilder &b, Expr codes, Expr inputs);
  /// Multiplies int16 by `factor`, and adds neighbours as int32.
  Expr (*widen)(KernelBuilder &b, Expr sums, int64_t factor);
};

/// The weights take the place of the instruction's row, and the other way
/// round.
MicrokernelEntry describeRoundingMicrokernel(StringRef features, int benefit,
                                             DotProduct instruction);
MicrokernelEntry describeRoundingMicrokernel(StringRef features, int benefit,
                                             PairProduct instructions);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_ROUNDINGMICROKERNEL_H
