// 8-bit GEMMs with int32 sums, around any dot-product instruction.
//
// The input's zero point is taken off through the sums of the columns, which
// head each panel. That of the weights is taken off through the sums of the
// rows, which staging notes.

#include "IntegerMicrokernel.h"

#include "Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t wordBytes = 4;
/// With at most this many rows, the time that the weights take to arrive from
/// memory is more than a few percent of the time that they are used for.
constexpr int64_t fewRows = 256;
/// Half of a common L1 data cache.
constexpr int64_t smallBlockBytes = 16 << 10;
/// The epilogue takes about as long as this many steps.
constexpr int64_t epilogueSteps = 8;

namespace {
class IntegerMicrokernel final : public Microkernel {
public:
  IntegerMicrokernel(KernelBuilder &b, const GemmProblem &p,
                     DotProduct instruction);

  Values multiply(const GemmTile &, const TileOperands &operands,
                  const GemmRange &, Values sums) override;
  Values readHeader(Value header, Expr group, Expr firstColumn) override;
  Values finish(const GemmTile &place, Values sums) override;
  void stageRow(Value row, Value note, CopyRow copy) override;
  Expr getPadding() override { return centering.loadInputZero(); }

private:
  Columns getColumns(Expr group, const TileColumns &columns, size_t v) const {
    return {columns.starts[v] + group * layout.columns, columns.masks[v]};
  }

  DotProduct instruction;
  Centering centering;
  Type factor;
  Interleaving layout;
  /// All of K.
  int64_t length;
};
} // namespace

Interleaving cpu::interleaveForTile(const KernelBuilder &b,
                                    const GemmProblem &p, int64_t vectors,
                                    int64_t run) {
  return {.groups = p.groups.getConstantTerm(),
          .columns = p.columns.getConstantTerm(),
          .taps = p.taps,
          .depth = p.depth.getConstantTerm(),
          .isFilter = p.isConv,
          .lanes = b.target.lanes,
          .vectors = vectors,
          .run = run};
}

IntegerMicrokernel::IntegerMicrokernel(KernelBuilder &b, const GemmProblem &p,
                                       DotProduct instruction)
    : Microkernel(b, p), instruction(instruction),
      centering(b, instruction.isInputSigned),
      factor(b.getIntegerType(instruction.factorBytes * 8)),
      length(p.taps * p.depth.getConstantTerm()) {
  accumulator = b.getI32Type();
  StepCosts costs{.spareRegisters = 1 + instruction.temporaries,
                  .panelLoad = 0.3};
  tile = rankTiles(b.target, p.rows, p.columns, costs).front();

  layout = interleaveForTile(b, p, tile.vectors,
                             instruction.stepBytes / instruction.factorBytes);
  layout.flip = centering.weightsFlip;
  layout.withSums = true;
  bool prefetches = p.rows.getStatic().value_or(typicalExtent) <= fewRows;
  weights = {.start = b.getPacked(p.rhs, layout),
             .element = b.getI8Type(),
             .panelElements = layout.getPanelBytes(),
             .headerElements = layout.getSumBytes(),
             .run = layout.run,
             .edge = GemmWeights::Edge::Overlap,
             .prefetch = prefetches ? GemmWeights::Prefetch::Always
                                    : GemmWeights::Prefetch::Never};

  // A staged row ends in whatever the scratch holds, which meets zero weights.
  if (p.window || instruction.factorBytes != 1 || length % layout.run ||
      centering.inputFlip || centering.hasWeightsZero())
    staging = {.element = factor,
               .rowBytes = layout.getSteps() * instruction.stepBytes,
               .noteBytes = centering.hasWeightsZero() ? wordBytes : 0};

  // A block takes a third of L2, so that each panel is fetched for many rows.
  // Threads need several units even if there are few panels.
  blocking = {.block = {.bytes = b.target.cacheBytes / 3, .mostTiles = 64},
              .leastUnits = 8,
              .tileCycles = (layout.getSteps() + epilogueSteps) * tile.rows *
                            tile.vectors};
  if (!prefetches &&
      layout.getPanels() * layout.getPanelBytes() <= b.target.cacheBytes / 2)
    blocking.cachedBlock = {
        .bytes = smallBlockBytes, .leastTiles = 2, .mostTiles = 16};
}

void IntegerMicrokernel::stageRow(Value row, Value note, CopyRow copy) {
  copy(row, factor, [&](Expr x) {
    return centering.widenInput(
        x.apply<arith::XOrIOp>(static_cast<int8_t>(centering.inputFlip)),
        factor);
  });
  if (!note)
    return;
  Values sums = b.forVectors(
      Extent(length), b.constant(b.getVectorType(accumulator), 0),
      [&](Expr k, Value mask, Values sofar) {
        Expr x = b.loadVector(b.advance(row, k, factor), mask, factor);
        return Values{sofar[0] + centering.widenInput(x, accumulator)};
      });
  b.storeScalar(note, b.wrap(b.create<vector::ReductionOp>(
                          vector::CombiningKind::ADD, sums[0])));
}

Values IntegerMicrokernel::readHeader(Value header, Expr group,
                                      Expr firstColumn) {
  TileColumns columns =
      getOverlappingColumns(b, firstColumn, tile.vectors, layout.columns);
  Values starts;
  for (int64_t v = 0; v < tile.vectors; ++v)
    starts.push_back(centering.getStart(getColumns(group, columns, v),
                                        b.advance(header, v * layout.lanes),
                                        length));
  return starts;
}

Values IntegerMicrokernel::multiply(const GemmTile &,
                                    const TileOperands &operands,
                                    const GemmRange &, Values sums) {
  if (instruction.multiplyTile)
    return instruction.multiplyTile(b, layout, operands, std::move(sums));
  return multiplyWords(b, instruction, layout, operands, b.index(0),
                       b.index(layout.getSteps()), sums);
}

Values cpu::multiplyWords(KernelBuilder &b, const DotProduct &instruction,
                          const Interleaving &layout,
                          const TileOperands &operands, Expr begin, Expr end,
                          const Values &sums) {
  Type word = b.getI32Type(),
       factor = b.getIntegerType(instruction.factorBytes * 8),
       stored = b.getIntegerType(layout.elementBytes * 8);
  int64_t stepBytes = layout.getStepBytes(),
          vectorBytes = stepBytes / layout.vectors;
  // A short dynamic block leaves the rest to the hardware's prefetcher.
  int64_t upcomingBytes =
      operands.upcoming ? operands.upcomingBytes.getStatic().value_or(1) : 0;
  auto factors = VectorType::get(layout.lanes * layout.run, factor);

  auto addStep = [&](Expr k, Values sofar) {
    for (int64_t line = 0; line < upcomingBytes; line += lineBytes)
      b.prefetch(advanceBytes(b, operands.upcoming,
                              k * b.extent(operands.upcomingBytes) + line),
                 /*soon=*/false);
    Values step;
    for (int64_t at = 0; at < stepBytes; at += vectorBytes)
      step.push_back(
          b.loadElements(advanceBytes(b, operands.panel, k * stepBytes + at),
                         factors.getNumElements(), stored)
              .to(factor));
    Expr *sum = sofar.begin();
    for (Value row : operands.rows) {
      Value words = b.splat(b.wrap(b.create<LLVM::LoadOp>(
          word, b.advance(row, k, word), /*alignment=*/1)));
      Expr inputs = b.wrap(b.create<LLVM::BitcastOp>(factors, words));
      for (Expr vector : step) {
        *sum = instruction.multiplyAdd(b, *sum, inputs, vector);
        ++sum;
      }
    }
    return sofar;
  };
  return b.forRange(begin, end, 1, sums, addStep);
}

Values IntegerMicrokernel::finish(const GemmTile &place, Values sums) {
  Expr *sum = sums.begin();
  for (Value note : place.notes) {
    Expr total = b.splat(b.loadScalar(note, accumulator));
    for (int64_t v = 0; v < tile.vectors; ++v, ++sum)
      *sum = *sum - total * centering.loadWeightsZero(
                                getColumns(place.group, place.columns, v));
  }
  return sums;
}

MicrokernelEntry cpu::describeIntegerMicrokernel(StringRef features,
                                                 int benefit,
                                                 DotProduct instruction) {
  return {.emitter = integerGemm,
          .features = features,
          .benefit = benefit,
          .create = [=](KernelBuilder &b, const GemmProblem &problem) {
            return std::make_unique<IntegerMicrokernel>(b, problem,
                                                        instruction);
          }};
}

Expr cpu::callIntrinsic(KernelBuilder &b, StringRef name,
                        ArrayRef<Value> operands) {
  return b.wrap(b.create<LLVM::CallIntrinsicOp>(b.getVectorType(b.getI32Type()),
                                                b.getStringAttr(name), operands)
                    .getResult(0));
}

Expr cpu::multiplyHalfWords(KernelBuilder &b, Expr lhs, Expr rhs) {
  return callIntrinsic(b,
                       b.target.lanes == 16 ? "llvm.x86.avx512.pmaddw.d.512"
                                            : "llvm.x86.avx2.pmadd.wd",
                       {lhs, rhs});
}

Expr cpu::asWords(KernelBuilder &b, Expr vector) {
  return b.wrap(b.createOrFold<LLVM::BitcastOp>(b.getVectorType(b.getI32Type()),
                                                Value(vector)));
}
