// What the shape rules and lowerings of the ml ops share.

#ifndef TENON_DIALECTS_ML_LOWERING_H
#define TENON_DIALECTS_ML_LOWERING_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/ShapeInference.h"

namespace tenon::ml {

using nn::Expr;
using nn::Extent;
using nn::getShape;
using nn::LoopBuilder;
using nn::ShapeContext;

/// Requires `value`, which messages call `role`, to be of `rank`, with elements
/// of the type that `nn::getDTypeName` calls `dtype`, or of any if it is empty.
LogicalResult requireTensor(ShapeContext &context, Value value, StringRef role,
                            size_t rank, StringRef dtype = "");
/// Requires an int64 matrix of at least one row, each of two values.
LogicalResult requirePairs(ShapeContext &context, Value value, StringRef role);

/// The values that a loop carries.
using State = SmallVector<Expr>;

/// A while loop. Gives the first state for which `goesOn` is false.
State repeatWhile(LoopBuilder &b, const State &initial,
                  function_ref<Expr(const State &)> goesOn,
                  function_ref<State(const State &)> step);
/// Gives `onTrue()` or `onFalse()`, and runs only that one.
State choose(LoopBuilder &b, Expr condition, function_ref<State()> onTrue,
             function_ref<State()> onFalse);
void when(LoopBuilder &b, Expr condition, function_ref<void()> body);
void forRange(LoopBuilder &b, Expr begin, Expr end,
              function_ref<void(Expr)> body);

/// An element of a matrix, or 0 past the end of the row.
Expr loadOrZero(LoopBuilder &b, Value matrix, Expr row, Expr column);
/// The same for bytes, as an index from 0 to 255.
Expr loadByte(LoopBuilder &b, Value matrix, Expr row, Expr column);

/// An integer from a table as an index of at most `last`, whatever it holds.
inline Expr clampIndex(Expr value, Expr last) {
  return value.to(last.getType()).apply<arith::MinUIOp>(last);
}

inline Expr shiftLeft(Expr value, const Expr::Operand &bits) {
  return value.apply<arith::ShLIOp>(bits);
}
inline Expr shiftRight(Expr value, const Expr::Operand &bits) {
  return value.apply<arith::ShRUIOp>(bits);
}

} // namespace tenon::ml

#endif // TENON_DIALECTS_ML_LOWERING_H
