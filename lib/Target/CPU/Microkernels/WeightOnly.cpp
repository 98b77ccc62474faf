// Float32 by quantized weights, which become floats in registers.
//
// Magic-number conversion: OR a field of a word into the mantissa of a power of
// two, and one subtraction both converts the field and takes off the zero
// point.

#include "../BlockWeights.h"
#include "../Microkernels.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t fractionBits = 23;
/// The rows that use one panel while it is in the cache.
constexpr int64_t blockRows = 64;

namespace {
class WeightOnlyMicrokernel final : public BlockMicrokernel {
public:
  WeightOnlyMicrokernel(KernelBuilder &b, const GemmProblem &p);
  Values multiply(const GemmTile &place, const TileOperands &operands,
                  const GemmRange &, Values sums) override;

private:
  Expr decode(Expr word, int64_t field, int64_t span, Expr zero);
  Values addStep(const Strip &strip, const Block &block, Expr step,
                 int64_t count, Values sums);
  Values addBlock(const Strip &strip, const Block &block, const Values &sums,
                  function_ref<Values(Values)> addSteps);
};
} // namespace

WeightOnlyMicrokernel::WeightOnlyMicrokernel(KernelBuilder &b,
                                             const GemmProblem &p)
    : BlockMicrokernel(b, p) {
  // The sums take half of the registers.
  int64_t most = b.target.registers / 4, tiles = blockRows / most;
  chooseTiles(most);
  // Converting the weights takes about as long as one more row.
  blocking = {.block = {.leastTiles = tiles, .mostTiles = tiles},
              .tileCycles =
                  (Extent::min(p.rows, tile.rows) + 1) * depth * panelVectors};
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
  Values words = loadWords(strip, step);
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
  Strip strip = getStrip(place, operands);
  int64_t steps = depth / fields;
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
