// What the convolutions and pools of any dialect share.

#ifndef TENON_DIALECT_NN_SLIDING_H
#define TENON_DIALECT_NN_SLIDING_H

#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {

/// The window of `shape` that the attributes of `op` describe.
template <typename Op>
Window makeWindow(Op op, Shape shape, bool ceilMode) {
  ArrayRef<Extent> pads = op.getPads().getValues();
  size_t half = pads.size() / 2;
  return {std::move(shape),
          op.getStrides(),
          op.getDilations(),
          pads.take_front(half),
          pads.drop_front(half),
          op.getChannelsLast(),
          ceilMode};
}

/// The geometry of an op whose first operands are an input and weights.
struct Convolution {
  template <typename Op>
  explicit Convolution(Op op)
      : op(op), groups(static_cast<int64_t>(op.getGroups())),
        numPads(op.getPads().getValues().size()),
        window(makeWindow(op, {}, /*ceilMode=*/false)) {
    if (hasKnownShape(op.getWeights()))
      window.shape =
          Shape(ArrayRef(getShape(op.getWeights())).take_back(window.rank()));
  }

  LogicalResult verify() const;
  FailureOr<Shape> inferShape(ShapeContext &context) const;
  /// Sums `multiply(input, weight)` for the result's element `at`. A tap
  /// outside the input reads `padding`.
  Expr sum(LoopBuilder &b, ArrayRef<Expr> at, Expr initial, Expr padding,
           function_ref<Expr(Expr, Expr)> multiply) const;

  Operation *op;
  int64_t groups;
  size_t numPads;
  Window window;
};

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_SLIDING_H
