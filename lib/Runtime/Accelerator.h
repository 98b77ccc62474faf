// The device of a loaded model, with the model's code and weights on it.

#ifndef TENON_LIB_RUNTIME_ACCELERATOR_H
#define TENON_LIB_RUNTIME_ACCELERATOR_H

#include "Outcome.h"
#include "tenon/Format/ModelFile.h"
#include "tenon/Runtime/Device.h"
#include "tenon/Runtime/Extension.h"

#include <optional>

namespace tenon::runtime {

/// Whether this process was forked after a model had opened a device of this
/// kind. A driver's threads stay in the parent, so a call may never return.
bool isInherited(std::string_view deviceKind);

/// Frees an object of a device.
template <typename Object>
struct DeviceDeleter {
  void operator()(Object *object) const {
    if (!isInherited(kind))
      free(device, object);
  }

  void (*free)(TenonDevice *, Object *) = nullptr;
  TenonDevice *device = nullptr;
  std::string_view kind;
};

template <typename Object>
using Owned = std::unique_ptr<Object, DeviceDeleter<Object>>;

/// Nothing in it changes after `load`.
class Accelerator {
public:
  explicit Accelerator(const schema::Executable &executable)
      : kernels(*executable.kernels()), part(*executable.device()),
        kind(part.kind()->string_view()) {}
  Accelerator(const Accelerator &) = delete;
  ~Accelerator();

  /// Opens the device through `plugin`, or through Tenon's own driver if that
  /// is null.
  Outcome open(std::shared_ptr<const Extension> plugin,
               std::optional<int64_t> index);
  /// Fails if the model passes a limit of the device, as far as that shows
  /// before a run.
  Outcome load(const ModelFile &file);

  /// Calls a function of the driver. An error says that it cannot do `action`.
  template <typename Function, typename... Arguments>
  Outcome call(std::string_view action, Function TenonDeviceApi::*function,
               Arguments... arguments) const {
    TENON_TRY(checkProcess());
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
      object = {made, {api->*free, device, kind}};
    return outcome;
  }

  Outcome allocate(Owned<TenonDeviceBuffer> &buffer, size_t bytes) const;
  Outcome createKernel(Owned<TenonDeviceKernel> &created,
                       const schema::Kernel &kernel) const;
  Outcome createStream(Owned<TenonDeviceStream> &stream) const;
  /// Makes a buffer that holds `bytes`, and waits until it does.
  Outcome store(Owned<TenonDeviceBuffer> &buffer, std::string_view bytes) const;

  /// Fails in a forked process.
  Outcome checkProcess() const;
  const char *getName() const { return name.c_str(); }
  bool canCapture() const { return api->beginCapture; }

  /// All of the model's, also those on the CPU.
  const flatbuffers::Vector<flatbuffers::Offset<schema::Kernel>> &kernels;
  TenonDeviceTraits traits{};
  Owned<TenonDeviceModule> module;
  Owned<TenonDeviceBuffer> weights;

private:
  Outcome check(TenonStatus status, std::string_view action) const;
  Outcome checkBuffer(uint64_t bytes) const;
  Outcome checkMemory() const;
  Outcome checkKernels() const;

  const schema::Device &part;
  std::string_view kind;
  std::string name;
  /// Keeps a vendor's driver loaded.
  std::shared_ptr<const Extension> vendor;
  const TenonDeviceApi *api = nullptr;
  TenonDevice *device = nullptr;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_ACCELERATOR_H
