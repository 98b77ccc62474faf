// Finds the products that tensor cores compute exactly.

#include "Emitters.h"

#include <cmath>

using namespace tenon;

static bool areHalves(ArrayRef<char> floats) {
  for (size_t i = 0; i < floats.size(); i += sizeof(float)) {
    float x = 0;
    std::memcpy(&x, &floats[i], sizeof x);
    // float16 has 13 bits fewer, and its least number is 2^-24.
    float steps = x * 0x1p24f;
    if (!(std::abs(x) <= 65504) || std::bit_cast<uint32_t>(x) % (1 << 13) ||
        steps != std::floor(steps))
      return false;
  }
  return true;
}

/// Whether each element of a float32 tensor is known to be a float16 number.
/// A graph computes in float32, so this is all that marks a float16 model.
static bool holdsHalves(Value tensor) {
  while (true) {
    Operation *op = tensor.getDefiningOp();
    if (auto argument = dyn_cast<BlockArgument>(tensor)) {
      auto user =
          dyn_cast_or_null<plan::KernelOp>(argument.getOwner()->getParentOp());
      if (!user)
        return false;
      tensor = user.getInputs()[argument.getArgNumber()];
    } else if (auto maker = dyn_cast<plan::KernelOp>(op)) {
      tensor = maker.getBody()->getTerminator()->getOperand(
          cast<OpResult>(tensor).getResultNumber());
    } else if (isa<nn::ReshapeOp, nn::TransposeOp, nn::SliceOp, nn::BroadcastOp,
                   nn::GatherOp>(op)) {
      tensor = op->getOperand(0);
    } else if (auto constant = dyn_cast<nn::ConstantOp>(op)) {
      return areHalves(nn::getBytes(constant.getValue()));
    } else {
      return isa<nn::CastOp>(op) &&
             getElementTypeOrSelf(op->getOperand(0)).isF16();
    }
  }
}

bool accel::multipliesHalves(const KernelOps &kernel) {
  return llvm::all_of(kernel.anchor->getOperands().take_front(2), holdsHalves);
}
