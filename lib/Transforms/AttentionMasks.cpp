// Gives an attention the spans that its mask stands for, so that its kernel can
// skip the hidden keys.

#include "Rewriting.h"
#include "tenon/Dialect/NN/Algorithms.h"

using namespace tenon;
using nn::Extent;
using nn::Shape;
using nn::TensorExpr;

/// The shape of `value` as it broadcasts to the scores, whose rank is 4.
static Shape getAlignedShape(Value value) {
  Shape shape = nn::getShape(value);
  shape.insert(shape.begin(), 4 - std::min<size_t>(shape.size(), 4), 1);
  return shape;
}

static Shape getScoreShape(nn::AttentionOp op) {
  Shape shape = op.getHeadsShape(0);
  shape[3] = op.getHeadsShape(1)[2];
  return shape;
}

static LogicalResult replaceMask(nn::AttentionOp op, PatternRewriter &rewriter,
                                 std::optional<Value> mask, Value spans) {
  SmallVector<Value> operands(op->getOperands().take_front(3));
  if (mask)
    operands.push_back(*mask);
  operands.push_back(spans);
  if (op.getSinks())
    operands.push_back(op.getSinks());
  nn::GraphBuilder graph(rewriter, op.getLoc());
  return replaceIfBuilt(rewriter, op,
                        graph.rebuild(op, operands, [](nn::AttentionOp copy) {
                          copy.setHasSpans(true);
                        }));
}

namespace {
/// Takes apart a mask of 0 and minus infinity that is a conjunction, some of
/// whose terms compare the number of the key with a bound.
class MaskReader {
public:
  explicit MaskReader(nn::AttentionOp op) : scores(getScoreShape(op)) {}

  bool read(Value mask);
  /// The other terms as a mask, if there are any.
  std::optional<Value> buildMask(nn::GraphBuilder &graph);
  Value buildSpans(nn::GraphBuilder &graph);

private:
  struct Bound {
    Value key;
    /// Whether it is the first key or the end, once `offset` is added.
    bool isFirst;
    int64_t offset;
  };
  /// A bool tensor that must be `wanted` for a key to count.
  struct Term {
    Value condition;
    bool wanted;
  };

  Value skipViews(Value value);
  bool isKeyNumber(Value value);
  bool readBound(Term term);
  void readTerm(Term term);

  Shape scores;
  SmallVector<Bound> bounds;
  SmallVector<Term> rest;
  /// Bounds the walk, as terms may be shared.
  int stepsLeft = 64;
};
} // namespace

/// Skips what changes no element that the scores meet.
Value MaskReader::skipViews(Value value) {
  for (Operation *op = value.getDefiningOp();
       isa_and_present<nn::BroadcastOp, nn::ReshapeOp>(op);
       op = value.getDefiningOp()) {
    Value input = op->getOperand(0);
    if (!needsNoCheck(op) || nn::getShape(input).size() > 4 ||
        (isa<nn::ReshapeOp>(op) &&
         getAlignedShape(input) != getAlignedShape(value)))
      break;
    value = input;
  }
  return value;
}

bool MaskReader::isKeyNumber(Value value) {
  auto iota = skipViews(value).getDefiningOp<nn::IotaOp>();
  return iota && nn::getShape(iota)[0] == scores[3];
}

bool MaskReader::readBound(Term term) {
  Operation *op = term.condition.getDefiningOp();
  if (!isa_and_present<nn::LessOp, nn::LessEqualOp>(op))
    return false;
  for (unsigned side : {0, 1}) {
    Value bound = skipViews(op->getOperand(1 - side));
    Shape shape = getAlignedShape(bound);
    if (!isKeyNumber(op->getOperand(side)) || shape[1] != 1 || shape[3] != 1)
      continue;
    bool isFirst = (side == 1) == term.wanted,
         allowsEqual = isa<nn::LessEqualOp>(op) == term.wanted;
    bounds.push_back({bound, isFirst, isFirst != allowsEqual});
    return true;
  }
  return false;
}

void MaskReader::readTerm(Term term) {
  term.condition = skipViews(term.condition);
  Operation *op = --stepsLeft > 0 ? term.condition.getDefiningOp() : nullptr;
  if (isa_and_present<nn::NotOp>(op))
    return readTerm({op->getOperand(0), !term.wanted});
  if (term.wanted ? isa_and_present<nn::AndOp>(op)
                  : isa_and_present<nn::OrOp>(op))
    for (Value operand : op->getOperands())
      readTerm({operand, term.wanted});
  else if (!readBound(term) &&
           nn::getSymbolicValues(term.condition) != Shape{term.wanted})
    rest.push_back(term);
}

bool MaskReader::read(Value mask) {
  auto select = skipViews(mask).getDefiningOp<nn::SelectOp>();
  if (!select)
    return false;
  Value condition = select.getCondition();
  auto onTrue = getScalarFor(select.getOnTrue(), condition),
       onFalse = getScalarFor(select.getOnFalse(), condition);
  bool wanted = onTrue == 0.0;
  if ((wanted ? onTrue : onFalse) != 0.0 ||
      (wanted ? onFalse : onTrue) != -HUGE_VAL)
    return false;
  readTerm({condition, wanted});
  return !bounds.empty();
}

std::optional<Value> MaskReader::buildMask(nn::GraphBuilder &graph) {
  if (rest.empty())
    return std::nullopt;
  auto mask = TensorExpr::of(graph, 0, graph.getBuilder().getF32Type());
  for (auto [condition, wanted] : rest)
    mask = wanted ? mask.like(condition).select(mask, -HUGE_VAL)
                  : mask.like(condition).select(-HUGE_VAL, mask);
  return mask;
}

Value MaskReader::buildSpans(nn::GraphBuilder &graph) {
  auto first = TensorExpr::of(graph, 0, graph.getBuilder().getI64Type());
  TensorExpr end = first.like(scores[3]);
  for (auto [key, isFirst, offset] : bounds) {
    Shape shape = getAlignedShape(key);
    TensorExpr bound =
        first.like(key).reshape({shape[0], shape[2]}).min(scores[3]) +
        Extent(offset);
    (isFirst ? first : end) = isFirst ? first.max(bound) : end.min(bound);
  }
  return nn::joinSpans(first, end);
}

/// From the first key to the last whose weight can be above 0. Next to the
/// largest of its row, a mask's element hides any score if it is 2^126 lower.
static Value measureSpans(TensorExpr mask) {
  Shape shape = getAlignedShape(mask);
  mask = mask.reshape({shape[0], shape[2], shape[3]});
  TensorExpr isHidden =
      mask < mask.reduce(nn::Combiner::Max, {2}, /*keepDims=*/true) - 0x1p126;
  TensorExpr key = TensorExpr::iota(mask.getGraph(), shape[3]);
  TensorExpr first =
      isHidden.select(shape[3], key).reduce(nn::Combiner::Min, {2});
  return nn::joinSpans(
      first, isHidden.select(0, key + 1).reduce(nn::Combiner::Max, {2}));
}

static LogicalResult findSpans(nn::AttentionOp op, PatternRewriter &rewriter) {
  Value mask = op.getMask();
  if (!mask || op.getSpans() || !nn::hasKnownShape(op.getResult()))
    return failure();
  nn::GraphBuilder graph(rewriter, mask.getLoc());
  if (MaskReader reader(op); reader.read(mask)) {
    std::optional<Value> rest = reader.buildMask(graph);
    return replaceMask(op, rewriter, rest, reader.buildSpans(graph));
  }
  // Measuring reads a mask three times, which pays only if all heads share it,
  // and if it may hide whole blocks of keys.
  constexpr int64_t fewKeys = 128;
  Shape shape = getAlignedShape(mask), scores = getScoreShape(op);
  if (shape[1] != 1 || shape[2] == 1 || shape[3].isAtMost(fewKeys))
    return failure();
  // Only a run can tell whether one element stands for all keys.
  TensorExpr whole(graph, mask);
  if (shape[3] != scores[3])
    whole = whole.broadcast(scores[3]);
  return whole ? replaceMask(op, rewriter, mask, measureSpans(whole))
               : failure();
}

void tenon::registerAttentionMaskFusions(Registry &registry) {
  addFusion(registry, "AttentionMaskFusion",
            "Finds the keys that a causal or window mask hides, which the "
            "attention then skips",
            &findSpans);
}
