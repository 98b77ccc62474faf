// What a kernel needs of its emitter.

#include "tenon/Registry/FindEmitter.h"

#include "tenon/Dialect/Plan/Prologue.h"

using namespace tenon;

std::optional<EmitterAbilities>
tenon::findNeeds(const plan::KernelOps &kernel) {
  auto isEmpty = [](Type type) { return nn::product(nn::getShape(type)) == 0; };
  if (llvm::any_of(kernel.anchor->getOperandTypes(), isEmpty) ||
      llvm::any_of(kernel.anchor->getResultTypes(), isEmpty))
    return std::nullopt;
  return EmitterAbilities{
      .epilogue = !kernel.epilogue.empty(),
      .views = llvm::any_of(kernel.prologue, plan::isViewOp),
      .chains = !llvm::all_of(kernel.prologue, plan::isViewOp)};
}

bool tenon::hasPlainForm(const plan::KernelOps &kernel) {
  return isa<nn::PlainLowering>(kernel.anchor) &&
         llvm::all_of(kernel.prologue, plan::isViewOp);
}
