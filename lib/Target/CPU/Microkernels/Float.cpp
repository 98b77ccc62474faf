// Float32, with one FMA for each vector of sums and position of K. It also
// takes matmuls of float64, int32 and int64.

#include "../FloatMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

/// A panel that is read in place has a cache line or two in each row. If the
/// rows are far apart, they crowd a few of the cache's sets and many pages.
static bool shouldStage(const GemmProblem &p, int64_t elementBytes) {
  constexpr int64_t fewRows = 24, nearBytes = 512, smallBytes = 128 << 10;
  Shape strides = plan::getView(p.rhs).strides;
  if (p.isConv || strides.back() != 1)
    return true;
  Extent rowBytes = strides.end()[-2] * elementBytes;
  return nn::hasShortDepth(p.rhs) && !p.rows.isAtMost(fewRows) &&
         !rowBytes.isAtMost(nearBytes) &&
         !(rowBytes * p.depth).isAtMost(smallBytes);
}

FloatMicrokernel::FloatMicrokernel(KernelBuilder &b, const GemmProblem &p)
    : Microkernel(b, p) {
  tile = b.schedule.tile;
  prefetchesResult = true;
  Extent length = p.depth * p.taps;

  accumulator = weights.element =
      nn::getSignlessType(getElementTypeOrSelf(p.rhs));
  int64_t bytes = nn::getElementBytes(accumulator);
  // A vector of such elements takes two registers.
  if (bytes > floatBytes)
    tile = rankTiles(b.target, p.rows, p.columns,
                     {.spareRegisters = b.target.registers / 2 + 1})
               .front();
  int64_t width = tile.vectors * b.target.lanes;

  if (p.canPack && accumulator.isF32()) {
    if (auto type = p.anchor->getAttrOfType<TypeAttr>(plan::storageAttrName)) {
      storage = type.getValue();
      weights.element = b.getIntegerType(storage.getIntOrFloatBitWidth());
    }
    weights.start =
        b.getPacked(p.rhs, exec::Panels{p.groups.getConstantTerm(), p.taps,
                                        p.depth.getConstantTerm(),
                                        p.columns.getConstantTerm(), width,
                                        p.isConv, storage});
    weights.panelElements = length * width;
    weights.prefetch = GemmWeights::Prefetch::Shared;
    Extent size = length * width * Extent::ceilDiv(p.columns, width) * bytes;
    isStreamed = !p.window && p.rows.isAtMost(2) &&
                 !size.isAtMost(2 * b.target.cacheBytes);
    streamsLoneRow = !p.isConv && !p.rows.isStatic() &&
                     !Extent(2).isAtMost(p.rows) &&
                     !size.isAtMost(b.target.cacheBytes / 2);
  } else {
    weights.start = b.getInput(p.rhs);
    weights.isStaged = shouldStage(p, bytes);
  }

  // Loading a vector of weights takes as long as using it for four rows.
  blocking = {.block = {.bytes = b.schedule.blockBytes, .leastTiles = 8},
              .slabMultiple = depthUnroll,
              .unit = GemmBlocking::Unit::Tile,
              .tileCycles =
                  length * (std::max<int64_t>(tile.rows, 4) * tile.vectors)};
  // Widening a panel once costs as much as two rows do. In the inner loop it
  // would take a tenth of the time.
  constexpr int64_t fewRows = 24;
  if (storage && !p.rows.isAtMost(fewRows) &&
      (length * width * floatBytes).isAtMost(b.target.cacheBytes)) {
    widePanel = b.getScratch(length.getConstantTerm() * width * floatBytes);
    blocking.unit = GemmBlocking::Unit::Panel;
    blocking.leastUnits = 2;
  } else if (weights.isStaged) {
    // Each block packs the panels anew, which costs as much as a dozen rows. So
    // a block is long, and its rows may come from L3.
    weights.panelElements = length * width;
    blocking.block = {.bytes = 4 * b.schedule.blockBytes, .leastTiles = 48};
    blocking.unit = GemmBlocking::Unit::Panel;
    blocking.leastUnits = 2;
  } else if ((length * p.columns * bytes).isAtMost(b.target.cacheBytes / 4)) {
    // Weights that all stay in L2 need no blocking, and finishing each row
    // before the next writes the result in order.
    blocking.cachedBlock = GemmBlockSize{.mostTiles = 1};
  }
}

void FloatMicrokernel::beginPanel(Value start, Expr count) {
  if (!widePanel)
    return;
  narrowPanel = start;
  if (streamsLoneRow)
    count = (b.extent(problem.rows) > 1).select(count, 0);
  int64_t lanes = b.target.lanes, width = tile.vectors * lanes;
  b.repeat(b.index(0), count * width, width, [&](Expr first) {
    for (int64_t at = 0; at < width; at += lanes)
      b.storeVector(b.advance(widePanel, first + at),
                    loadNarrow(b, b.advance(start, first + at, weights.element),
                               storage));
  });
}

Microkernel::Values FloatMicrokernel::multiply(const GemmTile &,
                                               const TileOperands &given,
                                               const GemmRange &range,
                                               Values sums) {
  TileOperands operands = given;
  operands.storage = storage;
  operands.isStreamed = isStreamed && !operands.upcoming;
  auto all = [&] {
    TileOperands wide = operands;
    if (widePanel) {
      auto getAddress = [&](Value pointer) {
        return b.wrap(b.create<LLVM::PtrToIntOp>(b.getI64Type(), pointer));
      };
      Expr end = getAddress(operands.panel),
           bytes = (end - getAddress(narrowPanel)).to(b.getIndexType());
      wide.panel = b.advance(widePanel, bytes / nn::getElementBytes(storage));
      wide.storage = {};
    }
    return multiplyRows(wide, range, sums);
  };
  if (!streamsLoneRow || operands.isPaired)
    return all();
  // The tile's other rows repeat the first.
  auto first = [&] {
    TileOperands lone = operands;
    lone.rows.truncate(1);
    lone.upcoming = {};
    lone.isStreamed = true;
    size_t vectors = lone.masks.size();
    Values repeated =
        multiplyRows(lone, range, Values(ArrayRef(sums).take_front(vectors)));
    while (repeated.size() < sums.size())
      repeated.push_back(repeated.end()[-static_cast<int64_t>(vectors)]);
    return repeated;
  };
  return b.choose(b.extent(problem.rows).equals(1), first, all);
}

Microkernel::Values FloatMicrokernel::multiplyRows(const TileOperands &operands,
                                                   const GemmRange &range,
                                                   Values sums) {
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
