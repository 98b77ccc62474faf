// Integer GEMMs with AVX-512 VNNI: four unsigned bytes by four signed ones, or
// two int16 by two.

#include "../HalfMicrokernel.h"
#include "../RoundingMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

static Expr multiplyAdd(KernelBuilder &b, Expr sums, Expr inputs,
                        Expr weights) {
  return callIntrinsic(b, "llvm.x86.avx512.vpdpbusd.512",
                       {sums, asWords(b, inputs), asWords(b, weights)});
}

static Expr multiplyAddHalves(KernelBuilder &b, Expr sums, Expr inputs,
                              Expr weights) {
  return callIntrinsic(b, "llvm.x86.avx512.vpdpwssd.512",
                       {sums, asWords(b, inputs), asWords(b, weights)});
}

void cpu::addAVX512VNNIMicrokernels(Microkernels &microkernels) {
  DotProduct instruction{.multiplyAdd = multiplyAdd};
  microkernels.push_back(
      describeIntegerMicrokernel("avx512vnni", /*benefit=*/4, instruction));
  microkernels.push_back(
      describeRoundingMicrokernel("avx512vnni", /*benefit=*/4, instruction));
  microkernels.push_back(describeHalfMicrokernel(
      "avx512vnni", /*benefit=*/4, nn::Precision::Int16,
      {.factorBytes = 2, .multiplyAdd = multiplyAddHalves}));
}
