// 8-bit matrix products and convolutions, as one register-tiled kernel.
//
// Each step of the depth multiplies 32 bits of each row by 32 bits of each
// column: four bytes with VNNI, and otherwise two values of 16 bits, whose
// products cannot saturate.
//
// Rows that the input does not hold in that form, such as the patches of a
// convolution, are first staged in scratch memory, a block at a time. A byte
// takes a 64th of a cycle to copy and is then used for every column.

#include "../Emitters.h"
#include "../Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/RegisterTile.h"
#include "tenon/Target/CPU/Windows.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t wordBytes = 4;
/// With at most this many rows, the time that the weights take to arrive from
/// memory is more than a few percent of the time that they are used for.
constexpr int64_t fewRows = 256;

namespace {
class IntegerGemm {
public:
  IntegerGemm(KernelBuilder &b, Interleaving weights,
              std::optional<nn::Window> window);
  void emit();

private:
  /// Where one panel meets one block of rows.
  struct Place {
    Expr group, firstRow;
    /// The panel's first step.
    Value steps;
    SmallVector<Columns> columns;
    Values starts;
  };

  void chooseTile();
  void chooseBlock();
  void copy(Value to, int64_t count, Value from);
  void stagePatch(Value to, Value input, Expr pixel);
  void stageBlock(const Place &place);
  Expr multiplyAdd(Expr sums, Expr words, Expr weights);
  void emitTile(const Place &place, Expr tile);

  KernelBuilder &b;
  Interleaving weights;
  std::optional<nn::Window> window;
  Value input;
  ElementMap map;
  Centering centering;
  Extent rows, blockTiles;
  int64_t depth, tileRows = 1, mostTiles = 1;
  /// The type of a row's elements as the tiles read them, and a row's stride.
  Type element;
  int64_t elementBytes, rowBytes;
  bool isStaged, prefetches;
  Value stage, rowSums;
};
} // namespace

static bool isPointwise(const nn::Window &window) {
  return llvm::all_of(llvm::seq(window.rank()), [&](size_t axis) {
    return window.shape[axis] == 1 && window.strides[axis] == 1 &&
           window.padsBefore[axis] == 0 && window.padsAfter[axis] == 0;
  });
}

IntegerGemm::IntegerGemm(KernelBuilder &b, Interleaving layout,
                         std::optional<nn::Window> patches)
    : b(b), weights(layout), window(std::move(patches)),
      input(b.anchor->getOperand(0)), map(b), centering(b), rows(map.getRows()),
      depth(weights.taps * weights.depth),
      elementBytes(b.target.has("avx512vnni") ? 1 : 2) {
  if (window && isPointwise(*window))
    window.reset();
  element = b.getIntegerType(elementBytes * 8);
  weights.lanes = b.target.lanes;
  weights.run = wordBytes / elementBytes;
  weights.flip = centering.weightsFlip;
  weights.withSums = true;
  isStaged = window || elementBytes != 1 || depth % weights.run ||
             centering.inputFlip || centering.hasWeightsZero();
  rowBytes = isStaged ? weights.getSteps() * wordBytes : weights.groups * depth;
  prefetches = rows.getStatic().value_or(typicalExtent) <= fewRows;
  chooseTile();
  chooseBlock();
}

/// Picks the tile that covers the result in the fewest estimated cycles.
void IntegerGemm::chooseTile() {
  // Without VNNI, a product needs a register as well as the broadcast.
  StepCosts costs{.spareRegisters = elementBytes, .panelLoad = 0.3};
  Tile tile = rankTiles(b.target, rows, weights.columns, costs).front();
  tileRows = tile.rows;
  weights.vectors = tile.vectors;
}

/// Picks the number of tiles that use one panel before the next panel's turn.
void IntegerGemm::chooseBlock() {
  int64_t tileBytes = tileRows * depth * elementBytes;
  // If the weights stay in level 2, a block stays in half of level 1. Otherwise
  // it takes a third of level 2, and each panel is fetched for many rows.
  bool areCached =
      !prefetches &&
      weights.getPanels() * weights.getPanelBytes() <= b.target.cacheBytes / 2;
  mostTiles =
      areCached
          ? std::clamp<int64_t>((16 << 10) / tileBytes, 2, 16)
          : std::clamp<int64_t>(b.target.cacheBytes / 3 / tileBytes, 1, 64);
  // Threads need several units even if there are few panels.
  Extent tiles = Extent::ceilDiv(rows, tileRows);
  Extent blocks = Extent::max(
      Extent::ceilDiv(tiles, mostTiles),
      llvm::divideCeilSigned(8, weights.groups * weights.getPanels()));
  blockTiles = Extent::max(Extent::ceilDiv(tiles, blocks), 1);
  mostTiles = blockTiles.getStatic().value_or(mostTiles);
}

/// Stages `count` elements of the input, or of padding if `from` is null.
void IntegerGemm::copy(Value to, int64_t count, Value from) {
  auto copyPiece = [&](Expr at, int64_t length) {
    Expr x =
        from ? loadElements(b, advanceBytes(b, from, at), length, b.getI8Type())
             : b.wrap(b.create<vector::BroadcastOp>(
                   VectorType::get(length, b.getI8Type()),
                   centering.loadInputZero()));
    x = x.apply<arith::XOrIOp>(static_cast<int8_t>(centering.inputFlip));
    x = extendUnsigned(b, x, element);
    b.create<LLVM::StoreOp>(x, b.advance(to, at, element), /*alignment=*/1);
  };
  // The last piece may overlap the one before it.
  int64_t piece = std::min<int64_t>(b.target.lanes * weights.run,
                                    llvm::bit_floor<uint64_t>(count));
  b.loop(Extent(count / piece),
         [&](ArrayRef<Expr> i) { copyPiece(i[0] * piece, piece); });
  if (count % piece)
    copyPiece(b.index(count - piece), piece);
}

void IntegerGemm::stagePatch(Value to, Value image, Expr pixel) {
  Shape shape = nn::getShape(input), strides = nn::getStrides(shape);
  WindowOrigin origin = getWindowOrigin(b, *window, pixel);
  auto isInside = [&](ArrayRef<Expr> tap) {
    Expr inside = b.constant(b.getI1Type(), 1);
    for (auto [axis, offset] : llvm::enumerate(tap)) {
      Expr position = offset * window->dilations[axis] + origin.position[axis];
      inside = inside & position.isBelow(b.extent(shape[axis + 1]));
    }
    return inside;
  };
  // Copies `run` taps at a time, which lie side by side on the last axis.
  auto copyTaps = [&](int64_t run, bool mayPad) {
    Shape taps = window->shape;
    taps.back() = Extent::floorDiv(taps.back(), run);
    int64_t count = run * weights.depth;
    b.loop(taps, [&](ArrayRef<Expr> tap) {
      Expr offset = origin.offset;
      for (auto [axis, position] : llvm::enumerate(tap))
        offset = offset + position * b.extent(strides[axis + 1] *
                                              window->dilations[axis]);
      Value target = b.advance(to, b.linearize(taps, tap) * count, element);
      auto read = [&] { copy(target, count, advanceBytes(b, image, offset)); };
      if (mayPad)
        b.when(isInside(tap), read, [&] { copy(target, count, {}); });
      else
        read();
    });
  };

  nn::Indices first(window->rank(), b.index(0)), last;
  for (const Extent &size : window->shape)
    last.push_back(b.extent(size - 1));
  bool areAdjacent = weights.groups == 1 && window->dilations.back() == 1;
  Expr startsInside = isInside(first);
  b.when(
      startsInside & isInside(last),
      [&] {
        copyTaps(areAdjacent ? window->shape.back().getConstantTerm() : 1,
                 /*mayPad=*/false);
      },
      [&] { copyTaps(1, /*mayPad=*/true); });
}

void IntegerGemm::stageBlock(const Place &place) {
  Value image = b.getInput(input);
  image = advanceBytes(b, image, place.group * weights.depth);
  Expr count = b.extent(rows) - place.firstRow;
  count = count.min(b.extent(blockTiles * tileRows));
  b.repeat(b.index(0), count, 1, [&](Expr i) {
    Value to = advanceBytes(b, stage, i * rowBytes);
    Expr row = place.firstRow + i;
    if (window)
      stagePatch(to, image, row);
    else
      copy(to, depth, advanceBytes(b, image, row * (weights.groups * depth)));
    if (!rowSums)
      return;
    Type i32 = b.getI32Type();
    Values sums = b.forVectors(
        Extent(depth), b.constant(b.getVectorType(i32), 0),
        [&](Expr k, Value mask, Values sofar) {
          Expr x = b.loadVector(b.advance(to, k, element), mask, element);
          return Values{sofar[0] + extendUnsigned(b, x, i32)};
        });
    Expr sum = b.wrap(
        b.create<vector::ReductionOp>(vector::CombiningKind::ADD, sums[0]));
    b.storeScalar(b.advance(rowSums, i, i32), sum);
  });
}

/// Adds to each lane of `sums` the dot product of that lane of the others.
Expr IntegerGemm::multiplyAdd(Expr sums, Expr words, Expr step) {
  auto call = [&](StringRef intrinsic, ArrayRef<Value> operands) {
    return b.wrap(b.create<LLVM::CallIntrinsicOp>(
                       sums.getType(), b.getStringAttr(intrinsic), operands)
                      .getResult(0));
  };
  auto view = [&](Value vector, Type type) -> Value {
    return b.create<LLVM::BitcastOp>(type, vector);
  };
  if (elementBytes == 1)
    return call("llvm.x86.avx512.vpdpbusd.512",
                {sums, words, view(step, sums.getType())});
  if (b.target.has("avx2"))
    return sums + call(b.target.has("avx512bw") ? "llvm.x86.avx512.pmaddw.d.512"
                                                : "llvm.x86.avx2.pmadd.wd",
                       {view(words, step.getType()), step});

  // LLVM finds the machine's widening multiplication in this.
  Expr pairs = b.wrap(view(words, step.getType())).to(b.getI32Type());
  Value products = pairs * step.to(b.getI32Type());
  auto everyOther = [&](int64_t first) {
    SmallVector<int64_t> lanes;
    for (int64_t lane = 0; lane < b.target.lanes; ++lane)
      lanes.push_back(first + 2 * lane);
    return b.wrap(b.create<vector::ShuffleOp>(products, products, lanes));
  };
  Expr even = everyOther(0);
  return sums + (even + everyOther(1));
}

void IntegerGemm::emitTile(const Place &place, Expr tile) {
  Type i32 = b.getI32Type();
  Values positions, sums;
  SmallVector<Value> sources;
  for (int64_t i = 0; i < tileRows; ++i) {
    // A row past the end repeats the last one, and so stores the same values.
    Expr row = place.firstRow + (tile * tileRows + i);
    if (getRemainder(rows, tileRows) != 0)
      row = row.min(b.extent(rows - 1));
    positions.push_back(row);
    Expr offset = (isStaged ? row - place.firstRow : row) * rowBytes;
    if (!isStaged)
      offset = offset + place.group * depth;
    sources.push_back(
        advanceBytes(b, isStaged ? stage : b.getInput(input), offset));
    sums.append(place.starts);
  }

  int64_t steps = weights.getSteps(), stepBytes = weights.getStepBytes(),
          vectorBytes = stepBytes / weights.vectors;
  // The tiles of a block fetch the next panel between them. A short dynamic
  // block leaves the rest to the hardware's prefetcher.
  Extent share = Extent::ceilDiv(stepBytes, blockTiles);
  int64_t lines =
      prefetches
          ? llvm::divideCeilSigned(share.getStatic().value_or(1), lineBytes)
          : 0;
  sums = b.forRange(
      b.index(0), b.index(steps), 1, sums, [&](Expr k, Values sofar) {
        for (int64_t line = 0; line < lines; ++line) {
          Expr done = tile * steps + k;
          b.prefetch(
              advanceBytes(b, place.steps,
                           done * b.extent(share) +
                               (weights.getPanelBytes() + line * lineBytes)),
              /*soon=*/false);
        }
        Values step;
        for (int64_t at = 0; at < stepBytes; at += vectorBytes)
          step.push_back(
              loadElements(b, advanceBytes(b, place.steps, k * stepBytes + at),
                           vectorBytes, b.getI8Type())
                  .to(element));
        Expr *sum = sofar.begin();
        for (Value source : sources) {
          Expr words = b.splat(b.wrap(b.create<LLVM::LoadOp>(
              i32, b.advance(source, k, i32), /*alignment=*/1)));
          for (Expr vector : step) {
            *sum = multiplyAdd(*sum, words, vector);
            ++sum;
          }
        }
        return sofar;
      });

  Expr *sum = sums.begin();
  for (Expr row : positions) {
    ElementMap::Row addresses = map.getRow(row);
    for (const Columns &columns : place.columns) {
      if (rowSums) {
        Expr total = b.splat(
            b.loadScalar(b.advance(rowSums, row - place.firstRow, i32), i32));
        *sum = *sum - total * centering.loadWeightsZero(columns);
      }
      map.emit(addresses, columns.first, columns.mask, *sum++);
    }
  }
}

void IntegerGemm::emit() {
  Value packed = b.getPacked(b.anchor->getOperand(1), weights);
  if (isStaged)
    stage = b.getScratch(mostTiles * tileRows * rowBytes);
  if (centering.hasWeightsZero())
    rowSums = b.getScratch(mostTiles * tileRows * wordBytes);

  Extent tiles = Extent::ceilDiv(rows, tileRows);
  Shape grid{weights.groups, Extent::ceilDiv(tiles, blockTiles)};
  int64_t panels = weights.getPanels();
  // The epilogue takes about as long as eight steps.
  int64_t tileCycles = (weights.getSteps() + 8) * tileRows * weights.vectors;
  b.parallelRuns(
      nn::product(grid) * panels, panels, blockTiles * tileCycles,
      [&](Expr block, Expr begin, Expr end) {
        nn::Indices at = b.delinearize(grid, block);
        Expr firstTile = at[1] * b.extent(blockTiles);
        Place place{at[0], firstTile * tileRows};
        if (isStaged)
          stageBlock(place);
        Expr count = b.extent(tiles) - firstTile;
        count = count.min(b.extent(blockTiles));

        b.repeat(begin, end, 1, [&](Expr number) {
          Value panel = advanceBytes(
              b, packed, (at[0] * panels + number) * weights.getPanelBytes());
          place.steps = advanceBytes(b, panel, weights.getSumBytes());
          for (int64_t v = 0; v < weights.vectors; ++v) {
            Columns &columns = place.columns.emplace_back(
                b, weights, number * weights.vectors + v);
            columns.first = columns.first + at[0] * weights.columns;
            place.starts.push_back(centering.getStart(
                columns, b.advance(panel, v * weights.lanes), depth));
          }
          b.repeat(b.index(0), count, 1,
                   [&](Expr tile) { emitTile(place, tile); });
        });
      });
}

static bool matchIntegerGemm(const KernelOps &kernel) {
  auto conv = dyn_cast<qnn::ConvOp>(kernel.anchor);
  if (conv ? !conv.getChannelsLast() : !isa<qnn::MatMulOp>(kernel.anchor))
    return false;
  Value weights = kernel.anchor->getOperand(1);
  return kernel.isConstant(weights) && nn::getStatic(nn::getShape(weights)) &&
         ElementMap::canVectorize(kernel);
}

static void emitIntegerGemm(KernelBuilder &b) {
  auto conv = dyn_cast<qnn::ConvOp>(b.anchor);
  auto type = cast<ShapedType>(b.anchor->getOperand(1).getType());
  ArrayRef<int64_t> shape = type.getShape();
  if (!conv) {
    IntegerGemm(b, {.columns = shape[1], .depth = shape[0], .isFilter = false},
                std::nullopt)
        .emit();
    return;
  }
  auto groups = static_cast<int64_t>(conv.getGroups());
  IntegerGemm(b,
              {.groups = groups,
               .columns = shape[0] / groups,
               .taps = type.getNumElements() / shape[0] / shape[1],
               .depth = shape[1]},
              conv.getWindow())
      .emit();
}

void cpu::addIntegerGemmEmitters(Emitters &emitters) {
  emitters.add({.name = "integer-gemm",
                .takes = mapsElements,
                .match = matchIntegerGemm,
                .emit = emitIntegerGemm});
}
