// Resampling and the fast Fourier transform.

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::nn;

// nn.resample

LogicalResult ResampleOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput()), taps = getShape(getIndices()),
        weights = getShape(getWeights());
  if (failed(context.requireAxis(getAxisAttr().getInt(), shape.size())))
    return failure();
  if (taps.size() != 2 || weights.size() != 2 ||
      !getElementTypeOrSelf(getIndices()).isSignlessInteger(64))
    return context.fail(
        "the indices and the weights must be matrices, the first of int64");
  (void)context.requireElements({getInput(), getWeights()},
                                ElementClass::Float);
  for (auto [first, second] : llvm::zip(taps, weights))
    (void)context.requireEqual(
        first, second,
        "the indices have an extent of {0} where the weights have {1}");
  (void)context.requireAtMost(Extent::min(taps[0], 1), shape[getAxis()],
                              "axis " + Twine(getAxis()) +
                                  " is empty, so it has no element to read");
  shape[getAxis()] = taps[0];
  return context.addResult(shape, inferElementType());
}

Expr ResampleOp::locate(LoopBuilder &b, Expr position, Expr tap) {
  Expr index = b.load(getIndices(), {position, tap}).to(b.getIndexType());
  return index.max(0).min(b.extent(getShape(getInput())[getAxis()] - 1));
}

void ResampleOp::lower(LoopBuilder &b) {
  b.forEach(getShape(getResult()), [&](ArrayRef<Expr> at) {
    Expr position = at[getAxis()];
    Expr total =
        sumOver(b, getShape(getIndices())[1], b.constant(inferElementType(), 0),
                [&](ArrayRef<Expr> tap, Expr sum) {
                  Indices from(at);
                  from[getAxis()] = locate(b, position, tap[0]);
                  Expr weight = b.load(getWeights(), {position, tap[0]});
                  Expr term = b.load(getInput(), from) * weight;
                  return weight.equals(0).select(sum, sum + term);
                });
    b.store(getResult(), at, total);
  });
}

// nn.fft

LogicalResult FFTOp::inferShapes(ShapeContext &context) {
  Shape shape = getShape(getInput()), roots = getShape(getRoots());
  if (shape.size() != 3 || shape[2] != 2 || roots.size() != 2 || roots[1] != 2)
    return context.fail("the input must have rank 3 and the roots rank 2, each "
                        "with a last extent of 2");
  (void)context.requireElements(getOperands(), ElementClass::Float);
  (void)context.requireEqual(roots[0], Extent::floorDiv(shape[1], 2),
                             "there are {0} roots, but there must be {1}");
  return context.addResult(shape, inferElementType());
}

/// The low 32 bits of `x` in reverse order.
static Expr reverseBits(Expr x) {
  int64_t mask = 0xFFFF;
  for (int shift = 16; shift; shift /= 2, mask ^= mask << shift)
    x = (x.apply<arith::ShRUIOp>(shift) & mask) |
        (x & mask).apply<arith::ShLIOp>(shift);
  return x;
}

/// Radix 2, with decimation in time, in place in the result.
void FFTOp::lower(LoopBuilder &b) {
  constexpr int64_t mostStages = 32;
  Shape shape = getShape(getInput());
  b.forEach(shape[0], [&](ArrayRef<Expr> outer) {
    Expr length = b.extent(shape[1]), zero = b.index(0), one = b.index(1);
    b.check((length & (length - 1)).equals(0) &
                (length <= int64_t(1) << mostStages),
            "the length is not a power of two, or is over 2^32");
    Expr stages =
        b.accumulate(Extent(mostStages), zero, [&](auto stage, Expr count) {
          return (one.apply<arith::ShLIOp>(stage[0]) < length)
              .select(count + 1, count);
        });
    auto load = [&](Value tensor, Expr at) {
      return std::pair(b.load(tensor, {outer[0], at, zero}),
                       b.load(tensor, {outer[0], at, one}));
    };
    auto store = [&](Expr at, Expr real, Expr imaginary) {
      b.store(getResult(), {outer[0], at, zero}, real);
      b.store(getResult(), {outer[0], at, one}, imaginary);
    };
    b.loop(shape[1], [&](ArrayRef<Expr> at) {
      auto [real, imaginary] =
          load(getInput(),
               reverseBits(at[0]).apply<arith::ShRUIOp>(-stages + mostStages));
      store(at[0], real, imaginary);
    });
    carry(b, zero, stages, 1, {}, [&](Expr stage, Sums none) {
      Expr half = one.apply<arith::ShLIOp>(stage), spacing = stages - stage - 1;
      b.loop(Extent::floorDiv(shape[1], 2), [&](ArrayRef<Expr> butterfly) {
        Expr offset = butterfly[0] & (half - 1),
             first = butterfly[0] * 2 - offset,
             root = offset.apply<arith::ShLIOp>(spacing);
        Expr cosine = b.load(getRoots(), {root, zero}),
             sine = b.load(getRoots(), {root, one});
        auto [p, q] = load(getResult(), first);
        auto [x, y] = load(getResult(), first + half);
        Expr real = x * cosine - y * sine, imaginary = x * sine + y * cosine;
        store(first, p + real, q + imaginary);
        store(first + half, p - real, q - imaginary);
      });
      return none;
    });
  });
}
