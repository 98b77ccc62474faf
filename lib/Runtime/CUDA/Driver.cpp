// The driver for NVIDIA GPUs, on the CUDA driver API of release 11.4 or later.
//
// It works in the primary context of a GPU. Each call pushes that context and
// pops it again, so any thread may call, and a program's own CUDA code finds
// its context as it left it.

#include "Driver.h"

#include "../KernelNeeds.h"
#include "Api.h"
#include "tenon/Support/Result.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <dlfcn.h>
#include <map>
#include <memory>
#include <utility>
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

struct Module {
  Handle handle = nullptr;
  /// The threads in a block of each entry.
  std::map<std::string, uint64_t> threads;
};

/// A graph that is being built, node by node. CUDA's own stream capture would
/// make cuCtxSynchronize fail in every other thread of the program.
struct Capture {
  Handle graph = nullptr;
  /// For each stream and event, the nodes that later work must follow.
  std::map<Handle, std::vector<Handle>> ends;
};

/// Set between a thread's `beginCapture` and `endCapture`.
thread_local Capture *capture = nullptr;

Module &getModule(TenonDeviceModule *module) {
  return *reinterpret_cast<Module *>(module);
}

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
  using Symbol = std::pair<const char *, void *>;
#define X(NAME, ENDING, ...) {#NAME #ENDING, &NAME},
  for (auto [name, variable] :
       std::initializer_list<Symbol>{TENON_CUDA_FUNCTIONS(X)})
#undef X
  {
    void *function = dlsym(library, name);
    if (!function)
      return joinText("libcuda.so.1 is older than CUDA 11.4: it lacks ", name);
    *static_cast<void **>(variable) = function;
  }
  return "";
}

TenonStatus openGpu(int64_t index, TenonDevice **opened) {
  static const std::string problem = openLibrary();
  if (!problem.empty()) {
    lastError = problem;
    return TENON_UNSUPPORTED;
  }
  auto gpu = std::make_unique<Gpu>();
  int count = 0, major = 0;
#define TENON_REQUIRE(FUNCTION, ...)                                           \
  if (TenonStatus status =                                                     \
          report(FUNCTION(__VA_ARGS__), #FUNCTION, TENON_UNSUPPORTED))         \
  return status
  TENON_REQUIRE(cuInit, 0);
  TENON_REQUIRE(cuDeviceGetCount, &count);
  if (index >= count) {
    lastError = joinText("there is no device ", index, ", as CUDA has ",
                         countOf(count, "device"));
    return TENON_UNSUPPORTED;
  }
  TENON_REQUIRE(cuDeviceGet, &gpu->number, index);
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

TenonStatus getTraits(TenonDevice *device, TenonDeviceTraits *traits) {
  // Not the free bytes, as a GPU that shares the host's memory can reclaim
  // more.
  size_t available = 0;
  return TENON_CALL(cuMemGetInfo, &available, &traits->memoryBytes);
}

/// Each entry states the size of its blocks as `.maxntid`.
std::map<std::string, uint64_t> readBlockSizes(std::string_view text) {
  constexpr std::string_view entry = ".entry ", size = ".maxntid ";
  std::map<std::string, uint64_t> threads;
  for (size_t at = 0; (at = text.find(entry, at)) != std::string_view::npos;) {
    at += entry.size();
    std::string_view head = text.substr(at, text.find('{', at) - at);
    if (size_t found = head.find(size); found != std::string_view::npos)
      threads[std::string(head.substr(0, head.find('(')))] =
          std::strtoull(&head[found + size.size()], nullptr, 10);
  }
  return threads;
}

TenonStatus compile(TenonDevice *device, const char *text, size_t size,
                    TenonDeviceModule **loaded) {
  auto module = std::make_unique<Module>();
  module->threads = readBlockSizes({text, size});
  std::array<char, 1000> log = {};
  std::array options{errorLog, errorLogSize};
  // The value of a numeric option takes the place of the pointer.
  std::array<void *, 2> values{log.data(), std::bit_cast<void *>(log.size())};
  TenonStatus status =
      report(TENON_QUIETLY(cuModuleLoadDataEx, &module->handle, text,
                           options.size(), options.data(), values.data()),
             "cuModuleLoadDataEx", TENON_UNSUPPORTED);
  if (status != TENON_OK && log[0])
    lastError += joinText(": ", log.data());
  if (status == TENON_OK)
    *loaded = reinterpret_cast<TenonDeviceModule *>(module.release());
  return status;
}

TenonStatus findKernel(TenonDevice *device, TenonDeviceModule *loaded,
                       const char *entry, TenonDeviceKernel **kernel) {
  const Module &module = getModule(loaded);
  // The kernel's limit on threads allows for the device's, and for registers.
  int maxThreads = 0, shared = 0, maxShared = 0;
  TenonStatus status =
      TENON_CALL(cuModuleGetFunction, asHandle(kernel), module.handle, entry);
  if (status == TENON_OK)
    status =
        TENON_CALL(cuFuncGetAttribute, &maxThreads, kernelThreads, *kernel);
  if (status == TENON_OK)
    status =
        TENON_CALL(cuFuncGetAttribute, &shared, kernelSharedBytes, *kernel);
  if (status == TENON_OK)
    status = TENON_CALL(cuDeviceGetAttribute, &maxShared, deviceSharedBytes,
                        getGpu(device).number);
  if (status != TENON_OK)
    return status;
  auto threads = module.threads.find(entry);
  lastError = runtime::findExcess(
      {{threads == module.threads.end() ? 1 : threads->second,
        "threads in a block", static_cast<uint64_t>(maxThreads),
        "CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"},
       {static_cast<uint64_t>(shared), "bytes of shared memory",
        static_cast<uint64_t>(maxShared),
        "CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK"}});
  return lastError.empty() ? TENON_OK : TENON_UNSUPPORTED;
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
  if (!capture)
    return TENON_CALL(cuLaunchKernel, work->kernel, grid[0], grid[1], grid[2],
                      block[0], block[1], block[2], /*sharedBytes=*/0, stream,
                      parameters.data(), nullptr);

  KernelNode settings{.function = work->kernel,
                      .parameters = parameters.data()};
  std::ranges::copy(work->grid, settings.grid);
  std::ranges::copy(work->block, settings.block);
  std::vector<Handle> &ends = capture->ends[stream];
  Handle node = nullptr;
  TenonStatus status = TENON_CALL(cuGraphAddKernelNode, &node, capture->graph,
                                  ends.data(), ends.size(), &settings);
  ends = {node};
  return status;
}

TenonStatus recordEvent(TenonDevice *device, TenonDeviceStream *stream,
                        TenonDeviceEvent *event) {
  if (!capture)
    return TENON_CALL(cuEventRecord, event, stream);
  capture->ends[event] = capture->ends[stream];
  return TENON_OK;
}

TenonStatus awaitEvent(TenonDevice *device, TenonDeviceStream *stream,
                       TenonDeviceEvent *event) {
  if (!capture)
    return TENON_CALL(cuStreamWaitEvent, stream, event, 0);
  // CUDA refuses a dependency that is listed twice.
  std::vector<Handle> &ends = capture->ends[stream];
  for (Handle node : capture->ends[event])
    if (!std::ranges::count(ends, node))
      ends.push_back(node);
  return TENON_OK;
}

TenonStatus startCapture(TenonDevice *device, TenonDeviceStream *) {
  auto started = std::make_unique<Capture>();
  TenonStatus status = TENON_CALL(cuGraphCreate, &started->graph, 0);
  if (status == TENON_OK)
    capture = started.release();
  return status;
}

TenonStatus finishCapture(TenonDevice *device, TenonDeviceStream *,
                          TenonDeviceGraph **graph) {
  std::unique_ptr<Capture> ended(std::exchange(capture, nullptr));
  TenonStatus status =
      TENON_CALL(cuGraphInstantiateWithFlags, asHandle(graph), ended->graph, 0);
  TENON_QUIETLY(cuGraphDestroy, ended->graph);
  return status;
}

constexpr TenonDeviceApi cudaDriver = {
    .version = TENON_DEVICE_VERSION,
    .lastError = [] { return lastError.c_str(); },
    .open = [](TenonDevice **opened) { return openGpu(0, opened); },
    .close = closeGpu,
    .getName = [](TenonDevice *device) -> const char * {
      return getGpu(device).name.data();
    },
    .loadModule = compile,
    .freeModule =
        [](auto *device, auto *loaded) {
          std::unique_ptr<Module> module(&getModule(loaded));
          TENON_QUIETLY(cuModuleUnload, module->handle);
        },
    .createKernel = findKernel,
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
    .record = recordEvent,
    .wait = awaitEvent,
    .finishStream =
        [](auto *device, auto *stream) {
          return TENON_CALL(cuStreamSynchronize, stream);
        },
    .beginCapture = startCapture,
    .endCapture = finishCapture,
    .replay =
        [](auto *device, auto *stream, auto *graph) {
          return TENON_CALL(cuGraphLaunch, graph, stream);
        },
    .freeGraph = [](auto *device,
                    auto *graph) { TENON_QUIETLY(cuGraphExecDestroy, graph); },
    .openAt = openGpu,
    .getTraits = getTraits,
    .copy =
        [](auto *device, auto *stream, auto *to, size_t toOffset, auto *from,
           size_t fromOffset, size_t bytes) {
          return TENON_CALL(cuMemcpyDtoDAsync, getAddress(to, toOffset),
                            getAddress(from, fromOffset), bytes, stream);
        }};

} // namespace

const TenonDeviceApi &cuda::getDriver() { return cudaDriver; }
