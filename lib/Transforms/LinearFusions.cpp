// Moves what scales or shifts each channel of a convolution or a matrix product
// into its weights and bias. The new weights are ops on the old, which constant
// folding evaluates, so other users of the old ones see no change.

#include "Weights.h"

#include <cmath>

using namespace tenon;

constexpr const char *sharedReason = "the result before it has other users";

namespace {
/// A convolution or a matrix product. Both take an input, weights and an
/// optional bias.
struct Linear {
  Operation *op;
  Value weights, bias;
  /// The axis of the result along which the bias runs, and its extent.
  size_t channelAxis;
  nn::Extent channels;

  template <typename Op>
  static std::optional<Linear> match(Value value) {
    auto op = value.getDefiningOp<Op>();
    if (!op || !nn::hasKnownShape(value))
      return std::nullopt;
    nn::Shape shape = nn::getShape(value);
    size_t axis = shape.size() - 1;
    if constexpr (std::is_same_v<Op, nn::ConvOp>)
      axis = op.getWindow().channelAxis();
    return Linear{op, op->getOperand(1), op.getBias(), axis, shape[axis]};
  }

  /// How many values `operand` has, if it broadcasts into the result and varies
  /// from channel to channel at most.
  std::optional<nn::Extent> countPerChannel(Value operand) const {
    Value result = op->getResult(0);
    if (!broadcastsInto(operand, result))
      return std::nullopt;
    nn::Shape shape = nn::getShape(operand);
    size_t missing = nn::getShape(result).size() - shape.size();
    for (auto [axis, extent] : llvm::enumerate(shape))
      if (extent != 1 && axis + missing != channelAxis)
        return std::nullopt;
    return nn::product(shape);
  }

  /// Whether the weights can take in `factors`.
  Result<> checkFactors(ArrayRef<double> factors) const {
    if (!op->hasOneUse())
      return Failure(sharedReason);
    if (factors.empty() || !isWeight(weights))
      return Failure("the weights or the factors are not constant floats");
    // An infinite weight would turn a sum that is infinite, or even finite,
    // into NaN.
    double largest = boundMagnitude(factors), limit = getLargestFloat(weights);
    double bound = boundMagnitude(weights);
    if (!(largest <= limit && largest * bound <= limit))
      return Failure("the scaled weights might not be finite");
    // Large inputs would bring back what subnormal weights have lost.
    if (llvm::any_of(factors, [&](double factor) {
          double scaled = std::abs(factor) * bound;
          return scaled > 0 && scaled < leastWeight;
        }))
      return Failure("the scaled weights might vanish");
    return {};
  }

  /// The weights times a list of one factor, or of one for each channel.
  Value scaleWeights(nn::GraphBuilder &graph, Value factors) const {
    if (isa<nn::ConvOp>(op)) {
      nn::Shape column(nn::getShape(weights).size(), 1);
      column.front() = nn::getShape(factors).front();
      factors = graph.reshape(factors, column);
    }
    return graph.create<nn::MulOp>(weights, factors);
  }

  Value rebuild(nn::GraphBuilder &graph, Value newWeights,
                std::optional<Value> newBias) const {
    SmallVector<Value> operands{op->getOperand(0), newWeights};
    if (newBias)
      operands.push_back(*newBias);
    return graph.rebuild(op, operands);
  }
};
} // namespace

template <typename Op>
static LogicalResult fuseBias(nn::AddOp add, PatternRewriter &rewriter) {
  const char *obstacle = nullptr;
  for (auto [result, addend] : bothOrders(add)) {
    std::optional<Linear> linear = Linear::match<Op>(result);
    // Any other addend is a residual, which a kernel adds for less.
    if (!linear || !nn::hasKnownShape(addend) ||
        (!nn::getConstant(addend) &&
         (linear->bias || nn::getShape(addend).size() != 1)))
      continue;
    if (linear->countPerChannel(addend) != linear->channels) {
      obstacle = "it does not add one value for each channel";
      continue;
    }
    if (!result.hasOneUse()) {
      obstacle = sharedReason;
      continue;
    }
    // Kernels add a bias last, so only joining two biases reorders a sum.
    if (linear->bias && !areLearned(linear->weights)) {
      obstacle = designedReason;
      continue;
    }
    nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, add}));
    Value bias = graph.reshape(addend, {linear->channels});
    if (linear->bias)
      bias = graph.create<nn::AddOp>(linear->bias, bias);
    return replaceIfBuilt(rewriter, add,
                          linear->rebuild(graph, linear->weights, bias));
  }
  return obstacle ? rewriter.notifyMatchFailure(add, obstacle) : failure();
}

/// Whether `factor` is a power of two, with either sign.
static bool scalesExactly(double factor) {
  int exponent = 0;
  return std::frexp(std::abs(factor), &exponent) == 0.5;
}

template <typename Op>
static LogicalResult fuseScale(nn::MulOp mul, PatternRewriter &rewriter) {
  auto [result, scale] = matchWithConstant<nn::MulOp>(mul);
  std::optional<Linear> linear =
      result ? Linear::match<Op>(result) : std::nullopt;
  if (!linear)
    return failure();
  if (!linear->countPerChannel(scale))
    return rewriter.notifyMatchFailure(
        mul, "the factor varies along another axis than the channels'");
  SmallVector<double> values = readFloats(scale);
  if (Result<> fits = linear->checkFactors(values); !fits)
    return rewriter.notifyMatchFailure(mul, fits.message());
  if (isRoundedSoon(mul))
    return rewriter.notifyMatchFailure(mul, roundedReason);
  if (!llvm::all_of(values, scalesExactly) && !areLearned(linear->weights))
    return rewriter.notifyMatchFailure(mul, designedReason);

  nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, mul}));
  Value factors = graph.reshape(scale, {std::ssize(values)});
  Value weights = linear->scaleWeights(graph, factors);
  std::optional<Value> bias;
  if (linear->bias)
    bias = graph.create<nn::MulOp>(linear->bias, factors);
  return replaceIfBuilt(rewriter, mul, linear->rebuild(graph, weights, bias));
}

template <typename Op>
static LogicalResult fuseBatchNorm(nn::BatchNormOp norm,
                                   PatternRewriter &rewriter) {
  std::optional<Linear> linear = Linear::match<Op>(norm.getInput());
  if (!linear)
    return failure();
  if (norm.getAxis() != linear->channelAxis)
    return rewriter.notifyMatchFailure(norm, "its axis is not the channels'");
  // The factors decide whether the fusion is exact, so they cannot wait for
  // constant folding.
  SmallVector<double> values = getFactors(norm);
  if (Result<> fits = linear->checkFactors(values); !fits)
    return rewriter.notifyMatchFailure(norm, fits.message());
  if (!areLearned(linear->weights))
    return rewriter.notifyMatchFailure(norm, designedReason);

  nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, norm}));
  Value factors = makeFloats(graph, linear->channels,
                             getElementTypeOrSelf(norm.getInput()), values);
  Value weights = linear->scaleWeights(graph, factors);
  Value centered = linear->bias
                       ? graph.create<nn::SubOp>(linear->bias, norm.getMean())
                       : graph.create<nn::NegOp>(norm.getMean());
  Value bias = graph.create<nn::AddOp>(
      graph.create<nn::MulOp>(centered, factors), norm.getBias());
  return replaceIfBuilt(rewriter, norm, linear->rebuild(graph, weights, bias));
}

void tenon::registerLinearFusions(Registry &registry) {
  addFusion(registry, "ConvBiasaddFusion",
            "Makes a per-channel addend a convolution's bias",
            &fuseBias<nn::ConvOp>);
  addFusion(registry, "ConvBatchNormFusion",
            "Folds a batch norm into a convolution",
            &fuseBatchNorm<nn::ConvOp>);
  addFusion(registry, "ConvScaleFusion",
            "Folds a per-channel factor into a convolution",
            &fuseScale<nn::ConvOp>);
  addFusion(registry, "MatMulAddFusion",
            "Makes a per-column addend a matrix product's bias",
            &fuseBias<nn::MatMulOp>);
  addFusion(registry, "MatMulBatchNormFusion",
            "Folds a batch norm into a matrix product",
            &fuseBatchNorm<nn::MatMulOp>);
  addFusion(registry, "MatMulMulFusion",
            "Folds a per-column factor into a matrix product",
            &fuseScale<nn::MatMulOp>);
}
