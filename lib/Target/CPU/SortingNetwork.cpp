// Batcher's bitonic sort, in the form in which every comparison points the same
// way, so that it takes any length. It does n log^2 n comparisons, but a vector
// of them at a time and with no branch on the data.

#include "SortingNetwork.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace tenon;
using namespace tenon::cpu;

Expr cpu::countBits(KernelBuilder &b, Expr x) {
  Expr zeros = x.to(b.getI64Type()).apply<math::CountLeadingZerosOp>();
  return (-zeros + 64).to(x.getType());
}

namespace {
/// Sees the list as vectors. One that is not whole waits in scratch memory.
struct Network {
  Value locate(Expr vector) {
    return b.create<arith::SelectOp>(
        vector < whole, b.advance(list, vector * lanes, type), tail);
  }
  Expr load(Expr vector) { return b.loadVector(locate(vector), {}, type); }
  Expr power(Expr exponent) {
    return b.index(1).apply<arith::ShLIOp>(exponent);
  }

  /// Reorders lanes: each takes that whose number differs in `bits`.
  Expr flip(Expr x, int64_t bits) {
    return b.shuffle(x, x, lanes, [&](int64_t i) { return i ^ bits; });
  }
  std::pair<Expr, Expr> order(Value x, Value y);
  Expr exchangeLanes(Expr x, int64_t bits);
  Expr mergeLanes(Expr x, int64_t size);
  void exchangeVectors(Expr begin, Expr end, Expr level, bool mirrors);
  void merge(Expr level);

  KernelBuilder &b;
  Value list, tail;
  Expr whole, vectors;
  int64_t lanes = b.target.lanes;
  Type type = b.getF64Type();
};
} // namespace

std::pair<Expr, Expr> Network::order(Value x, Value y) {
  auto flags = arith::FastMathFlags::nnan | arith::FastMathFlags::nsz;
  return {b.wrap(b.create<arith::MinNumFOp>(x, y, flags)),
          b.wrap(b.create<arith::MaxNumFOp>(x, y, flags))};
}

Expr Network::exchangeLanes(Expr x, int64_t bits) {
  auto [low, high] = order(x, flip(x, bits));
  return b.shuffle(low, high, lanes,
                   [&](int64_t i) { return i < (i ^ bits) ? i : lanes + i; });
}

/// Sorts each bitonic run of `size` lanes.
Expr Network::mergeLanes(Expr x, int64_t size) {
  for (int64_t distance = size / 2; distance; distance /= 2)
    x = exchangeLanes(x, distance);
  return x;
}

/// Compares the halves of each run of 2^(level + 1) vectors in [begin, end).
void Network::exchangeVectors(Expr begin, Expr end, Expr level, bool mirrors) {
  Expr half = power(level);
  Expr runs = (end - begin + half - 1).apply<arith::ShRUIOp>(level + 1);
  b.repeat(b.index(0), runs, 1, [&](Expr run) {
    Expr middle = begin + (run * 2 + 1) * half;
    b.repeat(middle, (middle + half).min(end), 1, [&](Expr second) {
      Expr first = mirrors ? middle * 2 - 1 - second : second - half;
      auto turn = [&](Expr x) { return mirrors ? flip(x, lanes - 1) : x; };
      Value address = b.advance(list, first * lanes, type);
      Expr x = b.loadVector(address, {}, type);
      auto [low, high] = order(x, turn(load(second)));
      b.storeVector(address, low);
      b.storeVector(locate(second), turn(high));
    });
  });
}

/// Merges sorted runs of 2^level vectors in pairs.
void Network::merge(Expr level) {
  // The short distances go a block at a time, which stays in L2.
  constexpr int64_t blockLevel = 10, block = 1 << blockLevel;
  Expr zero = b.index(0), near = level.min(blockLevel);
  auto descend = [&](Expr begin, Expr end, Expr high, Expr low) {
    b.repeat(zero, high - low, 1, [&](Expr step) {
      exchangeVectors(begin, end, high - 1 - step, /*mirrors=*/false);
    });
  };
  exchangeVectors(zero, vectors, level, /*mirrors=*/true);
  descend(zero, vectors, level, near);
  b.repeat(zero, vectors, block, [&](Expr begin) {
    Expr end = (begin + block).min(vectors);
    descend(begin, end, near, zero);
    b.repeat(begin, end, 1, [&](Expr vector) {
      b.storeVector(locate(vector), mergeLanes(load(vector), lanes));
    });
  });
}

void cpu::sortNumbers(KernelBuilder &b, Value list, Expr count) {
  int64_t lanes = b.target.lanes;
  Type type = b.getF64Type();
  Network network{b, list, b.getScratch(lanes * nn::getElementBytes(type)),
                  count / lanes, (count + (lanes - 1)) / lanes};
  Value rest = b.advance(list, network.whole * lanes, type),
        mask = b.getMask(count % lanes);
  b.storeVector(network.tail,
                b.wrap(mask).select(b.loadVector(rest, mask, type), HUGE_VAL));

  b.repeat(b.index(0), network.vectors, 1, [&](Expr vector) {
    Expr x = network.load(vector);
    for (int64_t size = 2; size <= lanes; size *= 2)
      x = network.mergeLanes(network.exchangeLanes(x, size - 1), size / 2);
    b.storeVector(network.locate(vector), x);
  });
  b.repeat(b.index(0), countBits(b, (network.vectors - 1).max(0)), 1,
           [&](Expr level) { network.merge(level); });
  b.storeVector(rest, b.loadVector(network.tail, {}, type), mask);
}
