// The OpenCL back end.

#include "OpenCL.h"
#include "mlir/Pass/PassManager.h"

namespace tenon::accel {
#define GEN_PASS_DEF_EMITOPENCLKERNELS
#include "tenon/Target/GPU/Passes.h.inc"
} // namespace tenon::accel

using namespace tenon;
using namespace tenon::accel;

/// OpenCL promises 1024 bytes of parameters. An address is a buffer and an
/// offset into it.
static constexpr Language language{.device = "opencl",
                                   .parameterWords = 128,
                                   .addressWords = 2,
                                   .supports = isKernelOp};

namespace {
struct EmitOpenCLKernels
    : accel::impl::EmitOpenCLKernelsBase<EmitOpenCLKernels> {
  void runOnOperation() override {
    if (failed(emitKernels(getOperation(), language)))
      signalPassFailure();
  }
};
} // namespace

static FailureOr<std::string> serialize(exec::ExecutableOp executable,
                                        CodeForm) {
  FailureOr<gpu::GPUModuleOp> code = getCode(executable);
  if (failed(code))
    return failure();
  WalkResult checked = code->getBody()->walk([](Operation *op) -> WalkResult {
    if (isKernelOp(op))
      return WalkResult::advance();
    return op->emitOpError("cannot be printed as OpenCL C");
  });
  if (checked.wasInterrupted())
    return failure();
  return printOpenCL(*code, hasFloat64(*code));
}

Backend accel::makeOpenCLBackend() {
  auto addPasses = [](OpPassManager &manager) {
    manager.addPass(createEmitOpenCLKernels());
  };
  Backend backend =
      makeBackend(language, {.addPasses = addPasses, .serialize = serialize});
  backend.needsFloat64 = [](Operation *op) {
    return needsFloat64(language, op);
  };
  backend.extension = "cl";
  return backend;
}
