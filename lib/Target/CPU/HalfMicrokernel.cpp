// Float32 GEMMs in int16 or bfloat16. Staging rounds each row.
//
// In int16, each row and each column has a scale, which bounds the Euclidean
// length of every block of it. By the Cauchy-Schwarz inequality, no int32 sum
// of a block can then overflow. The blocks are added in float32.

#include "HalfMicrokernel.h"

#include "Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/CodeGen/Math.h"

using namespace tenon;
using namespace tenon::cpu;
using exec::int16Block;
using nn::Precision;
using Values = KernelBuilder::Values;

constexpr int64_t run = 2, wordBytes = 4;

namespace {
class HalfMicrokernel final : public Microkernel {
public:
  HalfMicrokernel(KernelBuilder &b, const GemmProblem &p, Precision precision,
                  DotProduct instruction);

  void stageRow(Value row, Value note, CopyRow copy) override;
  Values multiply(const GemmTile &place, const TileOperands &operands,
                  const GemmRange &, Values sums) override;

private:
  Expr findScale();

  bool isInteger;
  DotProduct instruction;
  Interleaving layout;
  /// All of K, and that filled up to whole groups of vectors.
  int64_t length, padded;
  /// For int16, a row before it is rounded.
  Value floats;
};
} // namespace

HalfMicrokernel::HalfMicrokernel(KernelBuilder &b, const GemmProblem &p,
                                 Precision precision, DotProduct instruction)
    : Microkernel(b, p), isInteger(precision == Precision::Int16),
      instruction(instruction), length(p.taps * p.depth.getConstantTerm()),
      padded(llvm::divideCeilSigned(length, 2 * b.target.lanes) * 2 *
             b.target.lanes) {
  tile = b.schedule.tile;
  prefetchesResult = true;
  layout = interleaveForTile(b, p, tile.vectors, run);
  layout.elementBytes = wordBytes / run;
  layout.withSums = isInteger;
  layout.rounding = precision;
  weights = {.start = b.getPacked(p.rhs, layout),
             .element = b.getI8Type(),
             .panelElements = layout.getPanelBytes(),
             .headerElements = layout.getSumBytes(),
             .run = run,
             .edge = GemmWeights::Edge::Overlap,
             .prefetch = GemmWeights::Prefetch::Always};
  // An odd number of cache lines spreads the rows over the cache's sets.
  staging = {.element = b.getI16Type(),
             .rowBytes = (llvm::divideCeilSigned(padded * layout.elementBytes,
                                                 lineBytes) |
                          1) *
                         lineBytes,
             .noteBytes = isInteger ? floatBytes : 0};
  blocking = {.block = {.bytes = b.schedule.blockBytes,
                        .leastTiles = 4,
                        .mostTiles = 64},
              .leastUnits = 8,
              .tileCycles = layout.getSteps() * tile.rows * tile.vectors};
  if (isInteger)
    floats = b.getScratch(padded * floatBytes);
}

/// What one step of the row in `floats` is worth. It is not finite if the row
/// is not.
Expr HalfMicrokernel::findScale() {
  // Rounding may add half of the root of a block's size to its length.
  constexpr double longest = INT16_MAX - 16;
  Type integer = b.getI32Type();
  Expr zero = b.constant(b.getVectorType(), 0);
  auto addBlock = [&](Expr first, Values most) {
    auto add = [&](Expr k, Values sofar) {
      for (int64_t i = 0; i < 2; ++i) {
        Expr x = b.loadVector(b.advance(floats, k + i * b.target.lanes));
        sofar[i] = b.fma(x, x, sofar[i]);
        // The bits of magnitudes are in their order, with NaN above all.
        sofar[2] = sofar[2].max(codegen::toBits(b, x) & INT32_MAX);
      }
      return sofar;
    };
    Values own = b.forRange(first, (first + int16Block).min(padded),
                            2 * b.target.lanes, {zero, zero, most[1]}, add);
    Expr square = b.addLanes(own[0] + own[1]);
    return Values{(square > most[0]).select(square, most[0]), own[2]};
  };
  Values most = b.forRange(
      b.index(0), b.index(padded), int16Block,
      {b.constant(b.getF32Type(), 0), b.constant(b.getVectorType(integer), 0)},
      addBlock);
  Expr largest =
      codegen::fromBits(b, b.wrap(b.create<vector::ReductionOp>(
                               vector::CombiningKind::MAXSI, most[1])));
  // Where squares overflow or underflow, the largest element bounds the length.
  Expr scale = ((largest > 0x1p-50) & (largest < 0x1p50))
                   .select(most[0].apply<math::SqrtOp>() * (1 / longest),
                           largest * (std::sqrt(int16Block) / longest));
  return (scale < 0x1p-126).select(scale.like(0x1p-126), scale);
}

void HalfMicrokernel::stageRow(Value row, Value note, CopyRow copy) {
  Type half = b.getI16Type();
  if (!isInteger) {
    if (length % run)
      b.storeScalar(b.advance(row, length, half), b.constant(half, 0));
    return copy(row, half, [&](Expr x) {
      Expr bits = codegen::toBits(b, x),
           isOdd = bits.apply<arith::ShRUIOp>(16) & 1;
      return x.equals(x)
          .select(bits + isOdd + 0x7fff, INT32_MAX)
          .apply<arith::ShRUIOp>(16)
          .to(half);
    });
  }
  int64_t span = 2 * b.target.lanes;
  if (padded != length)
    b.storeElements(b.advance(floats, padded - span),
                    b.splat(b.constant(b.getF32Type(), 0), 2));
  copy(floats, b.getF32Type(), std::identity());
  Expr scale = findScale(), factor = b.splat(scale.like(1) / scale, 2);
  b.storeScalar(note, scale);
  b.repeat(b.index(0), b.index(padded), span, [&](Expr k) {
    // Adding 1.5 * 2^23 rounds to an integer, and leaves that in the low bits.
    Expr rounded =
        b.fma(b.loadElements(b.advance(floats, k), span, b.getF32Type()),
              factor, 0x1.8p23);
    b.storeElements(b.advance(row, k, half),
                    codegen::toBits(b, rounded).to(half));
  });
}

Values HalfMicrokernel::multiply(const GemmTile &place,
                                 const TileOperands &operands,
                                 const GemmRange &, Values sums) {
  constexpr int64_t blockSteps = int16Block / run;
  int64_t steps = layout.getSteps(),
          blocks = llvm::divideCeilSigned(steps, blockSteps);
  auto addBlock = [&](Expr block, Values totals) {
    Expr zero = b.constant(
             b.getVectorType(isInteger ? b.getI32Type() : accumulator), 0),
         first = block * blockSteps;
    Values own = multiplyWords(b, instruction, layout, operands, first,
                               (first + blockSteps).min(steps),
                               Values(totals.size(), zero));
    for (auto [total, sum] : llvm::zip_equal(totals, own))
      total = blocks == 1 ? sum.to(accumulator) : total + sum.to(accumulator);
    return totals;
  };
  sums = blocks == 1
             ? addBlock(b.index(0), sums)
             : b.forRange(b.index(0), b.index(blocks), 1, sums, addBlock);
  if (!isInteger)
    return sums;
  Value header = advanceBytes(b, operands.panel, -layout.getSumBytes());
  for (auto [i, sum] : llvm::enumerate(sums)) {
    sum = sum *
          b.loadVector(b.advance(header, i % tile.vectors * b.target.lanes));
    sum = sum * b.splat(b.loadScalar(place.notes[i / tile.vectors]));
  }
  return sums;
}

MicrokernelEntry cpu::describeHalfMicrokernel(StringRef features, int benefit,
                                              Precision precision,
                                              DotProduct instruction) {
  return {.emitter = floatGemm,
          .features = features,
          // Those that compute in float32 have benefits up to 1.
          .benefit = benefit + 2,
          .suits =
              [=](const GemmProblem &p, const Target &) {
                return nn::getPrecision(p.anchor) == precision && p.canPack &&
                       p.canStage() && p.depth != 0 &&
                       getElementTypeOrSelf(p.rhs).isF32();
              },
          .costs = {.spareRegisters = 1 + instruction.temporaries,
                    .panelLoad = 0.3},
          .create =
              [=](KernelBuilder &b, const GemmProblem &problem) {
                return std::make_unique<HalfMicrokernel>(b, problem, precision,
                                                         instruction);
              }};
}

Value cpu::asBFloat16(KernelBuilder &b, Expr bits) {
  return b.create<LLVM::BitcastOp>(
      cast<VectorType>(bits.getType()).clone(b.getBF16Type()), Value(bits));
}
