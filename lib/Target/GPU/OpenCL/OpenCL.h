// Prints kernels as OpenCL C 1.2.

#ifndef TENON_LIB_TARGET_GPU_OPENCL_OPENCL_H
#define TENON_LIB_TARGET_GPU_OPENCL_OPENCL_H

#include "../Backend.h"

namespace tenon::accel {

/// Each op must pass `isKernelOp`.
std::string printOpenCL(gpu::GPUModuleOp module, bool usesFloat64);

} // namespace tenon::accel

#endif // TENON_LIB_TARGET_GPU_OPENCL_OPENCL_H
