// Where a window reads its input.

#ifndef TENON_DIALECT_NN_TAP_H
#define TENON_DIALECT_NN_TAP_H

#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/Window.h"

namespace tenon::nn {

/// The position `offsets` of the window, for the element `at` of the result.
struct Tap {
  Tap(LoopBuilder &b, const Window &window, Value input, ArrayRef<Expr> at,
      ArrayRef<Expr> offsets);

  Expr load(LoopBuilder &b, Value input, Expr padding) const;

  Indices indices;
  Expr inInput, inPadded;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_TAP_H
