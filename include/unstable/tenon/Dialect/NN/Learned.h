// Tells learned weights from ones that were designed, such as selection
// matrices, box counts and difference filters.

#ifndef TENON_DIALECT_NN_LEARNED_H
#define TENON_DIALECT_NN_LEARNED_H

#include "mlir/IR/Value.h"
#include "tenon/Support/LLVM.h"

namespace tenon::nn {

/// Whether the `count` numbers that `get` gives are all whole, or all small
/// multiples of one power of two. Products with such numbers are often exact,
/// and a model may rely on that. Zeros alone do not count.
bool areCoarse(int64_t count, function_ref<double(int64_t)> get);

/// Whether `weights` is a float32 or float64 constant of which no slice, along
/// its first or its last axis, is coarse. Every product with it then rounds
/// anyway, so new weights that round differently lose nothing.
bool lookLearned(Value weights);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_LEARNED_H
