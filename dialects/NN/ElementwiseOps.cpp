// Ops that compute each element on its own.

#include "Folding.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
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
  Type input = getElementTypeOrSelf(values.front());
  if (isa<BitcastOp>(op) &&
      input.getIntOrFloatBitWidth() != type.getIntOrFloatBitWidth())
    return context.fail(getDTypeName(input) + " and " + getDTypeName(type) +
                        " differ in width");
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

/// Rounding down agrees with rounding towards 0 only for these signs.
static Extent divide(const Extent &lhs, const Extent &rhs) {
  return Extent(0).isAtMost(lhs) && Extent(1).isAtMost(rhs)
             ? Extent::floorDiv(lhs, rhs)
             : Extent::invalid();
}

static Extent evaluate(Operation *op, ArrayRef<Extent> x) {
  if (isa<AndOp, OrOp, NotOp>(op) &&
      !getElementTypeOrSelf(op->getResult(0)).isInteger(1))
    return Extent::invalid();
  return llvm::TypeSwitch<Operation *, Extent>(op)
      .Case([&](AddOp) { return x[0] + x[1]; })
      .Case([&](SubOp) { return x[0] - x[1]; })
      .Case<MulOp, AndOp>([&](auto) { return x[0] * x[1]; })
      .Case([&](NegOp) { return x[0] * -1; })
      .Case([&](AbsOp) { return Extent::max(x[0], x[0] * -1); })
      .Case([&](NotOp) { return 1 - x[0]; })
      .Case([&](MinOp) { return Extent::min(x[0], x[1]); })
      .Case<MaxOp, OrOp>([&](auto) { return Extent::max(x[0], x[1]); })
      .Case([&](DivOp) { return divide(x[0], x[1]); })
      .Case([&](RemOp) { return x[0] - divide(x[0], x[1]) * x[1]; })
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
UNARY(NotOp, x.apply<arith::XOrIOp>(-1))
UNARY(FloorOp, x.apply<math::FloorOp>())
UNARY(CeilOp, x.apply<math::CeilOp>())
UNARY(SqrtOp, x.apply<math::SqrtOp>())
UNARY(ExpOp, x.apply<math::ExpOp>())
UNARY(LogOp, x.apply<math::LogOp>())
UNARY(SinOp, x.apply<math::SinOp>())
UNARY(CosOp, x.apply<math::CosOp>())
UNARY(TanOp, x.apply<math::TanOp>())
UNARY(AsinOp, x.apply<math::AsinOp>())
UNARY(AcosOp, x.apply<math::AcosOp>())
UNARY(AtanOp, x.apply<math::AtanOp>())
UNARY(SinhOp, x.apply<math::SinhOp>())
UNARY(CoshOp, x.apply<math::CoshOp>())
UNARY(AsinhOp, x.apply<math::AsinhOp>())
UNARY(AcoshOp, x.apply<math::AcoshOp>())
UNARY(AtanhOp, x.apply<math::AtanhOp>())
UNARY(Log1pOp, x.apply<math::Log1pOp>())
UNARY(Expm1Op, x.apply<math::ExpM1Op>())
UNARY(TanhOp, x.apply<math::TanhOp>())
UNARY(ErfOp, x.apply<math::ErfOp>())
UNARY(ErfcOp, x.apply<math::ErfcOp>())
UNARY(SigmoidOp, sigmoid(x))
// 1 + erf(t) and 1 + tanh(t) cancel for negative t; erfc and sigmoid do not.
UNARY(GeluOp, x * 0.5 * (x * (-std::numbers::sqrt2 / 2)).apply<math::ErfcOp>())
UNARY(GeluTanhOp, x * sigmoid(x * (x * x * 0.044715 + 1) *
                              (2 * std::sqrt(2 / std::numbers::pi))))
BINARY(AddOp, x + y)
BINARY(SubOp, x - y)
BINARY(MulOp, x * y)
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

Value RemOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]), y = b.wrap(values[1]);
  if (isa<FloatType>(getInputType(*this)))
    return x.apply<arith::RemFOp>(y);
  b.check(!y.equals(0), "an integer is divided by zero");
  if (getInputType(*this).isUnsignedInteger())
    return x.apply<arith::RemUIOp>(y);
  // 1 leaves the same remainder as -1, and cannot trap.
  return x % y.equals(-1).select(y.like(1), y);
}

Value PowOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]), y = b.wrap(values[1]);
  Type type = getInputType(*this);
  if (isa<FloatType>(type))
    return x.apply<math::PowFOp>(y);

  // Square and multiply, from the highest bit of the exponent down.
  Value zero = b.index(0), one = b.index(1),
        width = b.index(type.getIntOrFloatBitWidth());
  auto loop = b.create<scf::ForOp>(zero, width, one,
                                   ValueRange{Value(x.like(1)), values[1]});
  b.setInsertionPointToStart(loop.getBody());
  Expr power = b.wrap(loop.getRegionIterArg(0)),
       bits = b.wrap(loop.getRegionIterArg(1));
  power = power * power;
  power = power * (bits < 0).select(x, 1);
  b.create<scf::YieldOp>(ValueRange{Value(power), Value(bits + bits)});
  b.setInsertionPointAfter(loop);
  power = b.wrap(loop.getResult(0));
  if (type.isUnsignedInteger())
    return power;
  // Only 1 and -1 have a negative power that does not round to 0.
  Expr isUnit = x.equals(1);
  isUnit = isUnit | x.equals(-1);
  return (isUnit | (y >= 0)).select(power, 0);
}

Value RoundOp::compute(ScalarBuilder &b, ValueRange values) {
  // From this size on every float is an integer, so adding it rounds.
  double whole = getInputType(*this).isF32() ? 0x1p23 : 0x1p52;
  Expr x = b.wrap(values[0]), size = x.apply<math::AbsFOp>();
  Expr rounded = (size + whole - whole).apply<math::CopySignOp>(x);
  return (size < whole).select(rounded, x);
}

// LLVM makes a shift by the width or more poison.
Value ShiftLeftOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]), y = b.wrap(values[1]);
  Expr shifted = x.apply<arith::ShLIOp>(y);
  return y.isBelow(getInputType(*this).getIntOrFloatBitWidth())
      .select(shifted, 0);
}

Value ShiftRightOp::compute(ScalarBuilder &b, ValueRange values) {
  Expr x = b.wrap(values[0]), y = b.wrap(values[1]);
  unsigned width = getInputType(*this).getIntOrFloatBitWidth();
  if (!getInputType(*this).isUnsignedInteger())
    return x.apply<arith::ShRSIOp>(y.apply<arith::MinUIOp>(width - 1));
  Expr shifted = x.apply<arith::ShRUIOp>(y);
  return y.isBelow(width).select(shifted, 0);
}

Type BitcastOp::inferElementType() { return getTo(); }

Value BitcastOp::compute(ScalarBuilder &b, ValueRange values) {
  Type to = getSignlessType(getTo());
  if (to == getElementTypeOrSelf(values[0]))
    return values[0];
  return b.create<arith::BitcastOp>(to, values[0]);
}

Type SelectOp::inferElementType() { return getElementTypeOrSelf(getOnTrue()); }

Value SelectOp::compute(ScalarBuilder &b, ValueRange values) {
  return b.wrap(values[0]).select(b.wrap(values[1]), values[2]);
}
