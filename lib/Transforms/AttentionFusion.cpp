// Recognizes scaled dot-product attention, and takes into the op the transposes
// that split its heads and the copies that repeat them.

#include "Rewriting.h"
#include "tenon/Registry/Registry.h"

using namespace tenon;

namespace {
/// Walks from the last product back to the first, and collects the ops.
struct AttentionMatch {
  /// The op of type Op that makes `value` for no other user.
  template <typename Op>
  Op take(Value value) {
    auto op = value.getDefiningOp<Op>();
    if (!op || !op->hasOneUse())
      return nullptr;
    ops.push_back(op);
    return op;
  }

  Value skipNaNGuard(Value weights);
  Value skipScaling(Value value);
  nn::MatMulOp takeProduct(Value scores);
  nn::MatMulOp takeMasked(Value scores);

  SmallVector<Operation *> ops;
  double scale = 1, cap = 0;
  /// What is added to the scores, or else the select that hides some.
  Value mask;
  nn::SelectOp select;
  bool nanToZero = false;
};
} // namespace

/// PyTorch writes `where(isnan(w), 0, w)` after the softmax.
Value AttentionMatch::skipNaNGuard(Value weights) {
  auto select = weights.getDefiningOp<nn::SelectOp>();
  if (!select || !select->hasOneUse())
    return weights;
  Value condition = select.getCondition(), kept = select.getOnTrue(),
        zero = select.getOnFalse();
  if (auto negation = condition.getDefiningOp<nn::NotOp>();
      negation && negation->hasOneUse()) {
    condition = negation->getOperand(0);
    std::swap(kept, zero);
  }
  auto equal = condition.getDefiningOp<nn::EqualOp>();
  if (!equal || !equal->hasOneUse() || equal.getLhs() != kept ||
      equal.getRhs() != kept || getScalarFor(zero, kept) != 0.0 ||
      !kept.hasNUses(3))
    return weights;
  ops.push_back(select);
  nanToZero = true;
  return kept;
}

/// Only moderate factors are taken, so that moving them overflows nothing.
Value AttentionMatch::skipScaling(Value value) {
  Operation *op = value.getDefiningOp();
  if (!isa_and_present<nn::MulOp, nn::DivOp>(op) || !op->hasOneUse())
    return value;
  for (auto [scaled, constant] : bothOrders(op)) {
    std::optional<double> factor = getScalarFor(constant, scaled);
    if (factor && *factor >= 1.0 / 256 && *factor <= 256) {
      scale *= isa<nn::MulOp>(op) ? *factor : 1 / *factor;
      ops.push_back(op);
      return scaled;
    }
    if (isa<nn::DivOp>(op))
      break;
  }
  return value;
}

nn::MatMulOp AttentionMatch::takeProduct(Value scores) {
  AttentionMatch attempt = *this;
  scores = attempt.skipScaling(scores);
  if (auto tanh = attempt.take<nn::TanhOp>(scores)) {
    attempt.cap = attempt.scale;
    scores = attempt.skipScaling(attempt.skipScaling(tanh.getInput()));
  }
  auto product = attempt.take<nn::MatMulOp>(scores);
  if (!product || product.getBias())
    return nullptr;
  *this = attempt;
  return product;
}

nn::MatMulOp AttentionMatch::takeMasked(Value sum) {
  if (nn::MatMulOp product = takeProduct(sum))
    return product;
  // A reshape to the shape of the scores only keeps the mask from stretching
  // them, as the fused op does too.
  auto narrowing = take<nn::ReshapeOp>(sum);
  if (narrowing)
    sum = narrowing.getInput();
  auto takeBeside = [&](Value scores, Value other) -> nn::MatMulOp {
    if (nn::getShape(other).size() > nn::getShape(scores).size() ||
        (narrowing && narrowing.getType() != scores.getType()))
      return nullptr;
    return takeProduct(scores);
  };
  if (auto add = take<nn::AddOp>(sum))
    for (auto [scores, other] : bothOrders(add))
      if (nn::MatMulOp product = takeBeside(scores, mask = other))
        return product;
  select = take<nn::SelectOp>(sum);
  if (select)
    for (auto [scores, other] :
         {std::pair(select.getOnTrue(), select.getOnFalse()),
          std::pair(select.getOnFalse(), select.getOnTrue())})
      if (getScalarFor(other, scores) == -HUGE_VAL)
        return takeBeside(scores, select.getCondition());
  return nullptr;
}

/// Whether an extent is `wanted`, or stretches to it only in the odd run, as
/// when a mask and the scores come from two inputs.
static bool isUsually(const nn::Extent &extent, const nn::Extent &wanted) {
  return extent == wanted || (!extent.isStatic() && !wanted.isStatic());
}

/// Gives the first axes of `operand` the extents `leading`.
static Value stretch(nn::GraphBuilder &graph, Value operand,
                     ArrayRef<nn::Extent> leading) {
  nn::Shape own = nn::getShape(operand), wanted = own;
  llvm::copy(leading, wanted.begin());
  return own == wanted ? operand
                       : graph.create<nn::BroadcastOp>(operand, wanted);
}

static LogicalResult fuseAttention(nn::MatMulOp root,
                                   PatternRewriter &rewriter) {
  AttentionMatch match{{root}};
  Value weights = match.skipNaNGuard(root.getLhs());
  auto softmax = weights.getDefiningOp<nn::SoftmaxOp>();
  if (!softmax || !nn::hasKnownShape(root.getResult()))
    return failure();
  match.ops.push_back(softmax);
  int64_t rank = softmax.getType().getRank();
  if ((!match.nanToZero && !softmax->hasOneUse()) || root.getBias() ||
      softmax.getAxisAttr().getInt() != rank - 1 || rank > 4 ||
      !getElementTypeOrSelf(weights).isF32())
    return rewriter.notifyMatchFailure(
        root, "the softmax has other users, or is not over the last of at most "
              "four axes of float32");

  nn::MatMulOp product = match.takeMasked(softmax.getInput());
  if (!product)
    return rewriter.notifyMatchFailure(
        root, "the softmax is not of a scaled product plus a mask");

  Value query = match.skipScaling(product.getLhs()),
        key = match.skipScaling(product.getRhs()), value = root.getRhs();
  nn::Shape shape = nn::getShape(root.getResult());
  if (!llvm::all_of(ValueRange{query, key, value}, [&](Value operand) {
        return llvm::equal(ArrayRef(nn::getShape(operand)).drop_back(2),
                           ArrayRef(shape).drop_back(2), isUsually);
      }))
    return rewriter.notifyMatchFailure(
        root, "the query, key and value differ in their batch or heads");
  // The mask could stretch a single key to the number of values.
  nn::Extent ownKeys = nn::getShape(key).back(),
             keys = nn::getShape(weights).back();
  bool keepsKeys = ownKeys == nn::getShape(value)[rank - 2];
  if (!isUsually(nn::getShape(query)[rank - 2], shape[rank - 2]) ||
      !(keepsKeys || isUsually(ownKeys, keys)))
    return rewriter.notifyMatchFailure(
        root, "the mask may be larger than the scores");
  if (!shape.back().isStatic() || !nn::getShape(query).back().isStatic())
    return rewriter.notifyMatchFailure(root,
                                       "the number of features is not static");

  std::ranges::reverse(match.ops);
  nn::GraphBuilder graph(rewriter, fuseLocations(match.ops));
  auto order = llvm::to_vector(llvm::seq(rank));
  std::swap(order[rank - 2], order[rank - 1]);
  SmallVector<Value> operands{query, permute(graph, key, order), value};
  nn::Shape batch(ArrayRef(shape).drop_back(2));
  SmallVector<nn::Shape> leading(3, batch);
  leading[0].push_back(shape[rank - 2]);
  if (!keepsKeys)
    leading[1].push_back(keys);
  for (auto [operand, extents] : llvm::zip_equal(operands, leading))
    if (operand)
      operand = stretch(graph, operand, extents);
  for (Value &operand : operands)
    if (operand && rank < 4) {
      nn::Shape own = nn::getShape(operand);
      own.insert(own.begin(), 4 - rank, 1);
      operand = graph.reshape(operand, own);
    }
  SmallVector<Value> extras;
  if (nn::SelectOp select = match.select) {
    auto getTerm = [&](Value side) {
      return nn::getFloatSplat(side) ? side
                                     : graph.scalar(0, rewriter.getF32Type());
    };
    Value onTrue = getTerm(select.getOnTrue());
    extras.push_back(graph.create<nn::SelectOp>(select.getCondition(), onTrue,
                                                getTerm(select.getOnFalse())));
  } else if (match.mask) {
    extras.push_back(match.mask);
  }
  if (llvm::is_contained(extras, Value()))
    return failure();
  Value result = graph.create<nn::AttentionOp>(
      operands[0], operands[1], operands[2], extras, match.scale,
      /*heads_inner=*/std::array<bool, 4>{}, match.nanToZero,
      match.cap > 0 ? rewriter.getF64FloatAttr(match.cap) : FloatAttr(),
      /*mask_replaces=*/match.select != nullptr);
  return replaceIfBuilt(rewriter, root, graph.reshape(result, shape));
}

static nn::TransposeOp getHeadSwap(Operation *op) {
  auto transpose = dyn_cast_or_null<nn::TransposeOp>(op);
  return transpose &&
                 transpose.getPermutation() == ArrayRef<int64_t>{0, 2, 1, 3}
             ? transpose
             : nullptr;
}

static LogicalResult absorbHeadSwaps(nn::AttentionOp op,
                                     PatternRewriter &rewriter) {
  SmallVector<Value> operands(op->getOperands());
  SmallVector<bool> layouts(op.getHeadsInner());
  for (unsigned i = 0; i < 3; ++i)
    if (nn::TransposeOp swap = getHeadSwap(operands[i].getDefiningOp())) {
      operands[i] = swap.getInput();
      layouts[i] = !layouts[i];
    }
  Operation *replaced = op;
  if (op->hasOneUse() && getHeadSwap(*op->user_begin())) {
    replaced = *op->user_begin();
    layouts[3] = !layouts[3];
  }
  if (ArrayRef(layouts) == op.getHeadsInner())
    return failure();
  nn::GraphBuilder graph(
      rewriter, replaced == op ? op.getLoc() : fuseLocations({op, replaced}));
  return replaceIfBuilt(rewriter, replaced,
                        graph.rebuild(op, operands, [&](nn::AttentionOp copy) {
                          copy.setHeadsInner(layouts);
                        }));
}

/// The tensor whose heads `repeated` has each several times in a row, or null.
static Value findSharedHeads(Value repeated) {
  auto merge = repeated.getDefiningOp<nn::ReshapeOp>();
  auto copy =
      merge ? merge.getInput().getDefiningOp<nn::BroadcastOp>() : nullptr;
  auto split = copy ? copy.getInput().getDefiningOp<nn::ReshapeOp>() : nullptr;
  if (!split ||
      !llvm::all_of(ArrayRef<Operation *>{split, copy, merge}, needsNoCheck))
    return {};
  nn::Shape shape = nn::getShape(split.getInput()), wide = nn::getShape(copy);
  if (shape.size() != 4 || wide.size() != 5 ||
      !nn::getStatic({wide[1], wide[2]}))
    return {};
  nn::Shape copies{shape[0], shape[1], 1, shape[2], shape[3]};
  if (nn::getShape(split) != copies)
    return {};
  copies[2] = wide[2];
  shape[1] = shape[1] * wide[2];
  return wide == copies && nn::getShape(repeated) == shape ? split.getInput()
                                                           : Value();
}

static LogicalResult shareHeads(nn::AttentionOp op, PatternRewriter &rewriter) {
  SmallVector<Value> operands(op->getOperands());
  std::array<nn::BroadcastOp, 3> stretches;
  for (unsigned i : {1, 2}) {
    stretches[i] = operands[i].getDefiningOp<nn::BroadcastOp>();
    Value repeated = stretches[i] ? stretches[i].getInput() : operands[i];
    operands[i] = findSharedHeads(repeated);
    if (!operands[i] || op.getHeadsInner()[i] ||
        nn::getShape(repeated)[1] != op.getHeadsShape(i)[1])
      return failure();
  }
  if (nn::getShape(operands[1])[1] != nn::getShape(operands[2])[1])
    return rewriter.notifyMatchFailure(
        op, "the key and the value repeat different numbers of heads");
  nn::GraphBuilder graph(rewriter, op.getLoc());
  for (unsigned i : {1, 2})
    if (stretches[i]) {
      nn::Shape shape = nn::getShape(stretches[i]);
      shape[1] = nn::getShape(operands[i])[1];
      operands[i] = stretch(graph, operands[i], shape);
    }
  return replaceIfBuilt(rewriter, op, graph.rebuild(op, operands));
}

void tenon::registerAttentionFusions(Registry &registry) {
  registry.fusions.add(
      {"AttentionFusion",
       "Makes one op of a product, a scale, a mask, a softmax and a product",
       [](RewritePatternSet &patterns) { patterns.add(&fuseAttention); }});
  registry.fusions.add(
      {"AttentionLayoutFusion",
       "Takes the transposes that split and join heads into the attention",
       [](RewritePatternSet &patterns) { patterns.add(&absorbHeadSwaps); }});
  addFusion(registry, "GroupedAttentionFusion",
            "Lets heads of the query share a key and a value that the graph "
            "repeats",
            &shareHeads);
  registerAttentionMaskFusions(registry);
}
