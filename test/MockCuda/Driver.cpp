// A libcuda.so.1 that checks each call against the rules in NVIDIA's reference,
// and interprets the kernels.
//
// Work runs as late as CUDA allows: when a stream is synchronized, and then
// only what that stream waits for. So a missing wait gives a wrong result.
//
//   MOCK_CUDA_LOG=FILE          Lists the calls, one name a line.
//   MOCK_CUDA_FAIL=NAME:N:CODE  The Nth call of NAME, from 1, returns CODE.
//   MOCK_CUDA_MAJOR=N           The compute capability.

#include "Machine.h"
#include "Runtime/CudaApi.h"

#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

using namespace mock;
using namespace tenon::cuda;

// A definition below with other parameters does not compile.
#define X(NAME, ENDING, ...) extern "C" Code NAME##ENDING(__VA_ARGS__);
TENON_CUDA_FUNCTIONS(X)
#undef X

namespace {

struct Work {
  std::vector<std::shared_ptr<Work>> earlier;
  std::function<void()> action;
};
using Task = std::shared_ptr<Work>;

/// Visits `task` after all that it waits for, and none that is in `seen`.
void walk(const Task &task, std::set<Task> &seen,
          const std::function<void(Work &)> &visit) {
  if (!task || !seen.insert(task).second)
    return;
  for (const Task &earlier : task->earlier)
    walk(earlier, seen, visit);
  visit(*task);
}

struct Object {
  virtual ~Object() = default;
};
struct Module : Object {
  std::map<std::string, Kernel> kernels;
};
struct Graph : Object {
  Task last;
};
struct GraphExec : Object {
  Task last;
};
struct Stream : Object {
  /// The latest work that will run, and the latest that was captured.
  Task last, captured;
  /// The number of the capture that the stream is in, or 0.
  int capture = 0;
  /// Set in the stream that began it.
  std::thread::id capturer;

  Task &getEnd() { return capture ? captured : last; }
  void add(std::function<void()> action, const Task &other = nullptr) {
    getEnd() =
        std::make_shared<Work>(Work{{getEnd(), other}, std::move(action)});
  }
};
struct Event : Object {
  Task task;
  int capture = 0;
};

std::mutex mutex;
bool isInitialized = false;
int references = 0, captures = 0, context = 0;
/// The captures that have begun and not ended.
std::set<int> openCaptures;
std::map<Handle, std::unique_ptr<Object>> objects;
std::map<Address, std::span<char>> buffers;
std::map<std::string, int> counts;
thread_local int pushes = 0;
thread_local bool isCapturing = false;

template <typename Kind>
Kind &create(Handle *handle) {
  auto object = std::make_unique<Kind>();
  Kind &created = *object;
  objects[ *handle = object.get()] = std::move(object);
  return created;
}

template <typename Kind>
Kind &get(Handle handle) {
  auto found = objects.find(handle);
  auto *object =
      found == objects.end() ? nullptr : dynamic_cast<Kind *>(&*found->second);
  require(object, "a handle is of no live object of its kind");
  return *object;
}

template <typename Kind>
Code destroy(Handle handle) {
  get<Kind>(handle);
  objects.erase(handle);
  return 0;
}

/// The live buffer that has `bytes` from `address` on, or an empty one.
std::span<char> findBuffer(Address address, size_t bytes) {
  auto next = buffers.upper_bound(address);
  if (next == buffers.begin())
    return {};
  auto [start, buffer] = *std::prev(next);
  return address - start + bytes <= buffer.size() ? buffer : std::span<char>();
}

char *locate(Address address, size_t bytes) {
  require(!findBuffer(address, bytes).empty(), "a copy leaves its buffer");
  return std::bit_cast<char *>(address);
}

enum Needs : uint8_t { Nothing, Init, Context, ContextAndNoCapture };

/// Checks and logs a call, and gives the failure that was asked for, or 0.
Code enter(const std::string &symbol, Needs needs) {
  require(needs < Init || isInitialized, "a call before cuInit");
  require(needs < Context || pushes > 0, "a call with no current context");
  require(needs < ContextAndNoCapture || !isCapturing,
          "a call that a capture forbids");
  std::string name = symbol.substr(0, symbol.find('_'));
  if (const char *log = std::getenv("MOCK_CUDA_LOG")) {
    static std::ofstream file(log);
    file << name << '\n' << std::flush;
  }
  std::string call = name + ":" + std::to_string(++counts[name]) + ":";
  const char *failure = std::getenv("MOCK_CUDA_FAIL");
  return failure && std::string(failure).starts_with(call)
             ? std::stoi(failure + call.size())
             : 0;
}

/// A primary context that is still retained at the end has leaked.
const struct Auditor {
  ~Auditor() { require(references == 0, "the context was not released"); }
} auditor;

} // namespace

#define ENTER(NEEDS)                                                           \
  std::scoped_lock lock(mutex);                                                \
  if (Code failure = enter(__func__, NEEDS))                                   \
  return failure

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.

Code cuGetErrorString(Code code, const char **text) {
  *text = "the mock was told to fail";
  return 0;
}

Code cuInit(unsigned flags) {
  ENTER(Nothing);
  require(flags == 0, "cuInit takes no flags");
  isInitialized = true;
  return 0;
}

/// A device's handle is not its ordinal.
constexpr int theDevice = 7;

Code cuDeviceGet(int *device, int ordinal) {
  ENTER(Init);
  require(ordinal == 0, "there is one device");
  *device = theDevice;
  return 0;
}

Code cuDeviceGetName(char *name, int size, int device) {
  ENTER(Init);
  require(device == theDevice, "no such device");
  std::snprintf(name, size, "Mock GPU");
  return 0;
}

Code cuDeviceGetAttribute(int *value, int attribute, int device) {
  ENTER(Init);
  require(device == theDevice && attribute == majorCapability,
          "no such attribute");
  const char *major = std::getenv("MOCK_CUDA_MAJOR");
  *value = major ? std::stoi(major) : 8;
  return 0;
}

Code cuDevicePrimaryCtxRetain(Handle *handle, int device) {
  ENTER(Init);
  require(device == theDevice, "no such device");
  ++references;
  *handle = &context;
  return 0;
}

Code cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER(Init);
  require(device == theDevice && references-- > 0, "a release with no retain");
  require(pushes == 0, "a context was left on the thread's stack");
  require(references || (objects.empty() && buffers.empty()),
          "an object has leaked");
  return 0;
}

Code cuCtxPushCurrent_v2(Handle handle) {
  std::scoped_lock lock(mutex);
  require(handle == &context && references, "no such context");
  ++pushes;
  return 0;
}

Code cuCtxPopCurrent_v2(Handle *handle) {
  require(pushes-- > 0, "a pop with no push");
  *handle = &context;
  return 0;
}

Code cuModuleLoadDataEx(Handle *module, const void *text, unsigned count,
                        int *options, void **values) {
  std::scoped_lock lock(mutex);
  require(count == 2 && options[0] == errorLog && options[1] == errorLogSize,
          "unknown options");
  if (Code failure = enter(__func__, ContextAndNoCapture)) {
    std::snprintf(static_cast<char *>(values[0]),
                  std::bit_cast<size_t>(values[1]), "the assembler's log");
    return failure;
  }
  create<Module>(module).kernels = parseModule(static_cast<const char *>(text));
  return 0;
}

Code cuModuleUnload(Handle module) {
  ENTER(ContextAndNoCapture);
  return destroy<Module>(module);
}

Code cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  ENTER(Context);
  auto &kernels = get<Module>(module).kernels;
  require(kernels.contains(name), "the module has no such kernel");
  *function = &kernels.at(name);
  return 0;
}

Code cuMemAlloc_v2(Address *address, size_t bytes) {
  ENTER(ContextAndNoCapture);
  require(bytes > 0, "an allocation of no bytes");
  constexpr size_t alignment = 256;
  auto *memory = static_cast<char *>(
      std::aligned_alloc(alignment, (bytes / alignment + 1) * alignment));
  if (!memory)
    return outOfMemory;
  // As floats these are NaN.
  std::memset(memory, 0xFF, bytes);
  buffers[ *address = std::bit_cast<Address>(memory)] = {memory, bytes};
  return 0;
}

Code cuMemFree_v2(Address address) {
  ENTER(ContextAndNoCapture);
  require(buffers.erase(address), "freeing what was not allocated");
  std::free(std::bit_cast<void *>(address));
  return 0;
}

Code cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes,
                          Handle stream) {
  ENTER(ContextAndNoCapture);
  get<Stream>(stream).add([=] { std::memcpy(locate(to, bytes), from, bytes); });
  return 0;
}

Code cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, Handle stream) {
  ENTER(ContextAndNoCapture);
  get<Stream>(stream).add([=] { std::memcpy(to, locate(from, bytes), bytes); });
  return 0;
}

Code cuStreamCreate(Handle *stream, unsigned flags) {
  ENTER(Context);
  require(flags == nonBlocking, "the stream would wait for the default stream");
  create<Stream>(stream);
  return 0;
}

Code cuStreamDestroy_v2(Handle stream) {
  ENTER(Context);
  require(!get<Stream>(stream).capture, "destroying a stream in a capture");
  return destroy<Stream>(stream);
}

Code cuStreamSynchronize(Handle stream) {
  ENTER(ContextAndNoCapture);
  std::set<Task> seen;
  walk(get<Stream>(stream).last, seen, [](Work &work) {
    if (work.action)
      work.action();
    work = {};
  });
  return 0;
}

Code cuEventCreate(Handle *event, unsigned flags) {
  ENTER(Context);
  require(flags == withoutTiming, "the event would take the time");
  create<Event>(event);
  return 0;
}

Code cuEventDestroy_v2(Handle event) {
  ENTER(Context);
  return destroy<Event>(event);
}

Code cuEventRecord(Handle event, Handle stream) {
  ENTER(Context);
  get<Event>(event).task = get<Stream>(stream).getEnd();
  get<Event>(event).capture = get<Stream>(stream).capture;
  return 0;
}

Code cuStreamWaitEvent(Handle waiter, Handle awaited, unsigned flags) {
  ENTER(Context);
  auto &stream = get<Stream>(waiter);
  auto &event = get<Event>(awaited);
  require(flags == 0, "unknown flags");
  require(!event.capture || openCaptures.contains(event.capture),
          "a wait for an event of a capture that has ended");
  require(!stream.capture || stream.capture == event.capture,
          "a capture waits for work outside it");
  stream.capture = event.capture;
  stream.add(nullptr, event.task);
  return 0;
}

Code cuLaunchKernel(Handle function, unsigned blocks, unsigned gridY,
                    unsigned gridZ, unsigned threads, unsigned blockY,
                    unsigned blockZ, unsigned sharedBytes, Handle stream,
                    void **parameters, void **extra) {
  ENTER(Context);
  auto *kernel = static_cast<Kernel *>(function);
  require(blocks >= 1 && blocks <= INT32_MAX && threads >= 1 &&
              threads <= kernel->getMaxThreads(),
          "the grid or the block is out of range");
  require(gridY == 1 && gridZ == 1 && blockY == 1 && blockZ == 1 &&
              sharedBytes == 0 && !extra,
          "the launch has more than the kernels use");
  std::vector<uint64_t> values;
  for (void *parameter : std::span(parameters, kernel->getParameterCount()))
    values.push_back(*static_cast<uint64_t *>(parameter));
  get<Stream>(stream).add([=] {
    std::vector<std::span<char>> reachable;
    for (uint64_t value : values)
      if (std::span<char> buffer = findBuffer(value, 0); !buffer.empty())
        reachable.push_back(buffer);
    kernel->run(blocks, threads, values, reachable);
  });
  return 0;
}

Code cuStreamBeginCapture_v2(Handle handle, int mode) {
  ENTER(ContextAndNoCapture);
  require(mode == captureThisThread, "the capture would hinder other threads");
  auto &stream = get<Stream>(handle);
  openCaptures.insert(stream.capture = ++captures);
  stream.capturer = std::this_thread::get_id();
  isCapturing = true;
  return 0;
}

/// The capture ends even if this call fails.
Code cuStreamEndCapture(Handle handle, Handle *graph) {
  std::scoped_lock lock(mutex);
  auto &origin = get<Stream>(handle);
  require(std::exchange(origin.capturer, {}) == std::this_thread::get_id(),
          "this thread began no capture in the stream");
  Code failure = enter(__func__, Context);
  Task last = origin.captured;
  std::set<Task> joined{nullptr};
  walk(last, joined, [](Work &) {});
  int capture = origin.capture;
  constexpr Code unjoined = 904;
  for (auto &entry : objects)
    if (auto *stream = dynamic_cast<Stream *>(&*entry.second);
        stream && stream->capture == capture) {
      stream->capture = 0;
      if (!joined.contains(std::exchange(stream->captured, nullptr)))
        failure = unjoined;
    }
  openCaptures.erase(capture);
  isCapturing = false;
  *graph = nullptr;
  if (!failure)
    create<Graph>(graph).last = last;
  return failure;
}

Code cuGraphInstantiateWithFlags(Handle *exec, Handle graph, uint64_t flags) {
  ENTER(ContextAndNoCapture);
  require(flags == 0, "unknown flags");
  create<GraphExec>(exec).last = get<Graph>(graph).last;
  return 0;
}

Code cuGraphLaunch(Handle exec, Handle stream) {
  ENTER(ContextAndNoCapture);
  get<Stream>(stream).add([=] {
    std::set<Task> seen;
    walk(get<GraphExec>(exec).last, seen, [](Work &work) {
      if (work.action)
        work.action();
    });
  });
  return 0;
}

Code cuGraphDestroy(Handle graph) {
  ENTER(Context);
  return destroy<Graph>(graph);
}

Code cuGraphExecDestroy(Handle exec) {
  ENTER(Context);
  return destroy<GraphExec>(exec);
}

// NOLINTEND(readability-identifier-naming)
