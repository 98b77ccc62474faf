// The ops that quantize and dequantize.

#include "Codes.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace tenon;
using namespace tenon::qnn;
using nn::Expr;

/// Converts a scalar, or each lane of a vector, with the op `Op`.
template <typename Op>
static Expr convert(nn::ScalarBuilder &b, Value x, Type element) {
  auto vector = dyn_cast<VectorType>(x.getType());
  return b.wrap(
      b.createOrFold<Op>(vector ? vector.clone(element) : element, x));
}

Expr qnn::widen(nn::ScalarBuilder &b, Value code, Value tensor) {
  return getElementTypeOrSelf(tensor).isUnsignedInteger()
             ? convert<arith::ExtUIOp>(b, code, b.getI32Type())
             : b.wrap(code).to(b.getI32Type());
}

void qnn::requireType(nn::ShapeContext &context, Value value, Type type,
                      StringRef role) {
  if (Type found = getElementTypeOrSelf(value); found != type)
    (void)context.fail("the " + role + " must be " + nn::getDTypeName(type) +
                       ", but is " + nn::getDTypeName(found));
}

template <typename Op>
static LogicalResult inferConversion(Op op, nn::ShapeContext &context,
                                     Type inputType) {
  Type code = getElementTypeOrSelf(op.getZero());
  if (!isCodeType(code))
    return context.fail("codes must be integers of 2 to 16 bits, but are " +
                        nn::getDTypeName(code));
  requireType(context, op.getInput(), inputType, "input");
  requireType(context, op.getScale(), Float32Type::get(op.getContext()),
              "scale");
  nn::Shape shape;
  for (Value operand : op->getOperands())
    shape = context.broadcast(shape, nn::getShape(operand));
  return context.addResult(shape, op.inferElementType());
}

// qnn.quantize

Type QuantizeOp::inferElementType() { return getElementTypeOrSelf(getZero()); }

LogicalResult QuantizeOp::inferShapes(nn::ShapeContext &context) {
  return inferConversion(*this, context, Float32Type::get(getContext()));
}

void QuantizeOp::lower(nn::LoopBuilder &b) { nn::lowerElementwise(*this, b); }

Value QuantizeOp::compute(nn::ScalarBuilder &b, ValueRange values) {
  Type type = inferElementType();
  int count = 1 << type.getIntOrFloatBitWidth(),
      lowest = type.isUnsignedInteger() ? 0 : -count / 2;
  Expr zero = widen(b, values[2], getZero());
  Expr low = (zero.like(lowest) - zero).to(b.getF32Type()),
       high = low + (count - 1);
  Expr steps = b.wrap(values[0]) / values[1];
  // Unlike `max` and `min`, each of these is one instruction.
  steps = (steps > low).select(steps, low);
  steps = (steps < high).select(steps, high);
  // Adding 1.5 * 2^23 rounds to an integer and leaves it in the low bits.
  Expr rounded = convert<arith::BitcastOp>(b, steps + 0x1.8p23, b.getI32Type());
  return (rounded + zero).to(nn::getSignlessType(type));
}

// qnn.dequantize

Type DequantizeOp::inferElementType() { return Float32Type::get(getContext()); }

LogicalResult DequantizeOp::inferShapes(nn::ShapeContext &context) {
  return inferConversion(*this, context, getElementTypeOrSelf(getZero()));
}

void DequantizeOp::lower(nn::LoopBuilder &b) { nn::lowerElementwise(*this, b); }

Value DequantizeOp::compute(nn::ScalarBuilder &b, ValueRange values) {
  Expr code = widen(b, values[0], getInput());
  return (code - widen(b, values[2], getZero())).to(b.getF32Type()) * values[1];
}

// qnn.bounds

Type BoundsOp::inferElementType() { return Float32Type::get(getContext()); }

LogicalResult BoundsOp::inferShapes(nn::ShapeContext &context) {
  requireType(context, getInput(), inferElementType(), "input");
  nn::Shape shape = nn::getShape(getInput());
  if (shape.empty())
    return context.fail("the input may not be a scalar");
  shape.back() = 2;
  return context.addResult(shape, inferElementType());
}

void BoundsOp::lower(nn::LoopBuilder &b) {
  b.forEach(nn::getShape(getResult()), [&](ArrayRef<Expr> at) {
    nn::Indices position(at);
    Expr reach = b.accumulate(
        nn::getShape(getInput()).back(), b.constant(b.getF32Type(), 0),
        [&](ArrayRef<Expr> column, Expr most) {
          position.back() = column[0];
          Expr x = b.load(getInput(), position);
          Expr negated = -x;
          return most.max(at.back().equals(0).select(negated, x));
        });
    b.store(getResult(), at, reach);
  });
}
