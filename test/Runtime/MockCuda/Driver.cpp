// A libcuda.so.1 that checks each call against the rules in NVIDIA's reference,
// and interprets the kernels.
//
// Work runs as late as CUDA allows: when a stream is synchronized, and then
// only what that stream waits for. So a missing wait gives a wrong result.
//
//   MOCK_CUDA_LOG=FILE          Lists the calls, one name a line.
//   MOCK_CUDA_FAIL=NAME:N:CODE  The Nth call of NAME, from 1, returns CODE.
//   MOCK_CUDA_MAJOR=N           The compute capability.
//   MOCK_CUDA_DEVICES=N         The number of GPUs, of which one may be in use.
//   MOCK_CUDA_MEMORY=N          The bytes of a GPU.
//   MOCK_CUDA_THREADS=N         The most threads in a block.
//   MOCK_CUDA_SHARED=N          The most bytes of shared memory in a block.
//
// It has no stream capture, which would disturb a program's other threads.

#include "Machine.h"
#include "Runtime/CUDA/Api.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <memory>
#include <mutex>
#include <set>
#include <unistd.h>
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
  std::vector<Task> nodes;
};
struct GraphExec : Object {
  std::vector<Task> nodes;
};
struct Stream : Object {
  Task last;

  void add(std::function<void()> action, const Task &other = nullptr) {
    last = std::make_shared<Work>(Work{{last, other}, std::move(action)});
  }
};
struct Event : Object {
  Task task;
};

std::mutex mutex;
/// The process that called cuInit, or 0.
pid_t process = 0;
int references = 0, context = 0, retainedDevice = 0;
std::map<Handle, std::unique_ptr<Object>> objects;
std::map<Address, std::span<char>> buffers;
std::map<std::string, int> counts;
thread_local int pushes = 0;

int readSetting(const char *name, int otherwise) {
  const char *setting = std::getenv(name);
  return setting ? std::stoi(setting) : otherwise;
}

/// A device's handle is not its ordinal.
constexpr int firstDevice = 7;

int countDevices() { return readSetting("MOCK_CUDA_DEVICES", 1); }

void requireDevice(int device) {
  require(device >= firstDevice && device < firstDevice + countDevices(),
          "no such device");
}

size_t getTotalBytes() { return readSetting("MOCK_CUDA_MEMORY", INT32_MAX); }

size_t getFreeBytes() {
  size_t bytes = getTotalBytes();
  for (const auto &[address, buffer] : buffers)
    bytes -= buffer.size();
  return bytes;
}

int getMaxThreads(const Kernel &kernel) {
  return std::min(readSetting("MOCK_CUDA_THREADS", maxThreads),
                  static_cast<int>(kernel.getMaxThreads()));
}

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

/// Checks a launch, and copies its parameters.
std::function<void()> prepare(const KernelNode &launch) {
  auto *kernel = static_cast<Kernel *>(launch.function);
  unsigned blocks = launch.grid[0], threads = launch.block[0];
  require(blocks >= 1 && blocks <= INT32_MAX && threads >= 1 &&
              std::cmp_less_equal(threads, getMaxThreads(*kernel)),
          "the grid or the block is out of range");
  require(launch.grid[1] == 1 && launch.grid[2] == 1 && launch.block[1] == 1 &&
              launch.block[2] == 1 && launch.sharedBytes == 0 && !launch.extra,
          "the launch has more than the kernels use");
  std::vector<uint64_t> values;
  for (void *parameter :
       std::span(launch.parameters, kernel->getParameterCount()))
    values.push_back(*static_cast<uint64_t *>(parameter));
  return [=] {
    std::vector<std::span<char>> reachable;
    for (uint64_t value : values)
      if (std::span<char> buffer = findBuffer(value, 0); !buffer.empty())
        reachable.push_back(buffer);
    kernel->run(blocks, threads, values, reachable);
  };
}

enum Needs : uint8_t { Nothing, Init, Context };

/// Checks and logs a call, and gives the failure that was asked for, or 0.
Code enter(const std::string &symbol, Needs needs) {
  require(needs < Init || process, "a call before cuInit");
  require(!process || process == getpid(), "a call in a forked process");
  require(needs < Context || pushes > 0, "a call with no current context");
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
  ~Auditor() {
    require(references == 0 || process != getpid(),
            "the context was not released");
  }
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
  process = getpid();
  return 0;
}

Code cuDeviceGetCount(int *count) {
  ENTER(Init);
  *count = countDevices();
  return 0;
}

Code cuDeviceGet(int *device, int ordinal) {
  ENTER(Init);
  requireDevice(*device = firstDevice + ordinal);
  return 0;
}

Code cuDeviceGetName(char *name, int size, int device) {
  ENTER(Init);
  requireDevice(device);
  if (device == firstDevice)
    std::snprintf(name, size, "Mock GPU");
  else
    std::snprintf(name, size, "Mock GPU %d", device - firstDevice);
  return 0;
}

Code cuDeviceGetAttribute(int *value, int attribute, int device) {
  ENTER(Init);
  requireDevice(device);
  require(attribute == majorCapability || attribute == deviceSharedBytes,
          "no such attribute");
  *value = attribute == majorCapability
               ? readSetting("MOCK_CUDA_MAJOR", 8)
               : readSetting("MOCK_CUDA_SHARED", 48 << 10);
  return 0;
}

Code cuDevicePrimaryCtxRetain(Handle *handle, int device) {
  ENTER(Init);
  requireDevice(device);
  require(!references || device == retainedDevice, "two devices are in use");
  retainedDevice = device;
  ++references;
  *handle = &context;
  return 0;
}

Code cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER(Init);
  require(device == retainedDevice && references-- > 0,
          "a release with no retain");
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
  if (Code failure = enter(__func__, Context)) {
    std::snprintf(static_cast<char *>(values[0]),
                  std::bit_cast<size_t>(values[1]), "the assembler's log");
    return failure;
  }
  create<Module>(module).kernels = parseModule(static_cast<const char *>(text));
  return 0;
}

Code cuModuleUnload(Handle module) {
  ENTER(Context);
  return destroy<Module>(module);
}

Code cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  ENTER(Context);
  auto &kernels = get<Module>(module).kernels;
  require(kernels.contains(name), "the module has no such kernel");
  *function = &kernels.at(name);
  return 0;
}

Code cuFuncGetAttribute(int *value, int attribute, Handle function) {
  ENTER(Context);
  require(attribute == kernelThreads || attribute == kernelSharedBytes,
          "no such attribute");
  const Kernel &kernel = *static_cast<Kernel *>(function);
  *value = attribute == kernelThreads
               ? getMaxThreads(kernel)
               : static_cast<int>(kernel.getSharedBytes());
  return 0;
}

Code cuMemGetInfo_v2(size_t *available, size_t *total) {
  ENTER(Context);
  *available = getFreeBytes();
  *total = getTotalBytes();
  return 0;
}

Code cuMemAlloc_v2(Address *address, size_t bytes) {
  ENTER(Context);
  require(bytes > 0, "an allocation of no bytes");
  constexpr size_t alignment = 256;
  if (bytes > getFreeBytes())
    return outOfMemory;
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
  ENTER(Context);
  require(buffers.erase(address), "freeing what was not allocated");
  std::free(std::bit_cast<void *>(address));
  return 0;
}

Code cuMemcpyHtoDAsync_v2(Address to, const void *from, size_t bytes,
                          Handle stream) {
  ENTER(Context);
  get<Stream>(stream).add([=] { std::memcpy(locate(to, bytes), from, bytes); });
  return 0;
}

Code cuMemcpyDtoHAsync_v2(void *to, Address from, size_t bytes, Handle stream) {
  ENTER(Context);
  get<Stream>(stream).add([=] { std::memcpy(to, locate(from, bytes), bytes); });
  return 0;
}

Code cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes,
                          Handle stream) {
  ENTER(Context);
  get<Stream>(stream).add(
      [=] { std::memcpy(locate(to, bytes), locate(from, bytes), bytes); });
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
  return destroy<Stream>(stream);
}

Code cuStreamSynchronize(Handle stream) {
  ENTER(Context);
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
  get<Event>(event).task = get<Stream>(stream).last;
  return 0;
}

Code cuStreamWaitEvent(Handle waiter, Handle awaited, unsigned flags) {
  ENTER(Context);
  require(flags == 0, "unknown flags");
  get<Stream>(waiter).add(nullptr, get<Event>(awaited).task);
  return 0;
}

Code cuLaunchKernel(Handle function, unsigned blocks, unsigned gridY,
                    unsigned gridZ, unsigned threads, unsigned blockY,
                    unsigned blockZ, unsigned sharedBytes, Handle stream,
                    void **parameters, void **extra) {
  ENTER(Context);
  get<Stream>(stream).add(prepare({function,
                                   {blocks, gridY, gridZ},
                                   {threads, blockY, blockZ},
                                   sharedBytes,
                                   parameters,
                                   extra}));
  return 0;
}

Code cuGraphCreate(Handle *graph, unsigned flags) {
  ENTER(Context);
  require(flags == 0, "unknown flags");
  create<Graph>(graph);
  return 0;
}

Code cuGraphAddKernelNode(Handle *node, Handle graph, const Handle *earlier,
                          size_t count, const KernelNode *launch) {
  ENTER(Context);
  std::vector<Task> &nodes = get<Graph>(graph).nodes;
  Work work{{}, prepare(*launch)};
  for (const Task &other : nodes)
    if (std::count(earlier, earlier + count, other.get()))
      work.earlier.push_back(other);
  require(work.earlier.size() == count,
          "a dependency is listed twice, or is no node of the graph");
  *node = nodes.emplace_back(std::make_shared<Work>(std::move(work))).get();
  return 0;
}

Code cuGraphInstantiateWithFlags(Handle *exec, Handle graph, uint64_t flags) {
  ENTER(Context);
  require(flags == 0, "unknown flags");
  create<GraphExec>(exec).nodes = get<Graph>(graph).nodes;
  return 0;
}

/// The last node runs first, if its dependencies allow.
Code cuGraphLaunch(Handle exec, Handle stream) {
  ENTER(Context);
  get<Stream>(stream).add([=] {
    std::set<Task> seen;
    const std::vector<Task> &nodes = get<GraphExec>(exec).nodes;
    std::for_each(nodes.rbegin(), nodes.rend(), [&](const Task &node) {
      walk(node, seen, [](Work &work) { work.action(); });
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
