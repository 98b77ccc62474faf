// Finds back ends by the names of targets and devices.

#include "tenon/Registry/Backend.h"
#include "tenon/Dialect/Plan/Placement.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Registry/Stage.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Regex.h"

using namespace tenon;

/// "a, b or c".
static std::string listNames(ArrayRef<StringRef> names, StringRef last) {
  if (names.size() == 1)
    return names.front().str();
  return joinText(llvm::join(names.drop_back(), ", "), " ", last, " ",
                  names.back());
}

static SmallVector<StringRef> getDevices(const Registry &registry) {
  return llvm::map_to_vector(registry.backends.getVisible(),
                             [](auto *row) { return StringRef(row->key); });
}

Result<const Backend *> tenon::findBackend(StringRef name,
                                           const Registry &registry) {
  if (const auto *row = registry.backends.find(name))
    return &row->entry;
  return Failure("the device must be ", listNames(getDevices(registry), "or"),
                 ", but it is '", name, "'");
}

Result<TargetName> tenon::parseTarget(StringRef name,
                                      const Registry &registry) {
  Result<const Backend *> host = findBackend(plan::cpuDevice, registry);
  if (!host)
    return host.failure();
  auto [device, cpu] = name.split('+');
  const auto *row =
      device == plan::cpuDevice ? nullptr : registry.backends.find(device);
  // A fixed default, as such a file is seldom run where it is compiled.
  Result<std::string> found =
      (*host)->findInstructionSet(!row             ? name
                                  : device == name ? "x86-64-v3"
                                                   : cpu);
  if (!found) {
    SmallVector<StringRef> devices = getDevices(registry);
    llvm::erase(devices, plan::cpuDevice);
    return Failure(found.message(), row || devices.empty()
                                        ? ""
                                        : ", " + listNames(devices, "and"));
  }
  if (!row)
    return TargetName{nullptr, *found, *found};
  return TargetName{&row->entry, *found,
                    device == name ? row->key : row->key + "+" + *found};
}

Result<> tenon::checkBackendName(StringRef name, const Registry &registry) {
  if (!llvm::Regex("^[a-z][a-z0-9_-]*$").match(name))
    return Failure("the name of the back end '", name,
                   "' must be lower-case letters, digits, '_' and '-'");
  Result<TargetName> target = parseTarget(name, registry);
  if ((target && !target->accelerator) ||
      llvm::is_contained<StringRef>({plan::cpuDevice, "auto", "portable"},
                                    name))
    return Failure("a back end cannot be called '", name,
                   "', which has a meaning already");
  return {};
}

Result<> tenon::checkBackend(const Backend &backend, const Registry &registry) {
  const std::string &name = backend.name;
  if (Result<> checked = checkBackendName(name, registry); !checked)
    return checked;
  if (backend.streams < 1 || backend.streams > maxStreams)
    return Failure("the back end '", name, "' must have from 1 to ", maxStreams,
                   " streams, but has ", backend.streams);
  bool isWhole = backend.partitions
                     ? !backend.kernels && backend.partitions->compile
                     : backend.kernels && backend.kernels->select &&
                           backend.kernels->addPasses &&
                           backend.kernels->serialize;
  if (!backend.findObstacle || !isWhole)
    return Failure("the back end '", name,
                   "' must say which ops it claims, and how to compile them");
  return {};
}
