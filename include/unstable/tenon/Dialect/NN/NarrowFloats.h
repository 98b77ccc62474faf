// The float types of fewer than 32 bits.

#ifndef TENON_DIALECT_NN_NARROWFLOATS_H
#define TENON_DIALECT_NN_NARROWFLOATS_H

#include "mlir/IR/BuiltinTypes.h"
#include "tenon/Support/LLVM.h"

namespace tenon::nn {

/// Generated code holds such a float as an integer of its bits. So it can be
/// cast, selected and moved, and no other op accepts it.
inline bool isNarrowFloat(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32;
}

/// float16 or bfloat16.
inline bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(type); }

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_NARROWFLOATS_H
