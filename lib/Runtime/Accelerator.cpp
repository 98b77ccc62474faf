// Opens a model's device, and puts its code and weights there.

#include "Accelerator.h"

#include "Drivers.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <unistd.h>

using namespace tenon;
using namespace tenon::runtime;

static const TenonDeviceApi *findBuiltinDriver(std::string_view name) {
  if (name == "opencl")
    return &getOpenCLDriver();
  if (name == "cuda")
    return &getCudaDriver();
  return nullptr;
}

/// The process that first opened a device of this kind, or 0.
static std::atomic<pid_t> &getOpener(std::string_view kind) {
  static std::atomic<pid_t> cuda, other;
  return kind == "cuda" ? cuda : other;
}

bool runtime::isInherited(std::string_view deviceKind) {
  pid_t opener = getOpener(deviceKind);
  return opener && opener != getpid();
}

Outcome Accelerator::checkProcess() const {
  if (!isInherited(kind))
    return {};
  return {TENON_UNSUPPORTED,
          "this process was forked after its parent had "
          "opened a device for ",
          kind,
          ", whose driver does not survive that; "
          "fork before loading the model, or start a new process"};
}

Accelerator::~Accelerator() {
  weights.reset();
  module.reset();
  if (device && !isInherited(kind))
    api->close(device);
}

Outcome Accelerator::check(TenonStatus status, std::string_view action) const {
  if (status == TENON_OK)
    return {};
  std::string reason = explainFailure(api->lastError());
  if (status != TENON_UNSUPPORTED && status != TENON_OUT_OF_RESOURCES)
    status = TENON_RUN_FAILED;
  if (!device)
    return {status, reason};
  return {status, "the device '", getName(), "' cannot ", action, ": ", reason};
}

Outcome Accelerator::open(std::shared_ptr<const Extension> plugin,
                          std::optional<int64_t> index) {
  vendor = std::move(plugin);
  api = vendor ? static_cast<const TenonDeviceApi *>(vendor->raw.data)
               : findBuiltinDriver(kind);
  if (!api)
    return {TENON_UNSUPPORTED, "this runtime has no driver for ", kind};
  bool takesIndex = api->version >= 2 && api->openAt;
  if (!takesIndex && index.value_or(0) != 0)
    return {TENON_UNSUPPORTED, "the plugin's driver has only device 0"};

  TENON_TRY(checkProcess());
  // Set first, as another thread may fork while the driver holds its locks.
  getOpener(kind) = getpid();
  TenonDevice *opened = nullptr;
  TENON_TRY(check(index && takesIndex ? api->openAt(*index, &opened)
                                      : api->open(&opened),
                  "open"));
  device = opened;
  name = api->getName(device);
  if (api->version >= 2 && api->getTraits)
    return call("give its limits", &TenonDeviceApi::getTraits, &traits);
  return {};
}

Outcome Accelerator::checkBuffer(uint64_t bytes) const {
  if (!traits.bufferBytes || bytes <= traits.bufferBytes)
    return {};
  return {TENON_OUT_OF_RESOURCES,
          "the device '",
          name,
          "' cannot allocate ",
          bytes,
          " bytes: the device has no buffer that large; its limit is ",
          traits.bufferBytes,
          " bytes"};
}

Outcome Accelerator::checkMemory() const {
  // The formula is a number unless the arena depends on the inputs.
  const char *formula = part.arena_formula()->c_str();
  const char *end = formula + part.arena_formula()->size();
  uint64_t arena = 0, stored = part.weights()->size();
  if (std::from_chars(formula, end, arena).ptr != end)
    arena = 0;
  TENON_TRY(checkBuffer(std::max(stored, arena)));
  if (!traits.memoryBytes || stored + arena <= traits.memoryBytes)
    return {};
  return {TENON_OUT_OF_RESOURCES,
          "the model needs ",
          stored + arena,
          " bytes of memory, but the device '",
          name,
          "' has ",
          traits.memoryBytes};
}

Outcome Accelerator::checkKernels() const {
  Owned<TenonDeviceKernel> trial;
  for (const schema::Kernel *kernel : kernels)
    if (kernel->entry())
      TENON_TRY(createKernel(trial, *kernel));
  return {};
}

Outcome Accelerator::createKernel(Owned<TenonDeviceKernel> &created,
                                  const schema::Kernel &kernel) const {
  return create(created, &TenonDeviceApi::freeKernel,
                joinText("run kernel '", kernel.name()->string_view(), "'"),
                &TenonDeviceApi::createKernel, module.get(),
                kernel.entry()->c_str());
}

Outcome Accelerator::load(const ModelFile &file) {
  TENON_TRY(checkMemory());
  std::string text(file.contents(*part.code()));
  TENON_TRY(create(module, &TenonDeviceApi::freeModule, "load the model's code",
                   &TenonDeviceApi::loadModule, text.c_str(), text.size()));
  TENON_TRY(checkKernels());
  return store(weights, file.contents(*part.weights()));
}

Outcome Accelerator::allocate(Owned<TenonDeviceBuffer> &buffer,
                              size_t bytes) const {
  buffer.reset();
  TENON_TRY(checkBuffer(bytes));
  // Even a tensor with no elements is passed as a buffer.
  return create(buffer, &TenonDeviceApi::freeBuffer,
                joinText("allocate ", bytes, " bytes"),
                &TenonDeviceApi::allocate, alignSegment(bytes ? bytes : 1));
}

Outcome Accelerator::createStream(Owned<TenonDeviceStream> &stream) const {
  return create(stream, &TenonDeviceApi::freeStream, "create a stream",
                &TenonDeviceApi::createStream);
}

Outcome Accelerator::store(Owned<TenonDeviceBuffer> &buffer,
                           std::string_view bytes) const {
  TENON_TRY(allocate(buffer, bytes.size()));
  if (bytes.empty())
    return {};
  Owned<TenonDeviceStream> stream;
  TENON_TRY(createStream(stream));
  std::string action = joinText("store ", bytes.size(), " bytes");
  TENON_TRY(call(action, &TenonDeviceApi::upload, stream.get(), buffer.get(), 0,
                 bytes.data(), bytes.size()));
  return call(action, &TenonDeviceApi::finishStream, stream.get());
}
