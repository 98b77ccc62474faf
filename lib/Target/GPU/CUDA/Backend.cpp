// The CUDA back end.

#include "CUDA.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/PassManager.h"

namespace tenon::accel {
#define GEN_PASS_DEF_EMITCUDAKERNELS
#define GEN_PASS_DEF_CONVERTTONVVM
#include "tenon/Target/GPU/Passes.h.inc"
} // namespace tenon::accel

using namespace tenon;
using namespace tenon::accel;

/// A kernel may have 4096 bytes of parameters.
static constexpr Language language{.device = "cuda",
                                   .parameterWords = 512,
                                   .addressWords = 1,
                                   .hasTensorCores = true,
                                   .expand = expandMath,
                                   .supports = [](Operation *op) {
                                     return isKernelOp(op) &&
                                            !isLibraryCall(op);
                                   }};

namespace {
struct EmitCUDAKernels : accel::impl::EmitCUDAKernelsBase<EmitCUDAKernels> {
  void runOnOperation() override {
    if (failed(emitKernels(getOperation(), language)))
      signalPassFailure();
  }
};

struct ConvertToNVVM : accel::impl::ConvertToNVVMBase<ConvertToNVVM> {
  void getDependentDialects(DialectRegistry &dialects) const override {
    dialects.insert<cf::ControlFlowDialect, NVVM::NVVMDialect, ub::UBDialect>();
  }

  void runOnOperation() override {
    exec::ExecutableOp executable =
        exec::findExecutable(getOperation(), language.device);
    if (!executable) {
      emitError(getOperation().getLoc(), "the module has no executable @cuda");
      return signalPassFailure();
    }
    if (!executable.getCode())
      return;
    FailureOr<gpu::GPUModuleOp> code = getCode(executable);
    if (failed(code) || failed(convertToNVVM(*code)))
      signalPassFailure();
  }
};
} // namespace

static FailureOr<std::string> serialize(exec::ExecutableOp executable,
                                        CodeForm) {
  FailureOr<gpu::GPUModuleOp> code = getCode(executable);
  if (failed(code))
    return failure();
  return emitPTX(*code);
}

Backend accel::makeCUDABackend() {
  auto addPasses = [](OpPassManager &manager) {
    manager.addPass(createEmitCUDAKernels());
    manager.addPass(createConvertToNVVM());
  };
  Backend backend =
      makeBackend(language, {.addPasses = addPasses, .serialize = serialize});
  backend.extension = "ptx";
  return backend;
}
