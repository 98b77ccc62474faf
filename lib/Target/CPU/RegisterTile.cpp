// The cost model of register tiles, and their loop over the depth.

#include "tenon/Target/CPU/RegisterTile.h"

#include "Quantized.h"
#include "tenon/CodeGen/Math.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

SmallVector<Tile> cpu::rankTiles(const Target &target, const Extent &rows,
                                 const Extent &columns, StepCosts costs) {
  int64_t height = rows.getStatic().value_or(typicalExtent),
          width = columns.getStatic().value_or(typicalExtent);
  int64_t registers = target.registers - costs.spareRegisters;
  SmallVector<Tile> tiles;
  // Each row keeps a pointer, and x86-64 has room for about eight.
  for (int64_t r = 1; r <= 8; ++r)
    for (int64_t v = 1; v <= 6 && (r + costs.panelRows) * v <= registers; ++v) {
      // In FMA slots: two units with a latency of four need eight sums, and
      // some to spare, to stay busy.
      auto slots = static_cast<double>(std::max<int64_t>(r * v, 10));
      double step = slots + costs.rowLoad * static_cast<double>(r) +
                    costs.panelLoad * static_cast<double>(v);
      tiles.push_back(
          {r, v,
           step * static_cast<double>(llvm::divideCeil(height, r)) *
               static_cast<double>(llvm::divideCeil(width, v * target.lanes))});
    }
  std::ranges::stable_sort(tiles, {}, &Tile::cost);
  return tiles;
}

Expr cpu::loadNarrow(KernelBuilder &b, Value at, Type storage) {
  Type bits = b.getIntegerType(storage.getIntOrFloatBitWidth());
  Expr x = b.loadVector(at, {}, bits);
  if (storage.isBF16())
    return codegen::fromBits(b,
                             extendUnsigned(b, x, b.getI32Type()) * (1 << 16));
  if (storage.isInteger())
    return x.to(b.getF32Type());
  Value halves = b.create<LLVM::BitcastOp>(b.getVectorType(storage), Value(x));
  return b.wrap(b.create<LLVM::FPExtOp>(b.getVectorType(), halves));
}

static Values loadPanelRow(KernelBuilder &b, const TileOperands &tile, Expr k,
                           Type element) {
  Type stored = tile.storage
                    ? b.getIntegerType(tile.storage.getIntOrFloatBitWidth())
                    : element;
  Value row = b.advance(tile.panel, k * b.extent(tile.panelStride), stored);
  Values weights;
  for (auto [v, mask] : llvm::enumerate(tile.masks)) {
    Value at = b.advance(row, v * b.target.lanes, stored);
    weights.push_back(tile.storage ? loadNarrow(b, at, tile.storage)
                                   : b.loadVector(at, mask, element));
  }
  return weights;
}

static Expr broadcast(KernelBuilder &b, const TileOperands &tile, Value row,
                      Expr k, Type element) {
  return b.splat(
      b.loadScalar(b.advance(row, k * b.extent(tile.step), element), element));
}

Values cpu::multiplyStep(KernelBuilder &b, const TileOperands &tile, Expr k,
                         Values sums) {
  Type element = getElementTypeOrSelf(sums.front().getType());
  Values weights = loadPanelRow(b, tile, k, element);
  Expr *sum = sums.begin();
  for (Value row : tile.rows) {
    Expr x = broadcast(b, tile, row, k, element);
    for (Expr weight : weights) {
      *sum =
          isa<FloatType>(element) ? b.fma(x, weight, *sum) : *sum + x * weight;
      ++sum;
    }
  }
  return sums;
}

static Values multiplyPair(KernelBuilder &b, const TileOperands &tile, Expr k,
                           Values sums) {
  Type element = b.getF32Type();
  Values first = loadPanelRow(b, tile, k, element),
         second = loadPanelRow(b, tile, k + 1, element);
  Expr *sum = sums.begin();
  for (Value row : tile.rows) {
    Expr x = broadcast(b, tile, row, k, element),
         y = broadcast(b, tile, row, k + 1, element);
    for (auto [early, late] : llvm::zip_equal(first, second)) {
      // Left free to overwrite a factor, LLVM moves the sums around and spills.
      Expr left = x + late, right = y + early;
      *sum = b.hide(b.fma(left, right, *sum), {left, right});
      ++sum;
    }
  }
  return sums;
}

static void prefetchUpcoming(KernelBuilder &b, const TileOperands &tile,
                             Expr k) {
  // A short dynamic block leaves the rest to the hardware's prefetcher.
  int64_t lines = llvm::divideCeilSigned(
      tile.upcomingBytes.getStatic().value_or(lineBytes / depthUnroll) *
          depthUnroll,
      lineBytes);
  Expr bytes = k * b.extent(tile.upcomingBytes);
  for (int64_t line = 0; line < lines; ++line)
    b.prefetch(
        b.advance(tile.upcoming, bytes + line * lineBytes, b.getI8Type()),
        /*soon=*/false);
}

/// Reads parts of the panel side by side, as one stream of addresses gets only
/// three quarters of a core's bandwidth. The hardware's prefetcher stops at the
/// end of each page, so each part also fetches its like in the range that
/// follows.
static Values multiplyStreams(KernelBuilder &b, const TileOperands &tile,
                              Expr begin, Expr end, const Values &sums) {
  int64_t stride =
      tile.panelStride.getConstantTerm() *
      (tile.storage ? nn::getElementBytes(tile.storage) : floatBytes);
  Expr part = (end - begin) / depthUnroll;
  return b.forRange(begin, begin + part, 1, sums, [&](Expr k, Values sofar) {
    for (int64_t i = 0; i < depthUnroll; ++i) {
      Expr at = k + part * i;
      for (int64_t line = 0; line < stride; line += lineBytes)
        b.prefetch(
            advanceBytes(b, tile.panel, (at + (end - begin)) * stride + line),
            /*soon=*/false);
      sofar = multiplyStep(b, tile, at, sofar);
    }
    return sofar;
  });
}

Values cpu::multiplyBlock(KernelBuilder &b, const TileOperands &tile,
                          Expr begin, Expr end, const Extent &typical,
                          Values sums) {
  Expr whole = begin + ((end - begin) & -depthUnroll);
  sums = tile.isStreamed
             ? multiplyStreams(b, tile, begin, whole, sums)
             : b.forRange(begin, whole, depthUnroll, sums,
                          [&](Expr k, Values sofar) {
                            if (tile.upcoming)
                              prefetchUpcoming(b, tile, k);
                            if (tile.isPaired)
                              sofar = multiplyPair(b, tile, k, sofar);
                            for (int64_t i = tile.isPaired ? 2 : 0;
                                 i < depthUnroll; ++i)
                              sofar = multiplyStep(b, tile, k + i, sofar);
                            return sofar;
                          });
  // A loop even for a known count: beside the code that picks a tap's pointers,
  // LLVM would hoist every broadcast of the last steps and spill the sums.
  if (getRemainder(typical, depthUnroll) != 0)
    sums = b.forRange(whole, end, 1, sums, [&](Expr k, Values sofar) {
      return multiplyStep(b, tile, k, std::move(sofar));
    });
  return sums;
}

Values cpu::multiply(KernelBuilder &b, const TileOperands &tile,
                     const Extent &depth, const Values &sums) {
  return nn::sumInBlocks(b, {b.index(0), b.extent(depth), depth}, sums,
                         [&](Expr begin, Expr end, Values sofar) {
                           return multiplyBlock(b, tile, begin, end, depth,
                                                std::move(sofar));
                         });
}

Values TileColumns::addBias(KernelBuilder &b, Value bias, Values sums) const {
  for (size_t v = 0; bias && v < starts.size(); ++v) {
    Expr vector = b.loadSpan(bias, {starts[v], 1, masks[v]},
                             getElementTypeOrSelf(sums[v].getType()));
    for (size_t i = v; i < sums.size(); i += starts.size())
      sums[i] = sums[i] + vector;
  }
  return sums;
}

void cpu::withPanel(KernelBuilder &b, Expr first, int64_t vectors,
                    const Extent &columns,
                    function_ref<void(const TileColumns &)> body) {
  int64_t lanes = b.target.lanes, width = vectors * lanes;
  std::optional<int64_t> remainder = getRemainder(columns, width);
  auto emit = [&](bool isLast) {
    TileColumns tile;
    for (int64_t start = 0; start < width; start += lanes) {
      // A last panel of known width has only the vectors that it needs.
      if (isLast && remainder && start >= *remainder)
        break;
      tile.starts.push_back(first + start);
      bool isWhole = !isLast || (remainder && start + lanes <= *remainder);
      tile.masks.push_back(
          isWhole ? Value()
                  : b.getMask(remainder ? b.index(*remainder - start)
                                        : b.extent(columns) - first - start));
    }
    body(tile);
  };
  if (remainder == 0 || columns.isAtMost(width))
    return emit(remainder != 0);
  b.when(
      first + width <= b.extent(columns), [&] { emit(false); },
      [&] { emit(true); });
}

TileColumns cpu::getOverlappingColumns(KernelBuilder &b, Expr first,
                                       int64_t vectors, int64_t columns) {
  Interleaving layout{
      .columns = columns, .lanes = b.target.lanes, .vectors = vectors};
  TileColumns tile;
  for (int64_t v = 0; v < vectors; ++v) {
    Expr start = first + v * layout.lanes;
    tile.starts.push_back(
        columns % layout.getWidth() ? start.min(layout.getLastStart()) : start);
    tile.masks.push_back(columns < layout.lanes ? b.getMask(b.index(columns))
                                                : Value());
  }
  return tile;
}
