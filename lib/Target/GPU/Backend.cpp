// What a GPU can run, which emitter writes each kernel, and the writing.

#include "Backend.h"

#include "Emitters.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/IRMapping.h"
#include "tenon/Registry/FindEmitter.h"
#include "tenon/Support/Origin.h"
#include "tenon/Target/GPU/Backends.h"

using namespace tenon;
using namespace tenon::accel;

namespace tenon::accel {
#define GEN_PASS_REGISTRATION
#include "tenon/Target/GPU/Passes.h.inc"
} // namespace tenon::accel

void accel::registerPasses() { registerGPUPasses(); }

void accel::registerBackends(Registry &registry) {
  registry.backends.add(makeOpenCLBackend());
  registry.backends.add(makeCUDABackend());
#define TENON_EMITTERS(Name) add##Name##Emitters(registry.gpuEmitters);
#include "tenon/Target/GPU/Emitters.inc"
}

/// Placement emits code too, and no pass of its knows which dialects that
/// takes.
static OwningOpRef<gpu::GPUModuleOp> createModule(MLIRContext *context) {
  context
      ->loadDialect<arith::ArithDialect, cf::ControlFlowDialect,
                    exec::ExecDialect, gpu::GPUDialect, LLVM::LLVMDialect,
                    math::MathDialect, memref::MemRefDialect, NVVM::NVVMDialect,
                    scf::SCFDialect, ub::UBDialect, vector::VectorDialect>();
  return OpBuilder(context).create<gpu::GPUModuleOp>(UnknownLoc::get(context),
                                                     "kernels");
}

/// With no emitter, the code is the anchor's plain loops.
static exec::Launch emitKernel(gpu::GPUModuleOp module, StringRef name,
                               const KernelOps &ops, const GPUEmitter *emitter,
                               const Language &language) {
  DeviceBuilder b(module, name, ops);
  if (emitter)
    emitter->emit(b);
  else
    cast<nn::PlainLowering>(b.anchor).lower(b);
  gpu::GPUFuncOp function = b.finish();
  if (language.expand)
    language.expand(b, function);
  return b.getLaunch();
}

static const GPUEmitter *findEmitter(const KernelOps &ops,
                                     const Language &language) {
  return findEmitter(Registry::get(ops.anchor->getContext()).gpuEmitters, ops,
                     &language);
}

//===----------------------------------------------------------------------===//
// What a device can run
//===----------------------------------------------------------------------===//

/// The ops of a kernel, or a copy in `body` of an op that has none yet.
static KernelOps isolate(Operation *op, Block &body) {
  if (auto kernel = dyn_cast<plan::KernelOp>(op))
    return KernelOps(kernel);
  IRMapping arguments;
  SmallVector<bool> constants;
  for (Value operand : op->getOperands()) {
    arguments.map(operand, body.addArgument(operand.getType(), op->getLoc()));
    constants.push_back(nn::getConstant(operand) != nullptr);
  }
  body.push_back(op->clone(arguments));
  KernelOps ops({&body.back()}, /*prologue=*/0);
  ops.constants = constants;
  return ops;
}

/// An op of any dialect may emit any code, so only a trial can tell what it
/// needs.
static std::optional<std::string> findObstacle(const Language &language,
                                               const KernelOps &ops) {
  if (isa<nn::CustomOp>(ops.anchor))
    return "it is a custom op";
  if (!isa<nn::PlainLowering>(ops.anchor))
    return "it has no lowering";
  if (!ops.prologue.empty())
    return "it has a prologue";
  OwningOpRef<gpu::GPUModuleOp> trial = createModule(ops.anchor->getContext());
  exec::Launch launch = emitKernel(*trial, "trial", ops, nullptr, language);

  // A tuned kernel may take a few more extents than its plain loops.
  size_t words = 16;
  for (Attribute parameter : launch.parameters)
    words += isa<nn::ExtentsAttr>(parameter) ? 1 : language.addressWords;
  if (words > language.parameterWords)
    return "it has more inputs than a kernel can take";

  std::optional<std::string> obstacle;
  trial->getBody()->walk([&](Operation *op) {
    if (language.supports(op))
      return WalkResult::advance();
    obstacle = "the device has no " + op->getName().stripDialect().str();
    if (op->getNumResults() && isa<FloatType>(op->getResult(0).getType()))
      *obstacle += " for " + nn::getDTypeName(op->getResult(0).getType());
    return WalkResult::interrupt();
  });
  return obstacle;
}

bool accel::hasFloat64(gpu::GPUModuleOp module) {
  auto find = [](Operation *op) {
    return llvm::any_of(op->getResultTypes(), llvm::IsaPred<Float64Type>)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return module->walk(find).wasInterrupted();
}

bool accel::needsFloat64(const Language &language, Operation *op) {
  Block body;
  KernelOps ops = isolate(op, body);
  OwningOpRef<gpu::GPUModuleOp> trial = createModule(op->getContext());
  emitKernel(*trial, "trial", ops, ::findEmitter(ops, language), language);
  return hasFloat64(*trial);
}

//===----------------------------------------------------------------------===//
// The steps
//===----------------------------------------------------------------------===//

Backend accel::makeBackend(const Language &language, Backend::Kernels steps) {
  steps.select = [&](plan::KernelOp kernel, const Selection &selection) {
    const GPUEmitter *emitter =
        selection.tuned ? ::findEmitter(KernelOps(kernel), language) : nullptr;
    kernel.setEmitter(emitter ? emitter->name : plainEmitter.str());
    return success();
  };
  return {.name = language.device.str(),
          .findObstacle =
              [&](Operation *op) -> FailureOr<std::optional<std::string>> {
            Block body;
            return findObstacle(language, isolate(op, body));
          },
          .kernels = std::move(steps)};
}

LogicalResult accel::emitKernels(ModuleOp module, const Language &language) {
  if (failed(exec::getManifest(module)))
    return failure();
  exec::ExecutableOp executable = exec::findExecutable(module, language.device);
  if (!executable || executable.getCode())
    return emitError(module.getLoc(), "the module needs an executable @")
           << language.device << " with no code";
  OwningOpRef<gpu::GPUModuleOp> code = createModule(module.getContext());
  for (auto entry : executable.getOps<exec::EntryOp>()) {
    if (entry.getBody().empty())
      continue;
    KernelOps ops = entry.getKernelOps();
    if (std::optional<std::string> obstacle = findObstacle(language, ops))
      return emitNodeError(ops.anchor)
             << "it cannot run on " << language.device << ": " << *obstacle;
    Result<const GPUEmitter *> emitter =
        findSelected(Registry::get(module.getContext()).gpuEmitters,
                     entry.getEmitter(), ops);
    if (!emitter)
      return emitNodeError(ops.anchor) << emitter.message();
    entry.setLaunch(
        emitKernel(*code, entry.getSymName(), ops, *emitter, language));
  }
  codegen::mergeDuplicates(*code);
  if (!code->getBody()->empty())
    executable.getBody()->push_back(code.release());
  return success();
}

FailureOr<gpu::GPUModuleOp> accel::getCode(exec::ExecutableOp executable) {
  if (auto code = dyn_cast_or_null<gpu::GPUModuleOp>(executable.getCode()))
    return code;
  return executable.emitOpError("needs a gpu.module as its code");
}
