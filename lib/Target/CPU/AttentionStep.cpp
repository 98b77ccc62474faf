// Attention for the few queries of a decoder's step, whose time is that of
// streaming the cache from memory. All heads of a group use a block of keys and
// values while it is in the L1 cache, and meanwhile the next one is prefetched.

#include "AttentionParts.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// With 64 features, the keys and values of this block and of the next take the
/// 32 KiB of a common L1 cache.
constexpr int64_t stepBlock = 32;
/// The most rows that share each load of a value.
constexpr int64_t mostRowsAtOnce = 4;

namespace {
class StepEmitter {
public:
  StepEmitter(AttentionParts &parts, const AttentionHead &head, Expr firstRow,
              int64_t count);
  void emit();

private:
  Value getSum(Expr row, Expr feature) {
    return b.advance(sums, row * (p.pitch + lanes) + feature, p.sumType);
  }
  /// Each lane has a part of it.
  Value getTotal(Expr row) { return getSum(row, b.index(p.pitch)); }
  Expr loadSum(Value at) { return b.loadVector(at, {}, p.sumType); }
  void forRows(function_ref<void(Expr)> body) {
    b.repeat(b.index(0), b.index(count), 1, body);
  }
  void prefetch(const HeadRows &rows, Expr key, Expr first, int64_t floats);

  void start(Expr row);
  Expr addEach(Values vectors);
  void score(Expr firstKey, Expr keys);
  void weigh(Expr row, Expr keys);
  void addValues(Expr firstRow, int64_t rows, Expr firstKey, Expr keys);
  void finish(Expr row);

  AttentionParts &p;
  KernelBuilder &b;
  const AttentionHead &head;
  Expr firstRow;
  int64_t count, lanes, queryPitch;
  /// For each row: its scaled query, a block's scores and then weights, its
  /// largest score and latest decay in each lane, and its sums.
  Value queries, weights, largests, decays, sums;
};
} // namespace

StepEmitter::StepEmitter(AttentionParts &parts, const AttentionHead &head,
                         Expr firstRow, int64_t count)
    : p(parts), b(parts.b), head(head), firstRow(firstRow), count(count),
      lanes(parts.lanes),
      queryPitch(llvm::divideCeilSigned(p.depth, lanes) * lanes),
      queries(b.getScratch(count * queryPitch * floatBytes)),
      weights(b.getScratch(count * stepBlock * floatBytes)),
      largests(b.getScratch(count * lanes * floatBytes)),
      decays(b.getScratch(count * lanes * floatBytes)),
      sums(b.getScratch(count * (p.pitch + lanes) *
                        nn::getElementBytes(p.sumType))) {}

void StepEmitter::prefetch(const HeadRows &rows, Expr key, Expr first,
                           int64_t floats) {
  for (int64_t at = 0; at < floats; at += lineBytes / floatBytes)
    b.prefetch(p.getKeyRow(rows, key + stepBlock, first + at), /*soon=*/true);
}

void StepEmitter::start(Expr row) {
  b.forVectors(p.depth, {}, [&](Expr at, Value mask, Values none) {
    Expr x = b.loadOrRepeat(p.getQueryRow(head.query, firstRow + row, at),
                            head.query.columnStride, mask);
    b.storeVector(b.advance(queries, row * queryPitch + at), x * p.scale);
    return none;
  });
  Expr zero = b.constant(b.getVectorType(p.sumType), 0),
       sink = b.splat(p.loadSink(head, firstRow + row));
  b.repeat(b.index(0), b.index(p.pitch), lanes,
           [&](Expr at) { b.storeVector(getSum(row, at), zero); });
  b.storeVector(getTotal(row),
                p.op.getSinks()
                    ? b.wrap(b.getMask(b.index(1)))
                          .select(p.weigh(sink, sink).to(p.sumType), 0)
                    : zero);
  b.storeVector(b.advance(largests, row * lanes), sink);
}

/// Gives in each lane the sum of one of `vectors`. As far as they can, the
/// steps stay within groups of four lanes, where shuffles are cheapest.
Expr StepEmitter::addEach(Values vectors) {
  for (int64_t level = 0; vectors.size() > 1; ++level) {
    int64_t unit = level < 2 ? 1 : 4, span = level < 2 ? 4 : lanes;
    Values halved;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      // In each span, every other unit of the first vector and then the second.
      auto pick = [&](int64_t odd) {
        return b.shuffle(vectors[i], vectors[i + 1], lanes, [&](int64_t lane) {
          int64_t place = lane % (span / 2);
          return lane % span / (span / 2) * lanes + lane / span * span +
                 (2 * (place / unit) + odd) * unit + place % unit;
        });
      };
      Expr even = pick(0);
      halved.push_back(even + pick(1));
    }
    vectors = halved;
  }
  return vectors[0];
}

void StepEmitter::score(Expr firstKey, Expr keys) {
  b.repeat(b.index(0), keys, lanes, [&](Expr first) {
    SmallVector<Value> keyRows;
    for (int64_t i = 0; i < lanes; ++i) {
      prefetch(head.key, firstKey + first + i, b.index(0), p.depth);
      keyRows.push_back(p.getKeyRow(
          head.key, firstKey + (first + i).min(keys - 1), b.index(0)));
    }
    Value isKey = b.getMask(keys - first);
    forRows([&](Expr row) {
      auto addProducts = [&](Expr at, Value mask, Values dots) {
        Expr x = b.loadVector(b.advance(queries, row * queryPitch + at), mask);
        Expr offset = at * b.extent(head.key.columnStride);
        for (auto [dot, key] : llvm::zip_equal(dots, keyRows))
          dot = b.fma(x,
                      b.loadOrRepeat(b.advance(key, offset),
                                     head.key.columnStride, mask),
                      dot);
        return dots;
      };
      Expr scores = p.op.capScore(addEach(
          b.forVectors(p.depth, Values(lanes, b.constant(b.getVectorType(), 0)),
                       addProducts)));
      if (p.op.getMask())
        scores = p.op.maskScore(
            scores, b.loadOrRepeat(p.getQueryRow(head.mask, firstRow + row,
                                                 firstKey + first),
                                   head.mask.columnStride, isKey));
      b.storeVector(b.advance(weights, row * stepBlock + first),
                    b.wrap(isKey).select(scores, -HUGE_VAL));
    });
  });
}

void StepEmitter::weigh(Expr row, Expr keys) {
  Values scores;
  Expr old = b.loadVector(b.advance(largests, row * lanes)), largest = old;
  Value own = b.advance(weights, row * stepBlock);
  for (int64_t at = 0; at < stepBlock; at += lanes) {
    scores.push_back(
        (keys > at).select(b.loadVector(b.advance(own, at)), -HUGE_VAL));
    largest = AttentionParts::larger(scores.back(), largest);
  }
  for (int64_t distance = 1; distance < lanes; distance *= 2)
    largest = AttentionParts::larger(
        b.shuffle(largest, largest, lanes,
                  [&](int64_t lane) { return lane ^ distance; }),
        largest);
  Expr joined = b.join(scores);
  Values all = b.split(p.weigh(joined, b.join(Values(scores.size(), largest))));
  Expr decay = p.weigh(old, largest), total = decay.like(0);
  for (auto [i, weight] : llvm::enumerate(all)) {
    total = total + weight;
    b.storeVector(b.advance(own, i * lanes), p.dropNaN(weight));
  }
  b.storeVector(getTotal(row),
                p.addBlock(loadSum(getTotal(row)), decay, total));
  b.storeVector(b.advance(largests, row * lanes), largest);
  b.storeVector(b.advance(decays, row * lanes), p.dropNaN(decay));
}

void StepEmitter::addValues(Expr first, int64_t rows, Expr firstKey,
                            Expr keys) {
  // The sums leave registers for the weights and one vector of values.
  auto batch = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min<int64_t>((b.target.registers - 1) / rows - 1, 8)));
  b.forSpans(p.features, batch, {}, [&](const Span &span, Values none) {
    Expr zero = b.splat(b.constant(b.getF32Type(), 0), span.vectors);
    Values blocks = b.forRange(
        b.index(0), keys, 1, Values(rows, zero), [&](Expr key, Values sofar) {
          prefetch(head.value, firstKey + key, span.first,
                   span.vectors * lanes);
          Expr x = b.loadOrRepeat(
              p.getKeyRow(head.value, firstKey + key, b.index(0)),
              head.value.columnStride, span, b.getF32Type());
          for (auto [i, sum] : llvm::enumerate(sofar)) {
            Value weight = b.advance(weights, (first + i) * stepBlock + key);
            sum = b.fma(b.splat(b.loadScalar(weight), span.vectors), x, sum);
          }
          return sofar;
        });
    for (auto [i, block] : llvm::enumerate(blocks)) {
      Expr decay = b.loadVector(b.advance(decays, (first + i) * lanes));
      for (auto [v, part] : llvm::enumerate(b.split(block))) {
        Value at = getSum(first + i, span.first + v * lanes);
        b.storeVector(at, p.addBlock(loadSum(at), decay, part));
      }
    }
    return none;
  });
}

void StepEmitter::finish(Expr row) {
  Expr factor = p.getFactor(
      b.splat(b.addLanes(loadSum(getTotal(row))).to(b.getF32Type())));
  b.forVectors(p.features, {}, [&](Expr feature, Value mask, Values none) {
    Expr mean = loadSum(getSum(row, feature)).to(b.getF32Type()) * factor;
    b.storeVector(p.getQueryRow(head.result, firstRow + row, feature), mean,
                  mask);
    return none;
  });
}

void StepEmitter::emit() {
  forRows([&](Expr row) { start(row); });
  int64_t rows = mostRowsAtOnce;
  while (count % rows)
    --rows;
  auto [begin, end] = p.op.loadSpan(b, head.batch, firstRow / p.group);
  b.repeat(begin, end, stepBlock, [&](Expr firstKey) {
    Expr keys = (end - firstKey).min(stepBlock);
    score(firstKey, keys);
    forRows([&](Expr row) { weigh(row, keys); });
    b.repeat(b.index(0), b.index(count), rows,
             [&](Expr first) { addValues(first, rows, firstKey, keys); });
  });
  forRows([&](Expr row) { finish(row); });
}

void cpu::emitAttentionStep(AttentionParts &parts, const AttentionHead &head,
                            Expr firstRow, int64_t count) {
  StepEmitter(parts, head, firstRow, count).emit();
}
