// What the folders share.

#ifndef TENON_DIALECTS_NN_FOLDING_H
#define TENON_DIALECTS_NN_FOLDING_H

#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {

/// Whether `op` has the types that it infers and needs no check at run time,
/// so that a folder may trust its shapes and remove it.
bool isSettled(Operation *op);

/// The op's first operand, if the op is settled and has that operand's type.
Value foldToInputOfSameType(Operation *op);

/// Folds a dense constant between float32 and float16 or bfloat16, so that
/// parsers and fusions see a number of those types as a constant too.
OpFoldResult foldHalfCast(CastOp op);

/// A small integer operand, as a folder reads it.
struct SymbolicTensor {
  SmallVector<int64_t> shape;
  Shape values;

  /// The element at, or broadcast to, `indices`.
  const Extent &at(ArrayRef<int64_t> indices) const;
};

/// Folds an op on small integer tensors. `element` computes the result at one
/// position, and gives an invalid extent if it cannot.
OpFoldResult foldSymbolically(
    Operation *op,
    function_ref<Extent(ArrayRef<SymbolicTensor>, SmallVector<int64_t>)>
        element);

} // namespace tenon::nn

#endif // TENON_DIALECTS_NN_FOLDING_H
