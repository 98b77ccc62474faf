// The device of a loaded model, with the model's code and weights on it.

#ifndef TENON_LIB_RUNTIME_ACCELERATOR_H
#define TENON_LIB_RUNTIME_ACCELERATOR_H

#include "Outcome.h"
#include "tenon/Plugin/Extension.h"
#include "tenon/Runtime/Device.h"
#include "tenon/Runtime/ModelFile.h"

namespace tenon::runtime {

/// Frees an object of a device.
template <typename Object>
struct DeviceDeleter {
  void operator()(Object *object) const { free(device, object); }

  void (*free)(TenonDevice *, Object *) = nullptr;
  TenonDevice *device = nullptr;
};

template <typename Object>
using Owned = std::unique_ptr<Object, DeviceDeleter<Object>>;

/// Nothing in it changes after `load`.
class Accelerator {
public:
  explicit Accelerator(const schema::Executable &executable)
      : kernels(*executable.kernels()), executable(executable) {}
  Accelerator(const Accelerator &) = delete;
  ~Accelerator();

  /// Opens the device through `plugin`, or through Tenon's own driver if that
  /// is null.
  Outcome load(const ModelFile &file, std::shared_ptr<const Extension> plugin);

  /// Calls a function of the driver. An error says that it cannot do `action`.
  template <typename Function, typename... Arguments>
  Outcome call(std::string_view action, Function TenonDeviceApi::*function,
               Arguments... arguments) const {
    return check((api->*function)(device, arguments...), action);
  }

  /// As above, for a function that makes `object`.
  template <typename Object, typename Function, typename... Arguments>
  Outcome create(Owned<Object> &object,
                 void (*TenonDeviceApi::*free)(TenonDevice *, Object *),
                 std::string_view action, Function TenonDeviceApi::*function,
                 Arguments... arguments) const {
    object.reset();
    Object *made = nullptr;
    Outcome outcome = call(action, function, arguments..., &made);
    if (!outcome.failed())
      object = {made, {api->*free, device}};
    return outcome;
  }

  Outcome allocate(Owned<TenonDeviceBuffer> &buffer, size_t bytes) const;
  Outcome createStream(Owned<TenonDeviceStream> &stream) const;
  /// Makes a buffer that holds `bytes`, and waits until it does.
  Outcome store(Owned<TenonDeviceBuffer> &buffer, std::string_view bytes) const;

  const char *getName() const { return api->getName(device); }
  bool canCapture() const { return api->beginCapture; }

  /// All of the model's, also those on the CPU.
  const flatbuffers::Vector<flatbuffers::Offset<schema::Kernel>> &kernels;
  Owned<TenonDeviceModule> module;
  Owned<TenonDeviceBuffer> weights;

private:
  Outcome check(TenonStatus status, std::string_view action) const;

  const schema::Executable &executable;
  /// Keeps a vendor's driver loaded.
  std::shared_ptr<const Extension> vendor;
  const TenonDeviceApi *api = nullptr;
  TenonDevice *device = nullptr;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_ACCELERATOR_H
