// Quantized softmaxes, norms, products and resizes, in TFLite's integer steps.

#include "Kernels.h"

#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

static TensorExpr reduceRows(TensorExpr x, StringRef kind) {
  return x.reduce(kind, getRank(x) - 1, /*keepDims=*/true);
}

//===----------------------------------------------------------------------===//
// Softmax
//===----------------------------------------------------------------------===//

/// How many steps each element lies below the largest of its row.
static TensorExpr findGaps(TensorExpr x) {
  return reduceRows(x, "max").toInt64() - x.toInt64();
}

namespace {
/// What the 8-bit softmaxes share.
struct Exponentials {
  /// `scale` is that of the exponent, and must pass 2^-26.
  Exponentials(TensorExpr x, double scale)
      : gaps(findGaps(x)), factor(std::ldexp(scale, 24)) {
    // This factor may pass the limit of a Multiplier.
    factor.exponent += 2;
  }

  /// In Q5.26. A gap that might not fit gives the lowest number.
  int64_t getExponent(int64_t gap) const {
    if (gap > word32.encode(31, 5) >> factor.exponent)
      return INT32_MIN;
    return word32.multiply(-gap << factor.exponent, factor.mantissa);
  }
  TensorExpr tabulate(function_ref<int64_t(int64_t)> ofExponent) const {
    return lookUp(gaps, 0, 255, gaps.getGraph().getBuilder().getI64Type(),
                  [&](int64_t gap) { return ofExponent(getExponent(gap)); });
  }
  /// In Q0.31.
  TensorExpr getValues() const {
    return tabulate(
        [](int64_t x) { return x == INT32_MIN ? 0 : word32.exp(x, 5); });
  }
  /// Of each row of those, in Q12.19.
  static TensorExpr addUp(TensorExpr values) {
    return reduceRows(shiftRounded(values, 12), "sum");
  }

  TensorExpr gaps;
  Multiplier factor;
};
} // namespace

static TensorExpr softmaxOf16Bits(TensorExpr x, double scale) {
  auto follow = [](TensorExpr at, double width, int64_t zero,
                   const std::function<double(double)> &function) {
    return lookUp(word16.saturate(at), INT16_MIN, INT16_MAX,
                  at.getGraph().getBuilder().getI16Type(),
                  Polyline(width / 65535, zero, 2.0 / 65535, 0, function))
        .toInt64();
  };
  // The tables span exponents from -10 to 0, and sums from 1 to 2.
  TensorExpr values =
      follow(rescale(-findGaps(x), scale / (10.0 / 65535)) + INT16_MAX, 10,
             INT16_MAX, [](double at) { return std::exp(at); });
  TensorExpr sum = reduceRows(values, "sum"), top = findTopBit(sum);
  TensorExpr inverse =
      follow(shiftRounded(sum << (60 - top), 44) - 3 * 32768, 1, INT16_MIN,
             [](double at) { return 1 / (1 + at); });
  return shiftRounded(values * inverse, top);
}

KernelResult tflite_frontend::quantizedSoftmax(const Call &call) {
  const Port &from = call.from, &to = call.to;
  auto beta = static_cast<float>(call.node.getFloat("beta", 0));
  double scale = static_cast<double>(from.scale) * beta;
  if (getRank(call.x) == 0 || !(scale > 0x1p-26))
    return std::nullopt;
  if (from.is16Bit()) {
    if (from.type != to.type || !to.has(0x1p-15, 0))
      return std::nullopt;
    return softmaxOf16Bits(call.x, from.scale * beta);
  }
  int bits = to.is16Bit() ? 16 : 8;
  if (!to.has(std::ldexp(1.0, -bits), to.getLowest()))
    return std::nullopt;
  TensorExpr values = Exponentials(call.x, scale).getValues();
  RunTimeMultiplier inverse = fixedReciprocal(Exponentials::addUp(values));
  // The sum has 19 fraction bits, and the values 31.
  inverse.exponent = inverse.exponent + (19 - 31 + bits);
  return rescale(values, inverse) + static_cast<double>(to.zero);
}

KernelResult tflite_frontend::quantizedLogSoftmax(const Call &call) {
  const Port &from = call.from, &to = call.to;
  if (getRank(call.x) == 0 || from.is16Bit() || from.type != to.type ||
      from.scale <= 0x1p-26 || !to.has(1.0 / 16, to.getHighest()))
    return std::nullopt;
  Exponentials terms(call.x, from.scale);
  TensorExpr logs = terms.tabulate([](int64_t x) { return x; }) -
                    fixedLog(Exponentials::addUp(terms.getValues()));
  return shiftRounded(logs, 26 - 4) + static_cast<double>(to.zero);
}

//===----------------------------------------------------------------------===//
// Norms and products
//===----------------------------------------------------------------------===//

KernelResult tflite_frontend::quantizedL2Normalization(const Call &call) {
  const Port &from = call.from, &to = call.to;
  if (getRank(call.x) == 0 || from.is16Bit() || from.type != to.type ||
      !to.has(1.0 / 128, to.getLowest() + 128))
    return std::nullopt;
  TensorExpr x = call.getSteps();
  RunTimeMultiplier inverse = fixedInverseRoot(reduceRows(x * x, "sum"));
  // The two kernels differ in where they multiply by 128.
  if (from.type.isUnsignedInteger())
    return rescale(x * 128, inverse) + 128;
  inverse.exponent = inverse.exponent + 7;
  return rescale(x, inverse);
}

KernelResult tflite_frontend::quantizedProduct(const Call &call,
                                               ArrayRef<int64_t> axes) {
  bool keepsAxes = call.node.getInt("keep_dims", 0);
  SmallVector<int64_t> order(axes);
  Shape shape;
  Extent extent = 1;
  for (auto [axis, size] : llvm::enumerate(call.x.shape())) {
    bool isReduced = llvm::is_contained(axes, static_cast<int64_t>(axis));
    if (isReduced)
      extent = extent * size;
    else
      order.push_back(static_cast<int64_t>(axis));
    if (!isReduced || keepsAxes)
      shape.push_back(isReduced ? 1 : size);
  }
  auto count = static_cast<double>(extent.getStatic().value_or(0));
  if (count == 0 || axes.empty())
    return std::nullopt;

  // Each factor brings its share of the change of scale, and a rounding.
  Multiplier share(call.from.scale / std::pow(call.to.scale, 1 / count));
  TensorExpr factors =
      call.getSteps().transpose(order).reshape({extent, nn::product(shape)});
  auto step = [&](GraphBuilder &graph, Value done,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr next =
        TensorExpr(graph, factors).gather(0, TensorExpr(graph, done) + 1);
    next = word32.saturate(rescale(next * carried[0], share, Rounding::Short));
    if (!next)
      return failure();
    return nn::LoopStep{Value(), {next}};
  };
  auto product = nn::buildLoop(call.node.getGraph(), factors.like(count - 1),
                               Value(), {factors.at(0, 0)}, step);
  if (failed(product))
    return call.x.like(Value());
  return rescale(call.x.like(product->front()), share, Rounding::Short)
             .reshape(shape) +
         static_cast<double>(call.to.zero);
}

//===----------------------------------------------------------------------===//
// Resizing
//===----------------------------------------------------------------------===//

namespace {
/// The two neighbours of each new position on an axis, and their weights.
struct Neighbours {
  SmallVector<TensorExpr, 2> indices, weights;
};
} // namespace

/// Positions are float32 for uint8, and else have 10 fraction bits.
static Neighbours findNeighbours(const Call &call, size_t axis,
                                 const Extent &size) {
  Node &node = call.node;
  Extent length = call.x.shape()[axis];
  Extent less = node.getInt("align_corners", 0)
                    ? Extent::min(Extent::max(size - 1, 0), 1)
                    : 0;
  bool isCentred = node.getInt("half_pixel_centers", 0);
  bool isReal = call.from.type.isUnsignedInteger();
  TensorExpr at = TensorExpr::iota(node.getGraph(), size), low = at, high = at;
  TensorExpr span = at.like(length - less), count = at.like(size - less).max(1);
  double unit = isReal ? 1 : 1024;
  if (isReal) {
    Type real = getFloat32(node);
    TensorExpr step = span.to(real) / count.to(real);
    at = isCentred ? (at.to(real) + 0.5) * step - 0.5 : at.to(real) * step;
    low = at.apply("floor");
    high = at.apply("ceil");
  } else {
    TensorExpr step = (span * unit + (count >> 1)) / count;
    at = isCentred ? at * step + (step >> 1) - unit / 2 : at * step;
    low = at >> 10;
    high = (at + (unit - 1)) >> 10;
  }
  low = low.clamp(0, length - 1);
  TensorExpr weight = (at - low * unit).appendAxes(3 - axis);
  return {{low.toInt64(), high.clamp(0, length - 1).toInt64()},
          {unit - weight, weight}};
}

KernelResult tflite_frontend::quantizedResizeBilinear(const Call &call) {
  Node &node = call.node;
  if (getRank(call.x) != 4 || call.from.type != call.to.type ||
      !call.to.has(call.from.scale, call.from.zero) ||
      (node.getInt("align_corners", 0) && node.getInt("half_pixel_centers", 0)))
    return std::nullopt;
  FailureOr<Shape> sizes = readSizes(node, 1, 2);
  if (failed(sizes))
    return call.x.like(Value());
  Neighbours rows = findNeighbours(call, 1, (*sizes)[0]);
  Neighbours columns = findNeighbours(call, 2, (*sizes)[1]);
  TensorExpr sum = rows.weights[0].like(0);
  for (size_t j : {0, 1})
    for (size_t i : {0, 1})
      sum = sum + call.x.gather(1, rows.indices[i])
                          .gather(2, columns.indices[j])
                          .to(sum.type()) *
                      rows.weights[i] * columns.weights[j];
  return call.from.type.isUnsignedInteger() ? (sum + 0.5).apply("floor")
                                            : shiftRounded(sum, 20);
}
