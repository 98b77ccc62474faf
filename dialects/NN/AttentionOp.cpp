// The rules of nn.attention. Its plain lowering sums in f64, as it is the
// reference for tuned code.

#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

/// The extras that are no mask.
static size_t countFlagged(AttentionOp op) {
  return op.getHasSpans() + op.getHasSinks();
}

Value AttentionOp::getMask() {
  return getExtras().size() > countFlagged(*this) ? getExtras().front()
                                                  : Value();
}

Value AttentionOp::getSpans() {
  return getHasSpans() ? getExtras().drop_back(getHasSinks()).back() : Value();
}

Value AttentionOp::getSinks() {
  return getHasSinks() ? getExtras().back() : Value();
}

Extent AttentionOp::getGroup() {
  Extent heads = getHeadsShape(0)[1], shared = getHeadsShape(1)[1];
  return heads == shared ? 1 : Extent::floorDiv(heads, Extent::max(shared, 1));
}

LogicalResult AttentionOp::verify() {
  size_t flagged = countFlagged(*this), extras = getExtras().size();
  if (extras != flagged && extras != flagged + 1)
    return emitOpError("needs ")
           << flagged + 3 << " operands, or one more for a mask, but has "
           << getNumOperands();
  if (getSoftcap() && !(getCap() > 0))
    return emitOpError("needs a positive soft cap, but has ") << getCap();
  return success();
}

static void requireBroadcastsTo(ShapeContext &context, Value tensor,
                                ArrayRef<Extent> target, StringRef whole,
                                StringRef role) {
  Shape joint = context.broadcast(target, getShape(tensor));
  if (joint.size() != target.size())
    return (void)context.fail("the " + role + " must not have a rank above " +
                              Twine(target.size()));
  for (auto [extent, grown] : llvm::zip(target, joint))
    (void)context.requireEqual(extent, grown,
                               "the " + whole + " have an extent of {0} " +
                                   "where the " + role + " has {1}");
}

LogicalResult AttentionOp::inferShapes(ShapeContext &context) {
  for (Value operand : getOperands().take_front(3))
    if (size_t rank = getShape(operand).size(); rank != 4)
      return context.fail(
          "the query, key and value need rank 4, but one has rank " +
          Twine(rank));
  Shape query = getHeadsShape(0), key = getHeadsShape(1),
        value = getHeadsShape(2);
  SmallVector<Value> floats(getOperands());
  llvm::erase(floats, getSpans());
  (void)context.requireElements(floats, ElementClass::Float);
  for (const Shape &other : {key, value})
    (void)context.requireEqual(
        query[0], other[0],
        "the query has a batch of {0}, but the key or value has {1}");
  (void)context.requireEqual(key[1], value[1],
                             "the key has {0} heads, but the value has {1}");
  if (query[1] != key[1])
    (void)context.requireEqual(
        query[1], Extent::max(getGroup(), 1) * key[1],
        "the query has {0} heads, which is no multiple of the key's");
  (void)context.requireEqual(query[3], key[3],
                             "the query has {0} features, but the key has {1}");
  (void)context.requireEqual(
      key[2], value[2], "the key has {0} positions, but the value has {1}");
  if (getMask())
    requireBroadcastsTo(context, getMask(),
                        {query[0], query[1], query[2], key[2]}, "scores",
                        "mask");
  if (Value spans = getSpans()) {
    if (!getElementTypeOrSelf(spans).isSignlessInteger(64))
      return context.fail("the spans must be int64");
    requireBroadcastsTo(context, spans, {query[0], query[2], 2}, "queries",
                        "list of spans");
  }
  if (getSinks())
    (void)context.requireList(getSinks(), query[1], "sinks");
  return context.addResult(
      swapLayout(3, Shape{query[0], query[1], query[2], value[3]}),
      inferElementType());
}

std::pair<Expr, Expr> AttentionOp::loadSpan(LoopBuilder &b, Expr batch,
                                            Expr position) {
  Expr keys = b.extent(getHeadsShape(2)[2]);
  if (!getSpans())
    return {b.index(0), keys};
  Shape query = getHeadsShape(0);
  auto load = [&](int64_t side) {
    Expr bound = b.loadBroadcast(getSpans(), {query[0], query[2], 2},
                                 {batch, position, b.index(side)});
    return bound.to(b.getIndexType()).max(0).min(keys);
  };
  Expr first = load(0);
  return {first, load(1)};
}

Expr AttentionOp::capScore(Expr score) {
  return getSoftcap() ? (score / getCap()).apply<math::TanhOp>() * getCap()
                      : score;
}

Expr AttentionOp::maskScore(Expr score, Expr mask) {
  Expr sum = score + mask;
  return getMaskReplaces() ? mask.equals(-HUGE_VAL).select(mask, sum) : sum;
}

void AttentionOp::lower(LoopBuilder &b) {
  Shape query = getHeadsShape(0), value = getHeadsShape(2);
  Shape scores = {query[0], query[1], query[2], value[2]};
  Type type = inferElementType(), wide = b.getF64Type();
  b.forEach(ArrayRef(query).drop_back(), [&](ArrayRef<Expr> at) {
    Expr shared = at[1] / b.extent(Extent::max(getGroup(), 1));
    auto place = [&](unsigned index, Expr position, Expr feature) {
      Expr head = index == 1 || index == 2 ? shared : at[1];
      return swapLayout(index, Indices{at[0], head, position, feature});
    };
    auto load = [&](unsigned index, Expr position, Expr feature) {
      return b.load(getOperand(index), place(index, position, feature))
          .to(wide);
    };
    // A score is rounded as a tensor of scores would be, since a large mask
    // is meant to swallow it.
    auto score = [&](Expr position) {
      Expr dot = b.accumulate(
          query[3], b.constant(wide, 0), [&](auto feature, Expr sum) {
            Expr left = load(0, at[2], feature[0]);
            return sum + left * load(1, position, feature[0]);
          });
      Expr scaled = capScore((dot * getScale().convertToDouble()).to(type));
      if (getMask())
        scaled =
            maskScore(scaled, b.loadBroadcast(getMask(), scores,
                                              {at[0], at[1], at[2], position}));
      return scaled.to(wide);
    };
    auto [first, end] = loadSpan(b, at[0], at[2]);
    auto fold = [&](Expr initial, function_ref<Expr(Expr, Expr)> step) {
      return carry(b, first, end, 1, initial, [&](Expr position, Sums sofar) {
        return Sums{step(position, sofar[0])};
      })[0];
    };
    Expr sink = getSinks() ? b.load(getSinks(), at[1]).to(wide)
                           : b.constant(wide, -HUGE_VAL);
    Expr largest = fold(sink, [&](Expr position, Expr most) {
      return most.max(score(position));
    });
    auto weigh = [&](Expr x) { return (x - largest).apply<math::ExpOp>(); };
    Expr total = fold(
        getSinks() ? weigh(sink) : sink.like(0),
        [&](Expr position, Expr sum) { return sum + weigh(score(position)); });
    // A span that leaves out every key is a row that is masked whole.
    Expr start = sink.like(0);
    if (getSpans() && !getNanToZero())
      start = ((total > 0) | b.extent(value[2]).equals(0)).select(start, NAN);

    // Several features share the computation of each weight. Those past the
    // end repeat the last.
    constexpr int64_t mostFeatures = 32;
    int64_t group = std::clamp<int64_t>(
        value[3].getStatic().value_or(mostFeatures), 1, mostFeatures);
    b.loop(Extent::ceilDiv(value[3], group), [&](ArrayRef<Expr> i) {
      Indices features;
      for (int64_t j = 0; j < group; ++j)
        features.push_back((i[0] * group + j).min(b.extent(value[3] - 1)));
      Sums sums = carry(
          b, first, end, 1, Sums(group, start), [&](Expr position, Sums sofar) {
            Expr share = weigh(score(position)) / total;
            if (getNanToZero())
              share = share.equals(share).select(share, 0);
            for (auto [sum, feature] : llvm::zip_equal(sofar, features))
              sum = sum + share * load(2, position, feature);
            return sofar;
          });
      for (auto [sum, feature] : llvm::zip_equal(sums, features))
        b.store(getResult(), place(3, at[2], feature), sum.to(type));
    });
  });
}
