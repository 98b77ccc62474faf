// The step that replaces the graphs with host code.

#include "HostEmitter.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "tenon/CodeGen/Passes.h"

namespace tenon::codegen {
#define GEN_PASS_DEF_EMITHOSTCODE
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

using namespace tenon;
using namespace tenon::codegen;

static void addMemory(exec::ManifestOp manifest, func::FuncOp main,
                      StringRef device, const WeightSegment &weights) {
  auto b = OpBuilder::atBlockEnd(manifest.getBody());
  auto arena = nn::ExtentsAttr::get(b.getContext(), Extent(0));
  for (auto op : main.getOps<plan::ArenaOp>())
    if (plan::getDevice(op) == device)
      arena = op.getBytes();
  exec::MemoryOp::create(
      b, manifest.getLoc(), device, arena,
      llvm::to_vector(llvm::make_second_range(weights.offsets)),
      b.getArrayAttr(llvm::to_vector(llvm::make_first_range(weights.offsets))));
}

static LogicalResult emitHostCode(ModuleOp module) {
  FailureOr<exec::TargetAttr> target = exec::getTarget(module);
  if (failed(target))
    return failure();
  FailureOr<exec::ManifestOp> manifest = exec::getManifest(module);
  if (failed(manifest))
    return failure();
  auto main = module.lookupSymbol<func::FuncOp>(nn::mainFunctionName);
  exec::ExecutableOp cpu = exec::findExecutable(module, plan::cpuDevice);
  auto code = dyn_cast_or_null<ModuleOp>(cpu ? cpu.getCode() : nullptr);
  if (!main || !code)
    return emitError(module.getLoc(), "the module needs a function @main, and "
                                      "the code of tenon-emit-cpu-kernels");

  HostEmitter emitter(main, code, *target);
  if (failed(emitter.run()))
    return failure();
  addMemory(*manifest, main, plan::cpuDevice, emitter.weights);
  if (StringAttr device = target->getDevice())
    addMemory(*manifest, main, device, emitter.deviceWeights);
  for (auto graph : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    graph.erase();
  return success();
}

namespace {
struct EmitHostCode : codegen::impl::EmitHostCodeBase<EmitHostCode> {
  void runOnOperation() override {
    if (failed(emitHostCode(getOperation())))
      signalPassFailure();
  }
};
} // namespace
