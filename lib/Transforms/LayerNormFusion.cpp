// Recognizes layer and group normalization in the ops that exporters write.

#include "Weights.h"

#include <cmath>

using namespace tenon;

/// The reduction that makes `value`, if that is a mean, or a sum divided by the
/// number of its terms.
static nn::ReduceOp matchMean(Value value) {
  auto quotient = value.getDefiningOp<nn::DivOp>();
  auto reduce =
      (quotient ? quotient.getLhs() : value).getDefiningOp<nn::ReduceOp>();
  if (!reduce ||
      reduce.getKind() != (quotient ? nn::Combiner::Sum : nn::Combiner::Mean) ||
      !nn::hasKnownShape(reduce.getInput()))
    return {};
  if (!quotient)
    return reduce;
  nn::Shape shape = nn::getShape(reduce.getInput());
  nn::Extent count = 1;
  for (int64_t axis : reduce.getAxes())
    count = count * shape[axis];
  return count.isStatic() && getScalarFor(quotient.getRhs(), reduce) ==
                                 static_cast<double>(count.getConstantTerm())
             ? reduce
             : nn::ReduceOp();
}

/// Whether `reduce` runs over the last axes and keeps them.
static bool isTrailing(nn::ReduceOp reduce) {
  // The axes rise, so the first tells whether they are the last ones.
  ArrayRef<int64_t> axes = reduce.getAxes();
  return reduce.getKeepDims() && !axes.empty() &&
         axes.front() + std::ssize(axes) ==
             std::ssize(nn::getShape(reduce.getInput()));
}

/// If `value` is `x - mean(x)`, that mean.
static nn::ReduceOp matchCentered(Value value) {
  auto sub = value.getDefiningOp<nn::SubOp>();
  nn::ReduceOp mean = sub ? matchMean(sub.getRhs()) : nn::ReduceOp();
  return mean && mean.getInput() == sub.getLhs() ? mean : nn::ReduceOp();
}

/// Whether `value` is the square of the same difference as `mean` is part of.
/// Each use of the difference may have ops of its own.
static bool isSquaredDeviation(Value value, nn::ReduceOp mean) {
  auto isDeviation = [&](Value factor) {
    nn::ReduceOp other = matchCentered(factor);
    return other && isTrailing(other) && other.getInput() == mean.getInput() &&
           other.getAxes() == mean.getAxes();
  };
  if (auto pow = value.getDefiningOp<nn::PowOp>())
    return isDeviation(pow.getLhs()) &&
           getScalarFor(pow.getRhs(), pow.getLhs()) == 2.0;
  auto mul = value.getDefiningOp<nn::MulOp>();
  return mul && isDeviation(mul.getLhs()) && isDeviation(mul.getRhs());
}

/// If `root` is `sqrt(variance + epsilon)` around `mean`, appends its ops and
/// gives epsilon. Otherwise it reports a near miss.
static FailureOr<double> matchDeviation(nn::SqrtOp root, nn::ReduceOp mean,
                                        SmallVectorImpl<Operation *> &ops,
                                        PatternRewriter &rewriter) {
  if (!isTrailing(mean))
    return rewriter.notifyMatchFailure(
        root, "the mean does not run over the last axes and keep them");
  if (auto sum = root.getInput().getDefiningOp<nn::AddOp>()) {
    for (auto [term, constant] : bothOrders(sum)) {
      nn::ReduceOp variance = matchMean(term);
      std::optional<double> epsilon = getScalarFor(constant, term);
      if (!variance || !epsilon || !isTrailing(variance) ||
          variance.getAxes() != mean.getAxes() ||
          !isSquaredDeviation(variance.getInput(), mean))
        continue;
      ops.append({variance.getInput().getDefiningOp(), variance, sum, root});
      return *epsilon;
    }
  }
  return rewriter.notifyMatchFailure(
      root, "the root is not of a constant plus the variance over those axes");
}

/// Whether `parameter` varies only along the axes that `mean` runs over.
static bool isRowOf(Value parameter, nn::ReduceOp mean) {
  if (!broadcastsInto(parameter, mean.getInput()))
    return false;
  nn::Shape shape = nn::getShape(parameter);
  size_t rank = std::min(mean.getAxes().size(), shape.size());
  return nn::product(ArrayRef(shape).drop_back(rank)) == 1;
}

/// `scale` and `bias` may be null.
static Value buildNorm(nn::GraphBuilder &graph, nn::ReduceOp mean,
                       double epsilon, Value scale, Value bias) {
  Type element = getElementTypeOrSelf(mean.getInput());
  if (!scale)
    scale = graph.scalar(1, element);
  // Adding +0 would change the sign of a result of -0.
  if (!bias)
    bias = graph.scalar(-0.0, element);
  return graph.create<nn::LayerNormOp>(mean.getInput(), scale, bias,
                                       mean.getAxes().front(), epsilon);
}

/// If the last of `ops` has one user, an `Op` whose other operand is a row,
/// appends that user and gives the operand.
template <typename Op>
static Value absorbParameter(SmallVectorImpl<Operation *> &ops,
                             nn::ReduceOp mean) {
  Value result = ops.back()->getResult(0);
  auto user = getSoleUser<Op>(result);
  if (!user || user->getBlock() != ops.back()->getBlock())
    return {};
  Value parameter = user.getLhs() == result ? user.getRhs() : user.getLhs();
  if (!isRowOf(parameter, mean))
    return {};
  ops.push_back(user);
  return parameter;
}

/// Whether `div` normalizes a view as batch, groups and the rest, and its
/// result then gets the first shape back.
static bool isOverGroups(nn::DivOp div, nn::ReduceOp mean) {
  auto before = mean.getInput().getDefiningOp<nn::ReshapeOp>();
  auto after = getSoleUser<nn::ReshapeOp>(div);
  return before && after && after.getType() == before.getInput().getType() &&
         !mean.getAxes().empty() && mean.getAxes().front() == 2;
}

template <bool overGroups>
static LogicalResult fuseNorm(nn::DivOp div, PatternRewriter &rewriter) {
  nn::ReduceOp mean = matchCentered(div.getLhs());
  auto root = div.getRhs().getDefiningOp<nn::SqrtOp>();
  if (!mean || !root || isOverGroups(div, mean) != overGroups)
    return failure();
  SmallVector<Operation *> ops{mean, div.getLhs().getDefiningOp()};
  FailureOr<double> epsilon = matchDeviation(root, mean, ops, rewriter);
  if (failed(epsilon))
    return failure();
  ops.push_back(div);

  Value scale = absorbParameter<nn::MulOp>(ops, mean);
  Value bias = absorbParameter<nn::AddOp>(ops, mean);
  rewriter.setInsertionPoint(ops.back());
  nn::GraphBuilder graph(rewriter, fuseLocations(ops));
  Value norm = buildNorm(graph, mean, *epsilon, scale, bias);
  if (failed(replaceIfBuilt(rewriter, ops.pop_back_val(), norm)))
    return failure();
  // Left in place, the division would match again.
  while (llvm::is_contained(ops, div))
    rewriter.eraseOp(ops.pop_back_val());
  return success();
}

/// If `value` is `1 / sqrt(...)`, or that times `scale`, gives the root.
static nn::SqrtOp matchInverseRoot(Value value, Value &scale) {
  auto matchPlain = [](Value factor) {
    auto div = factor.getDefiningOp<nn::DivOp>();
    return div && getScalarFor(div.getLhs(), div.getRhs()) == 1.0
               ? div.getRhs().getDefiningOp<nn::SqrtOp>()
               : nn::SqrtOp();
  };
  if (auto mul = value.getDefiningOp<nn::MulOp>()) {
    for (auto [factor, other] : bothOrders(mul)) {
      if (nn::SqrtOp root = matchPlain(factor)) {
        scale = other;
        return root;
      }
    }
  }
  return matchPlain(value);
}

/// TensorFlow writes `x * f + (bias - mean * f)`, where `f` is the scale over
/// the deviation.
static LogicalResult fuseMultipliedNorm(nn::AddOp sum, nn::MulOp scaled,
                                        nn::SubOp shift,
                                        PatternRewriter &rewriter) {
  auto offset = shift.getRhs().getDefiningOp<nn::MulOp>();
  if (!offset)
    return failure();
  for (auto [center, factor] : bothOrders(offset)) {
    nn::ReduceOp mean = matchMean(center);
    Value scale, bias = shift.getLhs();
    nn::SqrtOp root = matchInverseRoot(factor, scale);
    if (!mean || !root ||
        !llvm::is_contained(bothOrders(scaled),
                            std::pair<Value, Value>(mean.getInput(), factor)))
      continue;
    SmallVector<Operation *> ops{mean};
    FailureOr<double> epsilon = matchDeviation(root, mean, ops, rewriter);
    if (failed(epsilon))
      return failure();
    // An infinite scale makes NaN of the difference, but not of a layer norm.
    if (scale && !std::isfinite(boundMagnitude(scale)))
      return rewriter.notifyMatchFailure(sum,
                                         "the scale is not a finite constant");
    Value x = mean.getInput();
    if (!broadcastsInto(bias, x) || (scale && !broadcastsInto(scale, x)))
      return rewriter.notifyMatchFailure(
          sum, "the scale or the bias enlarges the result");

    ops.append({offset, shift, scaled, sum});
    nn::GraphBuilder graph(rewriter, fuseLocations(ops));
    if (isRowOf(bias, mean) && (!scale || isRowOf(scale, mean)))
      return replaceIfBuilt(rewriter, sum,
                            buildNorm(graph, mean, *epsilon, scale, bias));
    // An instance norm has one value for each channel.
    nn::TensorExpr y(graph, buildNorm(graph, mean, *epsilon, {}, {}));
    return replaceIfBuilt(rewriter, sum, (scale ? y * scale : y) + bias);
  }
  return failure();
}

static LogicalResult fuseTfNorm(nn::AddOp sum, PatternRewriter &rewriter) {
  for (auto [lhs, rhs] : bothOrders(sum)) {
    auto scaled = lhs.getDefiningOp<nn::MulOp>();
    if (auto shift = rhs.getDefiningOp<nn::SubOp>(); scaled && shift)
      return fuseMultipliedNorm(sum, scaled, shift, rewriter);
  }
  return failure();
}

void tenon::registerLayerNormFusions(Registry &registry) {
  addFusion(registry, "OnnxLayerNormFusion",
            "Makes a layer norm of `scale * (d / sqrt(mean(d^2) + epsilon)) + "
            "bias`, where `d = x - mean(x)`",
            &fuseNorm<false>);
  addFusion(registry, "GroupNormFusion",
            "Makes a layer norm of the steps that normalize each group between "
            "two reshapes",
            &fuseNorm<true>);
  addFusion(registry, "TfNormFusion",
            "Makes a layer norm of `x * f + (bias - mean(x) * f)`, where `f = "
            "rsqrt(variance + epsilon) * scale`",
            &fuseTfNorm);
}
