// The part of the CUDA driver API that the runtime calls, declared here so that
// building needs no toolkit. A test holds each line against NVIDIA's cuda.h.

#ifndef TENON_LIB_RUNTIME_CUDA_API_H
#define TENON_LIB_RUNTIME_CUDA_API_H

#include <cstddef>
#include <cstdint>

namespace tenon::cuda {

/// Any object of the driver.
using Handle = void *;
/// An address on the device.
using Address = uint64_t;
/// What every function returns; 0 is success.
using Code = int32_t;

/// CUDA_KERNEL_NODE_PARAMS_v1. Version 2 would need CUDA 12.
struct KernelNode {
  Handle function;
  unsigned grid[3], block[3], sharedBytes;
  void **parameters, **extra;
};

// Each has the name of a function, the ending of the version of it that
// libcuda exports for these parameters, and the parameters.
// clang-format off
#define TENON_CUDA_FUNCTIONS(X)                                                \
  X(cuGetErrorString, , Code, const char **)                                   \
  X(cuInit, , unsigned)                                                        \
  X(cuDeviceGetCount, , int *)                                                 \
  X(cuDeviceGet, , int *, int)                                                 \
  X(cuDeviceGetName, , char *, int, int)                                       \
  X(cuDeviceGetAttribute, , int *, int, int)                                   \
  X(cuDevicePrimaryCtxRetain, , Handle *, int)                                 \
  X(cuDevicePrimaryCtxRelease, _v2, int)                                       \
  X(cuCtxPushCurrent, _v2, Handle)                                             \
  X(cuCtxPopCurrent, _v2, Handle *)                                            \
  X(cuModuleLoadDataEx, , Handle *, const void *, unsigned, int *, void **)    \
  X(cuModuleUnload, , Handle)                                                  \
  X(cuModuleGetFunction, , Handle *, Handle, const char *)                     \
  X(cuFuncGetAttribute, , int *, int, Handle)                                  \
  X(cuMemGetInfo, _v2, size_t *, size_t *)                                     \
  X(cuMemAlloc, _v2, Address *, size_t)                                        \
  X(cuMemFree, _v2, Address)                                                   \
  X(cuMemcpyHtoDAsync, _v2, Address, const void *, size_t, Handle)             \
  X(cuMemcpyDtoHAsync, _v2, void *, Address, size_t, Handle)                   \
  X(cuMemcpyDtoDAsync, _v2, Address, Address, size_t, Handle)                  \
  X(cuStreamCreate, , Handle *, unsigned)                                      \
  X(cuStreamDestroy, _v2, Handle)                                              \
  X(cuStreamSynchronize, , Handle)                                             \
  X(cuStreamWaitEvent, , Handle, Handle, unsigned)                             \
  X(cuEventCreate, , Handle *, unsigned)                                       \
  X(cuEventDestroy, _v2, Handle)                                               \
  X(cuEventRecord, , Handle, Handle)                                           \
  X(cuLaunchKernel, , Handle, unsigned, unsigned, unsigned, unsigned,          \
    unsigned, unsigned, unsigned, Handle, void **, void **)                    \
  X(cuGraphCreate, , Handle *, unsigned)                                       \
  X(cuGraphAddKernelNode, , Handle *, Handle, const Handle *, size_t,          \
    const KernelNode *)                                                        \
  X(cuGraphInstantiateWithFlags, , Handle *, Handle, uint64_t)                 \
  X(cuGraphLaunch, , Handle, Handle)                                           \
  X(cuGraphDestroy, , Handle)                                                  \
  X(cuGraphExecDestroy, , Handle)

// Each has a name here, its name in cuda.h, and its value.
#define TENON_CUDA_CONSTANTS(X)                                                \
  X(outOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                                  \
  X(majorCapability, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)         \
  X(deviceSharedBytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8)     \
  X(kernelThreads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                 \
  X(kernelSharedBytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                 \
  X(errorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                      \
  X(errorLogSize, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                       \
  X(nonBlocking, CU_STREAM_NON_BLOCKING, 1)                                    \
  X(withoutTiming, CU_EVENT_DISABLE_TIMING, 2)
// clang-format on

#define X(NAME, OFFICIAL, VALUE) constexpr int NAME = VALUE;
TENON_CUDA_CONSTANTS(X)
#undef X

} // namespace tenon::cuda

#endif // TENON_LIB_RUNTIME_CUDA_API_H
