// 8-bit GEMMs on values widened to 16 bits, whose products cannot saturate as
// those of `pmaddubsw` do.

#include "../IntegerMicrokernel.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace tenon;
using namespace tenon::cpu;

/// LLVM finds any machine's widening multiplication in this.
static Expr addPortably(KernelBuilder &b, Expr sums, Expr inputs,
                        Expr weights) {
  Expr wide = inputs.to(b.getI32Type());
  Value products = wide * weights.to(b.getI32Type());
  auto everyOther = [&](int64_t first) {
    SmallVector<int64_t> lanes;
    for (int64_t lane = 0; lane < b.target.lanes; ++lane)
      lanes.push_back(first + 2 * lane);
    return b.wrap(b.create<vector::ShuffleOp>(products, products, lanes));
  };
  Expr even = everyOther(0);
  return sums + (even + everyOther(1));
}

static Expr addWithAVX(KernelBuilder &b, Expr sums, Expr inputs, Expr weights) {
  return sums + multiplyHalfWords(b, inputs, weights);
}

void cpu::addWideningMicrokernels(Microkernels &microkernels) {
  microkernels.push_back(describeIntegerMicrokernel(
      "", /*benefit=*/0,
      {.factorBytes = 2, .temporaries = 1, .multiplyAdd = addPortably}));
  microkernels.push_back(describeIntegerMicrokernel(
      "avx2", /*benefit=*/1,
      {.factorBytes = 2, .temporaries = 1, .multiplyAdd = addWithAVX}));
}
