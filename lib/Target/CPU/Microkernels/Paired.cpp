// Float32 past the FMA peak, on cores whose vector adders are apart from their
// FMA units. Winograd's inner-product identity of 1968 trades a multiplication
// for two additions:
//
//   a0 b0 + a1 b1 = (a0 + b1) (a1 + b0) - a0 a1 - b0 b1
//
// The last two terms are summed once for each row and each column. The error
// grows with the lengths of the row and the column, and not with their terms.
// So a row is scaled to the length of the columns, and a tile takes the
// ordinary loop unless the terms of each of its rows are about as large as
// those lengths allow.

#include "../FloatMicrokernel.h"
#include "../Reducer.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "tenon/CodeGen/Math.h"
#include "tenon/Dialect/NN/Learned.h"
#include "tenon/Dialect/Plan/MatrixProfile.h"

using namespace tenon;
using namespace tenon::cpu;
using plan::pairPeriod;

/// The least cosine between a row's magnitudes and those of the weights' rows.
/// It is 0.8 for normally distributed values, and 0.56 after a ReLU.
constexpr double leastCosine = 0.2;

namespace {
class PairedMicrokernel final : public FloatMicrokernel {
public:
  PairedMicrokernel(KernelBuilder &b, const GemmProblem &p);

  void stageRow(Value row, Value note, CopyRow copy) override;
  Values multiply(const GemmTile &place, const TileOperands &given,
                  const GemmRange &range, Values sums) override;
  Values finish(const GemmTile &place, Values sums) override;

private:
  /// The floats of a row's note.
  enum Field : uint8_t { PairSum, InverseScale, MayPair, NumFields };

  Expr read(Value note, Field field) {
    return b.loadScalar(b.advance(note, static_cast<int>(field)));
  }
  Expr isPaired(const GemmTile &place);
  Expr sumPairs(Value row);

  int64_t depth;
  /// As `#exec.pairing` lays them out.
  Value square, rowSizes, columnPairs;
};
} // namespace

PairedMicrokernel::PairedMicrokernel(KernelBuilder &b, const GemmProblem &p)
    : FloatMicrokernel(b, p), depth(p.depth.getConstantTerm()),
      square(b.getPacked(p.rhs, exec::PairingAttr::get(
                                    b.getContext(), depth,
                                    p.columns.getConstantTerm(), p.isConv))),
      rowSizes(b.advance(square, 1)), columnPairs(b.advance(rowSizes, depth)) {
  static_assert(pairPeriod == depthUnroll);
  // An odd number of cache lines spreads the rows over the cache's sets.
  int64_t lines = llvm::divideCeilSigned(depth * floatBytes, lineBytes) | 1;
  staging = {.element = accumulator,
             .rowBytes = lines * lineBytes,
             .noteBytes = NumFields * floatBytes};
  blocking.cachedBlock.reset();
  blocking.block.mostTiles = 64;
}

Expr PairedMicrokernel::sumPairs(Value row) {
  Expr zero = b.constant(b.getVectorType(), 0);
  // Only the first lane of each period counts in the end.
  Values totals = b.forSpans(
      depth / pairPeriod * pairPeriod, Reducer::batch,
      Values(Reducer::batch, zero), [&](const Span &span, Values sofar) {
        for (auto [total, x] : llvm::zip(sofar, b.split(b.loadSpan(row, span))))
          total = b.fma(
              x,
              b.shuffle(x, x, b.target.lanes, [](int64_t i) { return i ^ 1; }),
              total);
        return sofar;
      });
  for (Expr &total : totals)
    total = b.shuffle(total, zero, b.target.lanes, [&](int64_t i) {
      return i % pairPeriod ? b.target.lanes : i;
    });
  return b.addLanes(totals);
}

void PairedMicrokernel::stageRow(Value row, Value note, CopyRow copy) {
  Microkernel::stageRow(row, note, copy);
  constexpr int64_t batch = Reducer::batch;
  Values totals = b.forSpans(
      depth, batch, Values(2 * batch, b.constant(b.getVectorType(), 0)),
      [&](const Span &span, Values sofar) {
        Values xs = b.split(b.loadSpan(row, span)),
               sizes = b.split(b.loadSpan(rowSizes, span));
        for (auto [i, x] : llvm::enumerate(xs)) {
          sofar[i] = b.fma(x, x, sofar[i]);
          sofar[batch + i] =
              b.fma(x.apply<math::AbsFOp>(), sizes[i], sofar[batch + i]);
        }
        return sofar;
      });
  Expr own = b.addLanes(ArrayRef(totals).take_front(batch)),
       terms = b.addLanes(ArrayRef(totals).drop_front(batch)),
       other = b.loadScalar(square);
  // A row that is zero, not finite, or near either fails these tests.
  Expr mayPair = (own > 0x1p-60) & (own < 0x1p60) &
                 (terms * terms >= own * other * (leastCosine * leastCosine));
  // The power of two that is nearest to the ratio of the lengths.
  constexpr int32_t exponentField = 0x7F800000;
  Expr ratio = (other / own * 2).apply<math::SqrtOp>();
  Expr scale = mayPair.select(
      codegen::fromBits(b, codegen::toBits(b, ratio) & exponentField), 1);
  b.forSpans(depth, batch, {}, [&](const Span &span, Values none) {
    b.storeSpan(row, span,
                b.loadSpan(row, span) * b.splat(scale, span.vectors));
    return none;
  });
  for (auto [field, value] :
       llvm::enumerate(std::array{sumPairs(row), scale.like(1) / scale,
                                  mayPair.select(scale.like(1), 0)}))
    b.storeScalar(b.advance(note, field), value);
}

Expr PairedMicrokernel::isPaired(const GemmTile &place) {
  Expr all = streamsLoneRow ? b.extent(problem.rows) > 1
                            : b.constant(b.getI1Type(), 1);
  for (Value note : place.notes)
    all = all & (codegen::toBits(b, read(note, MayPair)) > 0);
  return all;
}

Microkernel::Values PairedMicrokernel::multiply(const GemmTile &place,
                                                const TileOperands &given,
                                                const GemmRange &range,
                                                Values sums) {
  auto run = [&](bool pairs) {
    TileOperands operands = given;
    operands.isPaired = pairs;
    return FloatMicrokernel::multiply(place, operands, range, sums);
  };
  return b.choose(
      isPaired(place), [&] { return run(true); }, [&] { return run(false); });
}

Microkernel::Values PairedMicrokernel::finish(const GemmTile &place,
                                              Values sums) {
  const TileColumns &columns = place.columns;
  size_t vectors = columns.starts.size();
  auto correct = [&] {
    Values corrected;
    for (auto [i, sum] : llvm::enumerate(sums))
      corrected.push_back(
          sum - b.splat(read(place.notes[i / vectors], PairSum)) -
          b.loadSpan(columnPairs, {columns.starts[i % vectors], 1,
                                   columns.masks[i % vectors]}));
    return corrected;
  };
  sums = b.choose(isPaired(place), correct, [&] { return sums; });
  for (auto [i, sum] : llvm::enumerate(sums))
    sum = sum * b.splat(read(place.notes[i / vectors], InverseScale));
  return sums;
}

/// Whether the kernel is a plain GEMM of constant float32 weights.
static bool canPair(const GemmProblem &p) {
  return p.canPack && p.groups == 1 && !p.window && p.canStage() &&
         getElementTypeOrSelf(p.rhs).isF32();
}

void cpu::choosePairing(plan::KernelOp kernel, const Target &target) {
  // Staging a row costs as much as 10 columns do, and correcting a tile as much
  // as 4 positions of K. With few rows, the weights' bandwidth is the limit.
  constexpr int64_t leastColumns = 256, leastDepth = 128, leastRows = 16;
  // A block of staged rows has to fit in L2.
  constexpr int64_t mostDepth = 1 << 14;
  plan::KernelOps ops(kernel);
  GemmProblem p(ops);
  if (!target.hasIdleAdders || !canPair(p) || p.rows.isAtMost(leastRows - 1) ||
      p.columns.isAtMost(leastColumns - 1) ||
      p.depth.isAtMost(leastDepth - 1) || !p.depth.isAtMost(mostDepth))
    return;
  Value weights = kernel.getInputs()[cast<BlockArgument>(p.rhs).getArgNumber()];
  if (nn::lookLearned(weights) &&
      plan::MatrixProfile(nn::getConstant(weights), p.depth.getConstantTerm(),
                          p.isConv)
          .isEven())
    ops.anchor->setAttr(plan::pairedAttrName,
                        UnitAttr::get(kernel.getContext()));
}

void cpu::addPairedMicrokernels(Microkernels &microkernels) {
  // A pair takes two rows of the panel, two broadcasts and their two sums.
  microkernels.push_back(
      {.emitter = floatGemm,
       .benefit = 1,
       .suits =
           [](const GemmProblem &p, const Target &target) {
             return target.hasIdleAdders &&
                    p.anchor->hasAttr(plan::pairedAttrName) && canPair(p);
           },
       .costs = {.spareRegisters = 4, .panelRows = 2, .rowLoad = 0.3},
       .create = createMicrokernel<PairedMicrokernel>});
}
