// Fusions that shorten a chain of scales or of clamps. A scale is `x * a + b`
// for constants `a` and `b`.

#include "Weights.h"
#include "tenon/Dialect/NN/Learned.h"

#include <cmath>

using namespace tenon;

/// Whether each factor is 0 or far from overflow and underflow, so that one
/// product meets an infinity only where two in a row do.
static bool areModerate(ArrayRef<double> factors) {
  return llvm::all_of(factors, [](double factor) {
    return factor == 0 ||
           (std::abs(factor) >= 0x1p-30 && std::abs(factor) <= 0x1p30);
  });
}

/// Whether `norm` is the pattern of ConvBatchNormFusion or its like. As a scale
/// it would reach the weights even with that fusion off.
static bool belongsInWeights(nn::BatchNormOp norm) {
  Value input = norm.getInput();
  Operation *op = input.getDefiningOp();
  if (!isa_and_present<nn::ConvOp, nn::MatMulOp>(op) || !input.hasOneUse() ||
      !areLearned(op->getOperand(1)))
    return false;
  auto conv = dyn_cast<nn::ConvOp>(op);
  return norm.getAxis() == (conv ? conv.getWindow().channelAxis()
                                 : nn::getShape(input).size() - 1);
}

static LogicalResult makeScale(nn::BatchNormOp norm,
                               PatternRewriter &rewriter) {
  if (!nn::hasKnownShape(norm.getInput()) || belongsInWeights(norm))
    return failure();
  SmallVector<double> factors = getFactors(norm);
  if (factors.empty())
    return rewriter.notifyMatchFailure(norm, "a parameter is not constant");
  if (!areModerate(factors))
    return rewriter.notifyMatchFailure(
        norm, "a factor is not finite, or is very large or small");

  nn::GraphBuilder graph(rewriter, norm.getLoc());
  nn::TensorExpr x(graph, norm.getInput());
  nn::Shape shape(x.shape().size() - norm.getAxis(), 1);
  shape.front() = std::ssize(factors);
  auto make = [&](ArrayRef<double> values) {
    return makeFloats(graph, shape, x.type(), values);
  };
  SmallVector<double> means = readFloats(norm.getMean());
  // Multiplied out, the subtraction would cancel near the mean.
  if (boundMagnitude(means) != 0)
    x = x - make(means);
  x = x * make(factors);
  return replaceIfBuilt(rewriter, norm, x + make(readFloats(norm.getBias())));
}

/// Gives `constants` one shape, which those of several elements must have
/// already, and reads them. A null one counts as -0, which adds nothing.
static std::optional<nn::Shape>
readAlike(ArrayRef<Value> constants,
          MutableArrayRef<SmallVector<double>> values) {
  nn::Shape common;
  size_t count = 1;
  for (auto [constant, list] : llvm::zip_equal(constants, values)) {
    list = constant ? readFloats(constant) : SmallVector<double>{-0.0};
    if (list.size() == 1)
      continue;
    nn::Shape shape = nn::getShape(constant);
    shape.erase(shape.begin(), llvm::find_if(shape, [](const nn::Extent &e) {
                  return e != 1;
                }));
    if (list.empty() || (count > 1 && shape != common))
      return std::nullopt;
    common = shape;
    count = list.size();
  }
  for (SmallVector<double> &list : values)
    list.resize(count, list.front());
  return common;
}

static LogicalResult joinScales(nn::MulOp second, PatternRewriter &rewriter) {
  auto [middle, c] = matchWithConstant<nn::MulOp>(second);
  if (!middle || !isWeight(c) || !nn::hasKnownShape(middle))
    return failure();
  auto [scaled, b] = matchWithConstant<nn::AddOp>(middle.getDefiningOp());
  Operation *first = (b ? scaled : middle).getDefiningOp();
  auto [x, a] = matchWithConstant<nn::MulOp>(first);
  // A frontend writes the steps of one node as its format rounds them.
  if (!x || isWeight(x) || first->getLoc() == second.getLoc())
    return failure();
  SmallVector<Operation *> ops{first, second};
  if (b)
    ops.insert(ops.begin() + 1, middle.getDefiningOp());
  if (!haveOneUseEach(ArrayRef(ops).drop_back()))
    return rewriter.notifyMatchFailure(second,
                                       "the first scale has other users");
  if (isRoundedSoon(second))
    return rewriter.notifyMatchFailure(second, roundedReason);
  Operation *last = b ? getSoleUser(second) : nullptr;
  Value d = matchWithConstant<nn::AddOp>(last).second;
  if (d)
    ops.push_back(last);

  std::array<SmallVector<double>, 4> values;
  std::optional<nn::Shape> shape = readAlike({a, b, c, d}, values);
  if (!shape || !llvm::all_of(ops, needsNoCheck))
    return rewriter.notifyMatchFailure(
        second, "the constants vary along different axes");
  auto &[factors, shifts, laterFactors, laterShifts] = values;
  if (!areModerate(factors) || !areModerate(laterFactors) ||
      !areModerate(shifts))
    return rewriter.notifyMatchFailure(
        second, "a constant is not finite, or is very large or small");
  for (size_t i = 0; i < factors.size(); ++i) {
    if (shifts[i] != 0 && nn::areCoarse(1, [&](int64_t) { return factors[i]; }))
      return rewriter.notifyMatchFailure(
          second, "the first scale may be exact, and its shift would cancel");
    factors[i] *= laterFactors[i];
    shifts[i] = shifts[i] * laterFactors[i] + laterShifts[i];
  }

  rewriter.setInsertionPoint(ops.back());
  nn::GraphBuilder graph(rewriter, fuseLocations(ops));
  nn::TensorExpr y(graph, x);
  y = y * makeFloats(graph, *shape, y.type(), factors);
  if (b)
    y = y + makeFloats(graph, *shape, y.type(), shifts);
  return replaceIfBuilt(rewriter, ops.back(), y);
}

namespace {
/// A relu, or a maximum or minimum with a number.
struct Clamp {
  Operation *op;
  Value input;
  bool isLower;
  double bound;

  static std::optional<Clamp> match(Operation *op) {
    Value input = matchActivation(op);
    if (input && isa<nn::ReluOp>(op))
      return Clamp{op, input, true, 0};
    Value constant = matchWithConstant<nn::MaxOp, nn::MinOp>(op).second;
    double bound =
        input && constant ? nn::getFloatSplat(constant).value_or(NAN) : NAN;
    if (std::isnan(bound) || (bound == 0 && std::signbit(bound)))
      return std::nullopt;
    return Clamp{op, input, isa<nn::MaxOp>(op), bound};
  }

  bool admits(double value) const {
    return isLower ? value >= bound : value <= bound;
  }
};
} // namespace

/// Of two clamps on one side, with at most one on the other side between them,
/// one has no effect.
template <typename Op>
static LogicalResult dropClamp(Op op, PatternRewriter &rewriter) {
  std::optional<Clamp> outer = Clamp::match(op), middle;
  std::optional<Clamp> inner =
      outer ? Clamp::match(outer->input.getDefiningOp()) : std::nullopt;
  if (inner && inner->isLower != outer->isLower) {
    middle = inner;
    inner = Clamp::match(inner->input.getDefiningOp());
  }
  if (!inner || inner->isLower != outer->isLower)
    return failure();

  // A relu keeps -0, which a maximum with 0 does not.
  bool changesZero = isa<nn::ReluOp>(inner->op) && isa<nn::MaxOp>(outer->op) &&
                     outer->bound == 0;
  if (outer->admits(inner->bound) && !changesZero &&
      (!middle || outer->admits(middle->bound)))
    return replaceIfBuilt(rewriter, op, outer->input);
  SmallVector<Operation *> kept{op};
  if (middle)
    kept.insert(kept.begin(), middle->op);
  if (!inner->op->hasOneUse() || !outer->input.hasOneUse())
    return rewriter.notifyMatchFailure(op, "the looser clamp has other users");
  return replaceIfBuilt(
      rewriter, op,
      rebuildChain(rewriter, kept, inner->op->getResult(0), inner->input));
}

void tenon::registerScaleFusions(Registry &registry) {
  addFusion(
      registry, "BatchNormToScaleFusion",
      "Makes `(x - mean) * a + b` of a batch norm with constant parameters",
      &makeScale);
  addFusion(
      registry, "ScaleScaleFusion",
      "Makes one scale of `(x * a + b) * c + d`, for constants `a` to `d`",
      &joinScales);
  addFusion(registry, "ActivationFusion",
            "Makes one clamp of relus and clamps in a row",
            &dropClamp<nn::ReluOp>, &dropClamp<nn::MaxOp>,
            &dropClamp<nn::MinOp>);
}
