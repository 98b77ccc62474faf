// Moves what scales or shifts each channel of a convolution or a matrix product
// into its weights and bias. The new weights are ops on the old, which constant
// folding evaluates, so other users of the old ones see no change.

#include "Rewriting.h"
#include "tenon/Registry/Registry.h"

#include <cmath>
#include <cstring>

using namespace tenon;

template <typename Float>
static void visitAs(ArrayRef<char> bytes, function_ref<void(double)> visit) {
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Float)) {
    Float element;
    std::memcpy(&element, &bytes[offset], sizeof(Float));
    visit(element);
  }
}

/// Visits the elements of `value`, if it is a float32 or float64 constant.
static bool visitFloats(Value value, function_ref<void(double)> visit) {
  ElementsAttr elements = nn::getConstant(value);
  if (elements && elements.getElementType().isF32())
    visitAs<float>(nn::getBytes(elements), visit);
  else if (elements && elements.getElementType().isF64())
    visitAs<double>(nn::getBytes(elements), visit);
  else
    return false;
  return true;
}

/// The elements of a float constant, and none for any other value.
static SmallVector<double> readFloats(Value value) {
  SmallVector<double> elements;
  visitFloats(value, [&](double element) { elements.push_back(element); });
  return elements;
}

static double magnitude(double value) {
  return std::isnan(value) ? INFINITY : std::abs(value);
}

/// A bound on the elements of a constant that earlier fusions may have scaled.
/// It is not finite for any other value.
static double boundMagnitude(Value value, int depth = 8) {
  if (auto product = value.getDefiningOp<nn::MulOp>(); product && depth > 0)
    return boundMagnitude(product.getLhs(), depth - 1) *
           boundMagnitude(product.getRhs(), 0);
  double bound = 0;
  auto raise = [&](double x) { bound = std::max(bound, magnitude(x)); };
  return visitFloats(value, raise) ? bound : INFINITY;
}

namespace {
/// A convolution or a matrix product. Both take an input, weights and an
/// optional bias.
struct Linear {
  Operation *op;
  Value weights, bias;
  /// The axis of the result along which the bias runs, and its extent.
  size_t channelAxis;
  nn::Extent channels;

  /// Matches an `Op` whose result `value` has no other user.
  template <typename Op>
  static std::optional<Linear> match(Value value) {
    auto op = value.getDefiningOp<Op>();
    if (!op || !value.hasOneUse() || !nn::hasKnownShape(value))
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

  /// Whether the weights are constant and stay finite when scaled. An infinite
  /// weight would turn a sum that is infinite, or even finite, into NaN.
  bool canScale(ArrayRef<double> factors) const {
    double largest = 0;
    for (double factor : factors)
      largest = std::max(largest, magnitude(factor));
    double limit = getElementTypeOrSelf(weights).isF32()
                       ? std::numeric_limits<float>::max()
                       : std::numeric_limits<double>::max();
    return largest <= limit && largest * boundMagnitude(weights) <= limit;
  }

  /// The weights times a list of one factor, or of one for each channel.
  Value scaleWeights(nn::GraphBuilder &graph, Value factors) const {
    if (isa<nn::ConvOp>(op)) {
      nn::Shape column(nn::getShape(weights).size(), 1);
      column.front() = nn::getShape(factors).front();
      factors = graph.reshape(factors, column);
    }
    return graph.create("mul", {weights, factors});
  }

  Value rebuild(nn::GraphBuilder &graph, Value newWeights,
                std::optional<Value> newBias) const {
    SmallVector<Value> operands{op->getOperand(0), newWeights};
    if (newBias)
      operands.push_back(*newBias);
    return graph.create(op->getName().getStringRef(), operands, op->getAttrs());
  }
};
} // namespace

template <typename Op>
static LogicalResult fuseBias(nn::AddOp add, PatternRewriter &rewriter) {
  for (auto [result, addend] : bothOrders(add)) {
    std::optional<Linear> linear = Linear::match<Op>(result);
    if (!linear || linear->countPerChannel(addend) != linear->channels)
      continue;
    // Any other addend is a residual, which a kernel adds for less.
    if (!nn::getConstant(addend) &&
        (linear->bias || nn::getShape(addend).size() != 1))
      continue;
    nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, add}));
    Value bias = graph.reshape(addend, {linear->channels});
    if (linear->bias)
      bias = graph.create("add", {linear->bias, bias});
    return replaceIfBuilt(rewriter, add,
                          linear->rebuild(graph, linear->weights, bias));
  }
  return rewriter.notifyMatchFailure(
      add,
      "it does not add one value per channel to a result that only it uses");
}

static LogicalResult fuseScale(nn::MulOp mul, PatternRewriter &rewriter) {
  for (auto [result, scale] : bothOrders(mul)) {
    std::optional<Linear> linear = Linear::match<nn::ConvOp>(result);
    if (!linear || !linear->countPerChannel(scale))
      continue;
    SmallVector<double> values = readFloats(scale);
    if (values.empty() || !linear->canScale(values))
      return rewriter.notifyMatchFailure(
          mul, "the scaled weights would not be finite constants");
    nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, mul}));
    Value factors = graph.reshape(scale, {std::ssize(values)});
    Value weights = linear->scaleWeights(graph, factors);
    std::optional<Value> bias;
    if (linear->bias)
      bias = graph.create("mul", {linear->bias, factors});
    return replaceIfBuilt(rewriter, mul, linear->rebuild(graph, weights, bias));
  }
  return rewriter.notifyMatchFailure(
      mul, "it does not scale the channels of a convolution that only it uses");
}

template <typename Float>
static ElementsAttr makeList(Type element, ArrayRef<double> values) {
  SmallVector<Float> narrowed(values.begin(), values.end());
  return nn::makeElements(
      RankedTensorType::get({std::ssize(values)}, element),
      ArrayRef(reinterpret_cast<const char *>(narrowed.data()),
               narrowed.size_in_bytes()));
}

template <typename Op>
static LogicalResult fuseBatchNorm(nn::BatchNormOp norm,
                                   PatternRewriter &rewriter) {
  std::optional<Linear> linear = Linear::match<Op>(norm.getInput());
  if (!linear)
    return rewriter.notifyMatchFailure(
        norm, "its input comes from another op or has other users");
  if (norm.getAxis() != linear->channelAxis)
    return rewriter.notifyMatchFailure(norm, "its axis is not the channels'");
  Type element = getElementTypeOrSelf(norm.getInput());
  Type list = nn::getTensorType({linear->channels}, element);
  if (!llvm::all_of(norm->getOperands().drop_front(), [&](Value parameter) {
        return nn::getConstant(parameter) && parameter.getType() == list;
      }))
    return rewriter.notifyMatchFailure(norm, "a parameter is not constant");

  // The factors decide whether the fusion is exact, so they cannot wait for
  // constant folding.
  SmallVector<double> values = readFloats(norm.getScale());
  double epsilon = norm.getEpsilon().convertToDouble();
  SmallVector<double> variances = readFloats(norm.getVariance());
  for (auto [value, variance] : llvm::zip_equal(values, variances))
    value /= std::sqrt(variance + epsilon);
  if (values.empty() || !linear->canScale(values))
    return rewriter.notifyMatchFailure(
        norm, "the scaled weights would not be finite constants");

  nn::GraphBuilder graph(rewriter, fuseLocations({linear->op, norm}));
  Value factors =
      graph.constant(element.isF32() ? makeList<float>(element, values)
                                     : makeList<double>(element, values));
  Value weights = linear->scaleWeights(graph, factors);
  Value centered = linear->bias
                       ? graph.create("sub", {linear->bias, norm.getMean()})
                       : graph.create("neg", {norm.getMean()});
  Value bias = graph.create(
      "add", {graph.create("mul", {centered, factors}), norm.getBias()});
  return replaceIfBuilt(rewriter, norm, linear->rebuild(graph, weights, bias));
}

void tenon::registerLinearFusions(Registry &registry) {
  auto add = [&](const char *name, const char *summary, auto *pattern) {
    registry.fusions.add(
        {name, summary, [=](RewritePatternSet &set) { set.add(pattern); }});
  };
  add("ConvBiasaddFusion", "Makes a per-channel addend a convolution's bias",
      &fuseBias<nn::ConvOp>);
  add("ConvBatchNormFusion", "Folds a batch norm into a convolution",
      &fuseBatchNorm<nn::ConvOp>);
  add("ConvScaleFusion", "Folds a per-channel factor into a convolution",
      &fuseScale);
  add("MatMulAddFusion", "Makes a per-column addend a matrix product's bias",
      &fuseBias<nn::MatMulOp>);
  add("MatMulBatchNormFusion", "Folds a batch norm into a matrix product",
      &fuseBatchNorm<nn::MatMulOp>);
}
