// Attention for the few queries of a decoder's step, whose time is that of
// streaming the cache from memory. A cache has the heads of one position side
// by side. So a thread takes a block of keys for all its heads before the next
// block, which it meanwhile prefetches in the order of memory.
//
// For the same reason, threads share a growing cache by chunks of keys, as in
// flash decoding. The last to finish merges the chunks, in their order.

#include "AttentionParts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// Enough keys to hide the latency of the softmax. More would leave room in the
/// L2 cache for fewer heads.
constexpr int64_t stepBlock = 32;
/// A chunk has about this many keys, which dwarf the cost of merging it, until
/// there are the most.
constexpr int64_t chunkKeys = 256, mostChunks = 32;
/// The most rows that share each load of a key or a value.
constexpr int64_t mostRowsAtOnce = 4;
constexpr int64_t turnBytes = 2 * sizeof(int32_t);

namespace {
class StepEmitter {
public:
  /// It takes `count` neighbouring rows of one position at a time.
  StepEmitter(AttentionParts &parts, int64_t count);

  /// The rows from `firstRow` on, in `heads` heads of the keys from `firstHead`
  /// on.
  struct Share {
    Expr batch, firstHead, heads, firstRow;
  };
  void emitWhole(const Share &rows);
  void emitTasks(const Extent &isStep);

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
  /// `body` takes the number of a head in the share.
  void forHeads(function_ref<void(Expr)> body);
  void listTurns();
  void prefetch(Expr firstKey, bool isSecondHalf, Expr step, int64_t passes);

  void start(Expr row, Expr hasSink);
  void addPairs(Values &vectors, int64_t firstLevel);
  SmallVector<Values> multiplyKeys(Expr firstRow, ArrayRef<Value> keys);
  void score(Expr firstRow, Expr firstKey, Expr keys);
  void weigh(Expr row, Expr keys);
  void addValues(Expr firstRow, Expr firstKey, Expr keys);
  void finish(Expr row);
  void addKeys(Expr first, Expr end);
  void absorb(Expr row, Value other);
  void merge(Expr chunk, Expr chunks, Value counter, Value partials);
  void emitChunks(const Extent &isStep);

  AttentionParts &p;
  KernelBuilder &b;
  Share share;
  /// The head at hand, and the first of those that go through the keys
  /// together.
  AttentionHead head, leader;
  int64_t count, lanes, queryPitch, rowsAtOnce = mostRowsAtOnce, mostHeads;
  /// The scratch memory of one head, and its part from `largests` on.
  int64_t headBytes, partialBytes;
  /// For each row of each head: its scaled query, its largest score in each
  /// lane, and its sums.
  Value queries, largests, sums;
  /// For each row: a block's scores and then weights, and its decay in each
  /// lane.
  Value weights, decays;
  /// For each cache line of the next block, its offsets in the keys and in the
  /// values, as int32. Each head prefetches an equal part of this list.
  Value turns;
  /// Those of one key or one value.
  int64_t lines;
};
} // namespace

StepEmitter::StepEmitter(AttentionParts &parts, int64_t count)
    : p(parts), b(parts.b), count(count), lanes(parts.lanes),
      queryPitch(llvm::divideCeilSigned(p.depth, lanes) * lanes),
      weights(b.getScratch(count * stepBlock * floatBytes)),
      decays(b.getScratch(count * lanes * floatBytes)),
      lines(llvm::divideCeilSigned(std::max(p.depth, p.features) * floatBytes,
                                   lineBytes)) {
  while (count % rowsAtOnce)
    --rowsAtOnce;
  // A block and the next take at most half of the L2 cache.
  int64_t blockBytes =
      stepBlock * std::max<int64_t>(p.depth + p.features, 1) * floatBytes;
  mostHeads = std::clamp<int64_t>(b.target.cacheBytes / 4 / blockBytes, 1, 16);
  int64_t queryBytes = count * queryPitch * floatBytes,
          largestBytes = count * lanes * floatBytes;
  partialBytes =
      largestBytes + count * (p.pitch + lanes) * nn::getElementBytes(p.sumType);
  headBytes = queryBytes + partialBytes;
  queries = b.getScratch(mostHeads * headBytes);
  largests = b.advance(queries, queryBytes, b.getI8Type());
  sums = b.advance(largests, largestBytes, b.getI8Type());
  turns = b.getScratch((mostHeads * stepBlock + 1) * lines * turnBytes);
}

void StepEmitter::forHeads(function_ref<void(Expr)> body) {
  b.repeat(b.index(0), share.heads, 1, [&](Expr number) {
    auto own = [&](Value &buffer, int64_t bytes) {
      return llvm::SaveAndRestore(
          buffer, b.advance(buffer, number * bytes, b.getI8Type()));
    };
    auto ownQueries = own(queries, headBytes),
         ownLargests = own(largests, headBytes), ownSums = own(sums, headBytes),
         ownTurns = own(turns, stepBlock * lines * turnBytes);
    head = p.locate(share.batch, share.firstHead + number);
    body(number);
  });
}

void StepEmitter::listTurns() {
  Expr heads = share.heads;
  b.repeat(b.index(0), b.index(stepBlock), 1, [&](Expr key) {
    b.repeat(b.index(0), heads, 1, [&](Expr number) {
      Expr first = (key * heads + number) * (lines * 2);
      for (auto [i, rows] :
           llvm::enumerate(std::array{leader.key, leader.value})) {
        Expr row = (key + stepBlock) * b.extent(rows.positionStride);
        row = row + number * b.extent(rows.headStride);
        b.repeat(b.index(0), b.index(lines), 1, [&](Expr line) {
          b.storeScalar(
              b.advance(turns, first + line * 2 + i),
              (row + line * (lineBytes / floatBytes)).to(b.getI32Type()));
        });
      }
    });
  });
}

/// The memory reaches its bandwidth only if both streams go on at a steady
/// rate. So the scores prefetch half of a head's turns, and the weighted values
/// the other half. `step` counts the keys of `passes` passes over the block.
void StepEmitter::prefetch(Expr firstKey, bool isSecondHalf, Expr step,
                           int64_t passes) {
  int64_t half = (lines + 1) / 2, own = isSecondHalf ? lines - half : half;
  Expr first = (step * own).apply<arith::DivUIOp>(passes) +
               isSecondHalf * half * stepBlock;
  for (int64_t turn = 0; turn * passes < own; ++turn)
    for (auto [i, rows] :
         llvm::enumerate(std::array{leader.key, leader.value})) {
      Expr offset = b.loadScalar(b.advance(turns, (first + turn) * 2 + i),
                                 b.getI32Type());
      b.prefetch(b.advance(p.getKeyRow(rows, firstKey, b.index(0)),
                           offset.to(b.getIndexType())),
                 /*soon=*/false);
    }
}

void StepEmitter::start(Expr row, Expr hasSink) {
  b.forVectors(p.depth, {}, [&](Expr at, Value mask, Values none) {
    Expr x = b.loadOrRepeat(p.getQueryRow(head.query, share.firstRow + row, at),
                            head.query.columnStride, mask);
    b.storeVector(b.advance(queries, row * queryPitch + at), x * p.scale);
    return none;
  });
  Expr zero = b.constant(b.getVectorType(p.sumType), 0),
       sink = hasSink.select(b.splat(p.loadSink(head, share.firstRow + row)),
                             -HUGE_VAL);
  b.repeat(b.index(0), b.index(p.pitch), lanes,
           [&](Expr at) { b.storeVector(getSum(row, at), zero); });
  b.storeVector(getTotal(row),
                p.op.getSinks()
                    ? b.wrap(b.getMask(b.index(1)))
                          .select(p.weigh(sink, sink).to(p.sumType), 0)
                    : zero);
  b.storeVector(b.advance(largests, row * lanes), sink);
}

/// Halves `vectors` down to one. Once that has been done for as many as there
/// are lanes, each lane has the sum of one. As far as they can, the steps stay
/// within groups of four lanes, where shuffles are cheapest.
void StepEmitter::addPairs(Values &vectors, int64_t firstLevel) {
  for (int64_t level = firstLevel; vectors.size() > 1; ++level) {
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
}

/// Gives for each of `rowsAtOnce` rows the lanes of its products with `keys`.
SmallVector<Values> StepEmitter::multiplyKeys(Expr firstRow,
                                              ArrayRef<Value> keys) {
  auto addProducts = [&](Expr at, Value mask, Values dots) {
    Values rows;
    for (int64_t i = 0; i < rowsAtOnce; ++i)
      rows.push_back(b.loadVector(
          b.advance(queries, (firstRow + i) * queryPitch + at), mask));
    Expr offset = at * b.extent(head.key.columnStride);
    for (auto [k, key] : llvm::enumerate(keys)) {
      Expr x =
          b.loadOrRepeat(b.advance(key, offset), head.key.columnStride, mask);
      for (auto [i, row] : llvm::enumerate(rows))
        dots[i * keys.size() + k] = b.fma(row, x, dots[i * keys.size() + k]);
    }
    return dots;
  };
  Values dots = b.forVectors(
      p.depth,
      Values(rowsAtOnce * keys.size(), b.constant(b.getVectorType(), 0)),
      addProducts);
  return llvm::map_to_vector(llvm::seq(rowsAtOnce), [&](int64_t i) {
    return Values(ArrayRef(dots).slice(i * keys.size(), keys.size()));
  });
}

void StepEmitter::score(Expr firstRow, Expr firstKey, Expr keys) {
  // The sums leave registers for the queries and one vector of a key.
  auto batch = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min((b.target.registers - 1) / rowsAtOnce - 1, lanes)));
  Expr before = firstRow / rowsAtOnce * stepBlock;
  b.repeat(b.index(0), keys, lanes, [&](Expr first) {
    SmallVector<Values> parts(rowsAtOnce);
    for (int64_t start = 0; start < lanes; start += batch) {
      SmallVector<Value> keyRows;
      for (int64_t i = start; i < start + batch; ++i) {
        prefetch(firstKey, /*isSecondHalf=*/false, before + first + i,
                 count / rowsAtOnce);
        keyRows.push_back(p.getKeyRow(
            head.key, firstKey + (first + i).min(keys - 1), b.index(0)));
      }
      for (auto [row, dots] :
           llvm::enumerate(multiplyKeys(firstRow, keyRows))) {
        addPairs(dots, 0);
        parts[row].push_back(dots[0]);
      }
    }
    Value isKey = b.getMask(keys - first);
    for (auto [i, part] : llvm::enumerate(parts)) {
      addPairs(part, llvm::Log2_64(batch));
      Expr row = firstRow + i, scores = p.op.capScore(part[0]);
      if (p.op.getMask())
        scores = p.op.maskScore(
            scores,
            b.loadOrRepeat(p.getQueryRow(head.mask, share.firstRow + row,
                                         firstKey + first),
                           head.mask.columnStride, isKey));
      b.storeVector(b.advance(weights, row * stepBlock + first),
                    b.wrap(isKey).select(scores, -HUGE_VAL));
    }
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

void StepEmitter::addValues(Expr first, Expr firstKey, Expr keys) {
  // The sums leave registers for the weights and one vector of values.
  auto batch = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min<int64_t>((b.target.registers - 1) / rowsAtOnce - 1, 8)));
  int64_t spans = llvm::divideCeilSigned(p.features, batch * lanes);
  b.forSpans(p.features, batch, {}, [&](const Span &span, Values none) {
    Expr pass = first / rowsAtOnce * spans;
    pass = pass + span.first / (batch * lanes);
    auto addKey = [&](Expr key, Values sofar) {
      prefetch(firstKey, /*isSecondHalf=*/true, pass * stepBlock + key,
               count / rowsAtOnce * spans);
      Values factors;
      for (int64_t i = 0; i < rowsAtOnce; ++i)
        factors.push_back(b.splat(
            b.loadScalar(b.advance(weights, (first + i) * stepBlock + key))));
      Values parts = b.split(
          b.loadOrRepeat(p.getKeyRow(head.value, firstKey + key, b.index(0)),
                         head.value.columnStride, span, b.getF32Type()));
      for (auto [i, sum] : llvm::enumerate(sofar))
        sum = b.fma(factors[i % rowsAtOnce], parts[i / rowsAtOnce], sum);
      return sofar;
    };
    Values blocks = b.forRange(
        b.index(0), keys, 1,
        Values(rowsAtOnce * span.vectors, b.constant(b.getVectorType(), 0)),
        addKey);
    for (auto [i, block] : llvm::enumerate(blocks)) {
      Expr row = first + i % rowsAtOnce;
      Value at = getSum(row, span.first + i / rowsAtOnce * lanes);
      Expr decay = b.loadVector(b.advance(decays, row * lanes));
      b.storeVector(at, p.addBlock(loadSum(at), decay, block));
    }
    return none;
  });
}

void StepEmitter::finish(Expr row) {
  Expr factor = p.getFactor(
      b.splat(b.addLanes(loadSum(getTotal(row))).to(b.getF32Type())));
  b.forVectors(p.features, {}, [&](Expr feature, Value mask, Values none) {
    Expr mean = loadSum(getSum(row, feature)).to(b.getF32Type()) * factor;
    b.storeVector(p.getQueryRow(head.result, share.firstRow + row, feature),
                  mean, mask);
    return none;
  });
}

/// Starts the share anew, and adds those keys of its span that lie in a range.
void StepEmitter::addKeys(Expr first, Expr last) {
  leader = p.locate(share.batch, share.firstHead);
  listTurns();
  forHeads(
      [&](Expr) { forRows([&](Expr row) { start(row, first.equals(0)); }); });
  auto span = p.op.loadSpan(b, share.batch, share.firstRow / p.group);
  Expr begin = span.first.max(first), end = span.second.min(last);
  auto forParts = [&](function_ref<void(Expr)> body) {
    b.repeat(b.index(0), b.index(count), rowsAtOnce, body);
  };
  b.repeat(begin, end, stepBlock, [&](Expr firstKey) {
    Expr keys = (end - firstKey).min(stepBlock);
    forHeads([&](Expr) {
      forParts([&](Expr row) { score(row, firstKey, keys); });
      forRows([&](Expr row) { weigh(row, keys); });
      forParts([&](Expr row) { addValues(row, firstKey, keys); });
    });
  });
}

void StepEmitter::emitWhole(const Share &rows) {
  share = rows;
  addKeys(b.index(0), b.extent(p.value[2]));
  forHeads([&](Expr) { forRows([&](Expr row) { finish(row); }); });
}

/// Adds to a row what it has found in another chunk.
void StepEmitter::absorb(Expr row, Value other) {
  Expr own = b.loadVector(b.advance(largests, row * lanes)),
       theirs = b.loadVector(b.advance(other, row * lanes)),
       largest = AttentionParts::larger(theirs, own);
  b.storeVector(b.advance(largests, row * lanes), largest);
  Expr decay = p.weigh(own, largest), factor = p.weigh(theirs, largest);
  auto add = [&](Expr feature, Expr ownFactor, Expr theirFactor) {
    Value at = getSum(row, feature);
    llvm::SaveAndRestore theirSums(sums, b.advance(other, count * lanes));
    Expr part = loadSum(getSum(row, feature)) * theirFactor.to(p.sumType);
    b.storeVector(at, p.addBlock(loadSum(at), ownFactor, part));
  };
  b.repeat(b.index(0), b.index(p.pitch), lanes,
           [&](Expr at) { add(at, p.dropNaN(decay), p.dropNaN(factor)); });
  add(b.index(p.pitch), decay, factor);
}

/// `partials` has room for each head of each chunk of the share.
void StepEmitter::merge(Expr chunk, Expr chunks, Value counter,
                        Value partials) {
  auto locate = [&](Expr which, Expr number) {
    return b.advance(partials, (which * share.heads + number) * partialBytes,
                     b.getI8Type());
  };
  auto copy = [&](Value to, Value from) {
    b.repeat(
        b.index(0), b.index(partialBytes / floatBytes), lanes, [&](Expr at) {
          b.storeVector(b.advance(to, at), b.loadVector(b.advance(from, at)));
        });
  };
  forHeads([&](Expr number) { copy(locate(chunk, number), largests); });
  b.when(b.arrive(counter).to(b.getIndexType()).equals(chunks), [&] {
    forHeads([&](Expr number) {
      copy(largests, locate(b.index(0), number));
      b.repeat(b.index(1), chunks, 1, [&](Expr other) {
        forRows([&](Expr row) { absorb(row, locate(other, number)); });
      });
      forRows([&](Expr row) { finish(row); });
    });
  });
}

void StepEmitter::emitChunks(const Extent &isStep) {
  const Extent &keys = p.value[2], &heads = p.value[1];
  // With a dynamic length, a static stride means that the heads are inner.
  int64_t bundle =
      p.op.swapLayout(1, plan::getView(p.op.getKey()).strides)[1].isStatic()
          ? mostHeads
          : 1;
  Extent chunks = Extent::min(Extent::max(Extent::ceilDiv(keys, chunkKeys), 1),
                              mostChunks),
         bundles = Extent::ceilDiv(heads, bundle),
         positions = isStep * p.query[2],
         shares = p.value[0] * positions * bundles,
         counterBytes =
             Extent::ceilDiv(shares * int64_t{sizeof(int32_t)}, lineBytes) *
             lineBytes;
  Extent shareBytes = chunks * Extent::min(heads, bundle) * partialBytes;
  Value counters =
      b.getShared(counterBytes + shares * shareBytes, counterBytes);
  // A thread reads all that lies in one chunk before the next.
  Shape grid{p.value[0], chunks, positions, bundles};
  Extent cycles = Extent::min(keys, chunkKeys) * Extent::min(heads, bundle) *
                  (p.depth + p.features);
  b.parallel(nn::product(grid), cycles, [&](Expr unit) {
    nn::Indices at = b.delinearize(grid, unit);
    Expr firstHead = at[3] * bundle, total = b.extent(chunks);
    share = {at[0], firstHead, (b.extent(heads) - firstHead).min(bundle),
             at[2] * count};
    Expr length = ((b.extent(keys) / total + stepBlock) & -stepBlock),
         first = at[1] * length;
    addKeys(first, first + length);
    Expr number = at[0] * b.extent(positions) + at[2];
    number = number * b.extent(bundles) + at[3];
    Expr offset = number * b.extent(shareBytes);
    merge(at[1], total, b.advance(counters, number, b.getI32Type()),
          b.advance(counters, offset + b.extent(counterBytes), b.getI8Type()));
  });
}

void StepEmitter::emitTasks(const Extent &isStep) {
  const Extent &keys = p.value[2], &heads = p.value[1];
  if (!keys.isStatic())
    return emitChunks(isStep);
  auto emitHeads = [&](Expr batch, Expr begin, Expr end) {
    b.repeat(begin, end, mostHeads, [&](Expr first) {
      b.repeat(b.index(0), b.extent(p.query[2] * count), count, [&](Expr row) {
        emitWhole({batch, first, (end - first).min(mostHeads), row});
      });
    });
  };
  b.parallelRuns(isStep * p.value[0] * heads, heads,
                 keys * (p.depth + p.features), emitHeads);
}

void cpu::emitAttentionSteps(AttentionParts &parts, const Extent &isStep) {
  StepEmitter(parts, parts.group).emitTasks(isStep);
}

void cpu::emitAttentionRow(AttentionParts &parts, const AttentionHead &head,
                           Expr row) {
  StepEmitter(parts, 1).emitWhole(
      {head.batch, head.number, parts.b.index(1), row});
}
