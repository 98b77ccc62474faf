// The pass that has each of the CPU's entries written.

#include "Steps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/FindEmitter.h"
#include "tenon/Support/Origin.h"
#include "tenon/Target/CPU/KernelBuilder.h"

namespace tenon::cpu {
#define GEN_PASS_DEF_EMITCPUKERNELS
#include "tenon/Target/CPU/Passes.h.inc"
} // namespace tenon::cpu

using namespace tenon;
using namespace tenon::cpu;

namespace {
/// The distinct functions so far.
class Functions {
public:
  /// Gives an earlier function with the same code, or else keeps this one.
  LLVM::LLVMFuncOp findOrAdd(LLVM::LLVMFuncOp function) {
    using Equivalence = OperationEquivalence;
    llvm::hash_code hash(0);
    function.getBody().walk([&](Operation *op) {
      hash = llvm::hash_combine(
          hash, Equivalence::computeHash(op, Equivalence::ignoreHashValue,
                                         Equivalence::ignoreHashValue,
                                         Equivalence::IgnoreLocations));
    });
    for (LLVM::LLVMFuncOp earlier : byHash[hash])
      if (Equivalence::isRegionEquivalentTo(&earlier.getBody(),
                                            &function.getBody(),
                                            Equivalence::IgnoreLocations))
        return earlier;
    return byHash[hash].emplace_back(function);
  }

private:
  DenseMap<llvm::hash_code, SmallVector<LLVM::LLVMFuncOp, 1>> byHash;
};
} // namespace

static LogicalResult emitKernel(exec::EntryOp entry, ModuleOp code,
                                const Target &target, Functions &functions) {
  plan::KernelOps ops = entry.getKernelOps();
  Result<const CPUEmitter *> emitter = findSelected(
      Registry::get(entry.getContext()).cpuEmitters, entry.getEmitter(), ops);
  if (!emitter)
    return emitNodeError(ops.anchor) << emitter.message();
  if (*emitter && (*emitter)->getGemm && !entry.getSchedule())
    return emitNodeError(ops.anchor) << "its emitter needs a schedule";

  KernelBuilder b(code, entry, target);
  if (*emitter)
    (*emitter)->emit(b);
  else
    cast<nn::PlainLowering>(b.anchor).lower(b);
  LLVM::LLVMFuncOp function = b.finish();
  expandFloatMath(b, function, b.getVectorType());
  codegen::mergeDuplicates(function);
  entry.setLaunch(b.getLaunch());
  if (LLVM::LLVMFuncOp same = functions.findOrAdd(function); same != function) {
    entry.setFunction(same.getName());
    function.erase();
  }
  return success();
}

static LogicalResult emitKernels(ModuleOp module) {
  FailureOr<const Target *> target = getTarget(module);
  if (failed(target) || failed(exec::getManifest(module)))
    return failure();
  exec::ExecutableOp executable = exec::findExecutable(module, plan::cpuDevice);
  if (!executable || executable.getCode())
    return emitError(module.getLoc(),
                     "the module needs an executable @cpu with no code");
  auto b = OpBuilder::atBlockEnd(executable.getBody());
  auto code = ModuleOp::create(b, executable.getLoc());
  Functions functions;
  for (auto entry : executable.getOps<exec::EntryOp>())
    if (!entry.getBody().empty() &&
        failed(emitKernel(entry, code, **target, functions)))
      return failure();
  return success();
}

namespace {
struct EmitCPUKernels : cpu::impl::EmitCPUKernelsBase<EmitCPUKernels> {
  void runOnOperation() override {
    if (failed(emitKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
