// Float32 by quantized weights, which become floats in registers.
//
// Each lane of a vector holds a 32-bit word of one column. Magic-number
// conversion: OR a field of it into the mantissa of a power of two, and one
// subtraction both converts the field and takes off the zero point.

#include "../Microkernels.h"
#include "../Quantized.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t wordBits = 32, fractionBits = 23;
/// One row's sums for this many vectors hide the latency of an FMA, as each
/// also needs two other instructions.
constexpr int64_t loneRowVectors = 4;
/// Several rows share each converted vector, and leave room for only two.
constexpr int64_t tallVectors = 2;
/// The rows that use one panel while it is in the cache.
constexpr int64_t blockRows = 64;
/// How far ahead a single row asks for weights, to cover the latency of memory.
constexpr int64_t prefetchBytes = 1024;

namespace {
class WeightOnlyMicrokernel final : public Microkernel {
public:
  WeightOnlyMicrokernel(KernelBuilder &b, const GemmProblem &p);
  Values multiply(const GemmTile &place, const TileOperands &operands,
                  const GemmRange &, Values sums) override;

private:
  /// The addresses of the rows of a tile, and the numbers of its vectors.
  struct Strip {
    SmallVector<Value> rows;
    Values vectors;
  };
  /// The scale and the zero point of each vector of a tile, in one block.
  struct Block {
    Values scales, zeros;
  };

  Interleaving getLayout(Value tensor, int64_t run) const;
  Value locate(Value tensor, int64_t run, Expr vector, Expr step);
  Block loadBlock(const Strip &strip, Expr block);
  Expr decode(Expr word, int64_t field, int64_t span, Expr zero);
  Values addStep(const Strip &strip, const Block &block, Expr step,
                 int64_t count, Values sums);
  Values addBlock(const Strip &strip, const Block &block, const Values &sums,
                  function_ref<Values(Values)> addSteps);

  qnn::BlockMatMulOp op;
  int64_t bits, fields, depth;
};
} // namespace

WeightOnlyMicrokernel::WeightOnlyMicrokernel(KernelBuilder &b,
                                             const GemmProblem &p)
    : Microkernel(b, p), op(cast<qnn::BlockMatMulOp>(b.anchor)),
      bits(static_cast<int64_t>(op.getBits())), fields(wordBits / bits),
      depth(p.depth.getConstantTerm()) {
  // The sums take half of the registers. Tiles are equal, so that the last
  // repeats few rows.
  int64_t most = b.target.registers / 2 / tallVectors,
          height = std::min(p.rows.getStatic().value_or(blockRows), blockRows);
  tile = {llvm::divideCeilSigned(height, llvm::divideCeilSigned(height, most)),
          tallVectors};
  loneRowTile = {1, loneRowVectors};
  panelVectors = loneRowVectors;
  weights.edge = GemmWeights::Edge::Overlap;

  // Converting the weights takes about as long as one more row.
  int64_t tiles = blockRows / most;
  blocking = {.block = {.leastTiles = tiles, .mostTiles = tiles},
              .tileCycles =
                  (Extent::min(p.rows, tile.rows) + 1) * depth * panelVectors};
}

/// Each vector is a panel of its own, so that tiles of any width can read it.
Interleaving WeightOnlyMicrokernel::getLayout(Value tensor, int64_t run) const {
  auto type = cast<ShapedType>(tensor.getType());
  return {.columns = type.getDimSize(0),
          .depth = type.getDimSize(1),
          .lanes = b.target.lanes,
          .run = run,
          .elementBytes = nn::getElementBytes(type.getElementType())};
}

Value WeightOnlyMicrokernel::locate(Value tensor, int64_t run, Expr vector,
                                    Expr step) {
  Interleaving layout = getLayout(tensor, run);
  Value packed = b.getPacked(tensor, layout);
  return advanceBytes(
      b, packed, (vector * layout.getSteps() + step) * layout.getStepBytes());
}

WeightOnlyMicrokernel::Block
WeightOnlyMicrokernel::loadBlock(const Strip &strip, Expr block) {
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
  for (Expr vector : strip.vectors) {
    loaded.scales.push_back(load(op.getScales(), vector));
    loaded.zeros.push_back(load(op.getZeros(), vector));
  }
  return loaded;
}

/// One field of each lane, less `zero`. The fields within `span` bits share a
/// shift, and each has a power of two of its own.
Expr WeightOnlyMicrokernel::decode(Expr word, int64_t field, int64_t span,
                                   Expr zero) {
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
Values WeightOnlyMicrokernel::addStep(const Strip &strip, const Block &block,
                                      Expr step, int64_t count, Values sums) {
  bool isTall = strip.rows.size() > 1;
  Values words;
  for (Expr vector : strip.vectors) {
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
    for (Value row : strip.rows) {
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
Values WeightOnlyMicrokernel::addBlock(const Strip &strip, const Block &block,
                                       const Values &sums,
                                       function_ref<Values(Values)> addSteps) {
  if (strip.rows.size() > 1)
    return addSteps(sums);
  Values parts = addSteps(Values(sums.size(), sums[0].like(0)));
  for (auto [part, scale, sum] : llvm::zip(parts, block.scales, sums))
    part = b.fma(part, scale, sum);
  return parts;
}

Values WeightOnlyMicrokernel::multiply(const GemmTile &place,
                                       const TileOperands &operands,
                                       const GemmRange &, Values sums) {
  Interleaving layout = getLayout(op.getScales(), 1);
  Strip strip{operands.rows};
  // Each row keeps a pointer of its own. LLVM would reach them all from the
  // first, by offsets that are too large for AArch64's loads.
  for (Value &row : llvm::drop_begin(strip.rows))
    row =
        b.create<LLVM::InlineAsmOp>(
             TypeRange{row.getType()}, ValueRange{row},
             ArrayRef<NamedAttribute>{{"asm_string", b.getStringAttr("")},
                                      {"constraints", b.getStringAttr("=r,0")}})
            .getRes();
  // A vector past the end repeats the last.
  for (size_t v = 0; v < place.columns.starts.size(); ++v)
    strip.vectors.push_back(
        (place.firstVector + v).min(layout.getPanels() - 1));

  int64_t blocks = layout.depth, steps = depth / fields;
  int64_t blockSteps =
      blocks == 1 ? steps : static_cast<int64_t>(op.getBlockSize()) / fields;
  // One row sums each block apart, and so adds one term for it.
  int64_t blockTerms = strip.rows.size() > 1 ? blockSteps * fields : 1;
  sums = nn::sumSteps(
      b, {b.index(0), b.index(blocks), blocks, blockTerms}, sums,
      [&](Expr i, const Values &sofar) {
        Block block = loadBlock(strip, i);
        Expr begin = i * blockSteps, end = (begin + blockSteps).min(steps);
        return addBlock(strip, block, sofar, [&](const Values &initial) {
          return nn::sumSteps(b, {begin, end, blockSteps, fields}, initial,
                              [&](Expr step, Values carried) {
                                return addStep(strip, block, step, fields,
                                               std::move(carried));
                              });
        });
      });
  if (depth % fields) {
    Block block = loadBlock(strip, b.index(blocks - 1));
    sums = addBlock(strip, block, sums, [&](Values initial) {
      return addStep(strip, block, b.index(steps), depth % fields,
                     std::move(initial));
    });
  }
  return sums;
}

void cpu::addWeightOnlyMicrokernels(Microkernels &microkernels) {
  microkernels.push_back({.emitter = weightOnlyGemm,
                          .create = createMicrokernel<WeightOnlyMicrokernel>});
}
