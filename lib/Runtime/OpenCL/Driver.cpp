// The driver for OpenCL 1.2 and later.

#include "Driver.h"

#include "../KernelNeeds.h"
#include "Api.h"
#include "tenon/Support/Result.h"

#include <array>
#include <chrono>
#include <cstdlib>
#include <dlfcn.h>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

using namespace tenon;
using namespace tenon::opencl;

namespace {

#define X(RESULT, NAME, ...) RESULT (*cl##NAME)(__VA_ARGS__);
TENON_OPENCL_FUNCTIONS(X)
#undef X

struct Device {
  Handle id = nullptr, context = nullptr;
  std::string name;
  bool isChosen = false;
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

/// Reads a cl_ulong or a size_t. A failure gives 0.
Bits readBits(Handle device, Word info) {
  Bits bits = 0;
  clGetDeviceInfo(device, info, sizeof bits, &bits, nullptr);
  return bits;
}

/// Whether the device runs what it is given. It does not if other code had used
/// it in the process that this one was forked from.
bool responds(Handle device) {
  using namespace std::chrono_literals;
  // Far more than a marker takes, even behind another program's work.
  constexpr std::chrono::milliseconds patience = 5s, interval = 1ms;
  Code code = 0, state = 0;
  Handle context =
      clCreateContext(nullptr, 1, &device, nullptr, nullptr, &code);
  if (code != 0)
    return false;
  Handle queue = clCreateCommandQueue(context, device, 0, &code), end = nullptr;
  if (code == 0 && clEnqueueMarkerWithWaitList(queue, 0, nullptr, &end) == 0) {
    clFlush(queue);
    for (auto waited = 0ms;; waited += interval) {
      clGetEventInfo(end, executionStatusInfo, sizeof state, &state, nullptr);
      if (state <= 0)
        break;
      // A release could wait for the marker too.
      if (waited >= patience)
        return false;
      std::this_thread::sleep_for(interval);
    }
    clReleaseEvent(end);
  }
  if (code == 0)
    clReleaseCommandQueue(queue);
  clReleaseContext(context);
  return true;
}

/// Whether other code had loaded OpenCL before the runtime did.
bool isShared = false;

/// The library stays open, as drivers start threads that outlive any call.
Result<std::vector<Handle>> listDevices() {
  constexpr const char *file = "libOpenCL.so.1";
  isShared = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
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

/// `setting` is the number that `source` has given, or empty.
Result<Handle> chooseDevice(const char *source, const std::string &setting) {
  static Result<std::vector<Handle>> devices = listDevices();
  if (!devices)
    return devices.failure();
  if (setting.empty()) {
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
  return Failure(source, " is '", setting,
                 "', which is not the number of a device: ", names);
}

Device &unwrap(TenonDevice *device) {
  return *reinterpret_cast<Device *>(device);
}

Handle &unwrap(TenonDeviceEvent *event) {
  return reinterpret_cast<Event *>(event)->latest;
}

TenonStatus openDevice(const char *source, const std::string &setting,
                       TenonDevice **opened) {
  Result<Handle> id = chooseDevice(source, setting);
  if (!id)
    return fail(TENON_UNSUPPORTED, id.message());
  auto device = std::make_unique<Device>();
  device->id = *id;
  device->name = readText(clGetDeviceInfo, *id, deviceNameInfo);
  device->isChosen = !setting.empty();
  if (isShared && !responds(*id))
    return fail(TENON_UNSUPPORTED,
                joinText("'", device->name,
                         "' does not respond, as happens in a process that was "
                         "forked after its parent had used OpenCL"));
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

TenonStatus getTraits(TenonDevice *device, TenonDeviceTraits *traits) {
  Handle id = unwrap(device).id;
  traits->bufferBytes = readBits(id, maxAllocationInfo);
  traits->memoryBytes = readBits(id, globalMemoryInfo);
  // By "Shared OpenCL Objects" in appendix A of the specification, it is
  // undefined to change a buffer in one queue while another queue uses it.
  traits->needsOneStream = 1;
  traits->isHost = (readBits(id, deviceTypeInfo) & cpuType) != 0;
  traits->flushesSubnormals = !(readBits(id, floatConfigInfo) & subnormals);
  traits->isChosen = unwrap(device).isChosen;
  return TENON_OK;
}

TenonStatus loadModule(TenonDevice *device, const char *text, size_t size,
                       TenonDeviceModule **module) {
  Handle id = unwrap(device).id;
  Bits floats = readBits(id, floatConfigInfo);
  if (~floats & (infinityAndNaN | roundToNearest))
    return fail(TENON_UNSUPPORTED,
                "its float32 lacks infinity, NaN or rounding to nearest");
  if (std::string_view(text, size).find("cl_khr_fp64") != std::string::npos &&
      !readBits(id, doubleConfigInfo))
    return fail(TENON_UNSUPPORTED, "the code computes in float64, which the "
                                   "device lacks (cl_khr_fp64)");
  if (TenonStatus status =
          TENON_CREATE(module, clCreateProgramWithSource,
                       unwrap(device).context, 1, &text, &size))
    return status;
  // With the macro, the code rounds quotients and square roots itself.
  const char *options = floats & exactDivision
                            ? "-w -cl-fp32-correctly-rounded-divide-sqrt"
                            : "-w -DTENON_INEXACT_DIVISION";
  TenonStatus status =
      TENON_CALL(clBuildProgram, *module, 1, &id, options, nullptr, nullptr);
  if (status != TENON_OK) {
    constexpr size_t longestLog = 1000;
    message += ": " + readText(clGetProgramBuildInfo, *module, id, buildLogInfo)
                          .substr(0, longestLog);
    clReleaseProgram(*module);
  }
  return status;
}

TenonStatus checkLimits(Handle device, Handle kernel) {
  std::array<size_t, 3> group{};
  size_t kernelLimit = 0;
  Bits localBytes = 0;
  auto ask = [&](Word info, auto &value) {
    return TENON_CALL(clGetKernelWorkGroupInfo, kernel, device, info,
                      sizeof value, &value, nullptr);
  };
  if (ask(requiredWorkGroupInfo, group) ||
      ask(kernelWorkGroupInfo, kernelLimit) ||
      ask(kernelLocalMemoryInfo, localBytes))
    return TENON_UNSUPPORTED;
  // A device has at least 3 dimensions, and may have more.
  std::array<size_t, 16> itemLimits{};
  if (TENON_CALL(clGetDeviceInfo, device, maxWorkItemsInfo, sizeof itemLimits,
                 itemLimits.data(), nullptr))
    return TENON_UNSUPPORTED;

  // Work groups have one dimension.
  std::string excess = runtime::findExcess(
      {{group[0], "work items in a group", readBits(device, maxWorkGroupInfo),
        "CL_DEVICE_MAX_WORK_GROUP_SIZE"},
       {group[0], "work items in a group's first dimension", itemLimits[0],
        "CL_DEVICE_MAX_WORK_ITEM_SIZES"},
       {group[0], "work items in a group", kernelLimit,
        "CL_KERNEL_WORK_GROUP_SIZE"},
       {localBytes, "bytes of local memory", readBits(device, localMemoryInfo),
        "CL_DEVICE_LOCAL_MEM_SIZE"}});
  return excess.empty() ? TENON_OK : fail(TENON_UNSUPPORTED, excess);
}

TenonStatus createKernel(TenonDevice *device, TenonDeviceModule *module,
                         const char *entry, TenonDeviceKernel **kernel) {
  if (TenonStatus status = TENON_CREATE(kernel, clCreateKernel, module, entry))
    return status;
  TenonStatus status = checkLimits(unwrap(device).id, *kernel);
  if (status != TENON_OK)
    clReleaseKernel(*kernel);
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

TenonStatus copy(TenonDevice *, TenonDeviceStream *stream,
                 TenonDeviceBuffer *to, size_t toOffset,
                 TenonDeviceBuffer *from, size_t fromOffset, size_t bytes) {
  return submit(TENON_CALL(clEnqueueCopyBuffer, stream, from, to, fromOffset,
                           toOffset, bytes, 0, nullptr, nullptr),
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
    .open =
        [](TenonDevice **opened) {
          constexpr const char *variable = "TENON_OPENCL_DEVICE";
          const char *setting = std::getenv(variable);
          return openDevice(variable, setting ? setting : "", opened);
        },
    .close = closeDevice,
    .getName = [](TenonDevice *device) { return unwrap(device).name.c_str(); },
    .loadModule = loadModule,
    .freeModule = [](auto *, auto *module) { clReleaseProgram(module); },
    .createKernel = createKernel,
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
    .finishStream = finishStream,
    .openAt =
        [](int64_t index, TenonDevice **opened) {
          return openDevice("the index", std::to_string(index), opened);
        },
    .getTraits = getTraits,
    .copy = copy};

} // namespace

const TenonDeviceApi &opencl::getDriver() { return driver; }
