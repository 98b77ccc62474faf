// Matrix products and direct convolutions, as one register-tiled kernel.
//
// A tile is a few rows of the result by a few vectors of columns, and stays in
// registers from the bias to the end of the epilogue. Each step of the depth
// loads one row of a panel of weights and broadcasts one value for each row.
//
// A convolution's rows are its output pixels. It repeats the depth loop for
// each tap of the window, with every row pointing at that tap's input pixel, or
// at zeros where the tap is in the padding. No patches are copied.

#include "ElementMap.h"
#include "TunedKernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t floatBytes = 4, lineBytes = 64;
/// Steps of the depth in one pass of the innermost loop.
constexpr int64_t unroll = 4;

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
  bool isPacked = false;
  std::optional<nn::Window> window;
};

struct Tile {
  int64_t rows, vectors;
};

class GemmEmitter {
public:
  GemmEmitter(KernelBuilder &b, Problem problem);
  void emit();

private:
  /// Where one tile is.
  struct Place {
    Expr group, column;
    /// A row past the end repeats the last one, and so stores the same values.
    Values rows;
    /// A mask for each vector, or nulls.
    SmallVector<Value> masks;
    /// The tile's columns of the right side.
    Value panel;
    /// This tile's share of the next panel, if it is to be prefetched.
    Value upcoming;
  };

  Extent chooseBlockTiles() const;
  Expr getBatchOffset(Value matrix, Expr group);
  void emitTile(Place place, bool isPartial);
  Values emitWindow(const Place &place, const Values &sums);
  Values emitDepth(const Place &place, ArrayRef<Value> rows, Expr tap,
                   Values sums);

  KernelBuilder &b;
  Problem p;
  ElementMap map;
  Tile tile;
  int64_t width;
  Extent rowTiles, panels, blockTiles;
  Value zeros;
};
} // namespace

/// Picks the tile that covers the result in the fewest estimated cycles.
static Tile chooseTile(const Target &target, const Problem &p) {
  // A typical sequence length stands for what only a run knows.
  int64_t rows = p.rows.getStatic().value_or(128),
          columns = p.columns.getStatic().value_or(128);
  Tile best{1, 1};
  double bestCost = HUGE_VAL;
  // Each row keeps a pointer, and x86-64 has room for about eight.
  for (int64_t height = 1; height <= 8; ++height)
    // The sums, one row of the panel and one broadcast all need registers.
    for (int64_t vectors = 1;
         vectors <= 6 && (height + 1) * vectors < target.registers; ++vectors) {
      // In FMA slots: two units with a latency of four need eight sums, and
      // some to spare, to stay busy. Loads mostly hide behind them; those of
      // the panel come from level 2 and hide less well.
      auto slots = static_cast<double>(std::max<int64_t>(height * vectors, 10));
      double step = slots + 0.1 * static_cast<double>(height) +
                    0.5 * static_cast<double>(vectors);
      double cost = step * static_cast<double>(llvm::divideCeil(rows, height)) *
                    static_cast<double>(
                        llvm::divideCeil(columns, vectors * target.lanes));
      if (cost < bestCost)
        std::tie(best, bestCost) = std::pair(Tile{height, vectors}, cost);
    }
  return best;
}

GemmEmitter::GemmEmitter(KernelBuilder &b, Problem problem)
    : b(b), p(std::move(problem)), map(b), tile(chooseTile(b.target, p)),
      width(tile.vectors * b.target.lanes),
      rowTiles(Extent::ceilDiv(p.rows, tile.rows)),
      panels(Extent::ceilDiv(p.columns, width)),
      blockTiles(chooseBlockTiles()) {}

/// The number of row tiles that use one panel before the next panel's turn.
Extent GemmEmitter::chooseBlockTiles() const {
  // Weights that all stay in level 2 need no blocking, and finishing each row
  // before the next writes the result in order.
  Extent weightBytes = p.depth * p.columns * p.taps * floatBytes;
  if (weightBytes.isAtMost(b.target.cacheBytes / 4))
    return 1;
  // Otherwise a block of rows takes up to half of level 2, which leaves room
  // for two panels. Blocks are equal, so that none is too short to pay for a
  // panel.
  Extent tileBytes = Extent::max(p.rowFootprint, 1) * tile.rows * floatBytes;
  Extent most =
      Extent::max(Extent::floorDiv(b.target.cacheBytes / 2, tileBytes), 8);
  Extent blocks = Extent::max(Extent::ceilDiv(rowTiles, most), 1);
  return Extent::max(Extent::ceilDiv(rowTiles, blocks), 1);
}

Expr GemmEmitter::getBatchOffset(Value matrix, Expr group) {
  if (p.groups == 1)
    return b.index(0);
  Shape own = nn::getShape(matrix),
        result = nn::getShape(b.anchor->getResult(0));
  ArrayRef<Extent> batch = ArrayRef(result).drop_back(2);
  Expr position = getOffset(
      b, batch, getBroadcastStrides(ArrayRef(own).drop_back(2), batch), group);
  return position * b.extent(nn::product(ArrayRef(own).take_back(2)));
}

void GemmEmitter::emit() {
  Extent panelFloats = p.depth * p.taps * width;
  Value weights = !p.isPacked
                      ? b.getInput(p.rhs)
                      : b.getPacked(p.rhs, {p.groups.getConstantTerm(), p.taps,
                                            p.depth.getConstantTerm(),
                                            p.columns.getConstantTerm(), width,
                                            /*isFilter=*/p.window.has_value()});
  if (p.window)
    zeros = b.getZeros(p.depth.getConstantTerm());

  Shape grid{p.groups, Extent::ceilDiv(rowTiles, blockTiles), panels,
             blockTiles};
  b.parallel(
      nn::product(grid), p.depth * (p.taps * tile.rows * tile.vectors),
      [&](Expr unit) {
        nn::Indices at = b.delinearize(grid, unit);
        Expr firstRow = (at[1] * b.extent(blockTiles) + at[3]) * tile.rows;
        Expr rows = b.extent(p.rows);
        b.when(firstRow < rows, [&] {
          Place place{at[0], at[2] * width};
          for (int64_t i = 0; i < tile.rows; ++i) {
            Expr row = firstRow + i;
            place.rows.push_back(
                getRemainder(p.rows, tile.rows) == 0 ? row : row.min(rows - 1));
          }
          if (p.isPacked) {
            Expr panel = at[0] * b.extent(panels) + at[2];
            place.panel = b.advance(weights, panel * b.extent(panelFloats));
          } else {
            place.panel =
                b.advance(weights, getBatchOffset(p.rhs, at[0]) + place.column);
          }
          // The tiles of a block fetch the next panel between them, so that it
          // does not arrive from memory while the first tile waits for it.
          if (p.isPacked && blockTiles != 1) {
            Expr share =
                at[3] * b.extent(Extent::floorDiv(panelFloats, blockTiles));
            place.upcoming =
                b.advance(place.panel, share + b.extent(panelFloats));
          }

          bool allWhole = getRemainder(p.columns, width) == 0;
          if (allWhole || panels == 1)
            return emitTile(place, !allWhole);
          b.when(
              place.column + width <= b.extent(p.columns),
              [&] { emitTile(place, false); }, [&] { emitTile(place, true); });
        });
      });
}

void GemmEmitter::emitTile(Place place, bool isPartial) {
  // A convolution's groups lie side by side, and a batch's one after another.
  Expr column = p.window ? place.group * b.extent(p.columns) + place.column
                         : place.column;
  Expr firstRow = p.window ? b.index(0) : place.group * b.extent(p.rows);
  auto columnOf = [&](int64_t vector) {
    return column + vector * b.target.lanes;
  };

  Values biases, sums;
  for (int64_t v = 0; v < tile.vectors; ++v) {
    Value mask;
    if (isPartial)
      mask = b.getMask(b.extent(p.columns) - place.column - v * b.target.lanes);
    place.masks.push_back(mask);
    Expr at = columnOf(v);
    biases.push_back(p.bias
                         ? b.loadVector(b.advance(b.getInput(p.bias), at), mask)
                         : b.constant(b.getVectorType(), 0));
  }
  for (Expr row : place.rows) {
    sums.append(biases);
    // The result and any residual arrive while the sums are computed.
    ElementMap::Row addresses = map.getRow(firstRow + row);
    for (int64_t at = 0; at < width; at += lineBytes / floatBytes)
      map.prefetch(addresses, column + at);
  }

  if (p.window) {
    sums = emitWindow(place, sums);
  } else {
    Value input = b.getInput(p.lhs);
    Value matrix = b.advance(input, getBatchOffset(p.lhs, place.group));
    SmallVector<Value> rows;
    for (Expr row : place.rows)
      rows.push_back(b.advance(matrix, row * b.extent(p.depth)));
    sums = emitDepth(place, rows, b.index(0), sums);
  }

  for (auto [i, row] : llvm::enumerate(place.rows)) {
    ElementMap::Row addresses = map.getRow(firstRow + row);
    for (int64_t v = 0; v < tile.vectors; ++v)
      map.emit(addresses, columnOf(v), place.masks[v],
               sums[i * tile.vectors + v]);
  }
}

Values GemmEmitter::emitWindow(const Place &place, const Values &sums) {
  const nn::Window &window = *p.window;
  Shape shape = nn::getShape(p.lhs), strides = nn::getStrides(shape);
  Value input = b.getInput(p.lhs);
  input = b.advance(input, place.group * b.extent(p.depth));
  auto isPadded = [&](size_t axis) {
    return window.padsBefore[axis] != 0 || window.padsAfter[axis] != 0;
  };
  bool isPointwise = llvm::all_of(llvm::seq(window.rank()), [&](size_t axis) {
    return window.shape[axis] == 1 && window.strides[axis] == 1 &&
           !isPadded(axis);
  });

  SmallVector<WindowOrigin> origins;
  for (Expr row : place.rows)
    origins.push_back(isPointwise
                          ? WindowOrigin{{}, row * b.extent(shape.back())}
                          : getWindowOrigin(b, window, row));

  nn::Indices tap;
  auto emitTap = [&](const Values &sofar) {
    Expr offset = b.index(0);
    for (auto [axis, position] : llvm::enumerate(tap))
      offset = offset +
               position * b.extent(strides[axis + 1] * window.dilations[axis]);
    SmallVector<Value> rows;
    for (const WindowOrigin &origin : origins) {
      Expr inside = b.constant(b.getI1Type(), 1);
      for (size_t axis :
           llvm::make_filter_range(llvm::seq(window.rank()), isPadded)) {
        Expr position =
            tap[axis] * window.dilations[axis] + origin.position[axis];
        inside = inside & position.isBelow(b.extent(shape[axis + 1]));
      }
      rows.push_back(b.createOrFold<arith::SelectOp>(
          inside, b.advance(input, origin.offset + offset), zeros));
    }
    return emitDepth(place, rows, b.linearize(window.shape, tap), sofar);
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
    return b.forRange(range.begin, range.end, 1, sofar,
                      [&](Expr position, const Values &carried) {
                        tap.push_back(position);
                        return emitAxis(carried);
                      });
  };
  return emitAxis(sums);
}

Values GemmEmitter::emitDepth(const Place &place, ArrayRef<Value> rows,
                              Expr tap, Values sums) {
  Expr depth = b.extent(p.depth),
       rowStride = b.extent(p.isPacked ? width : p.columns);
  Expr done = tap * depth;
  auto step = [&](Expr k, Values sofar) {
    Value panelRow = b.advance(place.panel, (done + k) * rowStride);
    Values weights;
    for (int64_t v = 0; v < tile.vectors; ++v)
      weights.push_back(b.loadVector(b.advance(panelRow, v * b.target.lanes),
                                     p.isPacked ? Value() : place.masks[v]));
    Expr *sum = sofar.begin();
    for (Value row : rows) {
      Expr x = b.splat(b.loadScalar(b.advance(row, k)));
      for (Expr weight : weights) {
        *sum = b.fma(x, weight, *sum);
        ++sum;
      }
    }
    return sofar;
  };

  Expr whole = depth & -unroll;
  sums = b.forRange(b.index(0), whole, unroll, sums, [&](Expr k, Values sofar) {
    if (place.upcoming) {
      // A short dynamic block leaves the rest to the hardware's prefetcher.
      Extent stepBytes = Extent::ceilDiv(width * floatBytes, blockTiles);
      int64_t lines = llvm::divideCeilSigned(
          stepBytes.getStatic().value_or(lineBytes / unroll) * unroll,
          lineBytes);
      Expr bytes = (done + k) * b.extent(stepBytes);
      for (int64_t line = 0; line < lines; ++line)
        b.prefetch(
            b.advance(place.upcoming, bytes + line * lineBytes, b.getI8Type()),
            /*soon=*/false);
    }
    for (int64_t i = 0; i < unroll; ++i)
      sofar = step(k + i, sofar);
    return sofar;
  });
  // A loop even for a known count: beside the code that picks a tap's pointers,
  // LLVM would hoist every broadcast of the last steps and spill the sums.
  if (getRemainder(p.depth, unroll) != 0)
    sums = b.forRange(whole, depth, 1, sums, step);
  return sums;
}

static Problem describeMatMul(KernelBuilder &b, nn::MatMulOp op) {
  Shape rhs = nn::getShape(op.getRhs()), result = nn::getShape(op.getResult());
  Problem p{op.getLhs(), op.getRhs(), op.getBias()};
  p.columns = result.pop_back_val();
  p.depth = p.rowFootprint = rhs[rhs.size() - 2];
  // With one matrix on the right, the whole batch is one tall product.
  if (nn::product(ArrayRef(rhs).drop_back(2)) == 1) {
    p.rows = nn::product(result);
    p.isPacked = b.isConstant(p.rhs);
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
  p.isPacked = true;
  nn::Window window = op.getWindow();
  p.taps = nn::product(window.shape).getConstantTerm();
  for (auto [size, stride] : llvm::zip(window.shape, window.strides))
    p.rowFootprint = p.rowFootprint * Extent::min(size, stride);
  p.window = std::move(window);
  return p;
}

bool cpu::emitGemm(KernelBuilder &b) {
  auto conv = dyn_cast<nn::ConvOp>(b.anchor);
  if (auto matmul = dyn_cast<nn::MatMulOp>(b.anchor))
    GemmEmitter(b, describeMatMul(b, matmul)).emit();
  else if (conv && conv.getChannelsLast() && b.isConstant(conv.getWeights()))
    GemmEmitter(b, describeConv(conv)).emit();
  else
    return false;
  return true;
}
