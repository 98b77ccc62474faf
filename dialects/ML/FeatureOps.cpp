// The ops that look up, hash and compare features.

#include "Lowering.h"
#include "tenon/Dialect/ML/KeyHash.h"
#include "tenon/Dialect/ML/ML.h"

using namespace tenon;
using namespace tenon::ml;

/// The position of a row's first zero, or its width.
static Expr findLength(LoopBuilder &b, Value matrix, Expr row) {
  return repeatWhile(
      b, {b.index(0)},
      [&](const State &at) {
        return !loadOrZero(b, matrix, row, at[0]).equals(0);
      },
      [](const State &at) { return State{at[0] + 1}; })[0];
}

// ml.lookup

LogicalResult LookupOp::inferShapes(ShapeContext &context) {
  if (failed(requireTensor(context, getItems(), "'items'", 2)) ||
      failed(requireTensor(context, getElements(), "'elements'", 1)) ||
      failed(requirePairs(context, getEntries(), "'entries'")) ||
      failed(requireTensor(context, getBuckets(), "'buckets'", 1, "int64")))
    return failure();
  (void)context.requireElements({getItems(), getElements()},
                                nn::ElementClass::Integer);
  (void)context.requireAtMost(2, getShape(getBuckets())[0],
                              "the table has no bucket");
  return context.addResult(getShape(getItems())[0], inferElementType());
}

void LookupOp::lower(LoopBuilder &b) {
  Type word = b.getI64Type();
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    Expr row = at[0], length = findLength(b, getItems(), row);
    auto getItem = [&](Expr column) {
      return b.load(getItems(), {row, column});
    };
    Expr hash = nn::carry(
        b, b.index(0), length, 1, b.constant(word, 0),
        [&](Expr column, const State &before) {
          return State{extendHash(before[0], getItem(column).to(word))};
        })[0];
    Expr numBuckets = b.extent(getShape(getBuckets())[0] - 1);
    Expr bucket =
        getBucket(hash, numBuckets.to(word), shiftRight).to(b.getIndexType());

    Expr numKeys = b.extent(getShape(getEntries())[0] - 1);
    auto getFirstEntry = [&](Expr of) {
      return clampIndex(b.load(getBuckets(), of), numKeys);
    };
    auto getStart = [&](Expr entry) {
      return clampIndex(b.load(getEntries(), {entry, b.index(0)}),
                        b.extent(getShape(getElements())[0]));
    };
    auto compare = [&](Expr entry, const State &found) {
      Expr start = getStart(entry);
      Expr isAsLong = (getStart(entry + 1) - start).equals(length);
      Expr isSame =
          nn::carry(b, b.index(0), isAsLong.select(length, 0), 1, isAsLong,
                    [&](Expr column, const State &same) {
                      Expr stored = b.load(getElements(), start + column);
                      return State{same[0] & stored.equals(getItem(column))};
                    })[0];
      return State{isSame.select(entry, found[0])};
    };
    Expr entry = nn::carry(b, getFirstEntry(bucket), getFirstEntry(bucket + 1),
                           1, numKeys, compare)[0];
    b.store(getResult(), at, b.load(getEntries(), {entry, b.index(1)}));
  });
}

// ml.murmur_hash

LogicalResult MurmurHashOp::inferShapes(ShapeContext &context) {
  if (failed(requireTensor(context, getBytes(), "'bytes'", 2, "uint8")))
    return failure();
  return context.addResult(getShape(getBytes())[0], inferElementType());
}

void MurmurHashOp::lower(LoopBuilder &b) {
  Type word = b.getI32Type();
  auto constant = [&](uint32_t bits) {
    return b.constant(word, static_cast<int32_t>(bits));
  };
  auto rotate = [](Expr x, int bits) {
    return shiftLeft(x, bits) | shiftRight(x, 32 - bits);
  };
  auto mix = [](Expr x, Expr y) { return x.apply<arith::XOrIOp>(y); };
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    Expr length = getPadded() ? findLength(b, getBytes(), at[0])
                              : b.extent(getShape(getBytes())[1]);
    // A block that lacks bytes has zeros for them.
    auto addBlock = [&](Expr hash, Expr start) {
      Expr block = constant(0);
      for (int byte = 0; byte < 4; ++byte) {
        Expr column = start + byte;
        Expr value = loadByte(b, getBytes(), at[0], column).to(word);
        block = block | shiftLeft((column < length).select(value, 0), 8 * byte);
      }
      return mix(hash, rotate(block * constant(0xCC9E2D51), 15) *
                           constant(0x1B873593));
    };
    Expr tail = length & -4;
    Expr hash =
        nn::carry(b, b.index(0), tail, 4, constant(getSeed()),
                  [&](Expr start, const State &before) {
                    return State{rotate(addBlock(before[0], start), 13) * 5 +
                                 constant(0xE6546B64)};
                  })[0];
    hash = mix(addBlock(hash, tail), length.to(word));
    hash = mix(hash, shiftRight(hash, 16)) * constant(0x85EBCA6B);
    hash = mix(hash, shiftRight(hash, 13)) * constant(0xC2B2AE35);
    b.store(getResult(), at, mix(hash, shiftRight(hash, 16)));
  });
}

// ml.squared_distance

LogicalResult SquaredDistanceOp::inferShapes(ShapeContext &context) {
  Type type = inferElementType();
  if (!type.isF32() && !type.isF64())
    return context.fail("the points must be float32 or float64, but are " +
                        Twine(nn::getDTypeName(type)));
  if (failed(requireTensor(context, getLhs(), "the first set of points", 2)) ||
      failed(requireTensor(context, getRhs(), "the second set of points", 2)))
    return failure();
  nn::Shape lhs = getShape(getLhs()), rhs = getShape(getRhs());
  (void)context.requireElements({getLhs(), getRhs()}, nn::ElementClass::Float);
  (void)context.requireEqual(
      lhs[1], rhs[1], "points of {0} features are compared with points of {1}");
  return context.addResult({lhs[0], rhs[0]}, type);
}

void SquaredDistanceOp::lower(LoopBuilder &b) {
  // So many independent sums hide the latency of an addition.
  constexpr int64_t together = 8;
  nn::Shape shape = getShape(getResult());
  Extent features = getShape(getLhs())[1];
  Extent groups = Extent::ceilDiv(shape[1], together);
  b.forEach({shape[0], groups}, [&](ArrayRef<Expr> at) {
    // The last group repeats the last point.
    State points;
    for (int64_t i = 0; i < together; ++i)
      points.push_back((at[1] * together + i).min(b.extent(shape[1] - 1)));
    State sums = nn::sumSteps(
        b, {b.index(0), b.extent(features), features},
        State(together, b.constant(inferElementType(), 0)),
        [&](Expr feature, State partial) {
          Expr x = b.load(getLhs(), {at[0], feature});
          for (auto [sum, point] : llvm::zip_equal(partial, points)) {
            Expr difference = x - b.load(getRhs(), {point, feature});
            sum = sum + difference * difference;
          }
          return partial;
        });
    for (auto [sum, point] : llvm::zip_equal(sums, points))
      b.store(getResult(), {at[0], point}, sum);
  });
}
