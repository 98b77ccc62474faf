// A declared tolerance waits in an attribute of the module for the next gate.

#include "tenon/Registry/Tolerance.h"

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/Tenon/Tenon.h"

using namespace tenon;

void tenon::declareTolerance(Operation *op, double share) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  share = std::max(takeTolerance(module), share);
  DeclaredTolerance(module.getContext())
      .setAttr(module, Builder(module).getF64FloatAttr(share));
}

double tenon::takeTolerance(ModuleOp module) {
  FloatAttr share = takeAttr<DeclaredTolerance>(module);
  return share ? share.getValueAsDouble() : 0;
}
