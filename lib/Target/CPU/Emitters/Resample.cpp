// Resampling along one axis.

#include "../Emitters.h"
#include "tenon/Dialect/NN/LongSum.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

namespace {
/// Sees the input as `[outer, from, inner]`, and the result with `to` instead.
struct ResampleEmitter {
  ResampleEmitter(KernelBuilder &b, nn::ResampleOp op);

  /// The weighted sum for `position`, where `read` gives a slice's vectors.
  Expr addTaps(Expr position, int64_t vectors, function_ref<Expr(Expr)> read);
  void emitSlices();
  void emitLastAxis();

  KernelBuilder &b;
  nn::ResampleOp op;
  Extent outer, from, to, inner, taps;
};
} // namespace

ResampleEmitter::ResampleEmitter(KernelBuilder &b, nn::ResampleOp op)
    : b(b), op(op), to(nn::getShape(op.getIndices())[0]),
      taps(nn::getShape(op.getIndices())[1]) {
  Shape shape = nn::getShape(op.getInput());
  outer = nn::product(ArrayRef(shape).take_front(op.getAxis()));
  from = shape[op.getAxis()];
  inner = nn::product(ArrayRef(shape).drop_front(op.getAxis() + 1));
}

Expr ResampleEmitter::addTaps(Expr position, int64_t vectors,
                              function_ref<Expr(Expr)> read) {
  auto addTap = [&](Expr tap, Expr sum) {
    Expr weight = b.load(op.getWeights(), {position, tap});
    return b.branch(
        weight.equals(0), sum.getType(), [&] { return sum; },
        [&] {
          Expr x = read(op.locate(b, position, tap));
          return b.fma(x, b.splat(weight, vectors), sum);
        });
  };
  Expr sum = b.splat(b.constant(b.getF32Type(), 0), vectors);
  constexpr int64_t cubicTaps = 4;
  if (!taps.isStatic() || !taps.isAtMost(cubicTaps))
    return nn::sumOver(b, taps, sum, [&](ArrayRef<Expr> tap, Expr sofar) {
      return addTap(tap[0], sofar);
    });
  for (int64_t tap = 0; tap < taps.getConstantTerm(); ++tap)
    sum = addTap(b.index(tap), sum);
  return sum;
}

void ResampleEmitter::emitSlices() {
  b.parallelRows(
      outer * to, inner, taps * 2, [&](Expr row, Expr begin, Expr end) {
        nn::Indices at = b.delinearize({outer, to}, row);
        Value input = b.advance(b.getInput(op.getInput()),
                                at[0] * b.extent(from * inner));
        b.coverRow(begin, end, inner, /*batch=*/4, [&](const Span &span) {
          b.storeSpan(b.advance(b.getOutput(), row * b.extent(inner)), span,
                      addTaps(at[1], span.vectors, [&](Expr slice) {
                        return b.loadSpan(
                            b.advance(input, slice * b.extent(inner)), span);
                      }));
        });
      });
}

/// Rows lie along the lanes, so that they share each index and weight. A square
/// of results is then transposed. Rows past the end repeat the last.
void ResampleEmitter::emitLastAxis() {
  int64_t lanes = b.target.lanes;
  Value square =
      b.getScratch(lanes * lanes * nn::getElementBytes(b.getF32Type()));
  b.parallel(Extent::ceilDiv(outer, lanes), to * taps * lanes, [&](Expr unit) {
    auto getRow = [&](Value matrix, const Extent &length, int64_t lane) {
      Expr row = (unit * lanes + lane).min(b.extent(outer - 1));
      return b.advance(matrix, row * b.extent(length));
    };
    auto readColumn = [&](Expr column) {
      return b.fromLanes(llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
        return b.loadScalar(
            b.advance(getRow(b.getInput(op.getInput()), from, i), column));
      }));
    };
    b.coverRow(b.index(0), b.extent(to), to, 1, [&](const Span &span) {
      b.loop(Extent::min(to, lanes), [&](ArrayRef<Expr> i) {
        b.storeSpan(square, {i[0] * lanes},
                    addTaps(span.first + i[0], 1, readColumn));
      });
      Values rows =
          b.transpose(llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) {
            return b.loadVector(b.advance(square, i * lanes));
          }));
      for (int64_t i = 0; i < lanes; ++i)
        b.storeSpan(getRow(b.getOutput(), to, i), span, rows[i]);
    });
  });
}

void cpu::addResampleEmitters(Emitters &emitters) {
  emitters.add(
      {.name = "resample",
       .match =
           [](const KernelOps &kernel) {
             return isa<nn::ResampleOp>(kernel.anchor) &&
                    computesFloats(kernel);
           },
       .emit =
           [](KernelBuilder &b) {
             ResampleEmitter emitter(b, cast<nn::ResampleOp>(b.anchor));
             emitter.inner == 1 ? emitter.emitLastAxis() : emitter.emitSlices();
           }});
}
