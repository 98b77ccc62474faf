// Turns a float product of dequantized 8-bit tensors into an integer one.

#include "Quantized.h"

#include <cmath>

using namespace tenon;

/// The largest product of two 8-bit values, less their zero points.
constexpr int64_t maxProduct = int64_t(255) * 255;

namespace {
/// A quantized convolution or matmul, and the ops around it.
class Group {
public:
  /// `channelAxis` is the axis of the result that has the outputs.
  Group(Operation *op, Value bias, size_t channelAxis)
      : ops{op}, bias(bias), channelAxis(channelAxis) {}

  /// `outputAxis` is the axis of `dequantized` that has the outputs.
  LogicalResult match(Value dequantized, size_t outputAxis,
                      PatternRewriter &rewriter);
  LogicalResult
  rewrite(PatternRewriter &rewriter,
          function_ref<Value(nn::GraphBuilder &, qnn::IntegerProduct)> build);

private:
  Value getResult() const { return ops.back()->getResult(0); }
  void takeInBias();
  SmallVector<int32_t> quantizeBias() const;

  SmallVector<Operation *> ops;
  Value bias;
  size_t channelAxis;
  qnn::DequantizeOp input, weights;
  int64_t outputs = 0, depth = 0;
  /// What one step of the sums is worth, for each output or for all.
  SmallVector<float> factors;
};
} // namespace

/// Whether `value`, broadcast to `rank`, varies along no axis but `axis`.
static bool isAlong(Value value, size_t rank, size_t axis) {
  nn::Shape shape = extendShape(value, rank);
  return nn::product(shape) == shape[axis];
}

LogicalResult Group::match(Value dequantized, size_t outputAxis,
                           PatternRewriter &rewriter) {
  Operation *op = ops.front();
  input = op->getOperand(0).getDefiningOp<qnn::DequantizeOp>();
  weights = matchQuantizedConstant(dequantized);
  if (!input || !weights || !nn::hasKnownShape(getResult()))
    return failure();
  if (!getElementTypeOrSelf(input.getInput()).isInteger(8) ||
      !getElementTypeOrSelf(weights.getInput()).isInteger(8))
    return rewriter.notifyMatchFailure(op, "its codes do not have 8 bits");
  std::optional<float> scale = getUniformScale(input);
  if (!scale)
    return rewriter.notifyMatchFailure(
        op, "its input does not have one positive, constant scale");
  ShapedType type = weights.getType();
  if (!isAlong(weights.getScale(), type.getRank(), outputAxis) ||
      !isAlong(weights.getZero(), type.getRank(), outputAxis))
    return rewriter.notifyMatchFailure(op,
                                       "an output has several weight scales");
  outputs = type.getDimSize(outputAxis);
  depth = type.getNumElements() / outputs;
  if (depth > INT32_MAX / maxProduct)
    return rewriter.notifyMatchFailure(op, "its sums might not fit int32");
  factors = llvm::to_vector_of<float>(readFloats(weights.getScale()));
  for (float &factor : factors)
    factor *= *scale;
  if (!llvm::all_of(factors, [](float f) { return std::isfinite(f); }))
    return rewriter.notifyMatchFailure(op, "a scale is not finite");
  return success();
}

/// Gemm, and a MatMul that an Add follows, have their bias in an op of its own.
void Group::takeInBias() {
  auto add = getSoleUser<nn::AddOp>(getResult());
  if (bias || !add)
    return;
  for (auto [result, addend] : bothOrders(add))
    if (result == getResult() && nn::getConstant(addend) &&
        broadcastsInto(addend, result) &&
        isAlong(addend, nn::getShape(result).size(), channelAxis) &&
        nn::product(nn::getShape(addend)) == outputs) {
      bias = addend;
      ops.push_back(add);
      return;
    }
}

/// The bias in steps of the sums, if it is a whole number of them, as it is
/// when it was dequantized from int32. Otherwise nothing.
SmallVector<int32_t> Group::quantizeBias() const {
  SmallVector<int32_t> codes;
  for (auto [i, value] : llvm::enumerate(readFloats(bias))) {
    double steps = value / factors[i % factors.size()],
           whole = std::round(steps);
    // The scale and the product with it have each been rounded to float32.
    if (!(std::abs(steps - whole) <= std::abs(steps) * 0x1p-22 &&
          std::abs(whole) <=
              static_cast<double>(INT32_MAX - depth * maxProduct)))
      return {};
    codes.push_back(static_cast<int32_t>(whole));
  }
  return codes;
}

LogicalResult Group::rewrite(
    PatternRewriter &rewriter,
    function_ref<Value(nn::GraphBuilder &, qnn::IntegerProduct)> build) {
  takeInBias();
  SmallVector<int32_t> biasCodes;
  if (bias)
    biasCodes = quantizeBias();
  if (!biasCodes.empty())
    bias = nullptr;
  // A quantization's division moves into the factors and the float bias.
  SmallVector<float> addends;
  if (bias)
    addends = llvm::to_vector_of<float>(readFloats(bias));
  auto output = getSoleUser<qnn::QuantizeOp>(getResult());
  std::optional<float> outputScale = getUniformScale(output);
  auto scaled = llvm::concat<float>(factors, addends);
  if (outputScale && !bias == addends.empty() &&
      llvm::all_of(scaled, [&](float value) {
        return std::isfinite(value / *outputScale);
      })) {
    ops.push_back(output);
    for (float &value : scaled)
      value /= *outputScale;
  }

  rewriter.setInsertionPoint(ops.back());
  nn::GraphBuilder graph(rewriter, fuseLocations(ops));
  Type f32 = rewriter.getF32Type();
  qnn::IntegerProduct product{input.getInput(), weights.getInput(),
                              input.getZero(), weights.getZero()};
  if (!biasCodes.empty())
    product.bias = makeConstant<int32_t>(graph, std::ssize(biasCodes),
                                         rewriter.getI32Type(), biasCodes);
  Value y = graph.cast(build(graph, product), f32);
  SmallVector<int64_t> shape(nn::getShape(getResult()).size() - channelAxis, 1);
  shape[0] = std::ssize(factors);
  y = graph.create<nn::MulOp>(y,
                              makeConstant<float>(graph, shape, f32, factors));
  shape[0] = outputs;
  if (!addends.empty())
    bias = makeConstant<float>(graph, shape, f32, addends);
  if (bias)
    y = graph.create<nn::AddOp>(
        y, graph.reshape(bias, llvm::to_vector_of<nn::Extent>(shape)));
  if (ops.back() == output)
    y = graph.create<qnn::QuantizeOp>(y, graph.scalar(1, f32),
                                      output.getZero());
  if (failed(replaceIfBuilt(rewriter, ops.pop_back_val(), y)))
    return failure();
  for (Operation *op : llvm::reverse(ops))
    rewriter.eraseOp(op);
  return success();
}

LogicalResult tenon::fuseQuantizedConv(nn::ConvOp conv,
                                       PatternRewriter &rewriter) {
  Group group(conv, conv.getBias(), conv.getWindow().channelAxis());
  if (failed(group.match(conv.getWeights(), 0, rewriter)))
    return failure();
  return group.rewrite(rewriter, [&](nn::GraphBuilder &graph, auto product) {
    return product.buildConv(graph, conv->getAttrs());
  });
}

LogicalResult tenon::fuseQuantizedMatMul(nn::MatMulOp op,
                                         PatternRewriter &rewriter) {
  Value weights = op.getRhs();
  if (!nn::hasKnownShape(op.getResult()) || nn::getShape(weights).size() != 2)
    return failure();
  auto transpose = weights.getDefiningOp<nn::TransposeOp>();
  size_t outputAxis = transpose ? transpose.getPermutation()[1] : 1;
  Group group(op, op.getBias(), nn::getShape(op.getResult()).size() - 1);
  if (failed(group.match(transpose ? transpose.getInput() : weights, outputAxis,
                         rewriter)))
    return failure();
  return group.rewrite(rewriter, [&](nn::GraphBuilder &graph, auto product) {
    if (transpose)
      product.weights =
          graph.transpose(product.weights, transpose.getPermutation());
    return product.buildMatMul(graph);
  });
}
