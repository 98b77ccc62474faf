// The part of OpenCL 1.2 that the runtime calls, declared here so that building
// needs no OpenCL headers and no library.

#ifndef TENON_LIB_RUNTIME_OPENCL_API_H
#define TENON_LIB_RUNTIME_OPENCL_API_H

#include <cstddef>
#include <cstdint>

namespace tenon::opencl {

/// Any of OpenCL's objects.
using Handle = void *;
/// cl_int as a result, cl_uint and cl_bitfield.
using Code = int32_t;
using Word = uint32_t;
using Bits = uint64_t;

// CL_DEVICE_TYPE_*, CL_FP_* and CL_MEM_READ_WRITE.
constexpr Bits cpuType = 1 << 1, gpuType = 1 << 2, acceleratorType = 1 << 3,
               allTypes = 0xFFFFFFFF;
constexpr Bits subnormals = 1, infinityAndNaN = 1 << 1, roundToNearest = 1 << 2,
               exactDivision = 1 << 7;
constexpr Bits readAndWrite = 1;

// Queries of a device.
constexpr Word deviceTypeInfo = 0x1000, maxWorkGroupInfo = 0x1004,
               maxWorkItemsInfo = 0x1005, maxAllocationInfo = 0x1010,
               floatConfigInfo = 0x101B, globalMemoryInfo = 0x101F,
               localMemoryInfo = 0x1023, deviceNameInfo = 0x102B,
               doubleConfigInfo = 0x1032;
// Queries of a program, a kernel and an event.
constexpr Word buildLogInfo = 0x1183, kernelWorkGroupInfo = 0x11B0,
               requiredWorkGroupInfo = 0x11B1, kernelLocalMemoryInfo = 0x11B2,
               executionStatusInfo = 0x11D3;

// clang-format off
#define TENON_OPENCL_FUNCTIONS(X)                                              \
  X(Code, GetPlatformIDs, Word, Handle *, Word *)                              \
  X(Code, GetDeviceIDs, Handle, Bits, Word, Handle *, Word *)                  \
  X(Code, GetDeviceInfo, Handle, Word, size_t, void *, size_t *)               \
  X(Handle, CreateContext, const intptr_t *, Word, const Handle *, void *,     \
    void *, Code *)                                                            \
  X(Code, ReleaseContext, Handle)                                              \
  X(Handle, CreateProgramWithSource, Handle, Word, const char **,              \
    const size_t *, Code *)                                                    \
  X(Code, BuildProgram, Handle, Word, const Handle *, const char *, void *,    \
    void *)                                                                    \
  X(Code, GetProgramBuildInfo, Handle, Handle, Word, size_t, void *, size_t *) \
  X(Code, ReleaseProgram, Handle)                                              \
  X(Handle, CreateKernel, Handle, const char *, Code *)                        \
  X(Code, GetKernelWorkGroupInfo, Handle, Handle, Word, size_t, void *,        \
    size_t *)                                                                  \
  X(Code, SetKernelArg, Handle, Word, size_t, const void *)                    \
  X(Code, ReleaseKernel, Handle)                                               \
  X(Handle, CreateBuffer, Handle, Bits, size_t, void *, Code *)                \
  X(Code, ReleaseMemObject, Handle)                                            \
  X(Handle, CreateCommandQueue, Handle, Handle, Bits, Code *)                  \
  X(Code, ReleaseCommandQueue, Handle)                                         \
  X(Code, EnqueueWriteBuffer, Handle, Handle, Word, size_t, size_t,            \
    const void *, Word, const Handle *, Handle *)                              \
  X(Code, EnqueueReadBuffer, Handle, Handle, Word, size_t, size_t, void *,     \
    Word, const Handle *, Handle *)                                            \
  X(Code, EnqueueCopyBuffer, Handle, Handle, Handle, size_t, size_t, size_t,   \
    Word, const Handle *, Handle *)                                            \
  X(Code, EnqueueNDRangeKernel, Handle, Handle, Word, const size_t *,          \
    const size_t *, const size_t *, Word, const Handle *, Handle *)            \
  X(Code, EnqueueMarkerWithWaitList, Handle, Word, const Handle *, Handle *)   \
  X(Code, EnqueueBarrierWithWaitList, Handle, Word, const Handle *, Handle *)  \
  X(Code, Flush, Handle)                                                       \
  X(Code, WaitForEvents, Word, const Handle *)                                 \
  X(Code, GetEventInfo, Handle, Word, size_t, void *, size_t *)                \
  X(Code, ReleaseEvent, Handle)
// clang-format on

} // namespace tenon::opencl

#endif // TENON_LIB_RUNTIME_OPENCL_API_H
