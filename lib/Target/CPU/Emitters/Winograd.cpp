// 3x3 convolution by Winograd's minimal filtering, F(2x2, 3x3) or F(4x4, 3x3).
//
// The result is cut into square patches. The transformed input of a patch has
// 16 or 36 points, and each point is a matrix product over the channels with
// weights that were transformed at compile time. That takes 4 or 2.25 products
// for each output and pair of channels, in place of 9.
//
// A block of patches goes through all three steps in its thread's scratch.
//
// Each output gets rounding errors from all pixels of its patch, also from
// those outside its window. So a patch whose pixels differ much in size, or are
// not finite, is convolved directly.

#include "../Emitters.h"
#include "../WinogradGuard.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/RegisterTile.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr double near = exec::winogradNear, far = exec::winogradFar;
constexpr int64_t taps = 9;

static Values transformInput(KernelBuilder &b, const Values &d) {
  if (d.size() == 4)
    return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  constexpr double near2 = near * near, far2 = far * far;
  auto outer = [&](size_t i) {
    return b.fma(d[i], near2 * far2, b.fma(d[i + 2], -near2 - far2, d[i + 4]));
  };
  Values points{outer(0)};
  for (auto [own, other2] : {std::pair(near, far2), std::pair(far, near2)}) {
    Expr even = b.fma(d[2], -other2, d[4]), odd = b.fma(d[1], -other2, d[3]);
    points.append({b.fma(odd, own, even), b.fma(odd, -own, even)});
  }
  points.push_back(outer(1));
  return points;
}

static Values transformOutput(KernelBuilder &b, const Values &m) {
  Expr nearSum = m[1] + m[2], nearDifference = m[1] - m[2];
  if (m.size() == 4)
    return {m[0] + nearSum, nearDifference + m[3]};
  Expr farSum = m[3] + m[4], farDifference = m[3] - m[4];
  return {m[0] + nearSum + farSum,
          b.fma(nearDifference, near, farDifference * far),
          b.fma(nearSum, near * near, farSum * (far * far)),
          b.fma(nearDifference, near * near * near,
                b.fma(farDifference, far * far * far, m[5]))};
}

/// Applies `transform` down the columns and then along the rows of a square,
/// the last row first.
static void transformSquare(KernelBuilder &b, int64_t side,
                            Values (*transform)(KernelBuilder &,
                                                const Values &),
                            function_ref<Expr(int64_t, int64_t)> read,
                            function_ref<void(int64_t, const Values &)> write) {
  SmallVector<Values> rows;
  for (int64_t x = 0; x < side; ++x) {
    Values column;
    for (int64_t y = 0; y < side; ++y)
      column.push_back(read(y, x));
    column = transform(b, column);
    rows.resize(column.size());
    for (auto [row, value] : llvm::zip_equal(rows, column))
      row.push_back(value);
  }
  for (int64_t y = std::ssize(rows); y-- > 0;)
    write(y, transform(b, rows[y]));
}

namespace {
class WinogradEmitter {
public:
  WinogradEmitter(KernelBuilder &b, nn::ConvOp conv, int64_t side);
  void emit();

private:
  /// The input position of a patch's first pixel on the image's axis 1 or 2.
  Expr getOrigin(const nn::Indices &patch, size_t axis) {
    return patch[axis] * side - b.extent(conv.getWindow().padsBefore[axis - 1]);
  }
  Value getPixel(const nn::Indices &patch, Expr row, Expr column);
  Expr transformPatch(Expr patch, Value to);
  Expr isBlank(Value points);
  Expr transformBlock(Expr first, Expr count);
  void multiplyPoints(Expr panel, Expr rowTiles, size_t vectors);
  void finishPatch(Expr patch, Value from, Expr firstColumn);
  void convolvePatch(Expr patch, Expr panel);
  void emitBlock(Expr first, Expr count, Expr firstPanel, Expr endPanel);
  Value getListed(Expr slot) { return b.advance(list, slot, b.getI64Type()); }
  Expr loadListed(Expr slot) {
    return b.loadScalar(getListed(slot), b.getI64Type()).to(b.getIndexType());
  }

  KernelBuilder &b;
  nn::ConvOp conv;
  ElementMap map;
  /// A patch has `side` outputs and `span` points on each axis.
  int64_t side, span, depth, columns;
  Shape result, grid;
  Schedule schedule;
  Tile tile;
  int64_t width, blockTiles;
  /// In floats: a patch's row of channels, and the matrix of one point.
  int64_t inputPitch, inputPlane, productPlane;
  Value weights, filters, bias, profile, zeros, inputs, products;
  /// The patches of a block: first the transformed ones, then the rest.
  Value list;
};
} // namespace

/// The images, and the rows and columns of patches in each.
static Shape getGrid(nn::ConvOp conv, int64_t side) {
  Shape result = nn::getShape(conv.getResult());
  return {result[0], Extent::ceilDiv(result[1], side),
          Extent::ceilDiv(result[2], side)};
}

WinogradEmitter::WinogradEmitter(KernelBuilder &b, nn::ConvOp conv,
                                 int64_t side)
    : b(b), conv(conv), map(b), side(side), span(side + 2),
      depth(conv.getWeights().getType().getDimSize(1)),
      columns(conv.getWeights().getType().getDimSize(0)),
      result(nn::getShape(conv.getResult())), grid(getGrid(conv, side)),
      schedule(b.schedule), tile(schedule.tile),
      width(tile.vectors * b.target.lanes),
      inputPitch(llvm::divideCeilSigned(depth, b.target.lanes) *
                 b.target.lanes) {
  // A block stays in level 2, through which the weights pass. With
  // fewer than 16 patches, though, they would not arrive in time.
  int64_t tileBytes =
      span * span * tile.rows * (inputPitch + width) * floatBytes;
  blockTiles = std::max(schedule.blockBytes / tileBytes,
                        llvm::divideCeilSigned(16, tile.rows));
  if (std::optional<int64_t> patches = nn::product(grid).getStatic()) {
    int64_t tiles = llvm::divideCeilSigned(*patches, tile.rows);
    int64_t blocks = llvm::divideCeilSigned(tiles, blockTiles);
    blockTiles = llvm::divideCeilSigned(tiles, blocks);
  }
  // One more line keeps the points of a patch in different sets of the cache.
  inputPlane = blockTiles * tile.rows * inputPitch + lineBytes / floatBytes;
  productPlane = blockTiles * tile.rows * width + lineBytes / floatBytes;
}

/// The channels of an input pixel of a patch, or zeros in the padding.
Value WinogradEmitter::getPixel(const nn::Indices &patch, Expr row,
                                Expr column) {
  Shape shape = nn::getShape(conv.getInput()),
        strides = plan::getView(conv.getInput()).strides;
  Expr y = getOrigin(patch, 1) + row, x = getOrigin(patch, 2) + column;
  Value image =
      b.advance(b.getInput(conv.getInput()), patch[0] * b.extent(strides[0]));
  return b.createOrFold<arith::SelectOp>(
      y.isBelow(b.extent(shape[1])) & x.isBelow(b.extent(shape[2])),
      b.advance(image, y * b.extent(strides[1]) + x * b.extent(strides[2])),
      zeros);
}

/// Gives whether the points may be used.
Expr WinogradEmitter::transformPatch(Expr patch, Value to) {
  nn::Indices at = b.delinearize(grid, patch);
  SmallVector<Value> pixels;
  for (int64_t i = 0; i < span; ++i)
    for (int64_t j = 0; j < span; ++j)
      pixels.push_back(getPixel(at, b.index(i), b.index(j)));
  WinogradGuard guard(b, span);
  Values energies = b.forVectors(
      depth, guard.start(), [&](Expr channel, Value mask, Values sofar) {
        guard.beginChannels(std::move(sofar), b.advance(profile, channel),
                            b.advance(profile, channel + inputPitch));
        transformSquare(
            b, span, transformInput,
            [&](int64_t i, int64_t j) {
              Expr pixel =
                  b.loadVector(b.advance(pixels[i * span + j], channel), mask);
              guard.add(i, j, pixel);
              return pixel;
            },
            [&](int64_t i, const Values &row) {
              for (int64_t j = 0; j < span; ++j)
                b.storeVector(
                    b.advance(to, channel + (i * span + j) * inputPlane),
                    row[j]);
            });
        return guard.endChannels();
      });
  auto getAxis = [&](size_t axis) {
    return WinogradGuard::Axis{getOrigin(at, axis),
                               b.extent(nn::getShape(conv.getInput())[axis]),
                               b.extent(result[axis]) - at[axis] * side};
  };
  return guard.judge(energies, getAxis(1), getAxis(2),
                     [&] { return isBlank(to); });
}

Expr WinogradEmitter::isBlank(Value points) {
  Expr all = b.accumulate(
      {span * span, inputPitch / b.target.lanes},
      b.constant(b.getVectorType(b.getI1Type()), 1),
      [&](ArrayRef<Expr> at, Expr sofar) {
        return sofar &
               b.loadVector(b.advance(points, at[0] * inputPlane +
                                                  at[1] * b.target.lanes))
                   .equals(0);
      });
  return b.wrap(b.create<vector::ReductionOp>(vector::CombiningKind::AND, all));
}

/// Fills the list, and gives how many of its patches are transformed.
Expr WinogradEmitter::transformBlock(Expr first, Expr count) {
  return b.forRange(b.index(0), count, 1, b.index(0), [&](Expr i, Values done) {
    auto note = [&](Expr slot, int64_t added) {
      b.storeScalar(getListed(slot), (first + i).to(b.getI64Type()));
      return Values{done[0] + added};
    };
    // A branch, so that the next patch need not wait for this one's verdict.
    return b.choose(
        transformPatch(first + i, b.advance(inputs, done[0] * inputPitch)),
        [&] { return note(done[0], 1); },
        [&] { return note(count - 1 - (i - done[0]), 0); });
  })[0];
}

void WinogradEmitter::multiplyPoints(Expr panel, Expr rowTiles,
                                     size_t vectors) {
  int64_t pointFloats = depth * width;
  b.repeat(b.index(0), b.index(span * span), 1, [&](Expr point) {
    b.repeat(b.index(0), rowTiles, 1, [&](Expr rowTile) {
      Expr firstRow = rowTile * tile.rows;
      TileOperands operands{
          .panel =
              b.advance(weights, (panel * (span * span) + point) * pointFloats),
          .panelStride = width,
          .masks = SmallVector<Value>(vectors)};
      // Between them, the tiles fetch the weights of the next point.
      operands.upcoming = b.advance(
          operands.panel, rowTile * (pointFloats / blockTiles) + pointFloats);
      operands.upcomingBytes = Extent::ceilDiv(width * floatBytes, blockTiles);
      Value first =
          b.advance(inputs, point * inputPlane + firstRow * inputPitch);
      for (int64_t i = 0; i < tile.rows; ++i)
        operands.rows.push_back(b.advance(first, i * inputPitch));

      Values sums = multiply(
          b, operands, depth,
          Values(tile.rows * vectors, b.constant(b.getVectorType(), 0)));
      Value to = b.advance(products, point * productPlane + firstRow * width);
      for (auto [i, sum] : llvm::enumerate(sums))
        b.storeVector(
            b.advance(to, i / vectors * width + i % vectors * b.target.lanes),
            sum);
    });
  });
}

void WinogradEmitter::finishPatch(Expr patch, Value from, Expr firstColumn) {
  nn::Indices at = b.delinearize(grid, patch);
  // An output past the edge goes to the place of the last one inside, which is
  // stored later.
  auto clamp = [&](size_t axis, int64_t i) {
    std::optional<int64_t> remainder = getRemainder(result[axis], side);
    if (i == 0 || remainder == 0 || i < remainder.value_or(0))
      return b.index(i);
    return (b.extent(result[axis] - 1) - at[axis] * side).min(i);
  };
  Expr corner = b.linearize(ArrayRef(result).drop_back(),
                            {at[0], at[1] * side, at[2] * side});

  b.forVectors(
      (b.index(columns) - firstColumn).min(width), columns % b.target.lanes, {},
      [&](Expr offset, Value mask, Values none) {
        Expr column = firstColumn + offset;
        transformSquare(
            b, span, transformOutput,
            [&](int64_t i, int64_t j) {
              return b.loadVector(
                  b.advance(from, offset + (i * span + j) * productPlane));
            },
            [&](int64_t i, const Values &sums) {
              Values row = TileColumns{{column}, {mask}}.addBias(b, bias, sums);
              SmallVector<ElementMap::Piece> pieces;
              Expr start = corner + clamp(1, i) * b.extent(result[2]);
              for (int64_t j = side; j-- > 0;)
                pieces.push_back(
                    {map.getRow(start + clamp(2, j)), column, mask, row[j]});
              map.emit(pieces);
            });
        return none;
      });
}

/// Direct convolution of one patch, a register tile of its pixels at a time.
void WinogradEmitter::convolvePatch(Expr patch, Expr panel) {
  nn::Indices at = b.delinearize(grid, patch);
  auto getSize = [&](size_t axis) {
    return (b.extent(result[axis]) - at[axis] * side).min(side);
  };
  Expr across = getSize(2), pixels = getSize(1) * across;
  b.repeat(b.index(0), pixels, tile.rows, [&](Expr first) {
    SmallVector<std::pair<Expr, Expr>> places;
    for (int64_t i = 0; i < tile.rows; ++i) {
      Expr pixel = (first + i).min(pixels - 1);
      places.emplace_back(pixel / across, pixel % across);
    }
    Values sums = nn::sumSteps(
        b, {b.index(0), b.index(taps), taps, depth},
        Values(tile.rows * tile.vectors, b.constant(b.getVectorType(), 0)),
        [&](Expr tap, const Values &sofar) {
          TileOperands operands{
              .panel =
                  b.advance(filters, (panel * taps + tap) * (depth * width)),
              .panelStride = width,
              .masks = SmallVector<Value>(tile.vectors)};
          for (auto [y, x] : places)
            operands.rows.push_back(getPixel(at, y + tap / 3, x + tap % 3));
          return multiply(b, operands, depth, sofar);
        });
    for (auto [i, sum] : llvm::enumerate(sums))
      b.storeVector(b.advance(products, first * width + i * b.target.lanes),
                    sum);
  });

  // Loops, as one more unrolled epilogue would lengthen every compile.
  Expr firstColumn = panel * width;
  b.repeat(b.index(0), pixels, 1, [&](Expr pixel) {
    ElementMap::Row row = map.getRow(b.linearize(
        ArrayRef(result).drop_back(),
        {at[0], at[1] * side + pixel / across, at[2] * side + pixel % across}));
    b.forVectors(
        (b.index(columns) - firstColumn).min(width), columns % b.target.lanes,
        {}, [&](Expr offset, Value mask, Values none) {
          Expr column = firstColumn + offset,
               sum = b.loadVector(b.advance(products, pixel * width + offset));
          map.emit(row, column, mask,
                   TileColumns{{column}, {mask}}.addBias(b, bias, {sum})[0]);
          return none;
        });
  });
}

void WinogradEmitter::emitBlock(Expr first, Expr count, Expr firstPanel,
                                Expr endPanel) {
  Expr transformed = transformBlock(first, count);
  Expr rowTiles = (transformed + (tile.rows - 1)) / tile.rows;
  // The last tile's spare rows are zeros, as stale values might be slow.
  b.repeat(b.index(0), b.index(span * span), 1, [&](Expr point) {
    b.repeat(transformed * inputPitch, rowTiles * (tile.rows * inputPitch),
             b.target.lanes, [&](Expr at) {
               b.storeVector(b.advance(inputs, point * inputPlane + at),
                             b.constant(b.getVectorType(), 0));
             });
  });
  b.repeat(firstPanel, endPanel, 1, [&](Expr panel) {
    withPanel(b, panel * width, tile.vectors,
              llvm::divideCeilSigned(columns, b.target.lanes) * b.target.lanes,
              [&](const TileColumns &used) {
                multiplyPoints(panel, rowTiles, used.starts.size());
              });
    b.repeat(b.index(0), transformed, 1, [&](Expr i) {
      finishPatch(loadListed(i), b.advance(products, i * width), panel * width);
    });
    b.repeat(transformed, count, 1,
             [&](Expr i) { convolvePatch(loadListed(i), panel); });
  });
}

void WinogradEmitter::emit() {
  weights = b.getPacked(
      conv.getWeights(),
      exec::WinogradAttr::get(b.getContext(), side, depth, columns, width));
  filters = b.getPacked(conv.getWeights(), exec::Panels{.taps = taps,
                                                        .depth = depth,
                                                        .columns = columns,
                                                        .panelWidth = width,
                                                        .isFilter = true});
  profile = b.getPacked(
      conv.getWeights(),
      exec::ProfileAttr::get(b.getContext(), depth, columns, inputPitch));
  bias = conv.getBias() ? b.getInput(conv.getBias()) : Value();
  zeros = b.getZeros(depth);
  list = b.getScratch(blockTiles * tile.rows *
                      nn::getElementBytes(b.getI64Type()));
  inputs = b.getScratch(span * span * inputPlane * floatBytes);
  products = b.getScratch(span * span * productPlane * floatBytes);

  int64_t block = blockTiles * tile.rows,
          panels = llvm::divideCeilSigned(columns, width);
  Extent patches = nn::product(grid);
  // Threads that share a block each transform its input, which takes about as
  // long as the products for three columns.
  b.parallelRuns(Extent::ceilDiv(patches, block) * panels, panels,
                 span * span * block * depth * tile.vectors,
                 [&](Expr run, Expr firstPanel, Expr endPanel) {
                   Expr first = run * block;
                   emitBlock(first, (b.extent(patches) - first).min(block),
                             firstPanel, endPanel);
                 });
}

static bool matchWinograd(const KernelOps &kernel) {
  auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
  return conv && plan::suitsWinograd(conv) &&
         kernel.isConstant(conv.getWeights()) && computesFloats(kernel);
}

/// The planner marks the convolutions whose sizes and weights suit it.
static bool isMarked(const KernelOps &kernel, const Target &) {
  return kernel.anchor->hasAttr(plan::winogradAttrName);
}

static int64_t getSide(nn::ConvOp conv) {
  auto side = conv->getAttrOfType<IntegerAttr>(plan::winogradAttrName);
  return side ? side.getInt() : 2;
}

static GemmShape getGemm(const KernelOps &kernel) {
  auto conv = cast<nn::ConvOp>(kernel.anchor);
  Shape weights = nn::getShape(conv.getWeights());
  return {joinText("winograd", getSide(conv)),
          nn::product(getGrid(conv, getSide(conv))), weights[0], weights[1]};
}

static void emitWinograd(KernelBuilder &b, nn::ConvOp conv) {
  WinogradEmitter(b, conv, getSide(conv)).emit();
}

void cpu::addWinogradEmitters(Emitters &emitters) {
  emitters.add({.name = plan::winogradEmitter.str(),
                .takes = mapsElements,
                .match = matchWinograd,
                .emit = withAnchor(emitWinograd),
                .suits = isMarked,
                .getGemm = getGemm,
                .benefit = 1});
}
