// The step that chooses each kernel's emitter.

#include "Summary.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Support/Origin.h"

namespace tenon::codegen {
#define GEN_PASS_DEF_SELECTKERNELS
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

using namespace tenon;

/// Checks what the emitters rely on, for IR that no gate has seen.
static LogicalResult checkLowerable(func::FuncOp graph) {
  auto isKnown = [](Type type) {
    return nn::isTensor(type) && nn::hasKnownShape(type);
  };
  if (!llvm::all_of(graph.getArgumentTypes(), isKnown))
    return emitError(graph.getLoc(), "the shape of an input is not known");
  WalkResult result = graph.getBody().walk<WalkOrder::PreOrder>(
      [&](Operation *op) -> WalkResult {
        nn::ShapeContext shapes = nn::runShapeRule(op);
        if (!shapes.getStatus() ||
            !llvm::all_of(op->getResultTypes(), isKnown) ||
            !llvm::equal(shapes.getResults(), op->getResultTypes()))
          return emitNodeError(op) << "its shapes have not been inferred";
        auto kernel = dyn_cast<plan::KernelOp>(op);
        if (kernel && exec::findCall(kernel))
          return emitNodeError(op) << "it has been outlined already";
        // The regions of such an op hold scalar code, which its lowering emits.
        return isa<nn::PlainLowering>(op) ? WalkResult::skip()
                                          : WalkResult::advance();
      });
  return failure(result.wasInterrupted());
}

static LogicalResult select(plan::KernelOp kernel, const Backend &backend,
                            const Selection &selection) {
  Operation *anchor = kernel.getAnchor();
  if (kernel.getPartition().has_value() != backend.partitions.has_value())
    return emitNodeError(anchor)
           << backend.name << " takes "
           << (backend.partitions ? "only partitions" : "no partitions");
  if (!backend.kernels) {
    kernel.setEmitter(backend.name);
    return success();
  }
  if (isa<nn::CustomOp>(anchor) && backend.name == plan::cpuDevice)
    return success();
  if (!isa<nn::PlainLowering, nn::CustomOp>(anchor))
    return emitNodeError(anchor) << "it has no lowering";
  if (isa<nn::ScatterOp, nn::ArgsortOp>(anchor) &&
      !plan::KernelOps(kernel).epilogue.empty())
    return emitNodeError(anchor)
           << "it reads its own result, so it cannot have an epilogue";
  return backend.kernels->select(kernel, selection);
}

namespace {
struct SelectKernels : codegen::impl::SelectKernelsBase<SelectKernels> {
  using Base::Base;

  void getDependentDialects(DialectRegistry &dialects) const override {
    Base::getDependentDialects(dialects);
    Registry::addDependency(dialects);
  }

  void runOnOperation() override {
    if (failed(selectAll(getOperation())))
      signalPassFailure();
  }

  LogicalResult selectAll(ModuleOp module) {
    MLIRContext *context = module.getContext();
    const Registry &registry = Registry::get(context);
    Result<TargetName> parsed = parseTarget(target, registry);
    if (!parsed)
      return emitError(module.getLoc(), parsed.message());
    auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
    if (!main || !main.getBody().hasOneBlock())
      return emitError(module.getLoc(),
                       "the module needs a function @main of one block");
    for (auto graph : module.getOps<func::FuncOp>())
      if (failed(checkLowerable(graph)))
        return failure();

    const Backend &cpu = registry.backends.find(plan::cpuDevice)->entry;
    const Backend *accelerator = parsed->accelerator;
    Selection selection{parsed->cpu, tuned, *schedules, trial};
    for (plan::KernelOp kernel : codegen::getKernels(module)) {
      bool isOnCPU = kernel.getDevice() == plan::cpuDevice;
      if (!isOnCPU && (!accelerator || kernel.getDevice() != accelerator->name))
        return emitNodeError(kernel)
               << "it is on the device '" << kernel.getDevice()
               << "', which is not the target's";
      kernel.removeEmitterAttr();
      kernel.removeScheduleAttr();
      if (!kernel.getTransfer() &&
          failed(select(kernel, isOnCPU ? cpu : *accelerator, selection)))
        return failure();
    }
    module->setAttr(
        exec::targetAttrName,
        exec::TargetAttr::get(
            context, parsed->name, parsed->cpu,
            accelerator ? StringAttr::get(context, accelerator->name) : nullptr,
            tuned));
    return success();
  }
};
} // namespace
