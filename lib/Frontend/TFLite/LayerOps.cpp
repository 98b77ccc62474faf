// TFLite's convolutions, matrix products, pools and resizes.

#include "Kernels.h"
#include "Sliding.h"

#include "tenon/Dialect/QNN/QNN.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

//===----------------------------------------------------------------------===//
// Sums of products
//===----------------------------------------------------------------------===//

namespace {
/// An op whose outputs are sums of inputs times weights, with channels last.
struct Product {
  /// The positions of the node's inputs. The weights are input 1.
  size_t input = 0, bias = 2;
  /// The axis of the weights that has the output's channels.
  int64_t outputAxis = 0;
  /// The most terms that a sum has.
  Extent depth;
  /// Whether the sums run over the last axis of both operands.
  bool sharesLastAxis = false;
  /// Works on floats. The bias may be null.
  std::function<TensorExpr(TensorExpr x, TensorExpr weights, Value bias)> apply;
  /// The same on 8-bit values, for the ops that `qnn` has.
  std::function<TensorExpr(qnn::IntegerProduct)> applyToCodes;
};
} // namespace

/// The sums as int64. Where `qnn` cannot give them, floats add integers exactly
/// while the sums are small, so the operands use the tuned float32 kernels, on
/// as many pieces as that takes.
static TensorExpr sumExactly(Node &node, const Product &product,
                             const Quantization &from,
                             const Quantization &weighting) {
  TensorExpr x = readInput(node, product.input), weights = readInput(node, 1);
  auto getReach = [](TensorExpr values, const Quantization &quantization) {
    int64_t half = int64_t(1) << (values.type().getIntOrFloatBitWidth() - 1);
    int64_t middle = values.type().isUnsignedInteger() ? half : 0, reach = 0;
    for (int64_t zero : quantization.zeroPoints)
      reach = std::max(reach, half + std::abs(zero - middle));
    return reach;
  };
  int64_t largest = getReach(x, from) * getReach(weights, weighting);
  if (product.applyToCodes && x.type().isInteger(8) &&
      weights.type().isInteger(8) && qnn::isWeight(weights) &&
      product.depth.isAtMost(INT32_MAX / largest)) {
    std::optional<TensorExpr> inputZero = from.getZeroCodes(node, x),
                              weightsZero =
                                  weighting.getZeroCodes(node, weights);
    if (inputZero && weightsZero)
      return product.applyToCodes({x, weights, *inputZero, *weightsZero})
          .toInt64();
  }

  int64_t safeDepth = (1 << 24) / largest;
  int64_t channels = weights.shape().back().getStatic().value_or(0), piece = 0;
  bool fits = product.depth.isAtMost(safeDepth);
  if (!fits && product.sharesLastAxis && product.depth.isStatic() && channels)
    piece = safeDepth / (product.depth.getConstantTerm() / channels);
  constexpr int64_t maxPieces = 32;
  bool isCut = piece && channels <= piece * maxPieces;

  Builder &builder = node.getGraph().getBuilder();
  Type type = fits || isCut ? builder.getF32Type() : builder.getF64Type();
  x = from.center(node, x, type);
  weights = weighting.center(node, weights, type);
  if (!x || !weights)
    return x.like(Value());
  if (!isCut)
    return product.apply(x, weights, {}).toInt64();
  TensorExpr sum = TensorExpr::of(node.getGraph(), 0, builder.getI64Type());
  for (int64_t start = 0; sum && start < channels; start += piece) {
    auto cut = [&](TensorExpr whole) {
      return whole.slice(getRank(whole) - 1, start,
                         std::min(piece, channels - start));
    };
    sum = sum + product.apply(cut(x), cut(weights), {}).toInt64();
  }
  return sum;
}

static LogicalResult setQuantizedProduct(Node &node, const Product &product) {
  auto from = Quantization::readUniform(node, "input", product.input);
  auto to = Quantization::readUniform(node, "output", 0);
  if (failed(from) || failed(to))
    return failure();
  Quantization weighting = Quantization::read(node, "input", 1);
  if (!isQuantized(node, 1))
    return node.error() << "the weights must be quantized, as the input is";
  if (weighting.scales.size() > 1 && weighting.axis != product.outputAxis)
    return node.error() << "the scales of the weights must be on axis "
                        << product.outputAxis << ", but are on axis "
                        << weighting.axis;
  TensorExpr sum = sumExactly(node, product, *from, weighting);
  if (!sum)
    return failure();

  Type inputType = readInput(node, product.input).type();
  // With no bias, the option alone tells the width of the sums.
  bool isWide = inputType.isInteger(16) &&
                node.getString("quantized_bias_type", "") != "INT32";
  if (node.hasInput(product.bias)) {
    TensorExpr bias = nn::flatten(readInput(node, product.bias));
    if (!bias || !bias.type().isInteger())
      return node.error() << "the bias must be quantized, as the input is";
    if (failed(nn::requireShape(bias, sum.shape().back(), "the bias")))
      return failure();
    isWide = bias.type().isInteger(64);
    sum = sum + bias.toInt64();
  }
  // The kernels that know only one scale multiply the two in float32.
  bool isUniform =
      weighting.scales.size() == 1 &&
      (inputType.isUnsignedInteger() || !node.getOpType().contains("CONV"));
  SmallVector<Multiplier> factors;
  for (double scale : weighting.scales)
    factors.emplace_back((isUniform ? from->scale() * weighting.scale()
                                    : from->scales[0] * scale) /
                         to->scales[0]);
  return setQuantized(
      node, rescale(sum, factors, isWide ? Rounding::Short : Rounding::Twice),
      getOutputType(node), getActivation(node));
}

static LogicalResult setProduct(Node &node, const Product &product) {
  // A hybrid kernel is computed in float32, where these have no effect.
  node.ignoreAttribute("asymmetric_quantize_inputs");
  node.ignoreAttribute("quantized_bias_type");
  return withHybridKernel(
      [&](Node &) { return setQuantizedProduct(node, product); },
      [&](Node &) {
        TensorExpr bias(node.getGraph(), node.getOptionalInput(product.bias));
        return setActivated(node, product.apply(readInput(node, product.input),
                                                readInput(node, 1),
                                                nn::flatten(bias)));
      },
      product.input)(node);
}

static SmallVector<TensorExpr::Operand> withBias(TensorExpr weights,
                                                 Value bias) {
  SmallVector<TensorExpr::Operand> operands{weights};
  if (bias)
    operands.emplace_back(bias);
  return operands;
}

static LogicalResult parseFullyConnected(Node &node) {
  TensorExpr input = readInput(node, 0), weights = readRanked(node, 1, 2);
  if (!weights)
    return failure();
  Shape shape = input.shape();
  Extent depth = weights.shape()[1];
  bool keepsAxes = node.getInt("keep_num_dims", 0);
  bool isLastAxis = !shape.empty() && shape.back() == depth;
  if (keepsAxes && shape.empty())
    return node.error() << "the input may not be a scalar";
  using Multiply = function_ref<Value(TensorExpr, TensorExpr)>;
  auto asMatrices = [&](TensorExpr x, TensorExpr w, Multiply multiply) {
    if (!x || !w)
      return x.like(Value());
    Shape outer = x.shape();
    Extent rows =
        isLastAxis || keepsAxes ? nn::product(ArrayRef(outer).drop_back()) : -1;
    TensorExpr matrix = x.reshape({rows, w.shape()[1]});
    TensorExpr y = x.like(multiply(matrix, w.transpose({1, 0})));
    if (!keepsAxes)
      return y;
    outer.back() = w.shape()[0];
    return y.reshape(outer);
  };
  auto apply = [&](TensorExpr x, TensorExpr w, Value bias) {
    return asMatrices(x, w, [&](TensorExpr lhs, TensorExpr rhs) {
      return lhs.apply("matmul", withBias(rhs, bias));
    });
  };
  auto applyToCodes = [&](qnn::IntegerProduct codes) {
    return asMatrices(input, weights, [&](Value lhs, Value rhs) {
      codes.input = lhs;
      codes.weights = rhs;
      return codes.buildMatMul(node.getGraph());
    });
  };
  return setProduct(node, {.depth = depth,
                           .sharesLastAxis = isLastAxis,
                           .apply = apply,
                           .applyToCodes = applyToCodes});
}

static LogicalResult parseBatchMatMul(Node &node) {
  Shape lhs = readInput(node, 0).shape(), rhs = readInput(node, 1).shape();
  if (lhs.size() < 2 || rhs.size() < 2 || node.hasInput(2))
    return node.error() << "there must be two inputs of rank 2 or more";
  bool adjX = node.getInt("adj_x", 0), adjY = node.getInt("adj_y", 0);
  auto adjoin = [](TensorExpr x, bool isAdjoint) {
    auto order = llvm::to_vector(llvm::seq<int64_t>(getRank(x)));
    std::swap(order.end()[-1], order.end()[-2]);
    return isAdjoint ? x.transpose(order) : x;
  };
  return setProduct(node, {.outputAxis = std::ssize(rhs) - (adjY ? 2 : 1),
                           .depth = lhs.end()[adjX ? -2 : -1],
                           .apply = [&](TensorExpr a, TensorExpr b, Value) {
                             return adjoin(a, adjX).apply("matmul",
                                                          {adjoin(b, adjY)});
                           }});
}

//===----------------------------------------------------------------------===//
// Windows
//===----------------------------------------------------------------------===//

/// `order` brings the weights to `[outputs, channels / groups, spatial...]`.
static Parser convolve(SmallVector<int64_t> order) {
  return [order = std::move(order)](Node &node) -> LogicalResult {
    int64_t rank = std::ssize(order);
    TensorExpr input = readRanked(node, 0, rank);
    TensorExpr weights = readRanked(node, 1, rank);
    if (!input || !weights)
      return failure();
    node.ignoreAttribute("depth_multiplier");
    Shape shape = weights.transpose(order).shape();
    FailureOr<Sliding> sliding =
        Sliding::read(node, ArrayRef(shape).drop_front(2));
    if (failed(sliding))
      return failure();
    int64_t channels = input.shape().back().getStatic().value_or(0);
    int64_t perGroup = shape[1].getStatic().value_or(0);
    int64_t groups = perGroup ? std::max<int64_t>(channels / perGroup, 1) : 1;
    SmallVector<NamedAttribute> attributes = sliding->getAttributes(input);
    attributes.push_back(node.getGraph().intAttr("groups", groups));
    auto apply = [&](TensorExpr x, TensorExpr w, Value bias) {
      return x.apply("conv", withBias(w.transpose(order), bias), attributes);
    };
    auto applyToCodes = [&](qnn::IntegerProduct codes) {
      codes.weights = weights.transpose(order);
      return input.like(codes.buildConv(node.getGraph(), attributes));
    };
    return setProduct(
        node, {.outputAxis = order[0],
               .depth = nn::product(ArrayRef(shape).drop_front()),
               .sharesLastAxis = channels == perGroup && order[1] == rank - 1,
               .apply = apply,
               .applyToCodes = applyToCodes});
  };
}

/// `order` brings the weights to `[channels, outputs, spatial...]`.
static Parser convolveTransposed(SmallVector<int64_t> order) {
  return [order = std::move(order)](Node &node) -> LogicalResult {
    int64_t rank = std::ssize(order);
    TensorExpr weights = readRanked(node, 1, rank);
    if (!weights || !readRanked(node, 2, rank))
      return failure();
    Shape shape = weights.transpose(order).shape();
    FailureOr<Shape> sizes = readSizes(node, 0, rank);
    FailureOr<Sliding> sliding =
        Sliding::read(node, ArrayRef(shape).drop_front(2));
    if (failed(sizes) || failed(sliding))
      return failure();
    auto apply = [&](TensorExpr x, TensorExpr w, Value bias) {
      TensorExpr y = sliding->spread(node, x, w.transpose(order), *sizes);
      return bias ? y + bias : y;
    };
    if (failed(nn::requireEqual(
            node.getGraph(), sizes->front(), readInput(node, 2).shape()[0],
            "the output's batch is {0}, but the input's is {1}")) ||
        failed(
            setProduct(node, {.input = 2,
                              .bias = 3,
                              .outputAxis = order[1],
                              .depth = shape[0] * nn::product(sliding->window),
                              .apply = apply})))
      return failure();
    // TFLite 2.19 lets the shape ask for only the first channels.
    TensorExpr y(node.getGraph(), node.getOutputs().front().value);
    return node.setOutput(y.slice(rank - 1, 0, sizes->back()));
  };
}

static TensorExpr pool(Node &node, StringRef op, TensorExpr x) {
  SmallVector<int64_t> window{node.getInt("filter_height", 0),
                              node.getInt("filter_width", 0)};
  FailureOr<Sliding> sliding = Sliding::read(node, {window[0], window[1]});
  if (failed(sliding) || !x || !readRanked(node, 0, 4))
    return x.like(Value());
  SmallVector<NamedAttribute> attributes = sliding->getAttributes(x);
  attributes.push_back(node.getGraph().intsAttr("window_shape", window));
  return x.apply(op, {}, attributes);
}

/// A quantized pool works on the stored integers, whatever their scale.
static Parser poolWith(StringRef op) {
  auto quantized = [op](Node &node) {
    TensorExpr x = readInput(node, 0);
    auto to = Quantization::readUniform(node, "output", 0);
    if (failed(to))
      return failure();
    // The factor carries a tie over the error of the division, and no more.
    TensorExpr y = op == "max_pool"
                       ? pool(node, op, x.to(getFloat32(node)))
                       : roundAway(pool(node, op, x.toFloat64()) * (1 + 1e-14));
    return setQuantized(node, y - to->zeroPoint(), x.type(),
                        getActivation(node));
  };
  return byInputType(quantized, [op](Node &node) {
    return setActivated(node, pool(node, op, readInput(node, 0)));
  });
}

static LogicalResult parseL2Pool(Node &node) {
  TensorExpr x = readInput(node, 0);
  return setActivated(node, pool(node, "average_pool", x * x).apply("sqrt"));
}

//===----------------------------------------------------------------------===//
// Resizing
//===----------------------------------------------------------------------===//

static LogicalResult parseResizeBilinear(Node &node) {
  FailureOr<Shape> sizes = readSizes(node, 1, 2);
  if (failed(sizes))
    return failure();
  bool aligns = node.getInt("align_corners", 0);
  bool isCentred = node.getInt("half_pixel_centers", 0);
  if (aligns && isCentred)
    return node.error() << "'align_corners' and 'half_pixel_centers' exclude "
                           "each other";
  StringRef unaligned = isCentred ? "half_pixel" : "asymmetric";
  return node.setOutput(
      OnnxOp(node, "Resize")
          .setString("mode", "linear")
          .setString("coordinate_transformation_mode",
                     aligns ? "align_corners" : unaligned)
          .setInts("axes", {1, 2})
          .apply({readRanked(node, 0, 4), std::nullopt, std::nullopt,
                  node.getGraph().extents(*sizes)}));
}

/// Which element is nearest depends on TFLite's float32 arithmetic.
static LogicalResult parseResizeNearest(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readRanked(node, 0, 4);
  FailureOr<Shape> sizes = readSizes(node, 1, 2);
  if (!x || failed(sizes))
    return failure();
  bool aligns = node.getInt("align_corners", 0);
  double offset = node.getInt("half_pixel_centers", 0) ? 0.5 : 0;
  Shape shape = x.shape();
  for (size_t axis : {1, 2}) {
    const Extent &from = shape[axis], &to = (*sizes)[axis - 1];
    Extent less = aligns ? Extent::min(Extent::max(to - 1, 0), 1) : 0;
    TensorExpr scale =
        TensorExpr::of(graph, from - less, getFloat32(node)) / (to - less);
    TensorExpr place =
        (TensorExpr::iota(graph, to).to(getFloat32(node)) + offset) * scale;
    place = aligns ? roundAway(place) : place.apply("floor");
    x = x.gather(axis, place.toInt64().min(from - 1));
  }
  return node.setOutput(x);
}

std::vector<OpEntry> tflite_frontend::getLayerOps() {
  return {
      {"AVERAGE_POOL_2D", 1, poolWith("average_pool")},
      {"BATCH_MATMUL", 2, parseBatchMatMul},
      {"CONV_2D", 2, convolve({0, 3, 1, 2})},
      {"CONV_3D", 2, convolve({4, 3, 0, 1, 2})},
      {"CONV_3D_TRANSPOSE", 3, convolveTransposed({4, 3, 0, 1, 2})},
      {"DEPTHWISE_CONV_2D", 2, convolve({3, 0, 1, 2})},
      {"FULLY_CONNECTED", 2, parseFullyConnected, "No shuffled weights."},
      {"L2_POOL_2D", 1, inFloat(parseL2Pool)},
      {"MAX_POOL_2D", 1, poolWith("max_pool")},
      {"RESIZE_BILINEAR", 2,
       withKernel(quantizedResizeBilinear, parseResizeBilinear)},
      {"RESIZE_NEAREST_NEIGHBOR", 2, parseResizeNearest},
      {"TRANSPOSE_CONV", 3, convolveTransposed({3, 0, 1, 2})},
  };
}
