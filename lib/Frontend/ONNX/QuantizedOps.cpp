// ONNX ops that quantize, dequantize, and multiply quantized tensors.

#include "Quantization.h"
#include "StorageTypes.h"

#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

namespace {
/// Lines up the input of QuantizeLinear or DequantizeLinear with its scales. A
/// blocked axis becomes two, so that the scales broadcast and are not repeated.
class Blocks {
public:
  static FailureOr<Blocks> read(Node &node);

  const Granularity &getGranularity() const { return granularity; }

  TensorExpr splitInput(TensorExpr x) const {
    if (!size)
      return x;
    Shape split = granularity.shape;
    split.insert(split.begin() + axis + 1, *size);
    return x.pad(axis, 0, getPaddedLength() - shape[axis]).reshape(split);
  }

  TensorExpr splitParameter(TensorExpr parameter) const {
    Shape split = parameter.shape();
    if (!size || split.empty())
      return parameter;
    split.insert(split.begin(), shape.size() - split.size(), 1);
    split.insert(split.begin() + axis + 1, 1);
    return parameter.reshape(split);
  }

  TensorExpr join(TensorExpr y) const {
    if (!size)
      return y;
    Shape padded = shape;
    padded[axis] = getPaddedLength();
    return y.reshape(padded).slice(axis, 0, shape[axis]);
  }

private:
  Extent getPaddedLength() const { return granularity.shape[axis] * *size; }

  Shape shape;
  Granularity granularity;
  size_t axis = 0;
  /// Absent unless the scales are for blocks.
  std::optional<Extent> size;
};
} // namespace

FailureOr<Blocks> Blocks::read(Node &node) {
  Value x = node.getInput(0), scale = node.getInput(1);
  if (!x || !scale)
    return failure();
  Blocks blocks;
  blocks.shape = getShape(x);
  int64_t givenAxis = node.getInt("axis", 1),
          size = node.getInt("block_size", 0);
  if (size < 0)
    return node.error() << "'block_size' may not be negative, but is " << size;
  if (nn::product(getShape(scale)) == 1)
    return blocks;

  FailureOr<int64_t> axis = normalizeAxis(node, givenAxis, getRank(x));
  if (failed(axis))
    return failure();
  blocks.axis = *axis;
  blocks.granularity = Granularity::along(blocks.shape, *axis);
  if (size == 0)
    return blocks;
  size = std::min(size, hugeOffset);
  const Extent &length = blocks.shape[*axis];
  blocks.granularity.shape = blocks.shape;
  blocks.granularity.shape[*axis] = Extent::ceilDiv(length, size);
  blocks.size = Extent::min(size, length);
  return blocks;
}

/// The type that an attribute names, if it is there and not 0.
static Type getTypeOr(Node &node, StringRef attribute, Type fallback) {
  int64_t code = node.getInt(attribute, 0);
  return code ? getSupportedType(node, code) : fallback;
}

LogicalResult onnx_frontend::parseQuantizeLinear(Node &node) {
  FailureOr<Blocks> blocks = Blocks::read(node);
  if (failed(blocks))
    return failure();
  Builder &builder = node.getGraph().getBuilder();
  node.ignoreAttribute("saturate");
  Type type =
      getTypeOr(node, "output_dtype",
                node.hasInput(2) ? getElementTypeOrSelf(node.getInput(2))
                                 : builder.getIntegerType(8, false));
  TensorExpr x(node.getGraph(), node.getInput(0));
  TensorExpr scale = getScale(node, 1, blocks->getGranularity());
  if (!scale)
    return failure();
  TensorExpr zeroPoint = getZeroPoint(node, 2, type, blocks->getGranularity());

  // From opset 23, the division has the precision of the scale.
  Type precision = builder.getF32Type();
  if (scale.type().isInteger())
    precision = builder.getF64Type();
  else if (node.getVersion() >= 23 && nn::isHalf(scale.type()))
    precision = scale.type();
  precision = getTypeOr(node, "precision", precision);
  if (!precision)
    return failure();
  auto limit = [&](TensorExpr value) {
    value = value.to(precision);
    return precision.isF64() ? value : toFloat32(value);
  };
  x = blocks->splitInput(limit(x));
  scale = blocks->splitParameter(limit(scale));
  zeroPoint = blocks->splitParameter(zeroPoint);
  return node.setOutput(blocks->join(
      precision.isF32() ? quantize(node, x, scale, zeroPoint)
                        : quantize(node, limit(x / scale), 1, zeroPoint)));
}

LogicalResult onnx_frontend::parseDequantizeLinear(Node &node) {
  FailureOr<Blocks> blocks = Blocks::read(node);
  if (failed(blocks))
    return failure();
  TensorExpr x(node.getGraph(), node.getInput(0));
  TensorExpr scale = getScale(node, 1, blocks->getGranularity());
  if (!scale)
    return failure();
  TensorExpr zeroPoint =
      getZeroPoint(node, 2, x.type(), blocks->getGranularity());
  Type type = getTypeOr(node, "output_dtype", scale.type());
  if (type && !type.isF32() && !nn::isHalf(type))
    return node.error() << "it cannot dequantize to " << nn::getDTypeName(type);
  x = blocks->splitInput(x);
  scale = blocks->splitParameter(toFloat32(scale));
  TensorExpr y = dequantize(x, scale, blocks->splitParameter(zeroPoint));
  return node.setOutput(
      type ? castImplicitly(node.getGraph(), blocks->join(y), type) : Value());
}

static LogicalResult parseDynamicQuantizeLinear(Node &node) {
  DynamicallyQuantized result(node, {node.getGraph(), node.getInput(0)});
  (void)node.setOutput(0, result.values);
  (void)node.setOutput(1, result.scale);
  return node.setOutput(2, result.zeroPoint);
}

static LogicalResult parseMatMulInteger(Node &node) {
  QuantizedProduct product(node, node.getInput(0), node.getInput(1));
  return product.setOutput(product.multiply(2, 3));
}

/// The last step of the QLinear ops, whose inputs 6 and 7 describe the output.
static TensorExpr requantize(Node &node, TensorExpr sums, TensorExpr lhsScale,
                             TensorExpr rhsScale) {
  TensorExpr factor =
      toFloat32(lhsScale) * toFloat32(rhsScale) / toFloat32(getScale(node, 6));
  return quantize(node, toFloat32(sums) * factor, 1, getScale(node, 7));
}

static LogicalResult parseQLinearMatMul(Node &node) {
  QuantizedProduct product(node, node.getInput(0), node.getInput(3));
  TensorExpr sums = product.multiply(2, 5);
  if (!sums)
    return failure();
  return product.setOutput(requantize(node, sums,
                                      getScale(node, 1, product.getRows()),
                                      getScale(node, 4, product.getColumns())));
}

/// The int32 sums of a convolution. The arguments are indices of inputs.
static TensorExpr convolve(Node &node, size_t weightsIndex, size_t inputZero,
                           size_t weightsZero, Value bias) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x(graph, node.getInput(0)), w(graph, node.getInput(weightsIndex));
  Granularity filters =
      w.shape().empty() ? Granularity() : Granularity::along(w.shape(), 0);
  // The standard op, on integers of one type, works out the window.
  Value model =
      asStandardOp(node, "Conv", 11).apply({x.toInt64(), w.toInt64()});
  auto conv = model ? model.getDefiningOp<nn::ConvOp>() : nn::ConvOp();
  if (!conv)
    return x.like(Value());
  qnn::IntegerProduct product{
      x, w, getZeroPoint(node, inputZero, x.type()),
      getZeroPoint(node, weightsZero, w.type(), filters), bias};
  Value sums = product.buildConv(graph, conv->getAttrs());
  SmallVector<Value> casts(conv->getOperands());
  conv.erase();
  for (Value cast : casts)
    if (cast != x && cast != w && cast.use_empty())
      cast.getDefiningOp()->erase();
  return x.like(sums);
}

static LogicalResult parseConvInteger(Node &node) {
  return node.setOutput(convolve(node, 1, 2, 3, /*bias=*/{}));
}

static LogicalResult parseQLinearConv(Node &node) {
  TensorExpr sums = convolve(node, 3, 2, 5, node.getOptionalInput(8));
  if (!sums)
    return failure();
  return node.setOutput(
      requantize(node, sums, getScale(node, 1),
                 getScale(node, 4, Granularity::along(sums.shape(), 1))));
}

std::vector<OpEntry> onnx_frontend::getQuantizedOps() {
  return {
      {"ConvInteger", 10, parseConvInteger},
      {"DequantizeLinear", 10, parseDequantizeLinear},
      {"DynamicQuantizeLinear", 11, parseDynamicQuantizeLinear},
      {"MatMulInteger", 10, parseMatMulInteger},
      {"QLinearConv", 10, parseQLinearConv},
      {"QLinearMatMul", 10, parseQLinearMatMul},
      {"QuantizeLinear", 10, parseQuantizeLinear},
  };
}
