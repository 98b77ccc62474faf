// Recognizes the composite ops that linalg and TOSA can only spell out.

#include "Rules.h"

#include "tenon/Dialect/NN/Matching.h"

#include <cmath>

using namespace tenon;
using namespace tenon::raising;

static bool isScalar(Value value, double number) {
  return getNumber(value) == number && nn::getShape(value).empty();
}

/// If `value` is `1 / x`, that `x`.
static Value matchReciprocal(Value value) {
  auto div = value.getDefiningOp<nn::DivOp>();
  return div && isScalar(div.getLhs(), 1) ? div.getRhs() : Value();
}

/// The reduction of this kind that makes `value`, if each element of `value`
/// broadcasts over the elements that it came from.
static nn::ReduceOp matchReduction(Value value, nn::Combiner kind) {
  auto reshape = value.getDefiningOp<nn::ReshapeOp>();
  auto reduce =
      (reshape ? reshape.getInput() : value).getDefiningOp<nn::ReduceOp>();
  if (!reduce || reduce.getKind() != kind ||
      !nn::hasKnownShape(reduce.getInput()))
    return {};
  Shape kept = nn::getShape(reduce.getInput()), found = nn::getShape(value);
  for (int64_t axis : reduce.getAxes())
    kept[axis] = 1;
  if (found.size() < kept.size())
    found.insert(found.begin(), kept.size() - found.size(), Extent(1));
  return found == kept ? reduce : nn::ReduceOp();
}

/// `1 / (1 + exp(-x))`, or `x / (1 + exp(-x))`.
static Value raiseSigmoid(Translator &t, Value dividend, Value divisor) {
  auto sum = divisor.getDefiningOp<nn::AddOp>();
  if (!sum)
    return {};
  for (auto [term, one] : bothOrders(sum)) {
    auto exp = term.getDefiningOp<nn::ExpOp>();
    auto neg = exp ? exp.getInput().getDefiningOp<nn::NegOp>() : nullptr;
    if (!neg || !isScalar(one, 1))
      continue;
    TensorExpr x = t.wrap(neg.getInput());
    if (isScalar(dividend, 1))
      return x.apply<nn::SigmoidOp>();
    if (dividend == Value(x))
      return x * x.apply<nn::SigmoidOp>();
  }
  return {};
}

/// `e / sum(e)`, where `e = exp(x - max(x))`.
static Value raiseSoftmax(Translator &t, Value dividend, Value divisor) {
  auto exp = dividend.getDefiningOp<nn::ExpOp>();
  auto shifted = exp ? exp.getInput().getDefiningOp<nn::SubOp>() : nullptr;
  if (!shifted)
    return {};
  nn::ReduceOp sum = matchReduction(divisor, nn::Combiner::Sum),
               most = matchReduction(shifted.getRhs(), nn::Combiner::Max);
  if (!sum || !most || sum.getInput() != dividend ||
      most.getInput() != shifted.getLhs() || sum.getAxes().size() != 1 ||
      sum.getAxes() != most.getAxes())
    return {};
  return t.wrap(shifted.getLhs()).apply<nn::SoftmaxOp>(sum.getAxes()[0]);
}

/// The sum that `value` divides by the number of its terms.
static nn::ReduceOp matchMean(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_nonnull<nn::DivOp, nn::MulOp>(op))
    return {};
  nn::ReduceOp sum = matchReduction(op->getOperand(0), nn::Combiner::Sum);
  std::optional<double> number = getNumber(op->getOperand(1));
  if (!sum || !number || !nn::getShape(op->getOperand(1)).empty())
    return {};
  Shape shape = nn::getShape(sum.getInput());
  Extent terms = 1;
  for (int64_t axis : sum.getAxes())
    terms = terms * shape[axis];
  auto count = static_cast<double>(terms.getStatic().value_or(0));
  double ratio = isa<nn::DivOp>(op) ? count / *number : count * *number;
  return std::abs(ratio - 1) <= 0x1p-24 ? sum : nn::ReduceOp();
}

/// If `value` is `x - mean(x)`, the sum in that mean.
static nn::ReduceOp matchCentered(Value value) {
  auto sub = value.getDefiningOp<nn::SubOp>();
  nn::ReduceOp sum = sub ? matchMean(sub.getRhs()) : nn::ReduceOp();
  return sum && sum.getInput() == sub.getLhs() ? sum : nn::ReduceOp();
}

/// Looks through a cast from `from` bits of float to the other width.
static Value skipCast(Value value, unsigned from) {
  auto cast = value.getDefiningOp<nn::CastOp>();
  return cast && getElementTypeOrSelf(cast.getInput()).isFloat(from) &&
                 cast.getTo().isFloat(from == 32 ? 64 : 32)
             ? cast.getInput()
             : value;
}

/// `(x - mean(x)) / sqrt(variance(x) + epsilon)`, where torch-mlir takes the
/// variance in float64. Gives the form that becomes a layer norm.
static Value raiseNorm(Translator &t, Value dividend, Value divisor) {
  nn::ReduceOp mean = matchCentered(dividend);
  auto root = divisor.getDefiningOp<nn::SqrtOp>();
  auto sum = root ? root.getInput().getDefiningOp<nn::AddOp>() : nullptr;
  if (!mean || !sum || !getElementTypeOrSelf(dividend).isF32())
    return {};
  nn::ReduceOp variance = matchMean(skipCast(sum.getLhs(), 64));
  auto square =
      variance ? variance.getInput().getDefiningOp<nn::MulOp>() : nullptr;
  nn::ReduceOp center = square ? matchCentered(square.getLhs()) : nullptr;
  ArrayRef<int64_t> axes = mean.getAxes();
  if (!center || square.getLhs() != square.getRhs() ||
      skipCast(center.getInput(), 32) != mean.getInput() ||
      center.getAxes() != axes || variance.getAxes() != axes)
    return {};
  TensorExpr x = t.wrap(mean.getInput());
  TensorExpr d = x - x.reduce(nn::Combiner::Mean, axes, /*keepDims=*/true);
  return d / ((d * d).reduce(nn::Combiner::Mean, axes, /*keepDims=*/true) +
              sum.getRhs())
                 .apply<nn::SqrtOp>();
}

static Value raiseQuotient(Translator &t, Value dividend, Value divisor) {
  for (auto *raise : {raiseSigmoid, raiseSoftmax, raiseNorm})
    if (Value raised = raise(t, dividend, divisor))
      return raised;
  return {};
}

Value raising::raiseIdiom(Translator &t, Value value) {
  if (!value || !isa<FloatType>(getElementTypeOrSelf(value)))
    return value;
  Value raised;
  if (auto div = value.getDefiningOp<nn::DivOp>())
    raised = raiseQuotient(t, div.getLhs(), div.getRhs());
  else if (auto mul = value.getDefiningOp<nn::MulOp>())
    for (auto [factor, other] : bothOrders(mul))
      if (Value divisor = matchReciprocal(other); divisor && !raised)
        raised = raiseQuotient(t, factor, divisor);
  return raised && raised.getType() == value.getType() ? raised : value;
}
