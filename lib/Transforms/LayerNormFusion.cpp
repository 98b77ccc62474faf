// Recognizes layer normalization in the ops that exporters write for it.

#include "Rewriting.h"
#include "tenon/Registry/Registry.h"

using namespace tenon;

/// The op that makes `value`, if it is a mean over the last axes that keeps
/// them.
static nn::ReduceOp matchTrailingMean(Value value) {
  auto mean = value.getDefiningOp<nn::ReduceOp>();
  if (!mean || mean.getKind() != "mean" || !mean.getKeepDims() ||
      !nn::hasKnownShape(mean.getInput()))
    return {};
  // The axes rise, so the first tells whether they are the last ones.
  ArrayRef<int64_t> axes = mean.getAxes();
  int64_t rank = std::ssize(nn::getShape(mean.getInput()));
  return !axes.empty() && axes.front() + std::ssize(axes) == rank
             ? mean
             : nn::ReduceOp();
}

/// If `value` is `x - mean(x)`, that mean.
static nn::ReduceOp matchCentered(Value value) {
  auto sub = value.getDefiningOp<nn::SubOp>();
  nn::ReduceOp mean = sub ? matchTrailingMean(sub.getRhs()) : nn::ReduceOp();
  return mean && mean.getInput() == sub.getLhs() ? mean : nn::ReduceOp();
}

/// Whether `value` is the square of the same difference as `mean` is part of.
/// Each use of the difference may have ops of its own.
static bool isSquaredDeviation(Value value, nn::ReduceOp mean) {
  auto isDeviation = [&](Value factor) {
    nn::ReduceOp other = matchCentered(factor);
    return other && other.getInput() == mean.getInput() &&
           other.getAxes() == mean.getAxes();
  };
  if (auto pow = value.getDefiningOp<nn::PowOp>())
    return isDeviation(pow.getLhs()) &&
           getScalarFor(pow.getRhs(), pow.getLhs()) == 2.0;
  auto mul = value.getDefiningOp<nn::MulOp>();
  return mul && isDeviation(mul.getLhs()) && isDeviation(mul.getRhs());
}

/// If the last of `ops` has one user, an `Op` whose other operand varies only
/// along the last `rank` axes, appends that user and gives the operand.
template <typename Op>
static Value absorbParameter(SmallVectorImpl<Operation *> &ops, size_t rank) {
  Value result = ops.back()->getResult(0);
  auto user = result.hasOneUse() ? dyn_cast<Op>(*result.user_begin()) : Op();
  if (!user || user->getBlock() != ops.back()->getBlock())
    return {};
  Value parameter = user.getLhs() == result ? user.getRhs() : user.getLhs();
  if (!broadcastsInto(parameter, result))
    return {};
  nn::Shape shape = nn::getShape(parameter);
  if (nn::product(ArrayRef(shape).drop_back(std::min(rank, shape.size()))) != 1)
    return {};
  ops.push_back(user);
  return parameter;
}

static LogicalResult fuseLayerNorm(nn::DivOp div, PatternRewriter &rewriter) {
  nn::ReduceOp mean = matchCentered(div.getLhs());
  if (!mean)
    return rewriter.notifyMatchFailure(
        div, "the dividend is not x minus its mean over the last axes");
  auto root = div.getRhs().getDefiningOp<nn::SqrtOp>();
  auto sum = root ? root.getInput().getDefiningOp<nn::AddOp>() : nn::AddOp();
  if (!sum)
    return rewriter.notifyMatchFailure(div,
                                       "the divisor is not the root of a sum");

  for (auto [term, constant] : bothOrders(sum)) {
    nn::ReduceOp variance = matchTrailingMean(term);
    std::optional<double> epsilon = getScalarFor(constant, term);
    if (!variance || !epsilon || variance.getAxes() != mean.getAxes() ||
        !isSquaredDeviation(variance.getInput(), mean))
      continue;

    SmallVector<Operation *> ops{mean,
                                 div.getLhs().getDefiningOp(),
                                 variance.getInput().getDefiningOp(),
                                 variance,
                                 sum,
                                 root,
                                 div};
    Value scale = absorbParameter<nn::MulOp>(ops, mean.getAxes().size());
    Value bias = absorbParameter<nn::AddOp>(ops, mean.getAxes().size());
    rewriter.setInsertionPoint(ops.back());
    nn::GraphBuilder graph(rewriter, fuseLocations(ops));
    Type element = getElementTypeOrSelf(div.getType());
    if (!scale)
      scale = graph.scalar(1, element);
    // Adding +0 would change the sign of a result of -0.
    if (!bias)
      bias = graph.scalar(-0.0, element);
    Value norm = graph.create("layer_norm", {mean.getInput(), scale, bias},
                              {graph.intAttr("axis", mean.getAxes().front()),
                               graph.floatAttr("epsilon", *epsilon)});
    if (failed(replaceIfBuilt(rewriter, ops.pop_back_val(), norm)))
      return failure();
    // Left in place, the division would match again.
    while (llvm::is_contained(ops, div))
      rewriter.eraseOp(ops.pop_back_val());
    return success();
  }
  return rewriter.notifyMatchFailure(
      div, "the sum is not a constant plus the variance over the same axes");
}

void tenon::registerLayerNormFusions(Registry &registry) {
  registry.fusions.add(
      {"OnnxLayerNormFusion", "Makes one op of a decomposed layer norm",
       [](RewritePatternSet &set) { set.add(&fuseLayerNorm); }});
}
