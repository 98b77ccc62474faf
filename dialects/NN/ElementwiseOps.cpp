// Ops that compute each element on its own.

#include "Folding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>

using namespace tenon;
using namespace tenon::nn;

LogicalResult nn::inferElementwise(Operation *op, ShapeContext &context,
                                   ElementClass accepted) {
  ValueRange values = op->getOperands();
  if (isa<SelectOp>(op)) {
    (void)context.requireElements(values.take_front(), ElementClass::Bool);
    values = values.drop_front();
  }
  // Equal floats need not have equal bits.
  if (isa<EqualOp>(op) && isNarrowFloat(getElementTypeOrSelf(values[0])))
    accepted = ElementClass::Number;
  (void)context.requireElements(values, accepted);
  Type type = cast<ShapeRule>(op).inferElementType();
  if (!isElementType(type))
    return context.fail(getDTypeName(type) +
                        " is not a supported element type");
  Shape shape;
  for (Value operand : op->getOperands())
    shape = context.broadcast(shape, getShape(operand));
  return context.addResult(shape, type);
}

void nn::lowerElementwise(Operation *op, LoopBuilder &b) {
  Shape shape = getShape(op->getResult(0));
  b.forEach(shape, [&](ArrayRef<Expr> at) {
    SmallVector<Value> values;
    for (Value operand : op->getOperands())
      values.push_back(b.loadBroadcast(operand, shape, at));
    b.store(op->getResult(0), at,
            b.wrap(cast<Elementwise>(op).compute(b, values)));
  });
}

//===----------------------------------------------------------------------===//
// Shape arithmetic
//===----------------------------------------------------------------------===//

/// 1 if `lhs <= rhs` in every run, 0 if in none, and otherwise invalid.
static Extent decideAtMost(const Extent &lhs, const Extent &rhs) {
  return lhs.isAtMost(rhs)         ? 1
         : (rhs + 1).isAtMost(lhs) ? 0
                                   : Extent::invalid();
}

static Extent decideEqual(const Extent &lhs, const Extent &rhs) {
  if (lhs == rhs)
    return 1;
  return decideAtMost(lhs, rhs) == 0 || decideAtMost(rhs, lhs) == 0
             ? 0
             : Extent::invalid();
}

static Extent evaluate(Operation *op, ArrayRef<Extent> x) {
  return llvm::TypeSwitch<Operation *, Extent>(op)
      .Case([&](AddOp) { return x[0] + x[1]; })
      .Case([&](SubOp) { return x[0] - x[1]; })
      .Case<MulOp, AndOp>([&](auto) { return x[0] * x[1]; })
      .Case([&](NegOp) { return x[0] * -1; })
      .Case([&](AbsOp) { return Extent::max(x[0], x[0] * -1); })
      .Case([&](NotOp) { return 1 - x[0]; })
      .Case([&](MinOp) { return Extent::min(x[0], x[1]); })
      .Case<MaxOp, OrOp>([&](auto) { return Extent::max(x[0], x[1]); })
      .Case([&](DivOp) {
        // Only here does rounding down agree with rounding towards 0.
        return Extent(0).isAtMost(x[0]) && Extent(1).isAtMost(x[1])
                   ? Extent::floorDiv(x[0], x[1])
                   : Extent::invalid();
      })
      .Case([&](EqualOp) { return decideEqual(x[0], x[1]); })
      .Case([&](LessOp) { return 1 - decideAtMost(x[1], x[0]); })
      .Case([&](LessEqualOp) { return decideAtMost(x[0], x[1]); })
      .Case([&](SelectOp) { return x[0] == 0 ? x[2] : x[1]; })
      .Case([&](CastOp cast) {
        return cast.getTo().isInteger(1) ? 1 - decideEqual(x[0], 0) : x[0];
      })
      .Default([](auto) { return Extent::invalid(); });
}

OpFoldResult nn::foldElementwise(Operation *op) {
  if (auto cast = dyn_cast<CastOp>(op)) {
    if (Value input = foldToInputOfSameType(op))
      return input;
    if (OpFoldResult constant = foldHalfCast(cast))
      return constant;
  }
  return foldSymbolically(op, [&](auto operands, const auto &at) {
    Shape values;
    for (const SymbolicTensor &operand : operands)
      values.push_back(operand.at(at));
    return evaluate(op, values);
  });
}

//===----------------------------------------------------------------------===//
// Elements
//===----------------------------------------------------------------------===//

static Type getInputType(Operation *op) {
  return getElementTypeOrSelf(op->getOperand(0));
}

/// exp never sees a positive number here, so nothing overflows.
static Expr sigmoid(Expr x) {
  Expr small = (-x.apply<math::AbsFOp>()).apply<math::ExpOp>();
  return (x < 0).select(small, 1) / (small + 1);
}

#define UNARY(Op, expression)                                                  \
  Value Op::compute(ScalarBuilder &b, ValueRange values) {                     \
    Expr x = b.wrap(values[0]);                                                \
    return expression;                                                         \
  }
#define BINARY(Op, expression)                                                 \
  Value Op::compute(ScalarBuilder &b, ValueRange values) {                     \
    Expr x = b.wrap(values[0]), y = b.wrap(values[1]);                         \
    return expression;                                                         \
  }

// clang-format off
UNARY(NegOp, -x)
UNARY(NotOp, !x)
UNARY(FloorOp, x.apply<math::FloorOp>())
UNARY(CeilOp, x.apply<math::CeilOp>())
UNARY(SqrtOp, x.apply<math::SqrtOp>())
UNARY(ExpOp, x.apply<math::ExpOp>())
UNARY(LogOp, x.apply<math::LogOp>())
UNARY(SinOp, x.apply<math::SinOp>())
UNARY(CosOp, x.apply<math::CosOp>())
UNARY(TanhOp, x.apply<math::TanhOp>())
UNARY(ErfOp, x.apply<math::ErfOp>())
UNARY(SigmoidOp, sigmoid(x))
// 1 + erf(t) and 1 + tanh(t) cancel for negative t; erfc and sigmoid do not.
UNARY(GeluOp, x * 0.5 * (x * (-std::numbers::sqrt2 / 2)).apply<math::ErfcOp>())
UNARY(GeluTanhOp, x * sigmoid(x * (x * x * 0.044715 + 1) *
                              (2 * std::sqrt(2 / std::numbers::pi))))
BINARY(AddOp, x + y)
BINARY(SubOp, x - y)
BINARY(MulOp, x * y)
BINARY(PowOp, x.apply<math::PowFOp>(y))
BINARY(MaxOp, b.extreme(/*isMax=*/true, getInputType(*this), x, y))
BINARY(MinOp, b.extreme(/*isMax=*/false, getInputType(*this), x, y))
BINARY(AndOp, x & y)
BINARY(OrOp, x | y)
BINARY(XorOp, x.apply<arith::XOrIOp>(y))
BINARY(EqualOp, x.equals(y))
BINARY(LessOp, getInputType(*this).isUnsignedInteger() ? x.isBelow(y) : x < y)
BINARY(LessEqualOp,
       getInputType(*this).isUnsignedInteger() ? !y.isBelow(x) : x <= y)
// clang-format on

Value AbsOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]);
  if (isa<FloatType>(getInputType(*this)))
    return x.apply<math::AbsFOp>();
  return getInputType(*this).isUnsignedInteger() ? x : x.max(-x);
}

Value ReluOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]);
  return getInputType(*this).isUnsignedInteger() ? x
                                                 : (x < 0).select(x.like(0), x);
}

Value DivOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]), y = b.wrap(values[1]);
  if (isa<FloatType>(getInputType(*this)))
    return x / y;
  b.check(!y.equals(0), "an integer is divided by zero");
  if (getInputType(*this).isUnsignedInteger())
    return x.apply<arith::DivUIOp>(y);
  // The lowest integer divided by -1 would trap; negating it wraps.
  Expr negates = y.equals(-1);
  Expr quotient = x / negates.select(y.like(1), y);
  return negates.select(-x, quotient);
}

Type SelectOp::inferElementType() { return getElementTypeOrSelf(getOnTrue()); }

Value SelectOp::compute(ScalarBuilder &b, ValueRange values) {
  return b.wrap(values[0]).select(b.wrap(values[1]), values[2]);
}
