// The passes that pin and place ops, which need the code generator's word on
// what a device can run.

#include "Passes.h"
#include "tenon/CodeGen/GPU.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Support/Origin.h"
#include "tenon/Support/Suggest.h"
#include "tenon/Transforms/Planning/Partition.h"

#include <set>

namespace tenon {
#define GEN_PASS_DEF_PINNODESPASS
#define GEN_PASS_DEF_PLACEOPSPASS
#define GEN_PASS_DEF_PLACEKERNELSPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

/// Whether an input or an output of the model is float64.
static bool isFloat64Model(ModuleOp module) {
  auto isWide = [](Type type) { return getElementTypeOrSelf(type).isF64(); };
  return llvm::any_of(module.getOps<func::FuncOp>(), [&](func::FuncOp graph) {
    return graph.isPublic() &&
           (llvm::any_of(graph.getArgumentTypes(), isWide) ||
            llvm::any_of(graph.getResultTypes(), isWide));
  });
}

/// Calls `step` with the rules for the accelerator `name`.
static LogicalResult
partition(ModuleOp module, StringRef name, bool fallback,
          LogicalResult (*step)(ModuleOp, const plan::PartitionRules &)) {
  std::optional<accel::Device> device = accel::findDevice(name);
  if (!device)
    return emitError(module.getLoc(), "'" + name + "' is not an accelerator");
  auto ask = [&](Operation *op) { return accel::findObstacle(*device, op); };
  auto askFloat64 = [&](Operation *op) {
    return accel::needsFloat64(*device, op);
  };
  plan::PartitionRules rules{name, ask, fallback};
  // Every CUDA device has float64.
  if (device == accel::Device::OpenCL && !isFloat64Model(module))
    rules.needsFloat64 = askFloat64;
  return step(module, rules);
}

namespace {
struct PinNodesPass : tenon::impl::PinNodesPassBase<PinNodesPass> {
  using Base::Base;

  LogicalResult pinAll(ModuleOp module) {
    if (Result<> known = plan::checkDevice(device); !known)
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

template <typename Base, auto Step>
struct PartitionPass : Base {
  using Base::Base;

  void getDependentDialects(DialectRegistry &registry) const override {
    accel::addDependentDialects(registry);
  }

  void runOnOperation() override {
    if (failed(partition(this->getOperation(), this->device, this->fallback,
                         Step)))
      this->signalPassFailure();
  }
};

struct PlaceOpsPass : PartitionPass<tenon::impl::PlaceOpsPassBase<PlaceOpsPass>,
                                    plan::placeOps> {
  using PartitionPass::PartitionPass;
};

struct PlaceKernelsPass
    : PartitionPass<tenon::impl::PlaceKernelsPassBase<PlaceKernelsPass>,
                    plan::placeKernels> {
  using PartitionPass::PartitionPass;
};
} // namespace
