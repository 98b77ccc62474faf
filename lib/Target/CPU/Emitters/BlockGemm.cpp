// Products of floats and quantized weights, which become floats in registers.
//
// Each lane of a vector of codes is a word of one column. A field of it that is
// put into the fraction of a power of two is that power plus the code, so one
// subtraction both converts it and takes off the zero point.

#include "../Emitters.h"
#include "../Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Dialect/NN/LongSum.h"
#include "tenon/Target/CPU/ElementMap.h"

#include <cmath>

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t wordBits = 32, fractionBits = 23;
/// One row's sums for this many vectors hide the latency of an FMA, as each
/// also needs two other instructions.
constexpr int64_t panelVectors = 4;
/// Several rows share each converted vector, and leave room for only two.
constexpr int64_t tallVectors = 2;
/// The rows that use one panel while it is in the cache.
constexpr int64_t blockRows = 64;
/// How far ahead a single row asks for codes, to cover the latency of memory.
constexpr int64_t prefetchBytes = 1024;

namespace {
class BlockGemm {
public:
  BlockGemm(KernelBuilder &b, qnn::BlockMatMulOp op);
  void emit();

private:
  /// The addresses of the rows of a tile, and the numbers of its vectors.
  struct Tile {
    SmallVector<Value> rows;
    Values vectors;
  };
  /// The scale and the zero point of each vector of a tile, in one block.
  struct Block {
    Values scales, zeros;
  };

  Interleaving getLayout(Value tensor, int64_t run) const;
  Value locate(Value tensor, int64_t run, Expr vector, Expr step);
  Block loadBlock(const Tile &tile, Expr block);
  Expr decode(Expr word, int64_t field, int64_t span, Expr zero);
  Values addStep(const Tile &tile, const Block &block, Expr step, int64_t count,
                 Values sums);
  Values addBlock(const Tile &tile, const Block &block, const Values &sums,
                  function_ref<Values(Values)> addSteps);
  void emitTile(const Values &rows, Expr firstVector, int64_t vectors);

  KernelBuilder &b;
  qnn::BlockMatMulOp op;
  ElementMap map;
  int64_t bits, fields, depth;
};
} // namespace

BlockGemm::BlockGemm(KernelBuilder &b, qnn::BlockMatMulOp op)
    : b(b), op(op), map(b), bits(static_cast<int64_t>(op.getBits())),
      fields(wordBits / bits),
      depth(op.getInput().getType().getShape().back()) {}

/// Each vector is a panel of its own, so that tiles of any width can read it.
Interleaving BlockGemm::getLayout(Value tensor, int64_t run) const {
  auto type = cast<ShapedType>(tensor.getType());
  return {.columns = type.getDimSize(0),
          .depth = type.getDimSize(1),
          .lanes = b.target.lanes,
          .run = run,
          .elementBytes = nn::getElementBytes(type.getElementType())};
}

Value BlockGemm::locate(Value tensor, int64_t run, Expr vector, Expr step) {
  Interleaving layout = getLayout(tensor, run);
  Value packed = b.getPacked(tensor, layout);
  return advanceBytes(
      b, packed, (vector * layout.getSteps() + step) * layout.getStepBytes());
}

BlockGemm::Block BlockGemm::loadBlock(const Tile &tile, Expr block) {
  auto load = [&](Value tensor, Expr vector) {
    Type type = getElementTypeOrSelf(tensor);
    Expr x = nn::getShape(tensor).empty()
                 ? b.splat(b.load(tensor, {}))
                 : b.loadVector(locate(tensor, 1, vector, block), {}, type);
    return type.isF32()
               ? x
               : extendUnsigned(b, x, b.getI32Type()).to(b.getF32Type());
  };
  Block loaded;
  for (Expr vector : tile.vectors) {
    loaded.scales.push_back(load(op.getScales(), vector));
    loaded.zeros.push_back(load(op.getZeros(), vector));
  }
  return loaded;
}

/// One field of each lane, less `zero`. The fields within `span` bits share a
/// shift, and each has a power of two of its own.
Expr BlockGemm::decode(Expr word, int64_t field, int64_t span, Expr zero) {
  int64_t place = field * bits % span;
  float power = std::ldexp(1.0F, static_cast<int>(fractionBits - place));
  Expr code = word.apply<arith::ShRUIOp>(field * bits - place) &
              (((1 << bits) - 1) << place);
  Expr sum = b.wrap(b.create<arith::BitcastOp>(
      zero.getType(), code | std::bit_cast<int32_t>(power)));
  // Only a whole zero point can be added to the power with no rounding.
  return getElementTypeOrSelf(op.getZeros()).isF32() ? sum - power - zero
                                                     : sum - (zero + power);
}

/// Adds the products with the first `count` fields of one word of each column.
Values BlockGemm::addStep(const Tile &tile, const Block &block, Expr step,
                          int64_t count, Values sums) {
  bool isTall = tile.rows.size() > 1;
  Values words;
  for (Expr vector : tile.vectors) {
    Value at = locate(op.getCodes(), wordBits / 8, vector, step);
    words.push_back(b.loadVector(at, {}, b.getI32Type()));
    b.prefetch(advanceBytes(b, at, prefetchBytes), /*soon=*/true);
  }
  for (int64_t field = 0; field < count; ++field) {
    Values weights;
    for (auto [word, scale, zero] : llvm::zip(words, block.scales, block.zeros))
      weights.push_back(isTall ? decode(word, field, bits, zero) * scale
                               : decode(word, field, wordBits / 2, zero));
    Expr *sum = sums.begin();
    for (Value row : tile.rows) {
      Expr x = b.splat(b.loadScalar(b.advance(row, step * fields + field)));
      for (Expr weight : weights) {
        *sum = b.fma(x, weight, *sum);
        ++sum;
      }
    }
  }
  return sums;
}

/// Several rows scale each weight. One row scales the sums of a block.
Values BlockGemm::addBlock(const Tile &tile, const Block &block,
                           const Values &sums,
                           function_ref<Values(Values)> addSteps) {
  if (tile.rows.size() > 1)
    return addSteps(sums);
  Values parts = addSteps(Values(sums.size(), sums[0].like(0)));
  for (auto [part, scale, sum] : llvm::zip(parts, block.scales, sums))
    part = b.fma(part, scale, sum);
  return parts;
}

void BlockGemm::emitTile(const Values &rows, Expr firstVector,
                         int64_t vectors) {
  // Rows and vectors past the end repeat the last, and store the same values.
  Interleaving layout = getLayout(op.getScales(), 1);
  Tile tile;
  Value input = b.getInput(op.getInput());
  for (Expr row : rows)
    tile.rows.push_back(b.advance(input, row * depth));
  for (int64_t v = 0; v < vectors; ++v)
    tile.vectors.push_back((firstVector + v).min(layout.getPanels() - 1));

  int64_t blocks = layout.depth, steps = depth / fields;
  int64_t blockSteps =
      blocks == 1 ? steps : static_cast<int64_t>(op.getBlockSize()) / fields;
  Values sums(rows.size() * vectors, b.constant(b.getVectorType(), 0));
  // One row sums each block apart, and so adds one term for it.
  int64_t blockTerms = rows.size() > 1 ? blockSteps * fields : 1;
  sums = nn::sumSteps(
      b, {b.index(0), b.index(blocks), blocks, blockTerms}, sums,
      [&](Expr i, const Values &sofar) {
        Block block = loadBlock(tile, i);
        Expr begin = i * blockSteps, end = (begin + blockSteps).min(steps);
        return addBlock(tile, block, sofar, [&](const Values &initial) {
          return nn::sumSteps(b, {begin, end, blockSteps, fields}, initial,
                              [&](Expr step, Values carried) {
                                return addStep(tile, block, step, fields,
                                               std::move(carried));
                              });
        });
      });
  if (depth % fields) {
    Block block = loadBlock(tile, b.index(blocks - 1));
    sums = addBlock(tile, block, sums, [&](Values initial) {
      return addStep(tile, block, b.index(steps), depth % fields,
                     std::move(initial));
    });
  }

  Expr *sum = sums.begin();
  for (Expr row : rows) {
    ElementMap::Row addresses = map.getRow(row);
    for (Expr vector : tile.vectors) {
      Columns columns(b, layout, vector);
      map.emit(addresses, columns.first, columns.mask, *sum++);
    }
  }
}

void BlockGemm::emit() {
  Extent rows = map.getRows();
  // The sums take half of the registers. Tiles are equal, so that the last
  // repeats few rows.
  int64_t most = b.target.registers / 2 / tallVectors,
          height = std::min(rows.getStatic().value_or(blockRows), blockRows);
  int64_t tileRows =
      llvm::divideCeilSigned(height, llvm::divideCeilSigned(height, most));
  int64_t vectors = getLayout(op.getScales(), 1).getPanels();
  Shape grid{Extent::ceilDiv(rows, blockRows),
             llvm::divideCeilSigned(vectors, panelVectors)};
  Extent cycles = (Extent::min(rows, blockRows) + 1) * depth * panelVectors;
  b.parallel(nn::product(grid), cycles, [&](Expr unit) {
    nn::Indices at = b.delinearize(grid, unit);
    Expr first = at[1] * panelVectors, count = b.extent(rows);
    auto emitRow = [&] { emitTile({b.index(0)}, first, panelVectors); };
    auto emitRows = [&] {
      Expr begin = at[0] * blockRows, end = (begin + blockRows).min(count);
      Expr last = (first + panelVectors).min(vectors);
      b.repeat(begin, end, tileRows, [&](Expr row) {
        Values tile;
        for (int64_t i = 0; i < tileRows; ++i) {
          Expr position = row + i;
          tile.push_back(position.min(count - 1));
        }
        b.repeat(first, last, tallVectors,
                 [&](Expr v) { emitTile(tile, v, tallVectors); });
      });
    };
    if (!rows.isStatic())
      b.when(count.equals(1), emitRow, emitRows);
    else if (rows == 1)
      emitRow();
    else
      emitRows();
  });
}

static bool matchBlockGemm(const KernelOps &kernel) {
  auto op = dyn_cast<qnn::BlockMatMulOp>(kernel.anchor);
  if (!op || !nn::getShape(op.getInput()).back().isStatic() ||
      !llvm::all_of(op->getOperands().drop_front(), [&](Value operand) {
        return kernel.isConstant(operand) &&
               nn::getStatic(nn::getShape(operand));
      }))
    return false;
  // No word may have fields of two blocks.
  return (nn::getShape(op.getScales())[1] == 1 ||
          op.getBlockSize() % (wordBits / op.getBits()) == 0) &&
         ElementMap::canVectorize(kernel);
}

static void emitBlockGemm(KernelBuilder &b, qnn::BlockMatMulOp op) {
  BlockGemm(b, op).emit();
}

void cpu::addBlockGemmEmitters(Emitters &emitters) {
  emitters.add({.name = "weight-only-gemm",
                .takes = mapsElements,
                .match = matchBlockGemm,
                .emit = withAnchor(emitBlockGemm)});
}
