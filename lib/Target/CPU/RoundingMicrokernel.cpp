// Weights of 4 or 8 bits, by an input that staging rounds to int8.
//
// A block's products are summed as integers. Its zero point is then taken off
// through the sum of the row's block, and both scales are applied. A staged row
// is its int8 values, and then the scale and the sum of each block. The low and
// high fields of a word's bytes are unpacked apart, so for 4 bits each eight
// values are staged as the even ones and then the odd.

#include "RoundingMicrokernel.h"

#include "BlockWeights.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t wordBytes = wordBits / 8, nibbleBits = 4;
/// Each int16 lane sums half of these products, each at most 15 * 127.
constexpr int64_t chunkLength = 32;

namespace {
class RoundingMicrokernel final : public BlockMicrokernel {
public:
  RoundingMicrokernel(KernelBuilder &b, const GemmProblem &p,
                      std::optional<DotProduct> dot,
                      std::optional<PairProduct> pairs);

  Values multiply(const GemmTile &place, const TileOperands &operands,
                  const GemmRange &, Values sums) override;
  void stageRow(Value row, Value note, CopyRow copy) override;

private:
  Value getNotes(Value row, Expr block) {
    return b.advance(advanceBytes(b, row, blocks * size), block * 2);
  }
  Expr asBytes(Expr words);
  /// Calls `add` with the number of each sum of the tile, and its factors, for
  /// the chunk at `first`. Of 8 bits, it takes `nibble` alone if that is set.
  void forProducts(const Strip &strip, Expr first,
                   std::optional<int64_t> nibble,
                   function_ref<void(size_t, Expr, Expr)> add);
  Expr keepOrder(Expr sum, Value &previous);
  Values addChunk(const Strip &strip, Expr first, Values sums);

  /// One of the two is set.
  std::optional<DotProduct> dot;
  std::optional<PairProduct> pairs;
  /// That of a block.
  int64_t size, chunk;
  /// Whether 8-bit weights are made signed, by inverting their top bits.
  bool flips;
  Value floats;
};
} // namespace

RoundingMicrokernel::RoundingMicrokernel(KernelBuilder &b, const GemmProblem &p,
                                         std::optional<DotProduct> dot,
                                         std::optional<PairProduct> pairs)
    : BlockMicrokernel(b, p), dot(dot), pairs(pairs),
      size(static_cast<int64_t>(op.getBlockSize())),
      chunk(std::min(size, chunkLength)),
      flips(bits == 8 && dot && dot->isInputSigned),
      floats(b.getScratch(blocks * size * floatBytes)) {
  // The integer sums take half of the registers. The float sums change only
  // once for each block, so they may live on the stack.
  chooseTiles(b.target.registers / 4);
  staging = {.element = b.getI8Type(),
             .rowBytes = blocks * (size + 2 * floatBytes)};
  // A vector of products and its share of the rest take about a cycle.
  blocking = {.block = {.bytes = b.target.cacheBytes / 4,
                        .leastTiles = 2,
                        .mostTiles = 32},
              .tileCycles = (Extent::min(p.rows, tile.rows) + 1) *
                            (depth / wordBytes + 1) * panelVectors};
}

void RoundingMicrokernel::stageRow(Value row, Value, CopyRow copy) {
  Type real = b.getF32Type();
  copy(floats, real, std::identity());
  b.repeat(b.index(depth), b.index(blocks * size), 1, [&](Expr k) {
    b.storeScalar(b.advance(floats, k), b.constant(real, 0));
  });
  auto integers = VectorType::get(chunk, b.getI32Type());
  auto reduce = [&](vector::CombiningKind kind, Expr x) {
    return b.wrap(b.create<vector::ReductionOp>(kind, x));
  };
  b.repeat(b.index(0), b.index(blocks), 1, [&](Expr block) {
    auto foldChunks = [&](function_ref<Expr(Expr, Expr, Expr)> step) {
      Expr first = block * size;
      return b.forRange(
          first, first + size, chunk, b.constant(integers, 0),
          [&](Expr k, const Values &sofar) {
            Value at = b.advance(floats, k);
            return Values{step(k, b.loadElements(at, chunk, real), sofar[0])};
          })[0];
    };
    // The bits of magnitudes are in their order, with NaN above all.
    Expr largest = foldChunks([&](Expr, Expr x, Expr most) {
      return most.max(b.wrap(b.create<arith::BitcastOp>(integers, x)) &
                      INT32_MAX);
    });
    auto [scale, factor] =
        qnn::BlockMatMulOp::scaleInput(b.wrap(b.create<arith::BitcastOp>(
            real, reduce(vector::CombiningKind::MAXSI, largest))));
    Expr total = foldChunks([&](Expr k, Expr x, Expr sofar) {
      Expr factors = b.wrap(b.create<vector::BroadcastOp>(x.getType(), factor));
      Expr values = b.wrap(b.create<arith::FPToSIOp>(
          integers, qnn::BlockMatMulOp::roundInput(x, factors)));
      Expr bytes = values.to(b.getI8Type());
      if (bits == nibbleBits)
        bytes = b.shuffle(bytes, bytes, chunk, [](int64_t i) {
          return i / 8 * 8 + i % 4 * 2 + i % 8 / 4;
        });
      b.storeElements(advanceBytes(b, row, k), bytes);
      return sofar + values;
    });
    Value notes = getNotes(row, block);
    b.storeScalar(notes, scale);
    b.storeScalar(b.advance(notes, 1),
                  reduce(vector::CombiningKind::ADD, total).to(real));
  });
}

Expr RoundingMicrokernel::asBytes(Expr words) {
  return b.wrap(b.create<LLVM::BitcastOp>(
      VectorType::get(b.target.lanes * wordBytes, b.getI8Type()),
      Value(words)));
}

void RoundingMicrokernel::forProducts(
    const Strip &strip, Expr first, std::optional<int64_t> nibble,
    function_ref<void(size_t, Expr, Expr)> add) {
  constexpr int32_t lowNibbles = 0x0f0f0f0f, topBits = ~0x7f7f7f7f;
  Expr firstStep = first / fields;
  Values words;
  for (int64_t k = 0; k < chunk; k += wordBytes) {
    if (k % fields == 0)
      words = loadWords(strip, firstStep + k / fields);
    std::optional<int64_t> part =
        bits == nibbleBits ? k % fields / wordBytes : nibble;
    Values codes;
    for (Expr word : words)
      codes.push_back(asBytes(
          part ? word.apply<arith::ShRUIOp>(*part * nibbleBits) & lowNibbles
               : word.apply<arith::XOrIOp>(flips ? topBits : 0)));
    size_t sum = 0;
    for (Value row : strip.rows) {
      Expr inputs = asBytes(b.splat(
          b.loadScalar(advanceBytes(b, row, first + k), b.getI32Type())));
      for (Expr vector : codes)
        add(sum++, vector, inputs);
    }
  }
}

/// LLVM would reorder the sums into a tree, or one column after another, and
/// either spills. So each is made to follow the one before.
Expr RoundingMicrokernel::keepOrder(Expr sum, Value &previous) {
  if (!b.target.has("avx2"))
    return sum;
  sum = previous ? b.hide(sum, previous) : b.hide(sum);
  previous = sum;
  return sum;
}

Values RoundingMicrokernel::addChunk(const Strip &strip, Expr first,
                                     Values sums) {
  Value previous;
  if (dot)
    forProducts(
        strip, first, std::nullopt, [&](size_t i, Expr codes, Expr inputs) {
          sums[i] =
              keepOrder(dot->multiplyAdd(b, sums[i], codes, inputs), previous);
        });
  // Pairs of whole bytes could saturate, so 8 bits go as two nibbles.
  for (int64_t nibble = 0; pairs && nibble < bits / nibbleBits; ++nibble) {
    Values narrow(sums.size());
    forProducts(strip, first, nibble, [&](size_t i, Expr codes, Expr inputs) {
      Expr product = pairs->multiply(b, codes, inputs);
      narrow[i] =
          keepOrder(Value(narrow[i]) ? narrow[i] + product : product, previous);
    });
    for (auto [sum, part] : llvm::zip_equal(sums, narrow))
      sum = sum + pairs->widen(b, part, 1 << nibble * nibbleBits);
  }
  return sums;
}

Values RoundingMicrokernel::multiply(const GemmTile &place,
                                     const TileOperands &operands,
                                     const GemmRange &, Values sums) {
  Strip strip = getStrip(place, operands);
  auto addBlock = [&](Expr i, Values sofar) {
    Expr first = i * size;
    Values dots(sofar.size(), b.constant(b.getVectorType(b.getI32Type()), 0));
    dots = size == chunk
               ? addChunk(strip, first, dots)
               : b.forRange(first, first + size, chunk, dots,
                            [&](Expr k, Values carried) {
                              return addChunk(strip, k, std::move(carried));
                            });
    Block block = loadBlock(strip, i);
    size_t at = 0;
    for (Value row : strip.rows) {
      Value notes = getNotes(row, i);
      Expr scale = b.splat(b.loadScalar(notes)),
           total = b.splat(b.loadScalar(b.advance(notes, 1)));
      for (auto [own, zero] : llvm::zip_equal(block.scales, block.zeros)) {
        Expr centered = b.fma(flips ? -(zero - 128) : -zero, total,
                              dots[at].to(b.getF32Type()));
        sofar[at] = b.fma(centered * scale, own, sofar[at]);
        ++at;
      }
    }
    return sofar;
  };
  return nn::sumSteps(b, {b.index(0), b.index(blocks), blocks}, sums, addBlock);
}

static MicrokernelEntry describe(StringRef features, int benefit,
                                 std::optional<DotProduct> dot,
                                 std::optional<PairProduct> pairs) {
  return {.emitter = weightOnlyGemm,
          .features = features,
          // The one for floats, which suits any kernel, has the benefit 0.
          .benefit = benefit + 1,
          .suits =
              [](const GemmProblem &p, const Target &) {
                return cast<qnn::BlockMatMulOp>(p.anchor).getRoundsInput();
              },
          .create =
              [=](KernelBuilder &b, const GemmProblem &problem) {
                return std::make_unique<RoundingMicrokernel>(b, problem, dot,
                                                             pairs);
              }};
}

MicrokernelEntry cpu::describeRoundingMicrokernel(StringRef features,
                                                  int benefit,
                                                  DotProduct instruction) {
  return describe(features, benefit, instruction, std::nullopt);
}

MicrokernelEntry cpu::describeRoundingMicrokernel(StringRef features,
                                                  int benefit,
                                                  PairProduct instructions) {
  return describe(features, benefit, std::nullopt, instructions);
}
