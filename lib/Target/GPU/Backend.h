// What the GPU back ends share.

#ifndef TENON_LIB_TARGET_GPU_BACKEND_H
#define TENON_LIB_TARGET_GPU_BACKEND_H

#include "mlir/Pass/Pass.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Target/GPU/DeviceBuilder.h"

namespace tenon::accel {

#define GEN_PASS_DECL
#include "tenon/Target/GPU/Passes.h.inc"

/// A back end that claims what `language` can express, and selects among the
/// GPU emitters. `language` must outlive it.
Backend makeBackend(const Language &language, Backend::Kernels steps);
Backend makeOpenCLBackend();
Backend makeCUDABackend();

/// Writes the entries of the language's executable into a `gpu.module`.
LogicalResult emitKernels(ModuleOp module, const Language &language);

/// Fails with an error unless the executable's code is such a module.
FailureOr<gpu::GPUModuleOp> getCode(exec::ExecutableOp executable);

/// Whether `op` and its types are among those that kernels may hold.
bool isKernelOp(Operation *op);

bool hasFloat64(gpu::GPUModuleOp module);
/// Whether even the tuned code of `op`, which has no obstacle, uses float64.
bool needsFloat64(const Language &language, Operation *op);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_BACKEND_H
