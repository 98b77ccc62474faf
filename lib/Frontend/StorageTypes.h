// float16 and bfloat16 are storage types: ops compute in float32, and a value
// between two ops stays float32.
//
// A parser sees and gives the model's own types, and converts around its
// arithmetic with implicit casts. Once the whole model is imported, those that
// meet are removed.

#ifndef TENON_FRONTEND_STORAGETYPES_H
#define TENON_FRONTEND_STORAGETYPES_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/NN/NarrowFloats.h"

namespace tenon {

/// A cast that the model does not spell out, from a 16-bit float to float32 or
/// back. Between other types it is an ordinary cast.
Value castImplicitly(nn::GraphBuilder &graph, Value value, Type to);

/// A 16-bit float as float32, after the rounding that storing it would do. This
/// is for the ops that ask whether a value has overflowed.
Value widenAsStored(nn::GraphBuilder &graph, Value value);

/// Makes each cast from a 16-bit float read the value from before it was
/// narrowed, also through ops that move data and through branches and loops.
/// Only where both casts are explicit does the rounding stay. Leaves dead ops.
void elideHalfRounding(ModuleOp module);

} // namespace tenon

#endif // TENON_FRONTEND_STORAGETYPES_H
