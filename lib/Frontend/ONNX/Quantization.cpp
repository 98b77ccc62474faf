// Scales, zero points, rounding, and exact products of 8-bit integers.

#include "Quantization.h"

#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

Granularity Granularity::along(ArrayRef<Extent> tensor, size_t axis) {
  Shape shape(tensor.size(), Extent(1));
  shape[axis] = tensor[axis];
  return {shape, axis};
}

Granularity Granularity::rowsOf(ArrayRef<Extent> matrices) {
  if (matrices.size() < 2)
    return {};
  Shape shape(matrices);
  shape.back() = 1;
  return {shape, shape.size() - 2};
}

Granularity Granularity::columnsOf(ArrayRef<Extent> matrices) {
  if (matrices.size() < 2)
    return {};
  Shape shape(matrices);
  shape.end()[-2] = 1;
  return {shape, shape.size() - 1};
}

TensorExpr onnx_frontend::getScale(Node &node, size_t index,
                                   const Granularity &where) {
  TensorExpr given(node.getGraph(), node.getInput(index));
  if (nn::product(given.shape()) == 1)
    return given.reshape({});
  if (where.shape.empty())
    return given.like(getScalarInput(node, index));
  TensorExpr placed = given;
  if (getRank(given) == 1)
    placed = given.appendAxes(where.shape.size() - 1 - where.listAxis);

  Shape shape = placed.shape();
  bool fits = shape.size() <= where.shape.size(), isCertain = true;
  for (auto [from, to] :
       llvm::zip(llvm::reverse(shape), llvm::reverse(where.shape))) {
    if (from == 1 || from == to)
      continue;
    isCertain = false;
    fits &= !from.isStatic() || !to.isStatic();
  }
  if (!fits) {
    node.error() << "'" << node.getInputName(index) << "' is "
                 << nn::formatShape(given.shape())
                 << ", but must have one value or fit "
                 << nn::formatShape(where.shape);
    return given.like(Value());
  }
  // The reshape fails a run in which broadcasting would widen the tensor.
  return isCertain ? placed
                   : placed.broadcast(where.shape).reshape(where.shape);
}

TensorExpr onnx_frontend::getZeroPoint(Node &node, size_t index, Type type,
                                       const Granularity &where) {
  if (!type || !node.hasInput(index))
    return TensorExpr::of(node.getGraph(), 0, type);
  TensorExpr zeroPoint = getScale(node, index, where);
  if (!zeroPoint || zeroPoint.type() == type)
    return zeroPoint;
  node.error() << "the zero point '" << node.getInputName(index) << "' must be "
               << nn::getDTypeName(type) << ", but is "
               << nn::getDTypeName(zeroPoint.type());
  return zeroPoint.like(Value());
}

/// `x - zeroPoint`, in float32.
static TensorExpr center(TensorExpr x, TensorExpr zeroPoint) {
  if (zeroPoint && getKnownScalar(zeroPoint) == Extent(0))
    return toFloat32(x);
  // float32 holds the difference of any narrower integers.
  if (x && x.type().isInteger(32))
    return toFloat32(x.toInt64() - zeroPoint.toInt64());
  return toFloat32(x) - toFloat32(zeroPoint);
}

TensorExpr onnx_frontend::dequantize(TensorExpr x, TensorExpr scale,
                                     TensorExpr zeroPoint) {
  if (qnn::isCodeType(x.type()))
    return x.apply("qnn.dequantize", {scale, zeroPoint});
  return center(x, zeroPoint) * scale;
}

TensorExpr onnx_frontend::quantize(Node &node, TensorExpr x,
                                   const TensorExpr::Operand &scale,
                                   TensorExpr zeroPoint) {
  Type type = zeroPoint.type();
  if (!type)
    return zeroPoint;
  unsigned width = type.getIntOrFloatBitWidth();
  if (type.isInteger(1) || width > (type.isInteger() ? 16 : 8)) {
    node.error() << "it cannot quantize to " << nn::getDTypeName(type);
    return zeroPoint.like(Value());
  }
  if (x && x.type().isF32() && type.isInteger())
    return x.apply("qnn.quantize", {scale, zeroPoint});
  TensorExpr steps = x / scale;
  if (isa<FloatType>(type))
    return castAsNodeSays(node, steps + zeroPoint.to(steps.type()), type);
  double count = 1 << width, low = type.isUnsignedInteger() ? 0 : -count / 2;
  return (steps.apply("round") + zeroPoint.to(steps.type()))
      .clamp(low, low + count - 1)
      .to(type);
}

DynamicallyQuantized::DynamicallyQuantized(Node &node, TensorExpr x)
    : scale(x), zeroPoint(x), values(x) {
  // Threads share the rows. The rows of an image are too short for that.
  Shape shape = x.shape();
  size_t outer = shape.size() > 3 ? 2 : std::max<size_t>(shape.size(), 1) - 1;
  TensorExpr bounds =
      x.reshape({nn::product(ArrayRef(shape).take_front(outer)),
                 nn::product(ArrayRef(shape).drop_front(outer))})
          .apply("qnn.bounds")
          .reduce("max", {0})
          .max(0);
  TensorExpr below = bounds.at(0, 0), range = bounds.reduce("sum", {0});
  // The specification would divide 0 by 0 for a tensor of zeros. This scale is
  // ONNX Runtime's.
  scale = range.equals(0).select(1, range / 255);
  Type uint8 = x.getGraph().getBuilder().getIntegerType(8, false);
  zeroPoint =
      quantize(node, below, scale, TensorExpr::of(x.getGraph(), 0, uint8));
  values = quantize(node, x, scale, zeroPoint);
}

QuantizedProduct::QuantizedProduct(Node &node, Value left, Value right)
    : node(node), lhs(node.getGraph(), left), rhs(node.getGraph(), right),
      isRow(lhs.shape().size() == 1), isColumn(rhs.shape().size() == 1) {
  if (isRow)
    lhs = lhs.reshape({1, lhs.shape()[0]});
  if (isColumn)
    rhs = rhs.appendAxes(1);
}

/// Two centred bytes multiply to less than 2^16, so float32 adds this many
/// products exactly, in any order. That lets its tuned kernel do the work where
/// the right side cannot be packed at compile time.
constexpr int64_t exactDepth = 256;
/// Bounds the kernels that one product becomes.
constexpr int64_t maxPieces = 64;

TensorExpr QuantizedProduct::multiply(TensorExpr lhsZero,
                                      TensorExpr rhsZero) const {
  if (!lhs || !rhs)
    return lhs.like(Value());
  for (TensorExpr operand : {lhs, rhs})
    if (operand.type().getIntOrFloatBitWidth() != 8) {
      node.error() << "expected elements of 8 bits, but the element type is "
                   << nn::getDTypeName(operand.type());
      return lhs.like(Value());
    }
  if (lhs.type().isInteger() && rhs.type().isInteger() && qnn::isWeight(rhs) &&
      rhs.shape().size() == 2 && nn::product(lhsZero.shape()) == 1)
    return lhs.like(qnn::IntegerProduct{lhs, rhs, lhsZero, rhsZero}.buildMatMul(
        node.getGraph()));
  TensorExpr a = center(lhs, lhsZero), b = center(rhs, rhsZero);
  if (isa<FloatType>(lhs.type()) || isa<FloatType>(rhs.type()))
    return a.apply("matmul", {b});

  Type i32 = node.getGraph().getBuilder().getI32Type();
  Shape left = a.shape(), right = b.shape();
  int64_t depth = 0;
  if (left.size() >= 2 && right.size() >= 2 && left.back() == right.end()[-2])
    depth = left.back().getStatic().value_or(0);
  if (depth == 0 || depth > exactDepth * maxPieces)
    return a.to(i32).apply("matmul", {b.to(i32)});

  auto multiplyFrom = [&](int64_t start) {
    int64_t size = std::min(exactDepth, depth - start);
    return a.slice(left.size() - 1, start, size)
        .apply("matmul", {b.slice(right.size() - 2, start, size)})
        .to(i32);
  };
  TensorExpr sum = multiplyFrom(0);
  for (int64_t start = exactDepth; sum && start < depth; start += exactDepth)
    sum = multiplyFrom(start) + sum;
  return sum;
}

TensorExpr QuantizedProduct::multiply(size_t lhsZeroIndex,
                                      size_t rhsZeroIndex) const {
  TensorExpr lhsZero = getZeroPoint(node, lhsZeroIndex, lhs.type(), getRows());
  return multiply(lhsZero,
                  getZeroPoint(node, rhsZeroIndex, rhs.type(), getColumns()));
}

LogicalResult QuantizedProduct::setOutput(TensorExpr matrices) const {
  if (!matrices)
    return failure();
  Shape shape = matrices.shape();
  if (isRow)
    shape.erase(shape.end() - 2);
  if (isColumn)
    shape.pop_back();
  return node.setOutput(matrices.reshape(shape));
}

OnnxOp onnx_frontend::asStandardOp(Node &node, StringRef opType, int64_t opset,
                                   ArrayRef<StringRef> ownAttributes) {
  OnnxOp op(node, opType, opset);
  for (NamedAttribute attribute : node.getAttributes())
    if (!llvm::is_contained(ownAttributes, attribute.getName().strref()))
      op.set(attribute.getName(), attribute.getValue());
  return op;
}
