// Attention in one pass over the keys, with no tensor of scores.
//
// A block takes 16 queries of one head and 64 features of their result. For 64
// keys at a time it computes the scores, then their weights against the largest
// score so far, and rescales its sums whenever that one grows. A thread has one
// query, and a quad of the keys or of the features. A block skips the keys that
// the spans of all its queries leave out.

#include "../Emitters.h"
#include "../Sums.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace tenon;
using namespace tenon::accel;
using Values = DeviceBuilder::Values;

constexpr int64_t width = 64, queries = blockThreads * quadLanes / width;
/// The features of the queries and keys that are in shared memory at once.
constexpr int64_t chunk = 32;
/// The extra quad spreads a column over the banks.
constexpr int64_t pitch = width + quadLanes;
/// Three blocks on a multiprocessor leave a thread 80 registers. Left to
/// itself, ptxas aims at four and spills.
constexpr int32_t residentBlocks = 3;

namespace {
class AttentionEmitter {
public:
  AttentionEmitter(DeviceBuilder &b, nn::AttentionOp op);
  void emit();

private:
  /// The numbers of the op's tensors.
  enum Tensor : uint8_t { Queries, Keys, Contents, Result };

  void stage(Tensor tensor, Expr first, int64_t positions, Expr feature,
             int64_t features);
  Expr multiply(Expr sum, int64_t depth,
                function_ref<Expr(Expr)> counts = nullptr);
  Expr isInSpan(Expr key) {
    Expr hasBegun = span.first <= key;
    return hasBegun & (key < span.second);
  }
  std::pair<Expr, Expr> findKeys();
  Expr computeScores(Expr firstKey);
  Expr foldRow(Expr initial, function_ref<Expr(Expr, Expr)> combine);

  DeviceBuilder &b;
  nn::AttentionOp op;
  /// `[batch, heads, positions, features]` of the first three tensors.
  std::array<Shape, 3> shapes;
  Expr thread, batch, head, firstQuery, firstFeature;
  /// This thread's query in the block, and the start of its quad.
  Expr row, column;
  /// That query's position, or the last one, and its keys.
  Expr position;
  std::pair<Expr, Expr> span;
  /// Rows of queries, scores or weights; and of key features or of values.
  Value left, right;
};
} // namespace

AttentionEmitter::AttentionEmitter(DeviceBuilder &b, nn::AttentionOp op)
    : b(b), op(op), thread(b.getThread()),
      left(b.allocateShared(queries * pitch)),
      right(b.allocateShared(width * pitch)) {
  b.getInsertionBlock()->getParentOp()->setAttr(
      "nvvm.minctasm", b.getI32IntegerAttr(residentBlocks));
  for (auto [index, shape] : llvm::enumerate(shapes))
    shape = op.swapLayout(index, nn::getShape(op->getOperand(index)));
  const Shape &query = shapes[Queries];
  Indices block =
      b.getBlock({query[0], query[1], Extent::ceilDiv(query[2], queries),
                  Extent::ceilDiv(shapes[Contents][3], width)});
  batch = block[0];
  head = block[1];
  firstQuery = block[2] * queries;
  firstFeature = block[3] * width;
  std::tie(row, column) = b.divide(thread * quadLanes, width);
  position = (firstQuery + row).min(b.extent(query[2]) - 1);
  span = op.loadSpan(b, batch, position);
}

/// The keys that any query of the block reads.
std::pair<Expr, Expr> AttentionEmitter::findKeys() {
  if (!op.getSpans())
    return span;
  Expr end = (firstQuery + queries).min(b.extent(shapes[Queries][2]));
  Values all = b.forRange(
      firstQuery, end, 1, {b.extent(shapes[Contents][2]), b.index(0)},
      [&](Expr query, const Values &sofar) {
        auto [first, last] = op.loadSpan(b, batch, query);
        return Values{sofar[0].min(first), sofar[1].max(last)};
      });
  return {all[0], all[1]};
}

/// Copies a box of a tensor to shared memory, with zeros past its ends. Keys
/// are transposed.
void AttentionEmitter::stage(Tensor tensor, Expr first, int64_t positions,
                             Expr feature, int64_t features) {
  Expr own = tensor == Queries ? head : head / b.extent(op.getGroup());
  b.loop(Extent(positions * features / blockThreads), [&](ArrayRef<Expr> turn) {
    auto [i, j] = b.divide(turn[0] * blockThreads + thread, features);
    Indices at{batch, own, first + i, feature + j};
    Expr inside = at[2] < b.extent(shapes[tensor][2]);
    inside = inside & (at[3] < b.extent(shapes[tensor][3]));
    Expr x = b.orZero(inside, /*isQuad=*/false, [&] {
      return b.load(op->getOperand(tensor), op.swapLayout(tensor, at));
    });
    b.storeShared(tensor == Queries ? left : right,
                  tensor == Keys ? j * pitch + i : i * pitch + j, x);
  });
}

/// Adds this thread's quad of `left` times `right` to `sum`, but only for the
/// positions that `counts`, if it is set.
Expr AttentionEmitter::multiply(Expr sum, int64_t depth,
                                function_ref<Expr(Expr)> counts) {
  return b.accumulate(Extent(depth), sum, [&](ArrayRef<Expr> k, Expr partial) {
    auto add = [&] {
      Expr x = b.splat(b.loadShared(left, row * pitch + k[0]));
      return b.fma(x, b.loadShared(right, k[0] * pitch + column, quadLanes),
                   partial);
    };
    return counts ? b.branch(counts(k[0]), partial.getType(), add,
                             [&] { return partial; })
                  : add();
  });
}

/// Combines the elements of this thread's row of `left`.
Expr AttentionEmitter::foldRow(Expr initial,
                               function_ref<Expr(Expr, Expr)> combine) {
  return b.accumulate(
      Extent(width), initial, [&](ArrayRef<Expr> k, Expr partial) {
        return combine(partial, b.loadShared(left, row * pitch + k[0]));
      });
}

Expr AttentionEmitter::computeScores(Expr firstKey) {
  const Shape &query = shapes[Queries];
  Expr zeros = b.constant(b.getQuadType(), 0);
  Expr dots = forSums(b, query[3], chunk, chunk, zeros, 1,
                      [&](Expr feature, Values sums) {
                        stage(Queries, firstQuery, queries, feature, chunk);
                        stage(Keys, firstKey, width, feature, chunk);
                        b.barrier();
                        sums[0] = multiply(sums[0], chunk);
                        b.barrier();
                        return sums;
                      })[0];
  dots = dots * op.getScale().convertToDouble();

  const Extent &keys = shapes[Contents][2];
  return b.makeQuad([&](int64_t lane) {
    Expr key = firstKey + column + lane, score = b.getLane(dots, lane);
    auto masked = [&] {
      Expr capped = op.capScore(score);
      if (!op.getMask())
        return capped;
      return op.maskScore(capped,
                          b.loadBroadcast(op.getMask(),
                                          {query[0], query[1], query[2], keys},
                                          {batch, head, position, key}));
    };
    return b.branch(isInSpan(key), score.getType(), masked,
                    [&] { return score.like(-HUGE_VAL); });
  });
}

void AttentionEmitter::emit() {
  Expr keys = b.extent(shapes[Contents][2]);
  auto [begin, end] = findKeys();
  Expr zero = b.constant(b.getF32Type(), 0), lowest = zero.like(-HUGE_VAL);
  Expr zeros = b.constant(b.getQuadType(), 0);
  // The largest score, the sums of the weights and of the weighted values, and
  // what rounding has lost of those two.
  Values initial{lowest, zero, zeros, zero, zeros};
  if (op.getSinks()) {
    Expr sink = initial[0] = b.load(op.getSinks(), head);
    initial[1] = sink.equals(lowest).select(zero, sink * 0.0 + 1);
  }
  auto step = [&](Expr firstKey, const Values &old) {
    Expr scores = computeScores(firstKey), own = row * pitch + column;
    b.storeShared(left, own, scores);
    stage(Contents, firstKey, width, firstFeature, width);
    b.barrier();
    Expr largest = foldRow(old[0], [](Expr x, Expr y) { return x.max(y); });
    b.barrier();

    // While every key so far is masked, each weight is 0 and not NaN.
    Expr reference = largest.equals(lowest).select(zero, largest);
    auto weight = [&](Expr x) { return (x - reference).apply<math::ExpOp>(); };
    b.storeShared(left, own, b.makeQuad([&](int64_t lane) {
      return weight(b.getLane(scores, lane));
    }));
    b.barrier();
    Expr decay = weight(old[0]), decays = b.splat(decay);
    Expr added = foldRow(old[3] * decay, [](Expr x, Expr y) { return x + y; });
    auto [total, lostTotal] = addCompensated(b, old[1] * decay, added);
    // A weight of 0 would not keep out a value that is not finite.
    auto isOwn = [&](Expr k) { return isInSpan(firstKey + k); };
    added = op.getSpans() ? multiply(old[4] * decays, width, isOwn)
                          : multiply(old[4] * decays, width);
    auto [sums, lostSums] = addCompensated(b, old[2] * decays, added);
    b.barrier();
    return Values{largest, total, sums, lostTotal, lostSums};
  };
  Values last = b.forRange(begin, end, width, initial, step);

  Expr total = last[1], means = last[2] / b.splat(total);
  Expr isZero = op.getNanToZero() ? !(total > 0) : keys.equals(0);
  for (int64_t lane = 0; lane < quadLanes; ++lane) {
    Indices at{batch, head, firstQuery + row, firstFeature + column + lane};
    Expr inside = at[2] < b.extent(shapes[Queries][2]);
    b.when(inside & (at[3] < b.extent(shapes[Contents][3])), [&] {
      b.store(op.getResult(), op.swapLayout(Result, at),
              isZero.select(zero, b.getLane(means, lane)));
    });
  }
}

static void emitAttention(DeviceBuilder &b, nn::AttentionOp op) {
  AttentionEmitter(b, op).emit();
}

void accel::addAttentionEmitters(Emitters &emitters) {
  GPUEmitter emitter = forAnchor("attention", emitAttention);
  // Its spans are integers.
  emitter.match = [](const KernelOps &kernel) {
    auto op = dyn_cast<nn::AttentionOp>(kernel.anchor);
    return op && getElementTypeOrSelf(op.getResult()).isF32();
  };
  emitters.add(emitter);
}
