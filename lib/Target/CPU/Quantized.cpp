// Bytes in vectors, and zero points.

#include "Quantized.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/Target/CPU/RegisterTile.h"

using namespace tenon;
using namespace tenon::cpu;

Value cpu::advanceBytes(KernelBuilder &b, Value pointer,
                        const Expr::Operand &bytes) {
  return b.advance(pointer, bytes, b.getI8Type());
}

Expr cpu::extendUnsigned(KernelBuilder &b, Expr x, Type element) {
  if (getElementTypeOrSelf(x.getType()) == element)
    return x;
  auto vector = dyn_cast<VectorType>(x.getType());
  return b.wrap(
      b.create<arith::ExtUIOp>(vector ? vector.clone(element) : element, x));
}

Columns::Columns(KernelBuilder &b, const Interleaving &layout, Expr vector) {
  TileColumns one =
      getOverlappingColumns(b, vector * layout.lanes, 1, layout.columns);
  first = one.starts[0];
  mask = one.masks[0];
}

//===----------------------------------------------------------------------===//
// Zero points
//===----------------------------------------------------------------------===//

namespace {
/// The operands that `qnn.matmul` and `qnn.conv` have in common.
enum Operand : uint8_t { Input, Weights, InputZero, Bias, WeightsZero };
} // namespace

static bool isUnsigned(KernelBuilder &b, Operand operand) {
  return getElementTypeOrSelf(b.anchor->getOperand(operand))
      .isUnsignedInteger();
}

Centering::Centering(KernelBuilder &b, bool wantsSignedInput)
    : inputFlip(isUnsigned(b, Input) == wantsSignedInput ? 0x80 : 0),
      weightsFlip(isUnsigned(b, Weights) ? 0x80 : 0), b(b),
      wantsSignedInput(wantsSignedInput) {}

Expr Centering::widenInput(Expr x, Type element) const {
  return wantsSignedInput ? x.to(element) : extendUnsigned(b, x, element);
}

Expr Centering::load(Value parameter, const Columns &columns) const {
  if (nn::getShape(parameter).empty())
    return b.splat(b.load(parameter, {}));
  Type element = getElementTypeOrSelf(parameter);
  return b.loadVector(b.advance(b.getInput(parameter), columns.first, element),
                      columns.mask, element);
}

Expr Centering::loadInputZero() const {
  return b.load(b.anchor->getOperand(InputZero), {});
}

bool Centering::hasWeightsZero() const {
  return weightsFlip || b.anchor->getNumOperands() > WeightsZero;
}

Expr Centering::loadWeightsZero(const Columns &columns) const {
  Expr zero = b.anchor->getNumOperands() > WeightsZero
                  ? load(b.anchor->getOperand(WeightsZero), columns)
                  : b.constant(b.getVectorType(b.getI8Type()), 0);
  return zero.apply<arith::XOrIOp>(static_cast<int8_t>(weightsFlip))
      .to(b.getI32Type());
}

Expr Centering::getStart(const Columns &columns, Value sums,
                         int64_t depth) const {
  Type i32 = b.getI32Type();
  Expr centered = b.loadVector(sums, {}, i32);
  centered = centered - loadWeightsZero(columns) * static_cast<int32_t>(depth);
  Expr zero = b.splat(widenInput(
      loadInputZero().apply<arith::XOrIOp>(static_cast<int8_t>(inputFlip)),
      i32));
  Expr bias = load(b.anchor->getOperand(Bias), columns);
  return bias - centered * zero;
}
