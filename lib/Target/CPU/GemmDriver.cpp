// The loop nest of every GEMM:
//
//   for each group, and each block of rows:    stage the rows
//     for each panel of columns:               read its header
//       for each slab of K:                    pack it, unless it is constant
//         for each row tile of the block:      multiply; bias and epilogue
//
// A tile stays in registers from its first product to the end of the epilogue,
// unless K is cut: then its sums wait in scratch memory between slabs.

#include "GemmPanels.h"
#include "GemmRows.h"
#include "tenon/Target/CPU/ElementMap.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// The most row tiles in a block whose K is cut, which bounds its partial sums.
constexpr int64_t slabTiles = 48;

Microkernel::Microkernel(KernelBuilder &b, const GemmProblem &problem)
    : b(b), problem(problem), accumulator(b.getF32Type()),
      weights{.element = accumulator} {}

Values Microkernel::readHeader(Value, Expr, Expr) { return {}; }

void Microkernel::stageRow(Value row, Value, CopyRow copy) {
  copy(row, staging->element, [&](Expr x) { return x.to(staging->element); });
}

Expr Microkernel::getPadding() {
  return b.constant(nn::getSignlessType(getElementTypeOrSelf(problem.lhs)), 0);
}

namespace {
class GemmDriver {
public:
  explicit GemmDriver(Microkernel &kernel);
  void emit();

private:
  /// The part of a loop that one thread runs: [begin, end), or `begin` alone if
  /// there is no end.
  struct Share {
    Expr begin;
    std::optional<Expr> end;
  };
  /// The indices of the loops around a tile.
  struct Place {
    Expr group, block, panel, slabStart, tile;
    /// From the panel's header, if it has one.
    Values startSums;
  };

  int64_t chooseSlab() const;
  Extent chooseMostTiles() const;
  Extent chooseBlockTiles() const;

  void forEach(const Share &share, function_ref<void(Expr)> body);
  void emitBlock(Expr group, Expr block, const Share &panelShare,
                 std::optional<Share> tileShare);
  void emitPanel(Place place, const Share &tileShare);
  void emitRowTile(const Place &place, const Tile &size);
  Value getPanel(const Place &place);
  TileOperands locateWeights(const Place &place);
  void emitTile(const Place &place, const GemmTile &tile, TileOperands operands,
                Value partial);

  KernelBuilder &b;
  Microkernel &kernel;
  const GemmProblem &p;
  const GemmWeights &weights;
  ElementMap map;
  bool sharesTiles;
  /// `width` is a panel's columns. `slab` is the part of K that all tiles of a
  /// block cover before any goes on, or 0 if each covers all of it at once.
  int64_t tileRows, width, slab;
  Extent rowTiles, panels, mostTiles, blockTiles;
  GemmRows left;
  Value partials, stagedPanel;
};
} // namespace

GemmDriver::GemmDriver(Microkernel &kernel)
    : b(kernel.b), kernel(kernel), p(kernel.problem), weights(kernel.weights),
      map(b), sharesTiles(kernel.blocking.unit == GemmBlocking::Unit::Tile &&
                          !kernel.staging),
      tileRows(kernel.tile.rows),
      width(std::max(kernel.panelVectors, kernel.tile.vectors) *
            b.target.lanes),
      slab(chooseSlab()), rowTiles(Extent::ceilDiv(p.rows, tileRows)),
      panels(Extent::ceilDiv(p.columns, width)), mostTiles(chooseMostTiles()),
      blockTiles(chooseBlockTiles()),
      left(kernel, slab,
           blockTiles.getStatic().value_or(mostTiles.getConstantTerm()) *
               tileRows) {
  if (slab)
    partials =
        b.getScratch(blockTiles.getStatic().value_or(slabTiles) * tileRows *
                     width * nn::getElementBytes(kernel.accumulator));
  if (weights.isStaged)
    stagedPanel =
        b.getScratch((slab ? slab : p.depth.getConstantTerm() * p.taps) *
                     width * nn::getElementBytes(weights.element));
}

//===----------------------------------------------------------------------===//
// Blocking
//===----------------------------------------------------------------------===//

/// A panel and the next one have to stay in L2 beside the rows, so a deep one
/// is cut into equal slabs. Each is also a block of the sum.
int64_t GemmDriver::chooseSlab() const {
  int64_t multiple = kernel.blocking.slabMultiple;
  if (!multiple || !weights.panelElements || weights.headerElements ||
      p.window || p.lhs.getDefiningOp<nn::ConcatOp>() ||
      (p.rows.isAtMost(2 * tileRows) && !weights.isStaged) ||
      !p.depth.isAtMost(nn::sumBlockTerms * nn::sumGroupBlocks))
    return 0;
  int64_t depth = p.depth.getConstantTerm();
  // Narrow weights are widened to the type of the sums.
  int64_t panelBytes = depth * width * nn::getElementBytes(kernel.accumulator);
  int64_t slabs = std::max(
      llvm::divideCeilSigned(panelBytes, b.target.cacheBytes / 8),
      llvm::divideCeilSigned(depth, nn::sumBlockTerms / multiple * multiple));
  return slabs == 1
             ? 0
             : llvm::divideCeilSigned(depth, slabs * multiple) * multiple;
}

Extent GemmDriver::chooseMostTiles() const {
  const GemmBlocking &blocking = kernel.blocking;
  GemmBlockSize size =
      slab ? blocking.block : blocking.cachedBlock.value_or(blocking.block);
  if (size.mostTiles == size.leastTiles && !slab)
    return size.leastTiles;

  // What one more row brings into the cache. Windows that are read in place
  // share the pixels in which they overlap.
  Extent elements = p.depth * (kernel.staging ? p.taps : 1);
  if (p.window && !kernel.staging)
    for (auto [taps, stride] : llvm::zip(p.window->shape, p.window->strides))
      elements = elements * Extent::min(taps, stride);
  Type element =
      kernel.staging ? kernel.staging->element : getElementTypeOrSelf(p.lhs);
  Extent tileBytes =
      Extent::max(elements, 1) * tileRows * nn::getElementBytes(element);

  Extent most =
      Extent::max(Extent::floorDiv(size.bytes, tileBytes), size.leastTiles);
  if (size.mostTiles)
    most = Extent::min(most, *size.mostTiles);
  return slab ? Extent::min(most, slabTiles) : most;
}

/// Blocks are equal, so that none is too short to pay for a panel.
Extent GemmDriver::chooseBlockTiles() const {
  if (mostTiles == 1)
    return 1;
  int64_t leastBlocks = llvm::divideCeilSigned(
      kernel.blocking.leastUnits,
      (p.groups * panels).getStatic().value_or(typicalExtent));
  Extent blocks =
      Extent::max(Extent::ceilDiv(rowTiles, mostTiles), leastBlocks);
  return Extent::max(Extent::ceilDiv(rowTiles, blocks), 1);
}

//===----------------------------------------------------------------------===//
// Loops
//===----------------------------------------------------------------------===//

/// Gives each thread a range of the nest's panels or tiles.
void GemmDriver::emit() {
  Shape grid{p.groups, Extent::ceilDiv(rowTiles, blockTiles), panels};
  Extent work = kernel.blocking.tileCycles;
  if (sharesTiles)
    grid.push_back(blockTiles);
  else
    work = work * blockTiles;

  auto emitShare = [&](ArrayRef<Expr> at, const Share &last) {
    if (sharesTiles)
      emitBlock(at[0], at[1], {at[2]}, last);
    else
      emitBlock(at[0], at[1], last, std::nullopt);
  };
  // Units come in runs where they share something: staged rows, or slabs.
  if (!kernel.staging && !slab)
    return b.parallel(nn::product(grid), work, [&](Expr unit) {
      nn::Indices at = b.delinearize(grid, unit);
      emitShare(at, {at.back()});
    });
  b.parallelRuns(nn::product(grid), grid.back(), work,
                 [&](Expr run, Expr begin, Expr end) {
                   emitShare(b.delinearize(ArrayRef(grid).drop_back(), run),
                             {begin, end});
                 });
}

void GemmDriver::forEach(const Share &share, function_ref<void(Expr)> body) {
  if (share.end)
    b.repeat(share.begin, *share.end, 1, body);
  else
    body(share.begin);
}

/// With no `tileShare`, the thread has all tiles of the block.
void GemmDriver::emitBlock(Expr group, Expr block, const Share &panelShare,
                           std::optional<Share> tileShare) {
  if (!tileShare) {
    Expr firstTile = block * b.extent(blockTiles);
    if (kernel.staging) {
      Expr firstRow = firstTile * tileRows, rest = b.extent(p.rows) - firstRow;
      left.stage(group, firstRow, rest.min(b.extent(blockTiles * tileRows)));
    }
    Expr rest = b.extent(rowTiles) - firstTile;
    tileShare = {b.index(0), rest.min(b.extent(blockTiles))};
  }
  forEach(panelShare, [&](Expr panel) {
    emitPanel({.group = group, .block = block, .panel = panel}, *tileShare);
  });
}

void GemmDriver::emitPanel(Place place, const Share &tileShare) {
  if (weights.headerElements)
    place.startSums =
        kernel.readHeader(getPanel(place), place.group, place.panel * width);

  auto emitTiles = [&](const Tile &size, const Share &share) {
    auto emitSlab = [&](Expr slabStart) {
      place.slabStart = slabStart;
      if (stagedPanel) {
        Expr rest = b.extent(p.depth * p.taps) - slabStart;
        packPanel(b, p,
                  {place.group, place.panel * width, size.vectors, slabStart,
                   slab ? rest.min(slab) : rest},
                  stagedPanel);
      } else if (weights.panelElements) {
        Expr rest = b.extent(p.depth * p.taps) - slabStart;
        kernel.beginPanel(
            b.advance(getPanel(place), slabStart * width, weights.element),
            slab ? rest.min(slab) : rest);
      }
      forEach(share, [&](Expr tile) {
        place.tile = tile;
        emitRowTile(place, size);
      });
    };
    if (slab)
      b.repeat(b.index(0), b.extent(p.depth), slab, emitSlab);
    else
      emitSlab(b.index(0));
  };
  auto emitAll = [&] { emitTiles(kernel.tile, tileShare); };
  auto emitLoneRow = [&] { emitTiles(*kernel.loneRowTile, {b.index(0)}); };
  if (kernel.loneRowTile && !p.rows.isStatic())
    b.when(b.extent(p.rows).equals(1), emitLoneRow, emitAll);
  else if (kernel.loneRowTile && p.rows == 1)
    emitLoneRow();
  else
    emitAll();
}

/// Finds the rows of one tile, and covers the panel's columns with it.
void GemmDriver::emitRowTile(const Place &place, const Tile &size) {
  Expr rowTile = place.block * b.extent(blockTiles) + place.tile;
  auto emit = [&] {
    GemmTile tile{.group = place.group};
    Expr firstRow = rowTile * size.rows;
    for (int64_t i = 0; i < size.rows; ++i) {
      Expr row = firstRow + i;
      if (getRemainder(p.rows, size.rows) != 0)
        row = row.min(b.extent(p.rows - 1));
      tile.rows.push_back(row);
      if (kernel.staging && kernel.staging->noteBytes)
        tile.notes.push_back(left.getNote(row));
    }
    Value partial = slab ? b.advance(partials, place.tile * (tileRows * width),
                                     kernel.accumulator)
                         : Value();
    TileOperands operands = locateWeights(place);

    auto emitColumns = [&](Expr firstVector, Expr first) {
      tile.firstVector = firstVector;
      auto emitWith = [&](const TileColumns &columns) {
        tile.columns = columns;
        emitTile(place, tile, operands, partial);
      };
      if (weights.edge == GemmWeights::Edge::Mask)
        withPanel(b, first, size.vectors, p.columns, emitWith);
      else
        emitWith(getOverlappingColumns(b, first, size.vectors,
                                       p.columns.getConstantTerm()));
    };
    int64_t lanes = b.target.lanes, vectors = width / lanes;
    Expr begin = place.panel * vectors;
    if (size.vectors == vectors)
      return emitColumns(begin, place.panel * width);
    Expr end = begin + vectors;
    b.repeat(begin, end.min(b.extent(Extent::ceilDiv(p.columns, lanes))),
             size.vectors, [&](Expr v) { emitColumns(v, v * lanes); });
  };
  // The units of the last block may reach past the last tile.
  if (sharesTiles)
    b.when(rowTile < b.extent(rowTiles), emit);
  else
    emit();
}

//===----------------------------------------------------------------------===//
// One tile
//===----------------------------------------------------------------------===//

Value GemmDriver::getPanel(const Place &place) {
  if (stagedPanel)
    return b.advance(stagedPanel, -place.slabStart * width, weights.element);
  Expr offset =
      weights.panelElements
          ? (place.group * b.extent(panels) + place.panel) *
                b.extent(*weights.panelElements)
          : getBatchOffset(b, p, p.rhs, place.group) + place.panel * width;
  return b.advance(weights.start, offset, weights.element);
}

TileOperands GemmDriver::locateWeights(const Place &place) {
  if (!weights.start)
    return {};
  TileOperands operands{.panel = getPanel(place), .panelStride = width};
  if (!weights.panelElements)
    operands.panelStride = plan::getView(p.rhs).strides.end()[-2];
  if (weights.headerElements)
    operands.panel =
        b.advance(operands.panel, weights.headerElements, weights.element);

  using Prefetch = GemmWeights::Prefetch;
  if (!weights.panelElements || weights.prefetch == Prefetch::Never ||
      (weights.prefetch == Prefetch::Shared && blockTiles == 1))
    return operands;
  // The tiles of a block fetch the next panel or slab between them, so that it
  // does not arrive from memory while the first tile waits for it.
  Extent elements = slab ? slab * width : *weights.panelElements;
  Expr share = place.tile * b.extent(Extent::floorDiv(elements, blockTiles));
  operands.upcoming = b.advance(
      operands.panel, place.slabStart * width + share + b.extent(elements),
      weights.element);
  operands.upcomingBytes = Extent::ceilDiv(
      width * weights.run * nn::getElementBytes(weights.element), blockTiles);
  return operands;
}

void GemmDriver::emitTile(const Place &place, const GemmTile &tile,
                          TileOperands operands, Value partial) {
  // A convolution's groups lie side by side, and a batch's one after another.
  Expr shift = p.isConv ? place.group * b.extent(p.columns) : b.index(0);
  Expr firstRow = p.isConv ? b.index(0) : place.group * b.extent(p.rows);
  const TileColumns &columns = tile.columns;
  size_t vectors = columns.starts.size();
  operands.masks =
      weights.panelElements ? SmallVector<Value>(vectors) : columns.masks;
  auto getPartial = [&](size_t index) {
    return b.advance(partial, index * b.target.lanes, kernel.accumulator);
  };

  Values sums(tile.rows.size() * vectors,
              b.constant(b.getVectorType(kernel.accumulator), 0));
  for (size_t i = 0; !place.startSums.empty() && i < sums.size(); ++i)
    sums[i] = place.startSums[i % vectors];
  Expr isLast = slab ? place.slabStart + slab >= b.extent(p.depth)
                     : b.constant(b.getI1Type(), 1);
  if (kernel.prefetchesResult)
    b.when(isLast, [&] {
      for (Expr row : tile.rows) {
        ElementMap::Row addresses = map.getRow(firstRow + row);
        for (size_t v = 0; v < vectors;
             v += lineBytes / floatBytes / b.target.lanes)
          map.prefetch(addresses, shift + columns.starts[v]);
      }
    });

  sums = left.multiply(tile, operands, place.slabStart, sums);

  if (slab)
    sums = b.choose(
        place.slabStart.equals(0), [&] { return sums; },
        [&] {
          Values totals;
          for (auto [i, sum] : llvm::enumerate(sums))
            totals.push_back(
                sum + b.loadVector(getPartial(i), {}, kernel.accumulator));
          return totals;
        });

  auto finish = [&] {
    Values results = kernel.finish(tile, sums);
    results = columns.addBias(
        b, p.bias ? b.advance(b.getInput(p.bias), shift) : Value(), results);
    SmallVector<ElementMap::Piece> pieces;
    for (Expr row : tile.rows) {
      ElementMap::Row addresses = map.getRow(firstRow + row);
      for (size_t v = 0; v < vectors; ++v)
        pieces.push_back({addresses, shift + columns.starts[v],
                          columns.masks[v], results[pieces.size()]});
    }
    map.emit(pieces);
  };
  if (!slab)
    return finish();
  b.when(isLast, finish, [&] {
    for (auto [i, sum] : llvm::enumerate(sums))
      b.storeVector(getPartial(i), sum);
  });
}

void cpu::emitGemm(Microkernel &microkernel) { GemmDriver(microkernel).emit(); }
