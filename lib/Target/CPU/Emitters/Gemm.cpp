// Which matmuls and convolutions the GEMM driver takes. Each emitter runs it
// with the best of its microkernels.

#include "../Emitters.h"
#include "../Microkernels.h"
#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::cpu;

/// Whether a panel of filters that are no constant fits in scratch memory.
static bool hasShortFilters(nn::ConvOp conv) {
  constexpr int64_t mostElements = 1 << 16;
  Shape shape = nn::getShape(conv.getWeights());
  return nn::getStatic(shape) &&
         nn::product(ArrayRef(shape).drop_front()).isAtMost(mostElements);
}

static bool matchFloats(const KernelOps &kernel) {
  auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
  if (conv ? !conv.getChannelsLast() : !isa<nn::MatMulOp>(kernel.anchor))
    return false;
  Value weights = kernel.anchor->getOperand(1);
  Type element = getElementTypeOrSelf(weights);
  if (conv ? !element.isF32() ||
                 !(kernel.isConstant(weights) || hasShortFilters(conv))
           : element.getIntOrFloatBitWidth() < 32)
    return false;
  if (llvm::all_of(kernel.prologue, plan::isViewOp))
    return ElementMap::canVectorize(kernel) &&
           (!llvm::is_contained(kernel.prologue, weights.getDefiningOp()) ||
            plan::getView(weights).hasWholeRows() ||
            nn::hasShortDepth(weights));
  // The parts of a concatenation of channels take turns as the left side.
  auto concat = dyn_cast<nn::ConcatOp>(kernel.prologue.back());
  return concat && conv && plan::isPointwise(conv) &&
         !plan::isDepthwise(conv) &&
         concat.getAxisAttr().getInt() + 1 == concat.getType().getRank() &&
         hasOnlyFloats(kernel) && computesFloats(kernel);
}

static bool matchIntegers(const KernelOps &kernel) {
  auto conv = dyn_cast<qnn::ConvOp>(kernel.anchor);
  if (conv ? !conv.getChannelsLast() : !isa<qnn::MatMulOp>(kernel.anchor))
    return false;
  Value weights = kernel.anchor->getOperand(1);
  return kernel.isConstant(weights) && nn::getStatic(nn::getShape(weights)) &&
         ElementMap::canVectorize(kernel);
}

static bool matchWeightOnly(const KernelOps &kernel) {
  auto op = dyn_cast<qnn::BlockMatMulOp>(kernel.anchor);
  if (!op || !nn::getShape(op.getInput()).back().isStatic() ||
      !llvm::all_of(op->getOperands().drop_front(), [&](Value operand) {
        return kernel.isConstant(operand) &&
               nn::getStatic(nn::getShape(operand));
      }))
    return false;
  // No 32-bit word may have fields of two blocks.
  return (nn::getShape(op.getScales())[1] == 1 ||
          op.getBlockSize() % (32 / op.getBits()) == 0) &&
         ElementMap::canVectorize(kernel);
}

static GemmShape getGemm(const KernelOps &kernel) {
  GemmProblem p(kernel);
  // Tuning files count a pointwise convolution with groups as a window.
  bool isWindow = p.window || (p.isConv && p.groups != 1);
  return {isWindow    ? "window"
          : p.canPack ? "packed"
                      : "matmul",
          p.rows, p.columns, p.depth * p.taps};
}

static auto runDriver(StringRef emitter) {
  return [emitter](KernelBuilder &b) {
    GemmProblem problem(b);
    emitGemm(*findMicrokernel(emitter, b, b.target)->create(b, problem));
  };
}

void cpu::addGemmEmitters(Emitters &emitters) {
  emitters.add({.name = floatGemm.str(),
                .takes = {.epilogue = true, .views = true, .chains = true},
                .match = matchFloats,
                .emit = runDriver(floatGemm),
                .getGemm = getGemm});
  emitters.add({.name = integerGemm.str(),
                .takes = mapsElements,
                .match = matchIntegers,
                .emit = runDriver(integerGemm)});
  emitters.add({.name = weightOnlyGemm.str(),
                .takes = mapsElements,
                .match = matchWeightOnly,
                .emit = runDriver(weightOnlyGemm)});
}
