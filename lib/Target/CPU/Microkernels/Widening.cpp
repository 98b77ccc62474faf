// GEMMs on int16. Those of 8 bits widen their values, whose products then
// cannot saturate as those of `pmaddubsw` do.

#include "../HalfMicrokernel.h"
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
  auto add = [&](StringRef features, int benefit, auto multiplyAdd) {
    DotProduct instruction{
        .factorBytes = 2, .temporaries = 1, .multiplyAdd = multiplyAdd};
    microkernels.push_back(
        describeIntegerMicrokernel(features, benefit, instruction));
    microkernels.push_back(describeHalfMicrokernel(
        features, benefit, nn::Precision::Int16, instruction));
  };
  add("", /*benefit=*/0, addPortably);
  add("avx2", /*benefit=*/1, addWithAVX);
}
