// Matrix products and direct convolutions, as one register-tiled kernel. A tile
// stays in registers from its first product to the end of the epilogue.
//
// A convolution's rows are its output pixels. It repeats the depth loop for
// each tap of the window, with every row pointing at that tap's input pixel, or
// at zeros where the tap is in the padding. No patches are copied.

#include "../Emitters.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/RegisterTile.h"
#include "tenon/Target/CPU/Windows.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

namespace {
/// `groups` independent products of `rows x (taps * depth)` by
/// `(taps * depth) x columns`. A group is a matrix of a batch, or a group of a
/// convolution's channels.
struct Problem {
  Value lhs, rhs, bias;
  Extent groups = 1, rows, columns, depth;
  int64_t taps = 1;
  /// The floats of the left side that one more row brings into the cache.
  Extent rowFootprint;
  bool isPacked = false, isConv = false;
  /// Absent for a pointwise convolution, which is a plain product.
  std::optional<nn::Window> window;
};

class GemmEmitter {
public:
  GemmEmitter(KernelBuilder &b, Problem problem);
  void emit();

private:
  /// Where one tile is.
  struct Place {
    Expr group;
    /// A row past the end repeats the last one, and so stores the same values.
    Values rows;
    /// With no rows yet, and the panel at depth 0.
    TileOperands operands;
    /// The first position of the slab's depth, and the tile's partial sums.
    Expr slabStart;
    Value partial;
  };

  int64_t chooseSlab() const;
  Extent chooseBlockTiles() const;
  Expr getBatchOffset(Value matrix, Expr group);
  Place locate(ArrayRef<Expr> at, Expr slabStart);
  void emitTile(Place place, const TileColumns &columns);
  Values emitPlain(const Place &place, Values sums);
  Values emitWindow(const Place &place, const Values &sums);
  Values emitTaps(const Place &place, ArrayRef<WindowOrigin> origins,
                  bool isInside, const Values &sums);
  TileOperands moveDown(TileOperands operands, Expr steps);

  KernelBuilder &b;
  Problem p;
  ElementMap map;
  Schedule schedule;
  Tile tile;
  /// `slab` is the depth that all tiles of a block cover before any goes on, or
  /// 0 if each covers all of it at once.
  int64_t width, slab;
  Extent rowTiles, panels, blockTiles;
  Value weights, zeros, partials;
};
} // namespace

GemmEmitter::GemmEmitter(KernelBuilder &b, Problem problem)
    : b(b), p(std::move(problem)), map(b), schedule(b.schedule),
      tile(schedule.tile), width(tile.vectors * b.target.lanes),
      slab(chooseSlab()), rowTiles(Extent::ceilDiv(p.rows, tile.rows)),
      panels(Extent::ceilDiv(p.columns, width)),
      blockTiles(chooseBlockTiles()) {}

/// A panel and the next one have to stay in level 2 beside the rows, so a deep
/// one is cut into equal slabs. Each is also a block of the sum.
int64_t GemmEmitter::chooseSlab() const {
  if (!p.isPacked || p.window || p.lhs.getDefiningOp<nn::ConcatOp>() ||
      p.rows.isAtMost(2 * tile.rows) ||
      !p.depth.isAtMost(nn::sumBlockTerms * nn::sumGroupBlocks))
    return 0;
  int64_t depth = p.depth.getConstantTerm();
  int64_t slabs = std::max(llvm::divideCeilSigned(depth * width * floatBytes,
                                                  b.target.cacheBytes / 8),
                           llvm::divideCeilSigned(depth, nn::sumBlockTerms));
  return slabs == 1
             ? 0
             : llvm::divideCeilSigned(depth, slabs * depthUnroll) * depthUnroll;
}

/// The most row tiles in a block whose depth is cut, which bounds its scratch.
constexpr int64_t slabTiles = 48;

/// The number of row tiles that use one panel before the next panel's turn.
Extent GemmEmitter::chooseBlockTiles() const {
  // Weights that all stay in level 2 need no blocking, and finishing each row
  // before the next writes the result in order.
  Extent weightBytes = p.depth * p.columns * p.taps * floatBytes;
  if (!slab && weightBytes.isAtMost(b.target.cacheBytes / 4))
    return 1;
  // Otherwise a block of rows stays there. Blocks are equal, so that none is
  // too short to pay for a panel.
  Extent tileBytes = Extent::max(p.rowFootprint, 1) * tile.rows * floatBytes;
  Extent most =
      Extent::max(Extent::floorDiv(schedule.blockBytes, tileBytes), 8);
  if (slab)
    most = Extent::min(most, slabTiles);
  Extent blocks = Extent::max(Extent::ceilDiv(rowTiles, most), 1);
  return Extent::max(Extent::ceilDiv(rowTiles, blocks), 1);
}

Expr GemmEmitter::getBatchOffset(Value matrix, Expr group) {
  if (p.groups == 1)
    return b.index(0);
  Shape own = nn::getShape(matrix),
        result = nn::getShape(b.anchor->getResult(0));
  ArrayRef<Extent> batch = ArrayRef(result).drop_back(2);
  Shape strides = plan::broadcastStrides(
      ArrayRef(own).drop_back(2),
      ArrayRef(plan::getView(matrix).strides).drop_back(2), batch);
  return getOffset(b, batch, strides, group);
}

/// `at` is the group, the block, the panel and the tile in the block.
GemmEmitter::Place GemmEmitter::locate(ArrayRef<Expr> at, Expr slabStart) {
  Place place{.group = at[0], .slabStart = slabStart};
  Expr firstRow = (at[1] * b.extent(blockTiles) + at[3]) * tile.rows;
  for (int64_t i = 0; i < tile.rows; ++i)
    place.rows.push_back(getRemainder(p.rows, tile.rows) == 0
                             ? firstRow + i
                             : (firstRow + i).min(b.extent(p.rows - 1)));
  if (slab)
    place.partial = b.advance(partials, at[3] * (tile.rows * width));

  TileOperands &operands = place.operands;
  if (!p.isPacked) {
    operands.panel =
        b.advance(weights, getBatchOffset(p.rhs, at[0]) + at[2] * width);
    operands.panelStride = p.columns;
    return place;
  }
  Extent panelFloats = p.depth * p.taps * width;
  Expr panel = at[0] * b.extent(panels) + at[2];
  operands.panel = b.advance(weights, panel * b.extent(panelFloats));
  operands.panelStride = width;

  if (blockTiles != 1) {
    // The tiles of a block fetch the next panel or slab between them, so that
    // it does not arrive from memory while the first tile waits for it.
    Extent floats = slab ? slab * width : panelFloats;
    Expr share = at[3] * b.extent(Extent::floorDiv(floats, blockTiles));
    operands.upcoming =
        b.advance(operands.panel, slabStart * width + share + b.extent(floats));
    operands.upcomingBytes = Extent::ceilDiv(width * floatBytes, blockTiles);
  }
  // A matrix times a vector, whose weights do not stay in level 2.
  operands.isStreamed =
      !p.window && p.rows.isAtMost(2) && blockTiles == 1 &&
      !(panelFloats * panels * floatBytes).isAtMost(2 * b.target.cacheBytes);
  return place;
}

void GemmEmitter::emit() {
  weights =
      !p.isPacked
          ? b.getInput(p.rhs)
          : b.getPacked(p.rhs, exec::Panels{p.groups.getConstantTerm(), p.taps,
                                            p.depth.getConstantTerm(),
                                            p.columns.getConstantTerm(), width,
                                            /*isFilter=*/p.isConv});
  if (p.window)
    zeros = b.getZeros(p.depth.getConstantTerm());
  if (slab)
    partials = b.getScratch(blockTiles.getStatic().value_or(slabTiles) *
                            tile.rows * width * floatBytes);

  auto emitAt = [&](ArrayRef<Expr> at, Expr slabStart) {
    Expr rowTile = at[1] * b.extent(blockTiles) + at[3];
    b.when(rowTile < b.extent(rowTiles), [&] {
      Place place = locate(at, slabStart);
      withPanel(b, at[2] * width, tile.vectors, p.columns,
                [&](const TileColumns &columns) { emitTile(place, columns); });
    });
  };
  Shape grid{p.groups, Extent::ceilDiv(rowTiles, blockTiles), panels,
             blockTiles};
  // Loading a vector of weights takes as long as using it for four rows.
  Extent units = nn::product(grid),
         work = p.depth *
                (p.taps * std::max<int64_t>(tile.rows, 4) * tile.vectors);
  if (!slab)
    return b.parallel(units, work, [&](Expr unit) {
      emitAt(b.delinearize(grid, unit), b.index(0));
    });

  b.parallelRuns(units, blockTiles, work, [&](Expr run, Expr begin, Expr end) {
    nn::Indices at = b.delinearize(ArrayRef(grid).drop_back(), run);
    b.repeat(b.index(0), b.extent(p.depth), slab, [&](Expr slabStart) {
      b.repeat(begin, end, 1, [&](Expr rowTile) {
        emitAt({at[0], at[1], at[2], rowTile}, slabStart);
      });
    });
  });
}

void GemmEmitter::emitTile(Place place, const TileColumns &columns) {
  // A convolution's groups lie side by side, and a batch's one after another.
  Expr shift = p.isConv ? place.group * b.extent(p.columns) : b.index(0);
  Expr firstRow = p.isConv ? b.index(0) : place.group * b.extent(p.rows);
  size_t vectors = columns.starts.size();
  place.operands.masks =
      p.isPacked ? SmallVector<Value>(vectors) : columns.masks;
  auto getPartial = [&](size_t index) {
    return b.advance(place.partial, index * b.target.lanes);
  };

  Values sums(tile.rows * vectors, b.constant(b.getVectorType(), 0));
  Expr isLast = slab ? place.slabStart + slab >= b.extent(p.depth)
                     : b.constant(b.getI1Type(), 1);
  // The result and any residual arrive while the sums are computed.
  b.when(isLast, [&] {
    for (Expr row : place.rows) {
      ElementMap::Row addresses = map.getRow(firstRow + row);
      for (size_t v = 0; v < vectors;
           v += lineBytes / floatBytes / b.target.lanes)
        map.prefetch(addresses, shift + columns.starts[v]);
    }
  });

  sums = p.window ? emitWindow(place, sums) : emitPlain(place, sums);

  if (slab)
    sums = b.choose(
        place.slabStart.equals(0), [&] { return sums; },
        [&] {
          Values totals;
          for (auto [i, sum] : llvm::enumerate(sums))
            totals.push_back(sum + b.loadVector(getPartial(i)));
          return totals;
        });

  auto finish = [&] {
    Values results = columns.addBias(
        b, p.bias ? b.advance(b.getInput(p.bias), shift) : Value(), sums);
    SmallVector<ElementMap::Piece> pieces;
    for (Expr row : place.rows) {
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

/// `operands`, with the panel and the prefetches `steps` further on.
TileOperands GemmEmitter::moveDown(TileOperands operands, Expr steps) {
  operands.panel =
      b.advance(operands.panel, steps * b.extent(operands.panelStride));
  if (operands.upcoming && !slab)
    operands.upcoming =
        b.advance(operands.upcoming, steps * b.extent(operands.upcomingBytes),
                  b.getI8Type());
  return operands;
}

/// The left side may be a concatenation, whose parts take turns.
Values GemmEmitter::emitPlain(const Place &place, Values sums) {
  SmallVector<Value> parts{p.lhs};
  if (auto concat = p.lhs.getDefiningOp<nn::ConcatOp>())
    parts = concat->getOperands();
  Expr done = place.slabStart;
  for (Value part : parts) {
    Shape shape = nn::getShape(part), strides = plan::getView(part).strides;
    TileOperands operands = moveDown(place.operands, done);
    operands.step = strides.pop_back_val();
    Extent depth = shape.pop_back_val();
    Value matrix = b.advance(b.getInput(part),
                             getBatchOffset(part, place.group) +
                                 place.slabStart * b.extent(operands.step));
    size_t batch = p.groups == 1 ? 0 : shape.size() - 1;
    for (Expr row : place.rows)
      operands.rows.push_back(b.advance(
          matrix, getOffset(b, ArrayRef(shape).drop_front(batch),
                            ArrayRef(strides).drop_front(batch), row)));
    if (slab)
      return multiplyBlock(
          b, operands, b.index(0), (b.extent(depth) - done).min(slab),
          getRemainder(depth, depthUnroll) == 0 ? depth
                                                : Extent(depthUnroll - 1),
          sums);
    sums = multiply(b, operands, depth, sums);
    done = done + b.extent(depth);
  }
  return sums;
}

Values GemmEmitter::emitWindow(const Place &place, const Values &sums) {
  const nn::Window &window = *p.window;
  SmallVector<WindowOrigin> origins;
  for (Expr row : place.rows)
    origins.push_back(getWindowOrigin(b, window, row));
  if (!(p.depth * tile.vectors).isAtMost(128) || p.taps == 1)
    return emitTaps(place, origins, /*isInside=*/false, sums);

  // With few channels, picking pointers for each tap would take as long as its
  // products, and most tiles need none picked.
  Expr isInside = b.constant(b.getI1Type(), 1);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    Extent reach = (window.shape[axis] - 1) * window.dilations[axis];
    Expr limit =
        b.extent(Extent::max(nn::getShape(p.lhs)[axis + 1] - reach, 0));
    for (const WindowOrigin &origin : origins)
      isInside = isInside & origin.position[axis].isBelow(limit);
  }
  return b.choose(
      isInside, [&] { return emitTaps(place, origins, true, sums); },
      [&] { return emitTaps(place, origins, false, sums); });
}

/// With `isInside`, no window of the tile reaches into the padding.
Values GemmEmitter::emitTaps(const Place &place, ArrayRef<WindowOrigin> origins,
                             bool isInside, const Values &sums) {
  const nn::Window &window = *p.window;
  Shape shape = nn::getShape(p.lhs), strides = plan::getView(p.lhs).strides;
  Value input = b.advance(b.getInput(p.lhs),
                          place.group * b.extent(p.depth * strides.back()));
  auto isPadded = [&](size_t axis) {
    return !isInside &&
           (window.padsBefore[axis] != 0 || window.padsAfter[axis] != 0);
  };

  nn::Indices tap;
  auto getOperands = [&](Expr channel) {
    Expr offset = channel * b.extent(strides.back());
    for (auto [axis, position] : llvm::enumerate(tap))
      offset = offset +
               position * b.extent(strides[axis + 1] * window.dilations[axis]);
    TileOperands operands =
        moveDown(place.operands,
                 b.linearize(window.shape, tap) * b.extent(p.depth) + channel);
    operands.step = strides.back();
    for (const WindowOrigin &origin : origins) {
      Expr inside = b.constant(b.getI1Type(), 1);
      for (size_t axis :
           llvm::make_filter_range(llvm::seq(window.rank()), isPadded)) {
        Expr position =
            tap[axis] * window.dilations[axis] + origin.position[axis];
        inside = inside & position.isBelow(b.extent(shape[axis + 1]));
      }
      operands.rows.push_back(b.createOrFold<arith::SelectOp>(
          inside, b.advance(input, origin.offset + offset), zeros));
    }
    return operands;
  };
  auto emitTap = [&](Values sofar) {
    if (isInside && p.depth.isAtMost(nn::shallowDepth)) {
      TileOperands operands = getOperands(b.index(0));
      for (int64_t k = 0; k < p.depth.getConstantTerm(); ++k)
        sofar = multiplyStep(b, operands, b.index(k), sofar);
      return sofar;
    }
    if (strides.back() == 1)
      return multiply(b, getOperands(b.index(0)), p.depth, sofar);
    // The zeros are not as far apart as these channels.
    return b.forRange(b.index(0), b.extent(p.depth), 1, sofar,
                      [&](Expr channel, Values carried) {
                        return multiplyStep(b, getOperands(channel), b.index(0),
                                            std::move(carried));
                      });
  };

  std::function<Values(const Values &)> emitAxis = [&](const Values &sofar) {
    size_t axis = tap.size();
    if (axis == window.rank())
      return emitTap(sofar);
    TapRange range{b.index(0), b.extent(window.shape[axis])};
    // At the top and bottom of an image, whole rows of taps see only padding.
    if (axis == 0 && isPadded(0)) {
      Expr low = origins[0].position[0], high = low;
      for (const WindowOrigin &origin : llvm::drop_begin(origins)) {
        low = low.min(origin.position[0]);
        high = high.max(origin.position[0]);
      }
      range = {getTapRange(b, window, 0, high, shape[1]).begin,
               getTapRange(b, window, 0, low, shape[1]).end};
    }
    Extent terms =
        nn::product(ArrayRef(window.shape).drop_front(axis + 1)) * p.depth;
    return nn::sumSteps(b, {range.begin, range.end, window.shape[axis], terms},
                        sofar, [&](Expr position, const Values &carried) {
                          tap.push_back(position);
                          return emitAxis(carried);
                        });
  };
  return emitAxis(sums);
}

static Problem describeMatMul(const KernelOps &kernel, nn::MatMulOp op) {
  Shape rhs = nn::getShape(op.getRhs()), result = nn::getShape(op.getResult());
  Problem p{op.getLhs(), op.getRhs(), op.getBias()};
  p.columns = result.pop_back_val();
  p.depth = p.rowFootprint = rhs[rhs.size() - 2];
  // With one matrix on the right, the whole batch is one tall product.
  if (nn::product(ArrayRef(rhs).drop_back(2)) == 1) {
    p.rows = nn::product(result);
    p.isPacked = kernel.isConstant(p.rhs);
  } else {
    p.rows = result.pop_back_val();
    p.groups = nn::product(result);
  }
  return p;
}

static Problem describeConv(nn::ConvOp op) {
  Shape weights = nn::getShape(op.getWeights());
  Problem p{op.getInput(), op.getWeights(), op.getBias()};
  p.groups = static_cast<int64_t>(op.getGroups());
  p.rows = nn::product(ArrayRef(nn::getShape(op.getResult())).drop_back());
  p.columns = Extent::floorDiv(weights[0], p.groups);
  p.depth = p.rowFootprint = weights[1];
  p.isPacked = p.isConv = true;
  if (plan::isPointwise(op))
    return p;
  nn::Window window = op.getWindow();
  p.taps = nn::product(window.shape).getConstantTerm();
  for (auto [size, stride] : llvm::zip(window.shape, window.strides))
    p.rowFootprint = p.rowFootprint * Extent::min(size, stride);
  p.window = std::move(window);
  return p;
}

static Problem describe(const KernelOps &kernel) {
  if (auto matmul = dyn_cast<nn::MatMulOp>(kernel.anchor))
    return describeMatMul(kernel, matmul);
  return describeConv(cast<nn::ConvOp>(kernel.anchor));
}

static bool matchGemm(const KernelOps &kernel) {
  auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
  if (conv ? !conv.getChannelsLast() || !kernel.isConstant(conv.getWeights())
           : !isa<nn::MatMulOp>(kernel.anchor))
    return false;
  if (llvm::all_of(kernel.prologue, plan::isViewOp))
    return computesFloats(kernel);
  // The parts of a concatenation of channels take turns as the left side.
  auto concat = dyn_cast<nn::ConcatOp>(kernel.prologue.back());
  return concat && conv && plan::isPointwise(conv) &&
         !plan::isDepthwise(conv) &&
         concat.getAxisAttr().getInt() + 1 == concat.getType().getRank() &&
         hasOnlyFloats(kernel) && computesFloats(kernel);
}

static GemmShape getGemm(const KernelOps &kernel) {
  Problem p = describe(kernel);
  return {p.window     ? "window"
          : p.isPacked ? "packed"
                       : "matmul",
          p.rows, p.columns, p.depth * p.taps};
}

static void emitGemm(KernelBuilder &b) { GemmEmitter(b, describe(b)).emit(); }

void cpu::addGemmEmitters(Emitters &emitters) {
  emitters.add({.name = "gemm",
                .takes = {.epilogue = true, .views = true, .chains = true},
                .match = matchGemm,
                .emit = emitGemm,
                .getGemm = getGemm});
}
