// An emitter that brings its own microkernel to the GEMM driver.

#include "tenon/MLIRPlugin.h"
#include "tenon/Target/CPU/ElementMap.h"
#include "tenon/Target/CPU/Gemm.h"

using namespace tenon;
using namespace tenon::cpu;

namespace {
/// Stages its rows as float64, which no built-in microkernel does to floats.
struct WideRows final : Microkernel {
  WideRows(KernelBuilder &b, const GemmProblem &p) : Microkernel(b, p) {
    tile = {.rows = 3, .vectors = 2};
    int64_t depth = p.depth.getConstantTerm(), width = 2 * b.target.lanes;
    if (p.canPack) {
      weights.start = b.getPacked(
          p.rhs, exec::Panels{p.groups.getConstantTerm(), p.taps, depth,
                              p.columns.getConstantTerm(), width, p.isConv});
      weights.panelElements = p.taps * depth * width;
    } else {
      weights.start = b.getInput(p.rhs);
    }
    if (p.canStage())
      staging = {.element = b.getF64Type(), .rowBytes = p.taps * depth * 8};
    blocking = {.block = {.bytes = 1 << 16, .mostTiles = 4},
                .slabMultiple = 1,
                .tileCycles = p.taps * depth * 6};
  }

  Values multiply(const GemmTile &, const TileOperands &operands,
                  const GemmRange &range, Values sums) override {
    Type element = staging ? staging->element : b.getF32Type();
    return b.forRange(b.index(0), range.count, 1, sums, [&](Expr k, Values to) {
      Value right =
          b.advance(operands.panel, k * b.extent(operands.panelStride));
      Expr *sum = to.begin();
      for (Value row : operands.rows) {
        Value at = b.advance(row, k * b.extent(operands.step), element);
        Expr x = b.splat(b.loadScalar(at, element).to(b.getF32Type()));
        for (auto [v, mask] : llvm::enumerate(operands.masks)) {
          Expr w = b.loadVector(b.advance(right, v * b.target.lanes), mask);
          *sum = b.fma(x, w, *sum);
          ++sum;
        }
      }
      return to;
    });
  }
};
} // namespace

static bool match(const plan::KernelOps &kernel) {
  auto conv = dyn_cast<nn::ConvOp>(kernel.anchor);
  if (conv ? !conv.getChannelsLast() || !kernel.isConstant(conv.getWeights())
           : !isa<nn::MatMulOp>(kernel.anchor))
    return false;
  return getElementTypeOrSelf(kernel.anchor->getResult(0)).isF32() &&
         GemmProblem(kernel).depth.isStatic() &&
         ElementMap::canVectorize(kernel);
}

TENON_MLIR_PLUGIN(plugin) {
  plugin.addEmitter({.name = "wide-gemm",
                     .takes = {.epilogue = true, .views = true},
                     .match = match,
                     .emit = [](KernelBuilder &b) {
                       GemmProblem problem(b);
                       WideRows microkernel(b, problem);
                       emitGemm(microkernel);
                     }});
}
