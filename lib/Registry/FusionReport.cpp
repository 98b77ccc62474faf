// Counts the fusions that fire, and reports on them if the module asks for it.

#include "tenon/Registry/FusionReport.h"

#include "mlir/IR/Builders.h"
#include "tenon/Dialect/Tenon/Tenon.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

using namespace tenon;

static void report(ModuleOp module, Location loc, const Twine &message) {
  if (!ReportFusionsMark(module.getContext()).isAttrPresent(module))
    return;
  std::string node = describeNode(loc);
  emitRemark(loc, (node.empty() ? node : node + ": ") + message);
}

void tenon::recordFusion(ModuleOp module, Location loc, StringRef name,
                         int64_t times) {
  report(module, loc, name + " fired");
  FusionCounts fusions(module.getContext());
  NamedAttrList counts(fusions.getAttr(module));
  if (auto before = dyn_cast_or_null<IntegerAttr>(counts.get(name)))
    times += before.getInt();
  counts.set(name, Builder(module).getI64IntegerAttr(times));
  fusions.setAttr(module, counts.getDictionary(module.getContext()));
}

void tenon::recordFusion(Operation *op, StringRef name, int64_t times) {
  auto module = dyn_cast<ModuleOp>(op);
  recordFusion(module ? module : op->getParentOfType<ModuleOp>(), op->getLoc(),
               name, times);
}

void tenon::reportNearMiss(Operation *op, StringRef name, const Twine &reason) {
  report(op->getParentOfType<ModuleOp>(), op->getLoc(),
         name + " nearly fired, but " + reason);
}
