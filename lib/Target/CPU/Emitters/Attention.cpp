// Flash attention for many queries, which lie along the lanes. So the softmax
// needs no step across lanes, and the keys need no transposing. The heads of a
// group count as more queries. A tile of queries skips the keys that all their
// spans leave out.

#include "../AttentionParts.h"
#include "../Emitters.h"

#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// The most tiles of queries that share one copy of a block of values.
constexpr int64_t mostTiles = 4;
/// Up to this many positions, as in decoding, the lanes go to keys instead.
constexpr int64_t fewPositions = 3;

namespace {
class AttentionEmitter : AttentionParts {
public:
  AttentionEmitter(KernelBuilder &b, nn::AttentionOp op);
  void emit();

private:
  /// The keys that some row of a tile reads, and those that all of them do.
  enum Bound : uint8_t { AnyFirst, AnyEnd, AllFirst, AllEnd, BoundCount };

  void loadAcross(const HeadRows &matrix, Expr firstRow, Expr firstColumn,
                  Expr columns, Value to, double factor);
  Value getSlot(Value buffer, Expr row, int64_t vector);
  Expr loadSum(Expr offset);
  void storeSum(Expr offset, Expr sum);
  Expr loadBound(Bound bound);
  bool hasOneMaskRow() const {
    return head.mask.positionStride == 0 && head.mask.memberStride == 0;
  }
  Expr addMask(Expr score, Expr firstKey, Expr key, int64_t vector);

  Values scoreBlock(Expr firstKey, Expr count, const Values &largest);
  Values adjustBlock(Expr firstKey, Expr count, const Values &largest);
  void fetch(Expr firstKey, Expr key);
  Values weighBlock(Expr count, const Values &largest);
  void addValues(Value block, Expr count, const Values &decays);
  void readSpans(Expr firstRow);
  void startTile(Expr firstRow);
  void addKeys(Expr firstRow, Expr firstKey, Expr count, Value block);
  void finishTile(Expr firstRow);
  void emitTiles(Expr firstRow, Expr tiles);

  AttentionHead head;
  /// Those of one head of the keys.
  Extent rows;
  Tile tile;
  int64_t width;
  /// Each tile of queries has its own `queries`, `sums`, `largests` and
  /// `spans`. Its totals are the row of `sums` at `totalsRow`. Its spans are
  /// int32: a row of first keys, a row of ends, and then the bounds.
  Value queries, sums, largests, spans, weights, masks, values;
  int64_t totalsRow, tileBytes;
};
} // namespace

/// Queries are the columns of both products, whose rows are keys and features.
static Tile chooseTile(const Target &target, const Extent &queries,
                       int64_t features) {
  // Each block of queries reads all keys and values again.
  return std::ranges::min(
      rankTiles(target, features, queries), {}, [](const Tile &tile) {
        return tile.vectors > 4
                   ? HUGE_VAL
                   : tile.cost * (1 + 0.15 / static_cast<double>(tile.vectors));
      });
}

AttentionEmitter::AttentionEmitter(KernelBuilder &b, nn::AttentionOp op)
    : AttentionParts(b, op), rows(query[2] * group),
      tile(chooseTile(b.target, rows, features)), width(tile.vectors * lanes) {
  // Whole vectors and tiles may reach past the end.
  int64_t slack = std::max(lanes, tile.rows), rowBytes = width * floatBytes;
  totalsRow = features + slack;
  int64_t queryBytes = (depth + slack) * rowBytes,
          sumBytes = (totalsRow + 1) * width * nn::getElementBytes(sumType);
  tileBytes = queryBytes + sumBytes + 4 * rowBytes;
  queries = b.getScratch(mostTiles * tileBytes);
  sums = b.advance(queries, queryBytes, b.getI8Type());
  largests = b.advance(sums, sumBytes, b.getI8Type());
  spans = b.advance(largests, width);
  weights = b.getScratch((keyBlock + slack) * rowBytes);
  masks = b.getScratch((keyBlock + slack) * rowBytes);
  values = b.getScratch(keyBlock * pitch * floatBytes);
}

Value AttentionEmitter::getSlot(Value buffer, Expr row, int64_t vector) {
  return b.advance(buffer, row * width + vector * lanes);
}

Expr AttentionEmitter::loadSum(Expr offset) {
  return b.loadVector(b.advance(sums, offset, sumType), {}, sumType);
}

void AttentionEmitter::storeSum(Expr offset, Expr sum) {
  b.storeVector(b.advance(sums, offset, sumType), sum.to(sumType));
}

Expr AttentionEmitter::loadBound(Bound bound) {
  if (!op.getSpans())
    return bound == AnyFirst || bound == AllFirst ? b.index(0)
                                                  : b.extent(value[2]);
  return b.loadScalar(b.advance(spans, 2 * width + bound), b.getI32Type())
      .to(b.getIndexType());
}

/// Copies the rows of a tile to the lanes of the buffer `to`. A row past the
/// end repeats the last one.
void AttentionEmitter::loadAcross(const HeadRows &matrix, Expr firstRow,
                                  Expr firstColumn, Expr columns, Value to,
                                  double factor) {
  b.repeat(b.index(0), b.index(width), lanes, [&](Expr lane) {
    b.repeat(b.index(0), columns, lanes, [&](Expr column) {
      Value mask = b.getMask(columns - column);
      Values square;
      for (int64_t i = 0; i < lanes; ++i) {
        Expr row = (firstRow + lane + i).min(b.extent(rows - 1));
        square.push_back(
            b.loadOrRepeat(getQueryRow(matrix, row, firstColumn + column),
                           matrix.columnStride, mask) *
            factor);
      }
      for (auto [i, row] : llvm::enumerate(b.transpose(square)))
        b.storeVector(b.advance(to, (column + i) * width + lane), row);
    });
  });
}

Expr AttentionEmitter::addMask(Expr score, Expr firstKey, Expr key,
                               int64_t vector) {
  if (!op.getMask())
    return score;
  return op.maskScore(score, hasOneMaskRow()
                                 ? b.splat(b.loadScalar(getKeyRow(
                                       head.mask, b.index(0), firstKey + key)))
                                 : b.loadVector(getSlot(masks, key, vector)));
}

Values AttentionEmitter::scoreBlock(Expr firstKey, Expr count,
                                    const Values &largest) {
  return b.forRange(
      b.index(0), count, tile.rows, largest, [&](Expr first, Values most) {
        TileOperands operands{.panel = queries,
                              .panelStride = width,
                              .masks = SmallVector<Value>(tile.vectors),
                              .step = head.key.columnStride};
        Values keys;
        for (int64_t i = 0; i < tile.rows; ++i) {
          keys.push_back((first + i).min(count - 1));
          operands.rows.push_back(
              getKeyRow(head.key, firstKey + keys.back(), b.index(0)));
        }
        Values scores = multiply(
            b, operands, depth,
            Values(tile.rows * tile.vectors, b.constant(b.getVectorType(), 0)));
        for (auto [i, score] : llvm::enumerate(scores)) {
          Expr key = keys[i / tile.vectors];
          int64_t v = static_cast<int64_t>(i) % tile.vectors;
          if (!op.getSoftcap())
            score = addMask(score, firstKey, key, v);
          b.storeVector(getSlot(weights, key, v), score);
          most[v] = larger(score, most[v]);
        }
        return most;
      });
}

/// Applies the soft cap and the spans, and finds the largest scores again.
Values AttentionEmitter::adjustBlock(Expr firstKey, Expr count,
                                     const Values &largest) {
  return b.forRange(b.index(0), count, 1, largest, [&](Expr key, Values most) {
    for (int64_t v = 0; v < tile.vectors; ++v) {
      Expr score = b.loadVector(getSlot(weights, key, v));
      if (op.getSoftcap())
        score = addMask(op.capScore(score), firstKey, key, v);
      if (op.getSpans()) {
        auto load = [&](int64_t side) {
          return b.loadVector(getSlot(spans, b.index(side), v), {},
                              b.getI32Type());
        };
        Expr own = b.splat((firstKey + key).to(b.getI32Type()));
        Expr hasBegun = load(0) <= own;
        score = (hasBegun & (own < load(1))).select(score, -HUGE_VAL);
      }
      b.storeVector(getSlot(weights, key, v), score);
      most[v] = larger(score, most[v]);
    }
    return most;
  });
}

/// The rows of one head lie far apart, where they share few sets of the cache
/// and the hardware does not prefetch them. So this copies a value, and asks
/// for the next block.
void AttentionEmitter::fetch(Expr firstKey, Expr key) {
  for (int64_t at = 0; at < features; at += lanes)
    b.storeVector(
        b.advance(values, key * pitch + at),
        b.loadOrRepeat(getKeyRow(head.value, firstKey + key, b.index(at)),
                       head.value.columnStride,
                       at + lanes <= features
                           ? Value()
                           : b.getMask(b.index(features - at))));
  for (const auto &[matrix, length] :
       {std::pair(head.key, depth), std::pair(head.value, features)})
    for (int64_t at = 0; at < length; at += lineBytes / floatBytes)
      b.prefetch(getKeyRow(matrix, firstKey + key + keyBlock, b.index(at)),
                 /*soon=*/false);
}

/// Turns a block's scores into weights, and gives their sums.
Values AttentionEmitter::weighBlock(Expr count, const Values &largest) {
  // The exponentials of several keys overlap. Those past the end weigh nothing.
  constexpr int64_t batch = 4;
  Expr zero = b.constant(b.getVectorType(), 0);
  b.repeat(count * width, ((count + (batch - 1)) & -batch) * width, lanes,
           [&](Expr at) { b.storeSpan(weights, {at}, zero.like(-HUGE_VAL)); });
  auto step = [&](Expr key, Values totals) {
    for (int64_t v = 0; v < tile.vectors; ++v) {
      auto slots = llvm::map_to_vector(llvm::seq(batch), [&](int64_t i) {
        return getSlot(weights, key + i, v);
      });
      Expr scores = b.join(llvm::map_to_vector(
          slots, [&](Value slot) { return b.loadVector(slot); }));
      Expr joined = weigh(scores, b.join(Values(batch, largest[v])));
      for (auto [slot, weight] : llvm::zip(slots, b.split(joined))) {
        totals[v] = totals[v] + weight;
        b.storeVector(slot, dropNaN(weight));
      }
    }
    return totals;
  };
  return b.forRange(b.index(0), count, batch, Values(tile.vectors, zero), step);
}

void AttentionEmitter::addValues(Value block, Expr count,
                                 const Values &decays) {
  // With spans, a block may have any number of keys.
  Extent typical = op.getSpans() ? keyBlock - 1 : value[2];
  b.repeat(b.index(0), b.index(features), tile.rows, [&](Expr first) {
    TileOperands operands{.panel = weights,
                          .panelStride = width,
                          .masks = SmallVector<Value>(tile.vectors),
                          .step = pitch};
    for (int64_t i = 0; i < tile.rows; ++i) {
      Expr feature =
          features % tile.rows ? (first + i).min(features - 1) : first + i;
      operands.rows.push_back(b.advance(block, feature));
    }
    Values added = multiplyBlock(
        b, operands, b.index(0), count, typical,
        Values(tile.rows * tile.vectors, b.constant(b.getVectorType(), 0)));
    for (auto [i, sum] : llvm::enumerate(added)) {
      Expr at = first * width + i * lanes;
      storeSum(at, addBlock(loadSum(at), decays[i % tile.vectors], sum));
    }
  });
}

void AttentionEmitter::readSpans(Expr firstRow) {
  auto store = [&](Expr at, Expr key) {
    b.storeScalar(b.advance(spans, at), key.to(b.getI32Type()));
  };
  Expr zero = b.index(0), keys = b.extent(value[2]);
  Values bounds = b.forRange(
      zero, b.index(width), 1, {keys, zero, zero, keys},
      [&](Expr lane, const Values &sofar) {
        Expr row = (firstRow + lane).min(b.extent(rows - 1));
        auto [first, end] = op.loadSpan(b, head.batch, row / group);
        store(lane, first);
        store(lane + width, end);
        return Values{sofar[AnyFirst].min(first), sofar[AnyEnd].max(end),
                      sofar[AllFirst].max(first), sofar[AllEnd].min(end)};
      });
  for (int64_t bound = 0; bound < BoundCount; ++bound)
    store(b.index(2 * width + bound), bounds[bound]);
}

void AttentionEmitter::startTile(Expr firstRow) {
  Expr zero = b.constant(b.getVectorType(), 0);
  loadAcross(head.query, firstRow, b.index(0), b.index(depth), queries, scale);
  b.repeat(b.index(0), b.index((totalsRow + 1) * width), lanes,
           [&](Expr at) { storeSum(at, zero); });
  b.repeat(b.index(0), b.index(width), 1, [&](Expr lane) {
    b.storeScalar(b.advance(largests, lane), loadSink(head, firstRow + lane));
  });
  for (int64_t at = 0; op.getSinks() && at < width; at += lanes) {
    Expr sink = b.loadVector(b.advance(largests, at));
    storeSum(b.index(totalsRow * width + at), weigh(sink, sink));
  }
  if (op.getSpans())
    readSpans(firstRow);
}

void AttentionEmitter::addKeys(Expr firstRow, Expr firstKey, Expr count,
                               Value block) {
  if (op.getMask() && !hasOneMaskRow())
    loadAcross(head.mask, firstRow, firstKey, count, masks, 1);
  Values old = llvm::map_to_vector(llvm::seq(tile.vectors), [&](int64_t v) {
    return b.loadVector(b.advance(largests, v * lanes));
  });
  Values largest = scoreBlock(firstKey, count, old);
  if (op.getSoftcap()) {
    largest = adjustBlock(firstKey, count, old);
  } else if (op.getSpans()) {
    Expr startsEarly = firstKey < loadBound(AllFirst), end = firstKey + count;
    largest = b.choose(
        startsEarly | (end > loadBound(AllEnd)),
        [&] { return adjustBlock(firstKey, count, old); },
        [&] { return largest; });
  }
  Values totals = weighBlock(count, largest), decays;
  for (int64_t v = 0; v < tile.vectors; ++v) {
    Expr decay = weigh(old[v], largest[v]),
         at = b.index(totalsRow * width + v * lanes);
    storeSum(at, addBlock(loadSum(at), decay, totals[v]));
    b.storeVector(b.advance(largests, v * lanes), largest[v]);
    decays.push_back(dropNaN(decay));
  }
  addValues(block, count, decays);
}

void AttentionEmitter::finishTile(Expr firstRow) {
  Expr count = (b.extent(rows) - firstRow).min(width);
  b.repeat(b.index(0), count, lanes, [&](Expr lane) {
    Expr factor =
        getFactor(loadSum(lane + totalsRow * width).to(b.getF32Type()));
    b.forVectors(features, {}, [&](Expr feature, Value mask, Values none) {
      Values square;
      for (int64_t i = 0; i < lanes; ++i)
        square.push_back(
            loadSum((feature + i) * width + lane).to(b.getF32Type()) * factor);
      // Backwards, so that the last query overwrites its repeats.
      square = b.transpose(square);
      for (int64_t i = lanes; i-- > 0;)
        b.storeVector(getQueryRow(head.result,
                                  firstRow + (lane + i).min(count - 1),
                                  feature),
                      square[i], mask);
      return none;
    });
  });
  if (!op.getSpans())
    return;
  // A weight of 0 does not keep out a value that is not finite. A row that has
  // NaN is therefore computed again, from the keys of its own span alone.
  b.repeat(firstRow, firstRow + count, 1, [&](Expr row) {
    Expr poison = b.forVectors(
        features, b.constant(b.getVectorType(), 0),
        [&](Expr feature, Value mask, const Values &sofar) {
          Expr x = b.loadVector(getQueryRow(head.result, row, feature), mask);
          return Values{b.fma(x, 0.0, sofar[0])};
        })[0];
    b.when(b.isAnySet(!poison.equals(poison)),
           [&] { emitAttentionRow(*this, head, row); });
  });
}

void AttentionEmitter::emitTiles(Expr firstRow, Expr tiles) {
  auto forTiles = [&](const Values &initial,
                      function_ref<Values(Expr, Values)> body) {
    return b.forRange(
        b.index(0), tiles, 1, initial, [&](Expr number, Values carried) {
          auto own = [&](Value &buffer) {
            return llvm::SaveAndRestore(
                buffer, b.advance(buffer, number * tileBytes, b.getI8Type()));
          };
          auto ownQueries = own(queries), ownSums = own(sums),
               ownLargests = own(largests), ownSpans = own(spans);
          return body(firstRow + number * width, std::move(carried));
        });
  };
  Values read = forTiles({b.extent(value[2]), b.index(0)},
                         [&](Expr row, const Values &sofar) {
                           startTile(row);
                           return Values{sofar[0].min(loadBound(AnyFirst)),
                                         sofar[1].max(loadBound(AnyEnd))};
                         });
  // Blocks start at fixed keys, so that a result does not depend on which tiles
  // a thread has.
  b.repeat(read[0] & -keyBlock, read[1], keyBlock, [&](Expr block) {
    Expr blockEnd = (block + keyBlock).min(read[1]);
    b.repeat((read[0] - block).max(0), blockEnd - block, 1,
             [&](Expr key) { fetch(block, key); });
    forTiles({}, [&](Expr row, Values none) {
      Expr first = block.max(loadBound(AnyFirst)),
           end = blockEnd.min(loadBound(AnyEnd));
      b.when(first < end, [&] {
        Expr skipped = first - block;
        addKeys(row, first, end - first, b.advance(values, skipped * pitch));
      });
      return none;
    });
  });
  forTiles({}, [&](Expr row, Values none) {
    finishTile(row);
    return none;
  });
}

void AttentionEmitter::emit() {
  const Extent &positions = query[2];
  Extent isLong = Extent::min(Extent::max(positions - fewPositions, 0), 1);
  Extent tiles = isLong * Extent::ceilDiv(rows, width);
  auto emitShare = [&](Expr run, Expr begin, Expr end) {
    nn::Indices at = b.delinearize({value[0], value[1]}, run);
    head = locate(at[0], at[1]);
    if (op.getSpans())
      b.check(b.extent(value[2]) <= INT32_MAX, "there are too many keys");
    b.repeat(begin, end, mostTiles, [&](Expr first) {
      emitTiles(first * width, (end - first).min(mostTiles));
    });
  };
  auto few = [&] { emitAttentionSteps(*this, 1 - isLong); };
  auto many = [&] {
    b.parallelRuns(value[0] * value[1] * tiles, tiles,
                   value[2] * ((depth + features) * tile.vectors), emitShare);
  };
  if (positions.isStatic())
    return positions.isAtMost(fewPositions) ? few() : many();
  b.when(b.extent(positions) <= fewPositions, few, many);
}

static bool matchAttention(const KernelOps &kernel) {
  // Any more would make the scratch larger than the L2 cache.
  constexpr int64_t mostFeatures = 1024, mostMembers = 128;
  auto isWithin = [](const Extent &extent, int64_t most) {
    return extent.isStatic() && extent.isAtMost(most);
  };
  auto op = dyn_cast<nn::AttentionOp>(kernel.anchor);
  return op && computesFloats(kernel) && isWithin(op.getGroup(), mostMembers) &&
         llvm::all_of(op->getOperands().take_front(3), [&](Value operand) {
           return isWithin(nn::getShape(operand)[3], mostFeatures);
         });
}

static void emitAttention(KernelBuilder &b, nn::AttentionOp op) {
  AttentionEmitter(b, op).emit();
}

void cpu::addAttentionEmitters(Emitters &emitters) {
  emitters.add({.name = "attention",
                .takes = {.views = true},
                .match = matchAttention,
                .emit = withAnchor(emitAttention)});
}
