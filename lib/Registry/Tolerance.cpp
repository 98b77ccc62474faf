// A declared tolerance waits in an attribute of the module for the next gate.

#include "tenon/Registry/Tolerance.h"

#include "mlir/IR/Builders.h"

using namespace tenon;

static constexpr StringLiteral toleranceAttrName = "tenon.tolerance";

void tenon::declareTolerance(Operation *op, double share) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  share = std::max(takeTolerance(module), share);
  module->setAttr(toleranceAttrName, Builder(module).getF64FloatAttr(share));
}

double tenon::takeTolerance(ModuleOp module) {
  auto share =
      dyn_cast_or_null<FloatAttr>(module->removeAttr(toleranceAttrName));
  return share ? share.getValueAsDouble() : 0;
}
