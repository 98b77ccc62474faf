// Attention a block of keys at a time, so that the scores never exist whole.
//
// Each query keeps its largest score so far, the sum of its weights and its
// weighted values, and rescales the last two when the first grows. Queries lie
// along the lanes. So the softmax needs no step across lanes, and the keys need
// no transposing.

#include "../Emitters.h"
#include "tenon/Target/CPU/RegisterTile.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// With 48 queries, the weights of a block take 24 KiB: most of level 1.
constexpr int64_t keyBlock = 128;
/// The most tiles of queries that share one copy of a block of values.
constexpr int64_t mostTiles = 4;
/// Up to this many queries, as in decoding, the lanes go to features instead.
constexpr int64_t fewQueries = 3;

namespace {
/// A matrix of one head.
struct Matrix {
  Value start;
  Extent rowStride, columnStride;
};

class AttentionEmitter {
public:
  AttentionEmitter(KernelBuilder &b, nn::AttentionOp op);
  void emit();

private:
  struct Head {
    Matrix query, key, value, mask, result;
  };

  Head locate(Expr batch, Expr head);
  Value getRow(const Matrix &matrix, Expr row, Expr column);
  Expr loadRow(const Matrix &matrix, Expr row, Expr column, Value mask);
  void loadAcross(const Matrix &matrix, Expr firstQuery, Expr firstColumn,
                  Expr columns, Value to, double factor);
  Value getSlot(Value buffer, Expr row, int64_t vector);
  Expr loadSum(Expr offset);
  void storeSum(Expr offset, Expr sum);
  Expr addBlock(Expr sum, Expr decay, Expr block);

  Expr weigh(Expr score, Expr largest);
  Expr dropNaN(Expr weight);
  Expr getFactor(Expr total);

  Values scoreBlock(const Head &head, Expr firstKey, Expr count,
                    const Values &largest);
  void fetch(const Head &head, Expr firstKey, Expr key);
  Values weighBlock(Expr count, const Values &largest);
  void addValues(Expr count, const Values &decays);
  void startTile(const Head &head, Expr firstQuery);
  void addKeys(const Head &head, Expr firstQuery, Expr firstKey, Expr count);
  void finishTile(const Head &head, Expr firstQuery);
  void emitQueryBlock(const Head &head, Expr firstQuery, Expr tiles);
  void emitOneQuery(const Head &head, Expr query);

  KernelBuilder &b;
  nn::AttentionOp op;
  /// As [batch, heads, positions, features].
  Shape query, value;
  int64_t depth, features, lanes;
  double scale;
  /// The type of the sums that go from one block of keys to the next.
  Type sumType;
  Tile tile;
  int64_t width;
  /// Each tile of queries has its own `queries`, `sums` and `largests`. Its
  /// totals are the row of `sums` at `totalsRow`.
  Value queries, sums, largests, weights, masks, values;
  int64_t totalsRow, tileBytes;
  /// The floats from one row of `values` to the next.
  int64_t pitch;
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
    : b(b), op(op), query(op.swapLayout(0, nn::getShape(op.getQuery()))),
      value(op.swapLayout(2, nn::getShape(op.getValue()))),
      depth(query[3].getConstantTerm()), features(value[3].getConstantTerm()),
      lanes(b.target.lanes), scale(op.getScale().convertToDouble()),
      sumType(value[2].isAtMost(keyBlock * nn::sumGroupBlocks)
                  ? b.getF32Type()
                  : b.getF64Type()),
      tile(chooseTile(b.target, query[2], features)),
      width(tile.vectors * lanes),
      pitch(llvm::divideCeilSigned(features, lanes) * lanes) {
  // Whole vectors and tiles may reach past the end.
  int64_t slack = std::max(lanes, tile.rows), rowBytes = width * floatBytes;
  totalsRow = features + slack;
  int64_t queryBytes = (depth + slack) * rowBytes,
          sumBytes = (totalsRow + 1) * width * nn::getElementBytes(sumType);
  tileBytes = queryBytes + sumBytes + rowBytes;
  queries = b.getScratch(mostTiles * tileBytes);
  sums = b.advance(queries, queryBytes, b.getI8Type());
  largests = b.advance(sums, sumBytes, b.getI8Type());
  weights = b.getScratch((keyBlock + slack) * rowBytes);
  masks = b.getScratch((keyBlock + slack) * rowBytes);
  values = b.getScratch(keyBlock * pitch * floatBytes);
}

AttentionEmitter::Head AttentionEmitter::locate(Expr batch, Expr head) {
  auto find = [&](Value start, const Shape &strides) {
    return Matrix{b.advance(start, batch * b.extent(strides[0]) +
                                       head * b.extent(strides[1])),
                  strides[2], strides[3]};
  };
  auto findOperand = [&](unsigned index) {
    Value operand = op.getOperand(index);
    return find(b.getInput(operand),
                op.swapLayout(index, plan::getView(operand).strides));
  };
  Head found{findOperand(0), findOperand(1), findOperand(2)};
  if (Value mask = op.getMask())
    found.mask = find(
        b.getInput(mask),
        plan::broadcastStrides(nn::getShape(mask), plan::getView(mask).strides,
                               {query[0], query[1], query[2], value[2]}));
  found.result =
      find(b.getOutput(),
           op.swapLayout(3, nn::getStrides(nn::getShape(op.getResult()))));
  return found;
}

Value AttentionEmitter::getRow(const Matrix &matrix, Expr row, Expr column) {
  return b.advance(matrix.start, row * b.extent(matrix.rowStride) +
                                     column * b.extent(matrix.columnStride));
}

Expr AttentionEmitter::loadRow(const Matrix &matrix, Expr row, Expr column,
                               Value mask) {
  return b.loadOrRepeat(getRow(matrix, row, column), matrix.columnStride, mask);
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

/// Each block is summed from zero, so that many keys do not stall a sum.
Expr AttentionEmitter::addBlock(Expr sum, Expr decay, Expr block) {
  return b.fma(sum, decay.to(sumType), block.to(sumType));
}

/// Copies the rows of a block of queries to the lanes of the buffer `to`. A
/// query past the end repeats the last one.
void AttentionEmitter::loadAcross(const Matrix &matrix, Expr firstQuery,
                                  Expr firstColumn, Expr columns, Value to,
                                  double factor) {
  b.repeat(b.index(0), b.index(width), lanes, [&](Expr lane) {
    b.repeat(b.index(0), columns, lanes, [&](Expr column) {
      Value mask = b.getMask(columns - column);
      Values rows;
      for (int64_t i = 0; i < lanes; ++i)
        rows.push_back(
            loadRow(matrix, (firstQuery + lane + i).min(b.extent(query[2] - 1)),
                    firstColumn + column, mask) *
            factor);
      for (auto [i, row] : llvm::enumerate(b.transpose(rows)))
        b.storeVector(b.advance(to, (column + i) * width + lane), row);
    });
  });
}

/// While every score has been minus infinity, all weights are 0. A
/// subnormal weight would change nothing, and slow down each product with it.
Expr AttentionEmitter::weigh(Expr score, Expr largest) {
  return codegen::expOfNegative(
      b, score - largest.equals(-HUGE_VAL).select(largest.like(0), largest),
      /*flush=*/true);
}

Expr AttentionEmitter::dropNaN(Expr weight) {
  return op.getNanToZero() ? weight.equals(weight).select(weight, 0) : weight;
}

/// A total of 0 or NaN stands for a softmax that is NaN throughout, unless
/// there are no keys, whose sum is 0.
Expr AttentionEmitter::getFactor(Expr total) {
  Expr otherwise = (b.extent(value[2]) > 0)
                       .select(total.like(op.getNanToZero() ? 0 : NAN), 0);
  return (total > 0).select(total.like(1) / total, otherwise);
}

/// May skip a NaN, which reaches the result through the total.
static Expr larger(Expr score, Expr largest) {
  return (score > largest).select(score, largest);
}

Values AttentionEmitter::scoreBlock(const Head &head, Expr firstKey, Expr count,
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
              getRow(head.key, firstKey + keys.back(), b.index(0)));
        }
        Values scores = multiply(
            b, operands, depth,
            Values(tile.rows * tile.vectors, b.constant(b.getVectorType(), 0)));
        for (auto [i, score] : llvm::enumerate(scores)) {
          Expr key = keys[i / tile.vectors];
          int64_t v = static_cast<int64_t>(i) % tile.vectors;
          if (op.getMask())
            score = score + (head.mask.rowStride == 0
                                 ? b.splat(b.loadScalar(getRow(
                                       head.mask, b.index(0), firstKey + key)))
                                 : b.loadVector(getSlot(masks, key, v)));
          b.storeVector(getSlot(weights, key, v), score);
          most[v] = larger(score, most[v]);
        }
        return most;
      });
}

/// The rows of one head lie far apart, where they share few sets of the cache
/// and the hardware does not prefetch them. So this copies a value, and asks
/// for the next block.
void AttentionEmitter::fetch(const Head &head, Expr firstKey, Expr key) {
  for (int64_t at = 0; at < features; at += lanes)
    b.storeVector(b.advance(values, key * pitch + at),
                  loadRow(head.value, firstKey + key, b.index(at),
                          at + lanes <= features
                              ? Value()
                              : b.getMask(b.index(features - at))));
  for (const auto &[matrix, length] :
       {std::pair(head.key, depth), std::pair(head.value, features)})
    for (int64_t at = 0; at < length; at += lineBytes / floatBytes)
      b.prefetch(getRow(matrix, firstKey + key + keyBlock, b.index(at)),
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

void AttentionEmitter::addValues(Expr count, const Values &decays) {
  b.repeat(b.index(0), b.index(features), tile.rows, [&](Expr first) {
    TileOperands operands{.panel = weights,
                          .panelStride = width,
                          .masks = SmallVector<Value>(tile.vectors),
                          .step = pitch};
    for (int64_t i = 0; i < tile.rows; ++i) {
      Expr feature =
          features % tile.rows ? (first + i).min(features - 1) : first + i;
      operands.rows.push_back(b.advance(values, feature));
    }
    Values block = multiplyBlock(
        b, operands, b.index(0), count, value[2],
        Values(tile.rows * tile.vectors, b.constant(b.getVectorType(), 0)));
    for (auto [i, sum] : llvm::enumerate(block)) {
      Expr at = first * width + i * lanes;
      storeSum(at, addBlock(loadSum(at), decays[i % tile.vectors], sum));
    }
  });
}

void AttentionEmitter::startTile(const Head &head, Expr firstQuery) {
  Expr zero = b.constant(b.getVectorType(), 0);
  loadAcross(head.query, firstQuery, b.index(0), b.index(depth), queries,
             scale);
  b.repeat(b.index(0), b.index((totalsRow + 1) * width), lanes,
           [&](Expr at) { storeSum(at, zero); });
  for (int64_t at = 0; at < width; at += lanes)
    b.storeVector(b.advance(largests, at), zero.like(-HUGE_VAL));
}

void AttentionEmitter::addKeys(const Head &head, Expr firstQuery, Expr firstKey,
                               Expr count) {
  if (op.getMask() && head.mask.rowStride != 0)
    loadAcross(head.mask, firstQuery, firstKey, count, masks, 1);
  Values old = llvm::map_to_vector(llvm::seq(tile.vectors), [&](int64_t v) {
    return b.loadVector(b.advance(largests, v * lanes));
  });
  Values largest = scoreBlock(head, firstKey, count, old),
         totals = weighBlock(count, largest), decays;
  for (int64_t v = 0; v < tile.vectors; ++v) {
    Expr decay = weigh(old[v], largest[v]),
         at = b.index(totalsRow * width + v * lanes);
    storeSum(at, addBlock(loadSum(at), decay, totals[v]));
    b.storeVector(b.advance(largests, v * lanes), largest[v]);
    decays.push_back(dropNaN(decay));
  }
  addValues(count, decays);
}

void AttentionEmitter::emitQueryBlock(const Head &head, Expr firstQuery,
                                      Expr tiles) {
  auto forTiles = [&](function_ref<void(Expr)> body) {
    b.repeat(b.index(0), tiles, 1, [&](Expr number) {
      auto own = [&](Value &buffer) {
        return llvm::SaveAndRestore(
            buffer, b.advance(buffer, number * tileBytes, b.getI8Type()));
      };
      auto ownQueries = own(queries), ownSums = own(sums),
           ownLargests = own(largests);
      body(firstQuery + number * width);
    });
  };
  forTiles([&](Expr first) { startTile(head, first); });
  Expr keys = b.extent(value[2]);
  b.repeat(b.index(0), keys, keyBlock, [&](Expr firstKey) {
    Expr count = (keys - firstKey).min(keyBlock);
    b.repeat(b.index(0), count, 1,
             [&](Expr key) { fetch(head, firstKey, key); });
    forTiles([&](Expr first) { addKeys(head, first, firstKey, count); });
  });
  forTiles([&](Expr first) { finishTile(head, first); });
}

void AttentionEmitter::finishTile(const Head &head, Expr firstQuery) {
  Expr count = (b.extent(query[2]) - firstQuery).min(width);
  b.repeat(b.index(0), count, lanes, [&](Expr lane) {
    Expr factor =
        getFactor(loadSum(lane + totalsRow * width).to(b.getF32Type()));
    b.forVectors(features, {}, [&](Expr feature, Value mask, Values none) {
      Values rows;
      for (int64_t i = 0; i < lanes; ++i)
        rows.push_back(
            loadSum((feature + i) * width + lane).to(b.getF32Type()) * factor);
      // Backwards, so that the last query overwrites its repeats.
      rows = b.transpose(rows);
      for (int64_t i = lanes; i-- > 0;)
        b.storeVector(getRow(head.result,
                             firstQuery + (lane + i).min(count - 1), feature),
                      rows[i], mask);
      return none;
    });
  });
}

void AttentionEmitter::emitOneQuery(const Head &head, Expr position) {
  using vector::CombiningKind;
  auto across = [&](CombiningKind kind, Expr x) {
    return b.wrap(
        b.create<vector::ReductionOp>(kind, x, arith::FastMathFlags::reassoc));
  };
  auto forFeatures = [&](function_ref<Expr(Expr, Value, Expr)> update) {
    b.forVectors(features, {}, [&](Expr feature, Value mask, Values none) {
      storeSum(feature, update(feature, mask, loadSum(feature)));
      return none;
    });
  };
  Expr zero = b.constant(b.getVectorType(), 0), keys = b.extent(value[2]);
  forFeatures([&](Expr, Value, Expr) { return zero; });

  Values state = b.forRange(
      b.index(0), keys, keyBlock,
      {b.constant(b.getF32Type(), -HUGE_VAL), zero.to(sumType)},
      [&](Expr first, Values old) {
        Expr count = (keys - first).min(keyBlock);
        Expr most =
            b.forRange(b.index(0), count, 1, old[0], [&](Expr i, Values sofar) {
              Expr dot = b.forVectors(
                  depth, zero, [&](Expr at, Value mask, Values sum) {
                    return Values{
                        b.fma(loadRow(head.query, position, at, mask) * scale,
                              loadRow(head.key, first + i, at, mask), sum[0])};
                  })[0];
              Expr score = across(CombiningKind::ADD, dot);
              if (op.getMask())
                score = score +
                        b.loadScalar(getRow(head.mask, position, first + i));
              b.storeScalar(b.advance(weights, i), score);
              return Values{larger(score, sofar[0])};
            })[0];

        Expr largest = b.splat(most), decay = weigh(b.splat(old[0]), largest);
        Expr total = b.forVectors(
            count, std::nullopt, zero, [&](Expr i, Value mask, Values sum) {
              Value slot = b.advance(weights, i);
              Expr weight = weigh(b.loadVector(slot, mask), largest);
              b.storeVector(slot, dropNaN(weight));
              return Values{sum[0] +
                            (mask ? b.wrap(mask).select(weight, 0) : weight)};
            })[0];
        forFeatures([&](Expr feature, Value mask, Expr sum) {
          Expr block =
              b.forRange(b.index(0), count, 1, zero, [&](Expr i, Values sofar) {
                return Values{b.fma(
                    b.splat(b.loadScalar(b.advance(weights, i))),
                    loadRow(head.value, first + i, feature, mask), sofar[0])};
              })[0];
          return addBlock(sum, dropNaN(decay), block);
        });
        return Values{most, addBlock(old[1], decay, total)};
      });

  Expr factor = getFactor(
      b.splat(across(CombiningKind::ADD, state[1]).to(b.getF32Type())));
  forFeatures([&](Expr feature, Value mask, Expr sum) {
    b.storeVector(getRow(head.result, position, feature),
                  sum.to(b.getF32Type()) * factor, mask);
    return sum;
  });
}

void AttentionEmitter::emit() {
  const Extent &count = query[2];
  Extent tiles = Extent::ceilDiv(count, width);
  auto emitShare = [&](Expr run, Expr begin, Expr end) {
    nn::Indices at = b.delinearize({query[0], query[1]}, run);
    Head head = locate(at[0], at[1]);
    auto few = [&] {
      b.repeat(b.index(0), b.extent(count), 1,
               [&](Expr position) { emitOneQuery(head, position); });
    };
    auto many = [&] {
      b.repeat(begin, end, mostTiles, [&](Expr first) {
        emitQueryBlock(head, first * width, (end - first).min(mostTiles));
      });
    };
    if (count.isStatic())
      return count.isAtMost(fewQueries) ? few() : many();
    b.when(b.extent(count) <= fewQueries, few, many);
  };
  b.parallelRuns(query[0] * query[1] * tiles, tiles,
                 value[2] * ((depth + features) * tile.vectors), emitShare);
}

static bool matchAttention(const KernelOps &kernel) {
  // Any more features would make the scratch larger than the L2 cache.
  constexpr int64_t maxFeatures = 1024;
  auto op = dyn_cast<nn::AttentionOp>(kernel.anchor);
  return op && computesFloats(kernel) &&
         llvm::all_of(op->getOperands().take_front(3), [&](Value operand) {
           std::optional<int64_t> features =
               nn::getShape(operand)[3].getStatic();
           return features && *features <= maxFeatures;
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
