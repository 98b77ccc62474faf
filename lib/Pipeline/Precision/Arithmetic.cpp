// A layer in int8, int16 or bfloat16.
//
// In int8, each channel of the input is divided by a scale, which goes into the
// weights. As in SmoothQuant, it is the square root of the channel's range over
// that of its weights. That shares the loss from a large channel between both
// operands, and leaves the others room for what calibration has not seen.

#include "Rewrites.h"

#include "tenon/Dialect/QNN/QNN.h"

#include <cmath>

using namespace tenon;
using namespace tenon::lowering;
using nn::TensorExpr;

constexpr float largestValue = 127;
/// Keeps a tensor of zeros from a scale of 0.
constexpr float leastRange = 0x1p-60F;

bool lowering::canLower(const Layer &layer, Precision precision,
                        const InputRange &range) {
  // Such as the first layer of an image model, which is also the most
  // sensitive.
  constexpr int64_t fewChannels = 4;
  // No int32 sum of this many 8-bit products overflows.
  constexpr int64_t mostTerms = INT32_MAX / (255 * 255);
  if (precision == Precision::Float32)
    return true;
  if (layer.isDepthwise())
    return precision == Precision::Int8 && !range.magnitudes.empty() &&
           layer.taps <= mostTerms;
  return layer.depth > fewChannels && layer.getLength() <= mostTerms;
}

float lowering::quantizeColumn(MutableArrayRef<float> column,
                               bool boundsPairs) {
  double largest = 0;
  for (auto [i, x] : llvm::enumerate(column))
    largest = std::max<double>(
        largest, std::abs(double{x}) +
                     (boundsPairs && i % 2 ? std::abs(column[i - 1]) : 0));
  float scale = std::max(static_cast<float>(largest / largestValue),
                         std::numeric_limits<float>::min());
  // Adding 0 turns -0 into 0.
  for (float &x : column)
    x = std::nearbyint(x / scale) + 0.0F;
  return scale;
}

/// Calls `visit` with each of a layer's weights, and the input channel that it
/// reads.
static void forChannels(const Layer &layer, MutableArrayRef<float> weights,
                        auto visit) {
  float *weight = weights.data();
  for (int64_t column = 0; column < layer.columns; ++column) {
    int64_t first = column / (layer.columns / layer.groups) * layer.depth;
    for (int64_t tap = 0; tap < layer.taps; ++tap)
      for (int64_t k = 0; k < layer.depth; ++k)
        visit(*weight++, first + k);
  }
}

/// What each channel is divided by, so that it lies within 1.
static std::vector<float> getChannelScales(const Layer &layer,
                                           MutableArrayRef<float> weights,
                                           ArrayRef<float> magnitudes) {
  // A channel that was silent in all samples may not stay so.
  constexpr double leastShare = 1.0 / 256, depthwiseRoom = 1.25;
  // Layers that share an input then also share its quantized form.
  std::vector<float> gains(magnitudes.size(),
                           layer.sharesInput ? 1 : leastRange);
  if (!layer.sharesInput)
    forChannels(layer, weights, [&](float weight, int64_t channel) {
      gains[channel] = std::max(gains[channel], std::abs(weight));
    });
  double largest = leastRange;
  for (auto [magnitude, gain] : llvm::zip_equal(magnitudes, gains))
    largest = std::max(largest, double{magnitude} * gain);
  std::vector<float> scales;
  for (auto [magnitude, gain] : llvm::zip_equal(magnitudes, gains)) {
    double share = std::max(double{magnitude} * gain / largest, leastShare);
    double scale =
        largest / gain *
        (layer.isDepthwise() ? share * depthwiseRoom : std::sqrt(share));
    scales.push_back(static_cast<float>(std::clamp<double>(
        scale, leastRange, std::max<double>(1 / leastRange, magnitude))));
  }
  return scales;
}

/// A convolution takes the calibrated range as it is, so that the layer before
/// it can quantize its result. The rows of a matmul are often tokens, whose
/// magnitudes differ widely, so each is also scaled by its own.
static Value buildInt8(nn::GraphBuilder &graph, const Layer &layer,
                       const InputRange &range, const Machine &machine) {
  Builder &b = graph.getBuilder();
  bool isCalibrated = !range.magnitudes.empty(),
       isDynamic = !isCalibrated || !layer.isConv();
  bool isSigned = isDynamic || range.isSigned;
  float steps = isSigned ? largestValue : UINT8_MAX;

  TensorExpr x(graph, layer.op->getOperand(0));
  std::vector<float> weights = layer.readColumns(), factors;
  if (isCalibrated) {
    std::vector<float> scales =
                           getChannelScales(layer, weights, range.magnitudes),
                       inverses;
    for (float scale : scales)
      inverses.push_back((isDynamic ? 1 : steps) / scale);
    x = x * layer.alongChannels(graph, makeList(graph, inverses));
    forChannels(layer, weights, [&](float &weight, int64_t channel) {
      weight *= scales[channel];
    });
  }
  TensorExpr reach = x;
  if (isDynamic) {
    auto rank = static_cast<int64_t>(x.shape().size());
    auto axes = llvm::to_vector(
        llvm::seq<int64_t>(layer.isConv() ? 1 : rank - 1, rank));
    reach = x.apply<nn::AbsOp>()
                .reduce(nn::Combiner::Max, axes, /*keepDims=*/true)
                .max(leastRange);
    x = x * (steps / reach);
  }
  for (int64_t column = 0; column < layer.columns; ++column)
    factors.push_back(
        quantizeColumn(MutableArrayRef(weights).slice(
                           column * layer.getLength(), layer.getLength()),
                       machine.boundsPairs && !layer.isDepthwise()) /
        steps);

  Value zero =
      graph.scalar(isSigned ? 128 : 0, b.getIntegerType(8, /*isSigned=*/false));
  std::vector<int8_t> values(weights.begin(), weights.end());
  qnn::IntegerProduct product{
      .input = x.apply<qnn::QuantizeOp>(x.like(1), zero),
      .weights = layer.makeWeights<int8_t>(graph, values, b.getI8Type()),
      .inputZero = zero,
      .weightsZero = graph.scalar(0, b.getI8Type())};
  NamedAttrList attributes(layer.op->getAttrDictionary());
  attributes.erase(nn::precisionAttrName);
  TensorExpr y(graph, layer.isConv() ? product.buildConv(graph, attributes)
                                     : product.buildMatMul(graph));
  y = y.to(b.getF32Type()) *
      layer.alongChannels(graph, makeList(graph, factors));
  if (isDynamic)
    y = y * reach;
  return layer.getBias() ? y + layer.alongChannels(graph, layer.getBias()) : y;
}

Value lowering::buildLayer(nn::GraphBuilder &graph, const Layer &layer,
                           const LayerChoice &choice, const Machine &machine) {
  if (choice.precision == Precision::Int8)
    return buildInt8(graph, layer, choice.range, machine);
  OpBuilder &b = graph.getBuilder();
  Value weights = layer.op->getOperand(1);
  // They then take 16 bits also where the arithmetic stays float32.
  if (choice.precision == Precision::BFloat16) {
    std::vector<float> values = readFinite(weights);
    llvm::transform(values, values.begin(), nn::roundToBFloat16);
    weights = makeConstant<float>(
        graph, cast<ShapedType>(weights.getType()).getShape(), b.getF32Type(),
        values);
  }
  Operation *copy = b.clone(*layer.op);
  copy->setOperand(1, weights);
  if (choice.precision != Precision::Float32)
    copy->setAttr(nn::precisionAttrName,
                  b.getStringAttr(nn::getName(choice.precision)));
  return copy->getResult(0);
}
