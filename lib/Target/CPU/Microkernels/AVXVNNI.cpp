// Integer GEMMs with AVX-VNNI: four unsigned bytes by four signed ones, or two
// int16 by two.

#include "../HalfMicrokernel.h"
#include "../RoundingMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

/// The intrinsic is AVX-512's, and LLVM picks the VEX form by the features.
static Expr multiplyAdd(KernelBuilder &b, Expr sums, Expr inputs,
                        Expr weights) {
  return callIntrinsic(b, "llvm.x86.avx512.vpdpbusd.256",
                       {sums, asWords(b, inputs), asWords(b, weights)});
}

static Expr multiplyAddHalves(KernelBuilder &b, Expr sums, Expr inputs,
                              Expr weights) {
  return callIntrinsic(b, "llvm.x86.avx512.vpdpwssd.256",
                       {sums, asWords(b, inputs), asWords(b, weights)});
}

void cpu::addAVXVNNIMicrokernels(Microkernels &microkernels) {
  DotProduct instruction{.multiplyAdd = multiplyAdd};
  microkernels.push_back(
      describeIntegerMicrokernel("avxvnni", /*benefit=*/3, instruction));
  microkernels.push_back(
      describeRoundingMicrokernel("avxvnni", /*benefit=*/3, instruction));
  microkernels.push_back(describeHalfMicrokernel(
      "avxvnni", /*benefit=*/3, nn::Precision::Int16,
      {.factorBytes = 2, .multiplyAdd = multiplyAddHalves}));
}
