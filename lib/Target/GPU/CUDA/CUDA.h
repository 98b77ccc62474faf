// The parts of the CUDA back end.

#ifndef TENON_LIB_TARGET_GPU_CUDA_CUDA_H
#define TENON_LIB_TARGET_GPU_CUDA_CUDA_H

#include "../Backend.h"

namespace tenon::accel {

/// Replaces the functions that a GPU has no instruction for with arithmetic.
/// Those that `isLibraryCall` still finds afterwards are not available.
void expandMath(DeviceBuilder &b, gpu::GPUFuncOp function);
bool isLibraryCall(Operation *op);

LogicalResult convertToNVVM(gpu::GPUModuleOp module);
/// Compiles what that gives to PTX, for sm_80 and later.
FailureOr<std::string> emitPTX(gpu::GPUModuleOp module);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_CUDA_CUDA_H
