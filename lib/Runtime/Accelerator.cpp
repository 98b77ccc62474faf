// Opens a model's device, and puts its code and weights there.

#include "Accelerator.h"

#include <algorithm>
#include <charconv>

using namespace tenon;
using namespace tenon::runtime;

Outcome Accelerator::checkProcess() const {
  if (!forkGuard.isInherited())
    return {};
  return {TENON_UNSUPPORTED,
          "this process was forked after its parent had "
          "opened a device for ",
          driver.name,
          ", whose driver does not survive that; "
          "fork before loading the model, or start a new process"};
}

Accelerator::~Accelerator() {
  weights.reset();
  modules.clear();
  if (device && !forkGuard.isInherited())
    driver.api->close(device);
}

Outcome Accelerator::check(TenonStatus status, std::string_view action) const {
  if (status == TENON_OK)
    return {};
  std::string reason = explainFailure(driver.api->lastError());
  if (status != TENON_UNSUPPORTED && status != TENON_OUT_OF_RESOURCES)
    status = TENON_RUN_FAILED;
  if (!device)
    return {status, reason};
  return {status, "the device '", getName(), "' cannot ", action, ": ", reason};
}

Outcome Accelerator::open(std::optional<int64_t> index) {
  const TenonDeviceApi *api = driver.api;
  bool takesIndex = api->version >= 2 && api->openAt;
  if (!takesIndex && index.value_or(0) != 0)
    return {TENON_UNSUPPORTED, "the plugin's driver has only device 0"};

  TENON_TRY(checkProcess());
  // Set first, as another thread may fork while the driver holds its locks.
  forkGuard.noteOpening();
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

Accelerator::CodeRange
Accelerator::getCodeRange(const schema::Kernel &kernel) const {
  if (!kernel.code_size())
    return {0, part.code()->size()};
  return {kernel.code_offset(), kernel.code_size()};
}

Outcome Accelerator::createKernel(Owned<TenonDeviceKernel> &created,
                                  const schema::Kernel &kernel) const {
  return create(created, &TenonDeviceApi::freeKernel,
                joinText("run kernel '", kernel.name()->string_view(), "'"),
                &TenonDeviceApi::createKernel,
                modules.find(getCodeRange(kernel))->second.get(),
                flatbuffers::GetCstring(kernel.entry()));
}

/// Loads the kernel's module if no earlier kernel has, and tries its entry.
Outcome Accelerator::loadKernel(const schema::Kernel &kernel,
                                std::string_view code) {
  CodeRange range = getCodeRange(kernel);
  if (Owned<TenonDeviceModule> &module = modules[range]; !module) {
    // A copy, for the zero byte after it.
    std::string bytes(code.substr(range.first, range.second));
    TENON_TRY(create(module, &TenonDeviceApi::freeModule,
                     kernel.code_size()
                         ? joinText("load the code of kernel '",
                                    kernel.name()->string_view(), "'")
                         : "load the model's code",
                     &TenonDeviceApi::loadModule, bytes.c_str(), bytes.size()));
  }
  Owned<TenonDeviceKernel> trial;
  return createKernel(trial, kernel);
}

Outcome Accelerator::load(const ModelFile &file) {
  TENON_TRY(checkMemory());
  for (const schema::Kernel *kernel : kernels)
    if (runs(*kernel))
      TENON_TRY(loadKernel(*kernel, file.contents(*part.code())));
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
