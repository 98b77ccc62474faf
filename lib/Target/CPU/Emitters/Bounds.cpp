// How far each row reaches below 0 and above, for dynamic quantization.

#include "../Emitters.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::cpu;
using Values = KernelBuilder::Values;

/// As a signed integer, the bits of the largest positive float are the largest,
/// and as an unsigned one those of the most negative. NaN wins on its own side.
/// An integer maximum is one instruction, and that of floats with NaN is five.
static void emitBounds(KernelBuilder &b, qnn::BoundsOp op) {
  Shape shape = nn::getShape(op.getInput());
  Extent length = shape.pop_back_val();
  Type i32 = b.getI32Type(), bits = b.getVectorType(i32);
  b.parallel(nn::product(shape), Extent::ceilDiv(length, 8), [&](Expr row) {
    Value input = b.getInput(op.getInput());
    input = b.advance(input, row * b.extent(length));
    Values most = b.forVectors(
        length, {b.constant(bits, INT32_MIN), b.constant(bits, 0)},
        [&](Expr column, Value mask, Values sofar) {
          Expr x = b.loadVector(b.advance(input, column), mask, i32);
          return Values{sofar[0].apply<arith::MaxUIOp>(x), sofar[1].max(x)};
        });
    using vector::CombiningKind;
    for (auto [side, kind] : llvm::enumerate(
             std::array{CombiningKind::MAXUI, CombiningKind::MAXSI})) {
      Expr size =
          b.wrap(b.create<vector::ReductionOp>(kind, most[side])) & INT32_MAX;
      Value output = b.getOutput();
      b.storeScalar(b.advance(output, row * 2 + side), size);
    }
  });
}

static bool matchBounds(const KernelOps &kernel) {
  return isa<qnn::BoundsOp>(kernel.anchor);
}

void cpu::addBoundsEmitters(Emitters &emitters) {
  emitters.add(
      {.name = "bounds", .match = matchBounds, .emit = withAnchor(emitBounds)});
}
