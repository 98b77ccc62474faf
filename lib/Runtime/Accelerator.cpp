// Opens a model's device, and puts its code and weights there.

#include "Accelerator.h"

#include "Drivers.h"

using namespace tenon;
using namespace tenon::runtime;

static const TenonDeviceApi *findBuiltinDriver(std::string_view name) {
  if (name == "opencl")
    return &getOpenCLDriver();
  if (name == "cuda")
    return &getCudaDriver();
  return nullptr;
}

Accelerator::~Accelerator() {
  weights.reset();
  module.reset();
  if (device)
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

Outcome Accelerator::load(const ModelFile &file,
                          std::shared_ptr<const Extension> plugin) {
  std::string_view kind = executable.device()->kind()->string_view();
  vendor = std::move(plugin);
  api = vendor ? static_cast<const TenonDeviceApi *>(vendor->raw.data)
               : findBuiltinDriver(kind);
  if (!api)
    return {TENON_UNSUPPORTED, "this runtime has no driver for ", kind};
  TenonDevice *opened = nullptr;
  TENON_TRY(check(api->open(&opened), "open"));
  device = opened;

  std::string text(file.contents(*executable.device()->code()));
  TENON_TRY(create(module, &TenonDeviceApi::freeModule, "load the model's code",
                   &TenonDeviceApi::loadModule, text.c_str(), text.size()));
  return store(weights, file.contents(*executable.device()->weights()));
}

Outcome Accelerator::allocate(Owned<TenonDeviceBuffer> &buffer,
                              size_t bytes) const {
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
