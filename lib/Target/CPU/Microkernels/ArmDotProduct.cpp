// 8-bit GEMMs with Arm's `sdot`: four signed bytes by four signed ones.

#include "../RoundingMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

static Expr multiplyAdd(KernelBuilder &b, Expr sums, Expr inputs,
                        Expr weights) {
  return callIntrinsic(b, "llvm.aarch64.neon.sdot", {sums, weights, inputs});
}

void cpu::addArmDotProductMicrokernels(Microkernels &microkernels) {
  DotProduct instruction{.isInputSigned = true, .multiplyAdd = multiplyAdd};
  microkernels.push_back(
      describeIntegerMicrokernel("dotprod", /*benefit=*/1, instruction));
  microkernels.push_back(
      describeRoundingMicrokernel("dotprod", /*benefit=*/1, instruction));
}
