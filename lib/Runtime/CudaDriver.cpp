// The driver for NVIDIA GPUs, on the CUDA driver API of release 11.4 or later.
//
// It works in the primary context of the first GPU, which CUDA_VISIBLE_DEVICES
// selects. Each call pushes that context and pops it again, so any thread may
// call, and a program's own CUDA code finds its context as it left it.

#include "CudaApi.h"
#include "Drivers.h"
#include "tenon/Support/Result.h"

#include <array>
#include <bit>
#include <dlfcn.h>
#include <memory>
#include <vector>

using namespace tenon;
using namespace tenon::cuda;

namespace {

#define X(NAME, ENDING, ...) Code (*NAME)(__VA_ARGS__);
TENON_CUDA_FUNCTIONS(X)
#undef X

struct Gpu {
  int number = 0;
  Handle context = nullptr;
  std::array<char, 256> name = {};
};

Gpu &getGpu(TenonDevice *device) { return *reinterpret_cast<Gpu *>(device); }

Address getAddress(TenonDeviceBuffer *buffer, uint64_t offset = 0) {
  return std::bit_cast<Address>(buffer) + offset;
}

thread_local std::string lastError;

/// The status for what `function` returned: `failure`, unless memory ran out.
TenonStatus report(Code code, const char *function,
                   TenonStatus failure = TENON_RUN_FAILED) {
  if (code == 0)
    return TENON_OK;
  const char *text = nullptr;
  cuGetErrorString(code, &text);
  lastError = joinText(code == outOfMemory ? "the device is out of memory"
                       : text              ? text
                                           : "the driver refused",
                       " (", function, " returned ", code, ")");
  return code == outOfMemory ? TENON_OUT_OF_RESOURCES : failure;
}

/// Runs `call` with the device's context current.
template <typename Call>
Code inContext(TenonDevice *device, Call call) {
  if (Code code = cuCtxPushCurrent(getGpu(device).context))
    return code;
  Code code = call();
  Handle popped = nullptr;
  cuCtxPopCurrent(&popped);
  return code;
}

// These use the `device` of their caller. Freeing reports nothing, so that it
// keeps the message of the failure that led to it.
#define TENON_QUIETLY(FUNCTION, ...)                                           \
  inContext(device, [&] { return FUNCTION(__VA_ARGS__); })
#define TENON_CALL(FUNCTION, ...)                                              \
  report(TENON_QUIETLY(FUNCTION, __VA_ARGS__), #FUNCTION)

template <typename Object>
Handle *asHandle(Object **object) {
  return reinterpret_cast<Handle *>(object);
}

/// Says why the library is of no use, or gives "". It is never closed, as it
/// has threads of its own.
std::string openLibrary() {
  void *library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return joinText("the NVIDIA driver is not installed: ", dlerror());
  std::string problem;
  auto find = [&]<typename Function>(Function &function, const char *name) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (!function)
      problem =
          joinText("libcuda.so.1 is older than CUDA 11.4: it lacks ", name);
  };
#define X(NAME, ENDING, ...) find(NAME, #NAME #ENDING);
  TENON_CUDA_FUNCTIONS(X)
#undef X
  return problem;
}

TenonStatus openGpu(TenonDevice **opened) {
  static const std::string problem = openLibrary();
  if (!problem.empty()) {
    lastError = problem;
    return TENON_UNSUPPORTED;
  }
  auto gpu = std::make_unique<Gpu>();
  int major = 0;
#define TENON_REQUIRE(FUNCTION, ...)                                           \
  if (TenonStatus status =                                                     \
          report(FUNCTION(__VA_ARGS__), #FUNCTION, TENON_UNSUPPORTED))         \
  return status
  TENON_REQUIRE(cuInit, 0);
  TENON_REQUIRE(cuDeviceGet, &gpu->number, 0);
  TENON_REQUIRE(cuDeviceGetName, gpu->name.data(), gpu->name.size() - 1,
                gpu->number);
  TENON_REQUIRE(cuDeviceGetAttribute, &major, majorCapability, gpu->number);
  if (major < 8) {
    lastError = joinText("'", gpu->name.data(), "' has compute capability ",
                         major, ", but the code needs 8 or more");
    return TENON_UNSUPPORTED;
  }
  TENON_REQUIRE(cuDevicePrimaryCtxRetain, &gpu->context, gpu->number);
#undef TENON_REQUIRE
  *opened = reinterpret_cast<TenonDevice *>(gpu.release());
  return TENON_OK;
}

void closeGpu(TenonDevice *device) {
  std::unique_ptr<Gpu> gpu(&getGpu(device));
  cuDevicePrimaryCtxRelease(gpu->number);
}

TenonStatus compile(TenonDevice *device, const char *text, size_t,
                    TenonDeviceModule **module) {
  std::array<char, 1000> log = {};
  std::array options{errorLog, errorLogSize};
  // The value of a numeric option takes the place of the pointer.
  std::array<void *, 2> values{log.data(), std::bit_cast<void *>(log.size())};
  TenonStatus status =
      report(TENON_QUIETLY(cuModuleLoadDataEx, asHandle(module), text,
                           options.size(), options.data(), values.data()),
             "cuModuleLoadDataEx", TENON_UNSUPPORTED);
  if (status != TENON_OK && log[0])
    lastError += joinText(": ", log.data());
  return status;
}

TenonStatus launchKernel(TenonDevice *device, TenonDeviceStream *stream,
                         const TenonDeviceLaunch *work) {
  // The driver rejects a grid that is too large, but not one that was cut
  // short.
  for (int64_t blocks : work->grid)
    if (blocks > INT32_MAX) {
      lastError = joinText("a grid of ", blocks, " blocks is too large");
      return TENON_UNSUPPORTED;
    }
  // A number has no buffer, so it is its own address.
  std::vector<Address> values(work->argumentCount);
  std::vector<void *> parameters(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = getAddress(work->arguments[i].buffer, work->arguments[i].value);
    parameters[i] = &values[i];
  }
  const int64_t *grid = work->grid, *block = work->block;
  return TENON_CALL(cuLaunchKernel, work->kernel, grid[0], grid[1], grid[2],
                    block[0], block[1], block[2], /*sharedBytes=*/0, stream,
                    parameters.data(), nullptr);
}

TenonStatus finishCapture(TenonDevice *device, TenonDeviceStream *stream,
                          TenonDeviceGraph **graph) {
  Handle captured = nullptr;
  if (TenonStatus status = TENON_CALL(cuStreamEndCapture, stream, &captured))
    return status;
  TenonStatus status =
      TENON_CALL(cuGraphInstantiateWithFlags, asHandle(graph), captured, 0);
  TENON_QUIETLY(cuGraphDestroy, captured);
  return status;
}

constexpr TenonDeviceApi cudaDriver = {
    .version = TENON_DEVICE_VERSION,
    .lastError = [] { return lastError.c_str(); },
    .open = openGpu,
    .close = closeGpu,
    .getName = [](TenonDevice *device) -> const char * {
      return getGpu(device).name.data();
    },
    .loadModule = compile,
    .freeModule = [](auto *device,
                     auto *module) { TENON_QUIETLY(cuModuleUnload, module); },
    .createKernel =
        [](auto *device, auto *module, const char *entry, auto **kernel) {
          return TENON_CALL(cuModuleGetFunction, asHandle(kernel), module,
                            entry);
        },
    // A function belongs to its module.
    .freeKernel = [](auto *, auto *) {},
    .allocate =
        [](TenonDevice *device, size_t bytes, TenonDeviceBuffer **buffer) {
          Address address = 0;
          TenonStatus status = TENON_CALL(cuMemAlloc, &address, bytes);
          *buffer = std::bit_cast<TenonDeviceBuffer *>(address);
          return status;
        },
    .freeBuffer =
        [](auto *device, auto *buffer) {
          TENON_QUIETLY(cuMemFree, getAddress(buffer));
        },
    .createStream =
        [](auto *device, auto **stream) {
          return TENON_CALL(cuStreamCreate, asHandle(stream), nonBlocking);
        },
    .freeStream = [](auto *device,
                     auto *stream) { TENON_QUIETLY(cuStreamDestroy, stream); },
    .createEvent =
        [](auto *device, auto **event) {
          return TENON_CALL(cuEventCreate, asHandle(event), withoutTiming);
        },
    .freeEvent = [](auto *device,
                    auto *event) { TENON_QUIETLY(cuEventDestroy, event); },
    .upload =
        [](auto *device, auto *stream, auto *to, size_t offset,
           const void *from, size_t bytes) {
          return TENON_CALL(cuMemcpyHtoDAsync, getAddress(to, offset), from,
                            bytes, stream);
        },
    .download =
        [](auto *device, auto *stream, void *to, auto *from, size_t offset,
           size_t bytes) {
          return TENON_CALL(cuMemcpyDtoHAsync, to, getAddress(from, offset),
                            bytes, stream);
        },
    .launch = launchKernel,
    .record =
        [](auto *device, auto *stream, auto *event) {
          return TENON_CALL(cuEventRecord, event, stream);
        },
    .wait =
        [](auto *device, auto *stream, auto *event) {
          return TENON_CALL(cuStreamWaitEvent, stream, event, 0);
        },
    .finishStream =
        [](auto *device, auto *stream) {
          return TENON_CALL(cuStreamSynchronize, stream);
        },
    // In this mode other sessions may allocate and wait meanwhile.
    .beginCapture =
        [](auto *device, auto *stream) {
          return TENON_CALL(cuStreamBeginCapture, stream, captureThisThread);
        },
    .endCapture = finishCapture,
    .replay =
        [](auto *device, auto *stream, auto *graph) {
          return TENON_CALL(cuGraphLaunch, graph, stream);
        },
    .freeGraph = [](auto *device,
                    auto *graph) { TENON_QUIETLY(cuGraphExecDestroy, graph); }};

} // namespace

const TenonDeviceApi &runtime::getCudaDriver() { return cudaDriver; }
