// The ops of com.microsoft that compute on 8-bit tensors.

#include "Microsoft.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

//===----------------------------------------------------------------------===//
// Products and pools of integers
//===----------------------------------------------------------------------===//

/// Adds input `index`, if it is there, which may not change the shape.
static TensorExpr addBias(Node &node, TensorExpr y, size_t index) {
  if (!y || !node.hasInput(index))
    return y;
  if (failed(requireBroadcastsTo(node, index, y.shape())))
    return y.like(Value());
  return y + node.getInput(index);
}

static LogicalResult parseMatMulIntegerToFloat(Node &node) {
  QuantizedProduct product(node, node.getInput(0), node.getInput(1));
  TensorExpr sums = toFloat32(product.multiply(4, 5));
  TensorExpr scale = getScale(node, 2, product.getRows()) *
                     getScale(node, 3, product.getColumns());
  return product.setOutput(addBias(node, sums * scale, 6));
}

static LogicalResult parseDynamicQuantizeMatMul(Node &node) {
  DynamicallyQuantized a(node, {node.getGraph(), node.getInput(0)});
  TensorExpr b(node.getGraph(), node.getInput(1));
  QuantizedProduct product(node, a.values, b);
  TensorExpr sums = toFloat32(product.multiply(
      a.zeroPoint, getZeroPoint(node, 3, b.type(), product.getColumns())));
  TensorExpr scale = a.scale * getScale(node, 2, product.getColumns());
  return product.setOutput(addBias(node, sums * scale, 4));
}

static LogicalResult parseQGemm(Node &node) {
  auto getMatrix = [&](size_t index, StringRef transposed) {
    TensorExpr matrix(node.getGraph(), node.getInput(index));
    // Transposing either way checks the rank.
    bool swaps = node.getInt(transposed, 0);
    return matrix.transpose({swaps, !swaps});
  };
  QuantizedProduct product(node, getMatrix(0, "transA"),
                           getMatrix(3, "transB"));
  TensorExpr sums = toFloat32(addBias(node, product.multiply(2, 5), 6));
  TensorExpr scale = node.getFloat("alpha", 1) * getScale(node, 1) *
                     getScale(node, 4, product.getColumns());
  if (!node.hasInput(7))
    return product.setOutput(sums * scale);
  return product.setOutput(
      quantize(node, sums * (scale / getScale(node, 7)), 1, getScale(node, 8)));
}

static LogicalResult parseQLinearConv(Node &node) {
  bool isLast = node.getInt("channels_last", 0);
  SmallVector<std::optional<Value>> inputs{
      fromChannelsLast(readInput(node, 0), isLast)};
  for (size_t index = 1; index < 8; ++index)
    inputs.push_back(node.getInput(index));
  inputs.push_back(nn::ifPresent(node.getOptionalInput(8)));
  return node.setOutput(toChannelsLast(
      asStandardOp(node, "QLinearConv", 10, {"channels_last"}).apply(inputs),
      isLast));
}

static LogicalResult parseNhwcMaxPool(Node &node) {
  TensorExpr x = fromChannelsLast(readInput(node, 0), /*isLast=*/true);
  return node.setOutput(toChannelsLast(
      asStandardOp(node, "MaxPool", 12).apply({x}), /*isLast=*/true));
}

//===----------------------------------------------------------------------===//
// Float ops between a dequantization and a quantization
//===----------------------------------------------------------------------===//

/// Input `index`, whose scale and zero point are the two after it.
static TensorExpr dequantizeInput(Node &node, size_t index) {
  TensorExpr x(node.getGraph(), node.getInput(index));
  TensorExpr zeroPoint = getZeroPoint(node, index + 2, x.type());
  return dequantize(x, getScale(node, index + 1), zeroPoint);
}

/// The output has the type of input `like`, and its scale and zero point are
/// the inputs from `index` on.
static LogicalResult quantizeOutput(Node &node, TensorExpr y, size_t index,
                                    size_t like = 0) {
  if (!y)
    return failure();
  Type type = getElementTypeOrSelf(node.getInput(like));
  TensorExpr scale = getScale(node, index);
  return node.setOutput(
      quantize(node, y, scale, getZeroPoint(node, index + 1, type)));
}

static auto binary(StringRef op) {
  return [op](Node &node) {
    return quantizeOutput(
        node, dequantizeInput(node, 0).apply(op, {dequantizeInput(node, 3)}),
        6);
  };
}

static LogicalResult parseQLinearSigmoid(Node &node) {
  return quantizeOutput(node, dequantizeInput(node, 0).apply("sigmoid"), 3);
}

static LogicalResult parseQLinearLeakyRelu(Node &node) {
  TensorExpr x = dequantizeInput(node, 0);
  return quantizeOutput(node,
                        (x < 0).select(x * node.getFloat("alpha", 0.01), x), 3);
}

static LogicalResult parseQLinearSoftmax(Node &node) {
  TensorExpr y = OnnxOp(node, "Softmax", node.getInt("opset"))
                     .setInt("axis", node.getInt("axis", -1))
                     .apply({dequantizeInput(node, 0)});
  return quantizeOutput(node, y, 3);
}

static LogicalResult parseQLinearWhere(Node &node) {
  TensorExpr condition(node.getGraph(), node.getInput(0));
  return quantizeOutput(
      node,
      condition.select(dequantizeInput(node, 1), dequantizeInput(node, 4)), 7,
      /*like=*/1);
}

static LogicalResult parseQLinearConcat(Node &node) {
  SmallVector<std::optional<Value>> parts{dequantizeInput(node, 2)};
  for (size_t index = 5; index < node.getNumInputs(); index += 3)
    parts.push_back(dequantizeInput(node, index));
  return quantizeOutput(node, asStandardOp(node, "Concat", 13).apply(parts), 0,
                        /*like=*/2);
}

static auto pool(StringRef opType) {
  return [opType](Node &node) {
    bool isLast = node.getInt("channels_last", 0);
    TensorExpr y =
        asStandardOp(node, opType, 11, {"channels_last"})
            .apply({fromChannelsLast(dequantizeInput(node, 0), isLast)});
    return quantizeOutput(node, toChannelsLast(countOverhang(y), isLast), 3);
  };
}

std::vector<OpEntry> onnx_frontend::getMicrosoftQuantizedOps() {
  return inDomain(
      microsoftDomain,
      {
          {"DequantizeLinear", 1, parseDequantizeLinear},
          {"DynamicQuantizeMatMul", 1, parseDynamicQuantizeMatMul},
          {"MatMulIntegerToFloat", 1, parseMatMulIntegerToFloat},
          {"NhwcMaxPool", 1, parseNhwcMaxPool},
          {"QGemm", 1, parseQGemm},
          {"QLinearAdd", 1, binary("add")},
          {"QLinearAveragePool", 1, pool("AveragePool")},
          {"QLinearConcat", 1, parseQLinearConcat},
          {"QLinearConv", 1, parseQLinearConv},
          {"QLinearGlobalAveragePool", 1, pool("GlobalAveragePool")},
          {"QLinearLeakyRelu", 1, parseQLinearLeakyRelu},
          {"QLinearMul", 1, binary("mul")},
          {"QLinearSigmoid", 1, parseQLinearSigmoid},
          {"QLinearSoftmax", 1, parseQLinearSoftmax},
          {"QLinearWhere", 1, parseQLinearWhere},
          {"QuantizeLinear", 1, parseQuantizeLinear},
      });
}
