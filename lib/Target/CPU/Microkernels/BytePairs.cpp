// 8-bit products with sums of pairs in 16 bits, for weights that cannot
// saturate `pmaddubsw`: those of 4 bits, and those whose pairs are bounded.

#include "../Quantized.h"
#include "../RoundingMicrokernel.h"

using namespace tenon;
using namespace tenon::cpu;

static Expr addNeighbours(KernelBuilder &b, Expr x) {
  int64_t count = cast<VectorType>(x.getType()).getNumElements() / 2;
  Expr even = b.shuffle(x, x, count, [](int64_t i) { return 2 * i; });
  return even + b.shuffle(x, x, count, [](int64_t i) { return 2 * i + 1; });
}

static Expr multiplyPortably(KernelBuilder &b, Expr codes, Expr inputs) {
  Expr wide = extendUnsigned(b, codes, b.getI16Type());
  return addNeighbours(b, wide * inputs.to(b.getI16Type()));
}

static Expr widenPortably(KernelBuilder &b, Expr sums, int64_t factor) {
  return addNeighbours(b, sums.to(b.getI32Type()) * factor);
}

static Expr multiplyWithAVX(KernelBuilder &b, Expr codes, Expr inputs) {
  StringRef name = b.target.lanes == 16 ? "llvm.x86.avx512.pmaddubs.w.512"
                                        : "llvm.x86.avx2.pmadd.ub.sw";
  return b.wrap(b.create<LLVM::CallIntrinsicOp>(
                     VectorType::get(2 * b.target.lanes, b.getI16Type()),
                     b.getStringAttr(name), ValueRange{codes, inputs})
                    .getResult(0));
}

static Expr widenWithAVX(KernelBuilder &b, Expr sums, int64_t factor) {
  return multiplyHalfWords(b, sums, sums.like(factor));
}

static Expr addBounded(KernelBuilder &b, Expr sums, Expr inputs, Expr weights) {
  return sums + widenWithAVX(b, multiplyWithAVX(b, inputs, weights), 1);
}

void cpu::addBytePairsMicrokernels(Microkernels &microkernels) {
  microkernels.push_back(describeIntegerMicrokernel(
      "avx2", /*benefit=*/2, {.temporaries = 2, .multiplyAdd = addBounded}));
  microkernels.back().suits = [](const GemmProblem &p, const Target &) {
    return p.anchor->hasAttr(plan::boundedAttrName);
  };
  microkernels.push_back(describeRoundingMicrokernel(
      "", /*benefit=*/0, PairProduct{multiplyPortably, widenPortably}));
  microkernels.push_back(describeRoundingMicrokernel(
      "avx2", /*benefit=*/1, PairProduct{multiplyWithAVX, widenWithAVX}));
}
