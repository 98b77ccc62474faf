// The pass that pins source nodes to devices.

#include "Passes.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"

#include <set>

namespace tenon {
#define GEN_PASS_DEF_PINNODESPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

namespace {
struct PinNodesPass : tenon::impl::PinNodesPassBase<PinNodesPass> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    dialects.insert<plan::PlanDialect>();
    Registry::addDependency(dialects);
  }

  LogicalResult pinAll(ModuleOp module) {
    if (auto known = findBackend(device, Registry::get(&getContext())); !known)
      return emitError(module.getLoc(), known.message());
    std::set<StringRef> names;
    module.walk([&](Operation *op) {
      for (const Origin &origin : getOrigins(op->getLoc()))
        names.insert(origin.name);
    });
    auto wanted = llvm::map_to_vector(*nodes, decodeOption);
    for (const std::string &name : wanted)
      if (!names.contains(name))
        return emitError(module.getLoc())
               << "cannot place '" << name
               << "', as no node of that name computes anything"
               << suggest(name,
                          std::vector<std::string>(names.begin(), names.end()));
    plan::pin(module, llvm::to_vector_of<StringRef>(wanted), device);
    return success();
  }

  void runOnOperation() override {
    if (failed(pinAll(getOperation())))
      signalPassFailure();
  }
};
} // namespace
