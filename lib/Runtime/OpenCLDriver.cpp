// The driver for OpenCL 1.2 and later. It declares the few functions that it
// calls, so that building needs no OpenCL headers and no library.

#include "Drivers.h"
#include "tenon/Support/Result.h"

#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <utility>
#include <vector>

using namespace tenon;

namespace {

/// Any of OpenCL's objects.
using Handle = void *;
/// cl_int as a result, cl_uint and cl_bitfield.
using Code = int32_t;
using Word = uint32_t;
using Bits = uint64_t;

constexpr Bits gpuType = 1 << 2, acceleratorType = 1 << 3,
               allTypes = 0xFFFFFFFF;
constexpr Word deviceTypeInfo = 0x1000, floatConfigInfo = 0x101B,
               deviceNameInfo = 0x102B, buildLogInfo = 0x1183;
constexpr Bits exactDivision = 1 << 7, readAndWrite = 1;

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
  X(Code, EnqueueNDRangeKernel, Handle, Handle, Word, const size_t *,          \
    const size_t *, const size_t *, Word, const Handle *, Handle *)            \
  X(Code, EnqueueMarkerWithWaitList, Handle, Word, const Handle *, Handle *)   \
  X(Code, EnqueueBarrierWithWaitList, Handle, Word, const Handle *, Handle *)  \
  X(Code, Flush, Handle)                                                       \
  X(Code, WaitForEvents, Word, const Handle *)                                 \
  X(Code, ReleaseEvent, Handle)
// clang-format on

#define X(RESULT, NAME, ...) RESULT (*cl##NAME)(__VA_ARGS__);
TENON_OPENCL_FUNCTIONS(X)
#undef X

struct Device {
  Handle id = nullptr, context = nullptr;
  std::string name;
};

/// An OpenCL event stands for one command, so each `record` makes a new one.
struct Event {
  Handle latest = nullptr;
};

thread_local std::string message;

TenonStatus fail(TenonStatus status, std::string text) {
  message = std::move(text);
  return status;
}

/// Gives the status for the result of the OpenCL function `name`.
TenonStatus check(Code code, const char *name) {
  struct Meaning {
    Code code;
    TenonStatus status;
    const char *text;
  };
  static constexpr Meaning meanings[] = {
      {-2, TENON_UNSUPPORTED, "the device is not available"},
      {-3, TENON_UNSUPPORTED, "the driver has no compiler"},
      {-4, TENON_OUT_OF_RESOURCES, "the device is out of memory"},
      {-5, TENON_OUT_OF_RESOURCES, "the device is out of resources"},
      {-6, TENON_OUT_OF_RESOURCES, "the host is out of memory"},
      {-11, TENON_UNSUPPORTED, "the kernels do not compile"},
      {-14, TENON_RUN_FAILED, "a kernel or a copy failed"},
      {-54, TENON_UNSUPPORTED, "the block has too many threads"},
      {-61, TENON_OUT_OF_RESOURCES, "the device has no buffer that large"},
      {-63, TENON_UNSUPPORTED, "the grid is too large"}};
  if (code == 0)
    return TENON_OK;
  Meaning meaning{code, TENON_RUN_FAILED, "the driver refused"};
  for (const Meaning &known : meanings)
    if (known.code == code)
      meaning = known;
  return fail(meaning.status,
              joinText(meaning.text, " (", name, " returned ", code, ")"));
}

#define TENON_CALL(FUNCTION, ...) check(FUNCTION(__VA_ARGS__), #FUNCTION)

/// Calls a function that returns an object and takes the place for its code.
template <typename Object, typename Function, typename... Arguments>
TenonStatus create(Object **object, const char *name, Function function,
                   Arguments... arguments) {
  Code code = 0;
  *object = static_cast<Object *>(function(arguments..., &code));
  return check(code, name);
}

#define TENON_CREATE(OBJECT, FUNCTION, ...)                                    \
  create(OBJECT, #FUNCTION, FUNCTION, __VA_ARGS__)

/// Reads a string through a function that takes a size, a place, and a place
/// for the size that it needs.
template <typename Function, typename... Arguments>
std::string readText(Function function, Arguments... arguments) {
  size_t size = 0;
  function(arguments..., 0, nullptr, &size);
  std::string text(size, '\0');
  function(arguments..., size, text.data(), nullptr);
  return text.erase(text.find_last_not_of({"\n \0", 3}) + 1);
}

/// As above, for a list of objects. A failure gives an empty one.
template <typename Function, typename... Arguments>
std::vector<Handle> readList(Function function, Arguments... arguments) {
  Word count = 0;
  if (function(arguments..., 0, nullptr, &count) != 0 || count == 0)
    return {};
  std::vector<Handle> list(count);
  function(arguments..., count, list.data(), nullptr);
  return list;
}

Bits readBits(Handle device, Word info) {
  Bits bits = 0;
  clGetDeviceInfo(device, info, sizeof bits, &bits, nullptr);
  return bits;
}

/// The library stays open, as drivers start threads that outlive any call.
Result<std::vector<Handle>> listDevices() {
  void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return Failure("OpenCL is not installed: ", dlerror());
  struct Symbol {
    const char *name;
    void *variable;
  };
#define X(RESULT, NAME, ...) {"cl" #NAME, &cl##NAME},
  for (auto [name, variable] :
       std::initializer_list<Symbol>{TENON_OPENCL_FUNCTIONS(X)})
#undef X
  {
    void *function = dlsym(library, name);
    if (!function)
      return Failure("libOpenCL.so.1 is older than OpenCL 1.2: it lacks ",
                     name);
    *static_cast<void **>(variable) = function;
  }

  std::vector<Handle> devices;
  for (Handle platform : readList(clGetPlatformIDs))
    for (Handle device : readList(clGetDeviceIDs, platform, allTypes))
      devices.push_back(device);
  if (devices.empty())
    return Failure("OpenCL has no device; install the driver of a GPU, or "
                   "PoCL to use the CPU");
  return devices;
}

Result<Handle> chooseDevice() {
  static Result<std::vector<Handle>> devices = listDevices();
  if (!devices)
    return devices.failure();
  const char *setting = std::getenv("TENON_OPENCL_DEVICE");
  if (!setting || !*setting) {
    for (Bits type : {gpuType, acceleratorType})
      for (Handle device : *devices)
        if (readBits(device, deviceTypeInfo) & type)
          return device;
    return devices->front();
  }
  std::string names;
  for (size_t i = 0; i < devices->size(); ++i) {
    Handle device = (*devices)[i];
    if (std::to_string(i) == setting)
      return device;
    names += joinText(i ? ", " : "", i, " is '",
                      readText(clGetDeviceInfo, device, deviceNameInfo), "'");
  }
  return Failure("TENON_OPENCL_DEVICE is '", setting,
                 "', which is not the number of a device: ", names);
}

Device &unwrap(TenonDevice *device) {
  return *reinterpret_cast<Device *>(device);
}

Handle &unwrap(TenonDeviceEvent *event) {
  return reinterpret_cast<Event *>(event)->latest;
}

TenonStatus openDevice(TenonDevice **opened) {
  Result<Handle> id = chooseDevice();
  if (!id)
    return fail(TENON_UNSUPPORTED, id.message());
  auto device = std::make_unique<Device>();
  device->id = *id;
  device->name = readText(clGetDeviceInfo, *id, deviceNameInfo);
  if (TenonStatus status = TENON_CREATE(&device->context, clCreateContext,
                                        nullptr, 1, &*id, nullptr, nullptr))
    return status;
  *opened = reinterpret_cast<TenonDevice *>(device.release());
  return TENON_OK;
}

void closeDevice(TenonDevice *device) {
  clReleaseContext(unwrap(device).context);
  delete &unwrap(device);
}

TenonStatus loadModule(TenonDevice *device, const char *text, size_t size,
                       TenonDeviceModule **module) {
  Handle id = unwrap(device).id;
  if (TenonStatus status =
          TENON_CREATE(module, clCreateProgramWithSource,
                       unwrap(device).context, 1, &text, &size))
    return status;
  std::string options = "-w";
  if (readBits(id, floatConfigInfo) & exactDivision)
    options += " -cl-fp32-correctly-rounded-divide-sqrt";
  TenonStatus status = TENON_CALL(clBuildProgram, *module, 1, &id,
                                  options.c_str(), nullptr, nullptr);
  if (status != TENON_OK) {
    constexpr size_t longestLog = 1000;
    message += ": " + readText(clGetProgramBuildInfo, *module, id, buildLogInfo)
                          .substr(0, longestLog);
    clReleaseProgram(*module);
  }
  return status;
}

/// A command may stay in its queue until a flush, where it would neither run
/// beside the host nor end for another queue that waits for it.
TenonStatus submit(TenonStatus status, TenonDeviceStream *stream) {
  return status != TENON_OK ? status : TENON_CALL(clFlush, stream);
}

TenonStatus upload(TenonDevice *, TenonDeviceStream *stream,
                   TenonDeviceBuffer *to, size_t offset, const void *from,
                   size_t bytes) {
  return submit(TENON_CALL(clEnqueueWriteBuffer, stream, to, /*blocking=*/0,
                           offset, bytes, from, 0, nullptr, nullptr),
                stream);
}

TenonStatus download(TenonDevice *, TenonDeviceStream *stream, void *to,
                     TenonDeviceBuffer *from, size_t offset, size_t bytes) {
  return submit(TENON_CALL(clEnqueueReadBuffer, stream, from, /*blocking=*/0,
                           offset, bytes, to, 0, nullptr, nullptr),
                stream);
}

TenonStatus launch(TenonDevice *, TenonDeviceStream *stream,
                   const TenonDeviceLaunch *work) {
  Word position = 0;
  Code code = 0;
  auto pass = [&](const void *value, size_t size) {
    if (code == 0)
      code = clSetKernelArg(work->kernel, position++, size, value);
  };
  for (size_t i = 0; i < work->argumentCount; ++i) {
    const auto &[buffer, value] = work->arguments[i];
    if (buffer)
      pass(&buffer, sizeof(Handle));
    pass(&value, sizeof value);
  }
  if (code != 0)
    return check(code, "clSetKernelArg");

  size_t global[3], local[3];
  for (size_t axis = 0; axis < 3; ++axis) {
    local[axis] = work->block[axis];
    global[axis] = local[axis] * work->grid[axis];
  }
  return submit(TENON_CALL(clEnqueueNDRangeKernel, stream, work->kernel, 3,
                           nullptr, global, local, 0, nullptr, nullptr),
                stream);
}

TenonStatus mark(TenonDeviceStream *stream, Handle &event) {
  return submit(
      TENON_CALL(clEnqueueMarkerWithWaitList, stream, 0, nullptr, &event),
      stream);
}

void release(Handle &event) {
  if (event)
    clReleaseEvent(std::exchange(event, nullptr));
}

/// Unlike clFinish, a wait for an event reports a command that failed.
TenonStatus finishStream(TenonDevice *, TenonDeviceStream *stream) {
  Handle end = nullptr;
  TenonStatus status = mark(stream, end);
  if (status == TENON_OK)
    status = TENON_CALL(clWaitForEvents, 1, &end);
  release(end);
  return status;
}

constexpr TenonDeviceApi driver = {
    .version = TENON_DEVICE_VERSION,
    .lastError = [] { return message.c_str(); },
    .open = openDevice,
    .close = closeDevice,
    .getName = [](TenonDevice *device) { return unwrap(device).name.c_str(); },
    .loadModule = loadModule,
    .freeModule = [](auto *, auto *module) { clReleaseProgram(module); },
    .createKernel =
        [](auto *, auto *module, const char *entry, auto **kernel) {
          return TENON_CREATE(kernel, clCreateKernel, module, entry);
        },
    .freeKernel = [](auto *, auto *kernel) { clReleaseKernel(kernel); },
    .allocate =
        [](TenonDevice *device, size_t bytes, auto **buffer) {
          return TENON_CREATE(buffer, clCreateBuffer, unwrap(device).context,
                              readAndWrite, bytes, nullptr);
        },
    .freeBuffer = [](auto *, auto *buffer) { clReleaseMemObject(buffer); },
    .createStream =
        [](TenonDevice *device, auto **stream) {
          return TENON_CREATE(stream, clCreateCommandQueue,
                              unwrap(device).context, unwrap(device).id, 0);
        },
    .freeStream = [](auto *, auto *stream) { clReleaseCommandQueue(stream); },
    .createEvent =
        [](auto *, auto **event) {
          *event = reinterpret_cast<TenonDeviceEvent *>(new Event);
          return TENON_OK;
        },
    .freeEvent =
        [](auto *, auto *event) {
          release(unwrap(event));
          delete reinterpret_cast<Event *>(event);
        },
    .upload = upload,
    .download = download,
    .launch = launch,
    .record =
        [](auto *, auto *stream, auto *event) {
          release(unwrap(event));
          return mark(stream, unwrap(event));
        },
    .wait =
        [](auto *, auto *stream, auto *event) {
          return TENON_CALL(clEnqueueBarrierWithWaitList, stream, 1,
                            &unwrap(event), nullptr);
        },
    .finishStream = finishStream};

} // namespace

const TenonDeviceApi &runtime::getOpenCLDriver() { return driver; }
