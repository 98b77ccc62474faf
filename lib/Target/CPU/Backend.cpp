// Registers the CPU's back end, and selects its kernels.

#include "tenon/Target/CPU/Backend.h"

#include "Emitters.h"
#include "FloatMicrokernel.h"
#include "Steps.h"
#include "Tuning.h"
#include "WeightValues.h"
#include "mlir/Pass/PassManager.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/FindEmitter.h"
#include "tenon/Support/Origin.h"

using namespace tenon;
using namespace tenon::cpu;

namespace tenon::cpu {
#define GEN_PASS_REGISTRATION
#include "tenon/Target/CPU/Passes.h.inc"
} // namespace tenon::cpu

void cpu::registerPasses() { registerCPUPasses(); }

FailureOr<const Target *> cpu::getTarget(ModuleOp module) {
  FailureOr<exec::TargetAttr> names = exec::getTarget(module);
  if (failed(names))
    return failure();
  Result<const Target *> target = findTarget(names->getCpu());
  if (!target)
    return emitError(module.getLoc(), target.message());
  return *target;
}

static LogicalResult selectEmitter(plan::KernelOp kernel,
                                   const Selection &selection) {
  Result<const Target *> target = findTarget(selection.cpu);
  if (!target)
    return emitError(kernel.getLoc(), target.message());
  KernelOps ops(kernel);
  bool wantsPlain =
      !selection.tuned || ops.anchor->hasAttr(plan::plainAttrName);
  const CPUEmitter *emitter =
      wantsPlain && hasPlainForm(ops)
          ? nullptr
          : findEmitter(Registry::get(kernel.getContext()).cpuEmitters, ops,
                        *target);
  if (!emitter && !hasPlainForm(ops))
    return emitNodeError(ops.anchor) << "no emitter takes its prologue";
  kernel.setEmitter(emitter ? emitter->name : plainEmitter.str());
  if (emitter && emitter->name == floatGemm) {
    chooseStorage(kernel, **target);
    choosePairing(kernel, **target);
  } else if (emitter && emitter->name == integerGemm) {
    checkPairBounds(kernel);
  }
  if (emitter && emitter->getGemm)
    kernel.setScheduleAttr(pickSchedule(ops, *emitter, **target, selection));
  return success();
}

static Result<std::string> findInstructionSet(StringRef name) {
  Result<const Target *> target = findTarget(name);
  if (!target)
    return target.failure();
  return (*target)->name.str();
}

void cpu::registerBackend(Registry &registry) {
  Backend::Kernels kernels{.select = selectEmitter,
                           .addPasses =
                               [](OpPassManager &manager) {
                                 manager.addPass(createEmitCPUKernels());
                               },
                           .addHostPasses =
                               [](OpPassManager &manager) {
                                 manager.addPass(createConvertToLLVM());
                               },
                           .serialize = emitMachineCode};
  registry.backends.add({.name = plan::cpuDevice.str(),
                         .kernels = std::move(kernels),
                         .findInstructionSet = findInstructionSet,
                         .streams = 1,
                         .extension = "s"});
#define TENON_EMITTERS(Name) add##Name##Emitters(registry.cpuEmitters);
#include "tenon/Target/CPU/Emitters.inc"
}
