// The device of a loaded model, with the model's code and weights on it.

#ifndef TENON_LIB_RUNTIME_ACCELERATOR_H
#define TENON_LIB_RUNTIME_ACCELERATOR_H

#include "Drivers.h"
#include "Outcome.h"
#include "tenon/Format/ModelFile.h"

#include <map>
#include <optional>

namespace tenon::runtime {

/// Frees an object of a device.
template <typename Object>
struct DeviceDeleter {
  void operator()(Object *object) const {
    if (!forkGuard->isInherited())
      free(device, object);
  }

  void (*free)(TenonDevice *, Object *) = nullptr;
  TenonDevice *device = nullptr;
  const ForkGuard *forkGuard = nullptr;
};

template <typename Object>
using Owned = std::unique_ptr<Object, DeviceDeleter<Object>>;

/// Nothing in it changes after `load`.
class Accelerator {
public:
  Accelerator(const schema::Executable &executable, const Driver &driver)
      : kernels(*executable.kernels()), part(*executable.device()),
        driver(driver), forkGuard(driver.getForkGuard()) {}
  Accelerator(const Accelerator &) = delete;
  ~Accelerator();

  /// Opens the device of that number, or else the driver's default one.
  Outcome open(std::optional<int64_t> index);
  /// Fails if the model passes a limit of the device, as far as that shows
  /// before a run.
  Outcome load(const ModelFile &file);

  /// Calls a function of the driver. An error says that it cannot do `action`.
  template <typename Function, typename... Arguments>
  Outcome call(std::string_view action, Function TenonDeviceApi::*function,
               Arguments... arguments) const {
    TENON_TRY(checkProcess());
    return check((driver.api->*function)(device, arguments...), action);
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
      object = {made, {driver.api->*free, device, &forkGuard}};
    return outcome;
  }

  /// Whether the kernel has code for the device, unlike a transfer.
  static bool runs(const schema::Kernel &kernel) {
    return kernel.entry() || kernel.code_size();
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
  bool canCapture() const { return driver.api->beginCapture; }
  bool canCopy() const { return driver.api->version >= 3 && driver.api->copy; }

  /// All of the model's, also those on the CPU.
  const flatbuffers::Vector<flatbuffers::Offset<schema::Kernel>> &kernels;
  TenonDeviceTraits traits{};
  Owned<TenonDeviceBuffer> weights;

private:
  /// The offset and the size of a module in the device's code.
  using CodeRange = std::pair<uint64_t, uint64_t>;

  CodeRange getCodeRange(const schema::Kernel &kernel) const;
  Outcome check(TenonStatus status, std::string_view action) const;
  Outcome checkBuffer(uint64_t bytes) const;
  Outcome checkMemory() const;
  Outcome loadKernel(const schema::Kernel &kernel, std::string_view code);

  const schema::Device &part;
  Driver driver;
  ForkGuard &forkGuard;
  std::string name;
  TenonDevice *device = nullptr;
  std::map<CodeRange, Owned<TenonDeviceModule>> modules;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_ACCELERATOR_H
