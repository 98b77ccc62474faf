// The order of the steps.

#include "tenon/CodeGen/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"
#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Registry.h"

using namespace tenon;

namespace tenon::codegen {
#define GEN_PASS_REGISTRATION
#include "tenon/CodeGen/Passes.h.inc"
} // namespace tenon::codegen

void codegen::registerPasses() { registerCodeGenPasses(); }

static void addOwnPasses(OpPassManager &manager, const Backend &backend) {
  if (backend.kernels)
    return backend.kernels->addPasses(manager);
  if (!backend.partitions)
    return;
  // No other executable has a `func.func`.
  if (backend.partitions->addPasses)
    backend.partitions->addPasses(manager.nest<exec::ExecutableOp>()
                                      .nest<ModuleOp>()
                                      .nest<func::FuncOp>());
  manager.addPass(codegen::createCompilePartitions());
}

void codegen::addSteps(OpPassManager &manager,
                       const SelectKernelsOptions &options,
                       const TargetName &target, const Registry &registry) {
  const Backend &cpu = registry.backends.find(plan::cpuDevice)->entry;
  manager.addPass(createSelectKernels(options));
  manager.addPass(createOutlineKernels());
  if (target.accelerator)
    addOwnPasses(manager, *target.accelerator);
  addOwnPasses(manager, cpu);
  manager.addPass(createPackWeights());
  manager.addPass(createEmitHostCode());
  cpu.kernels->addHostPasses(manager);
}
