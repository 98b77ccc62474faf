// What a kernel needs of its emitter.

#include "tenon/Registry/FindEmitter.h"

#include "tenon/Dialect/Plan/Prologue.h"

using namespace tenon;

bool tenon::isOffered(const plan::KernelOps &kernel, EmitterAbilities takes) {
  auto hasElements = [](Type type) {
    return nn::product(nn::getShape(type)) != 0;
  };
  return (takes.epilogue || kernel.epilogue.empty()) &&
         llvm::all_of(kernel.prologue,
                      [&](Operation *op) {
                        return plan::isViewOp(op) ? takes.views : takes.chains;
                      }) &&
         llvm::all_of(kernel.anchor->getOperandTypes(), hasElements) &&
         llvm::all_of(kernel.anchor->getResultTypes(), hasElements);
}

bool tenon::hasPlainForm(const plan::KernelOps &kernel) {
  return isa<nn::PlainLowering>(kernel.anchor) &&
         llvm::all_of(kernel.prologue, plan::isViewOp);
}
