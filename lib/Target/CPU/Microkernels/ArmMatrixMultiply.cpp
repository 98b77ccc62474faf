// 8-bit GEMMs with Arm's `smmla`, which multiplies two rows of eight signed
// bytes by two such columns.

#include "../IntegerMicrokernel.h"
#include "../Quantized.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

constexpr int64_t run = 8, squareBytes = 2 * run;

/// Turns the vectors of two rows into two squares of 2 by 2, or back.
static void exchangeHalves(KernelBuilder &b, Expr &first, Expr &second) {
  auto take = [&](int64_t half) {
    return b.shuffle(first, second, 4,
                     [&](int64_t i) { return i / 2 * 4 + half * 2 + i % 2; });
  };
  Expr low = take(0);
  second = take(1);
  first = low;
}

static Values multiplySquares(KernelBuilder &b, const Interleaving &layout,
                              const TileOperands &operands, Values sums) {
  auto vectors = static_cast<size_t>(layout.vectors);
  size_t count = sums.size();
  // An odd last row is multiplied twice.
  SmallVector<Value> rows = operands.rows;
  if (rows.size() % 2) {
    rows.push_back(Value(rows.back()));
    sums.append(Values(ArrayRef(sums).take_back(vectors)));
  }
  auto exchangeAll = [&] {
    for (size_t i = 0; i < sums.size(); ++i)
      if (i / vectors % 2 == 0)
        exchangeHalves(b, sums[i], sums[i + vectors]);
  };
  auto addStep = [&](Expr k, Values sofar) {
    for (size_t row = 0; row < rows.size(); row += 2) {
      auto load = [&](Value from) {
        return b.loadElements(advanceBytes(b, from, k * run), run,
                              b.getI8Type());
      };
      Expr upper = load(rows[row]),
           inputs = b.shuffle(upper, load(rows[row + 1]), squareBytes,
                              std::identity());
      for (size_t square = 0; square < 2 * vectors; ++square) {
        Value at =
            advanceBytes(b, operands.panel,
                         k * layout.getStepBytes() + square * squareBytes);
        Expr &sum = sofar[(row + square % 2) * vectors + square / 2];
        sum = callIntrinsic(
            b, "llvm.aarch64.neon.smmla",
            {sum, inputs, b.loadElements(at, squareBytes, b.getI8Type())});
      }
    }
    return sofar;
  };
  exchangeAll();
  sums = b.forRange(b.index(0), b.index(layout.getSteps()), 1, sums, addStep);
  exchangeAll();
  sums.truncate(count);
  return sums;
}

void cpu::addArmMatrixMultiplyMicrokernels(Microkernels &microkernels) {
  // A step holds twice as many weights as one of `sdot`.
  microkernels.push_back(
      describeIntegerMicrokernel("i8mm", /*benefit=*/2,
                                 {.isInputSigned = true,
                                  .temporaries = 4,
                                  .stepBytes = run,
                                  .multiplyTile = multiplySquares}));
}
