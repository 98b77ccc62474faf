// Float32, with one FMA for each vector of sums and position of K.

#include "../Microkernels.h"

using namespace tenon;
using namespace tenon::cpu;

namespace {
class FloatMicrokernel final : public Microkernel {
public:
  FloatMicrokernel(KernelBuilder &b, const GemmProblem &p);
  Values multiply(const GemmTile &, const TileOperands &given,
                  const GemmRange &range, Values sums) override;

private:
  /// Whether this is a matrix times a vector, whose weights do not stay in L2.
  bool isStreamed = false;
};
} // namespace

FloatMicrokernel::FloatMicrokernel(KernelBuilder &b, const GemmProblem &p)
    : Microkernel(b, p) {
  tile = b.schedule.tile;
  prefetchesResult = true;
  Extent length = p.depth * p.taps;

  if (p.canPack) {
    int64_t width = tile.vectors * b.target.lanes;
    weights.start = b.getPacked(
        p.rhs, exec::Panels{p.groups.getConstantTerm(), p.taps,
                            p.depth.getConstantTerm(),
                            p.columns.getConstantTerm(), width, p.isConv});
    weights.panelElements = length * width;
    weights.prefetch = GemmWeights::Prefetch::Shared;
    Extent bytes =
        length * width * Extent::ceilDiv(p.columns, width) * floatBytes;
    isStreamed = !p.window && p.rows.isAtMost(2) &&
                 !bytes.isAtMost(2 * b.target.cacheBytes);
  } else {
    weights.start = b.getInput(p.rhs);
  }

  // Loading a vector of weights takes as long as using it for four rows.
  blocking = {.block = {.bytes = b.schedule.blockBytes, .leastTiles = 8},
              .slabMultiple = depthUnroll,
              .unit = GemmBlocking::Unit::Tile,
              .tileCycles =
                  length * (std::max<int64_t>(tile.rows, 4) * tile.vectors)};
  // Weights that all stay in L2 need no blocking, and finishing each row before
  // the next writes the result in order.
  if ((length * p.columns * floatBytes).isAtMost(b.target.cacheBytes / 4))
    blocking.cachedBlock = GemmBlockSize{.mostTiles = 1};
}

Microkernel::Values FloatMicrokernel::multiply(const GemmTile &,
                                               const TileOperands &given,
                                               const GemmRange &range,
                                               Values sums) {
  TileOperands operands = given;
  operands.isStreamed = isStreamed && !operands.upcoming;
  if (range.isUnrolled) {
    for (int64_t k = 0; k < range.length.getConstantTerm(); ++k)
      sums = multiplyStep(b, operands, b.index(k), sums);
    return sums;
  }
  return nn::sumInBlocks(b, {b.index(0), range.count, range.length}, sums,
                         [&](Expr begin, Expr end, Values sofar) {
                           return multiplyBlock(b, operands, begin, end,
                                                range.length, std::move(sofar));
                         });
}

void cpu::addFloatMicrokernels(Microkernels &microkernels) {
  microkernels.push_back(
      {.emitter = floatGemm, .create = createMicrokernel<FloatMicrokernel>});
}
