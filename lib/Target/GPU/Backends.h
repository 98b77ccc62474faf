// The last steps, from the `gpu` dialect to a driver's source text.

#ifndef TENON_LIB_TARGET_GPU_BACKENDS_H
#define TENON_LIB_TARGET_GPU_BACKENDS_H

#include "DeviceBuilder.h"

namespace tenon::accel {

/// Whether the printer knows `op`, and every type that it uses.
bool canPrintOpenCL(Operation *op);
std::string printOpenCL(gpu::GPUModuleOp module, bool usesFloat64);

/// Replaces the functions that a GPU has no instruction for with arithmetic.
/// Those that `isLibraryCall` still finds afterwards are not available.
void expandMath(DeviceBuilder &b, gpu::GPUFuncOp function);
bool isLibraryCall(Operation *op);

void addPTXTranslations(DialectRegistry &registry);
/// Lowers `module` to NVVM in place, and compiles it.
FailureOr<std::string> emitPTX(gpu::GPUModuleOp module);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_BACKENDS_H
