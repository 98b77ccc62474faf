// Pairs of bfloat16 with float32 sums: AVX-512's `vdpbf16ps` and Arm's `bfdot`.

#include "../HalfMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

static Expr call(KernelBuilder &b, StringRef name, Expr sums, Expr inputs,
                 Expr weights) {
  return b.wrap(
      b.create<LLVM::CallIntrinsicOp>(
           sums.getType(), b.getStringAttr(name),
           ValueRange{sums, asBFloat16(b, inputs), asBFloat16(b, weights)})
          .getResult(0));
}

static Expr addWithAVX512(KernelBuilder &b, Expr sums, Expr inputs,
                          Expr weights) {
  return call(b, "llvm.x86.avx512bf16.dpbf16ps.512", sums, inputs, weights);
}

static Expr addWithNeon(KernelBuilder &b, Expr sums, Expr inputs,
                        Expr weights) {
  return call(b, "llvm.aarch64.neon.bfdot", sums, inputs, weights);
}

void cpu::addBFloat16Microkernels(Microkernels &microkernels) {
  microkernels.push_back(describeHalfMicrokernel(
      "avx512bf16", /*benefit=*/0, nn::Precision::BFloat16,
      {.factorBytes = 2, .multiplyAdd = addWithAVX512}));
  microkernels.push_back(
      describeHalfMicrokernel("bf16", /*benefit=*/0, nn::Precision::BFloat16,
                              {.factorBytes = 2, .multiplyAdd = addWithNeon}));
}
