// The list of built-in drivers, to which plugins add theirs.

#include "Drivers.h"

#include "CUDA/Driver.h"
#include "OpenCL/Driver.h"

#include <algorithm>
#include <unistd.h>

using namespace tenon;
using namespace tenon::runtime;

namespace {

struct BuiltinDriver {
  const char *name;
  int rank;
  const TenonDeviceApi &(*getApi)();
};

constexpr BuiltinDriver builtinDrivers[] = {{"cuda", 2, cuda::getDriver},
                                            {"opencl", 1, opencl::getDriver}};

/// Whoever loads the driver of another kind of device means to use it.
constexpr int pluginRank = 100;

} // namespace

// The list takes no lock, which a fork could leave held.
ForkGuard &ForkGuard::get(std::string_view name) {
  static constinit std::atomic<ForkGuard *> all = nullptr;
  std::unique_ptr<ForkGuard> added;
  for (ForkGuard *first = all.load();;) {
    for (ForkGuard *guard = first; guard; guard = guard->next)
      if (guard->name == name)
        return *guard;
    added.reset(new ForkGuard(name));
    added->next = first;
    if (all.compare_exchange_strong(first, added.get()))
      return *added.release();
  }
}

void ForkGuard::noteOpening() { opener = getpid(); }

bool ForkGuard::isInherited() const {
  pid_t process = opener;
  return process && process != getpid();
}

DriverTable::DriverTable(const Extensions &extensions) {
  for (const auto &[name, rank, getApi] : builtinDrivers)
    drivers.push_back({name, rank, &getApi()});
  for (const auto &extension : extensions) {
    if (extension->raw.kind != TENON_DEVICE_DRIVER)
      continue;
    std::string_view name = extension->name;
    Driver added{name, getRank(name),
                 static_cast<const TenonDeviceApi *>(extension->raw.data),
                 extension};
    if (auto old = std::ranges::find(drivers, name, &Driver::name);
        old != drivers.end())
      *old = std::move(added);
    else
      drivers.push_back(std::move(added));
  }
}

const Driver *DriverTable::find(std::string_view name) const {
  auto found = std::ranges::find(drivers, name, &Driver::name);
  return found == drivers.end() ? nullptr : &*found;
}

int DriverTable::getRank(std::string_view name) const {
  const Driver *driver = find(name);
  return driver ? driver->rank : pluginRank;
}
