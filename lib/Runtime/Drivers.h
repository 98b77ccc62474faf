// The device drivers that a model may use, by name.

#ifndef TENON_LIB_RUNTIME_DRIVERS_H
#define TENON_LIB_RUNTIME_DRIVERS_H

#include "tenon/Runtime/Extension.h"

#include <atomic>
#include <span>
#include <sys/types.h>

namespace tenon::runtime {

/// Remembers which process first opened a device of one kind. A driver's
/// threads stay in that process, so a call in a forked one may never return.
class ForkGuard {
public:
  /// The guard that all drivers of this name share, as a plugin's may wrap the
  /// built-in one. It lives as long as the process.
  static ForkGuard &get(std::string_view name);

  void noteOpening();
  /// Whether this process was forked after the opening.
  bool isInherited() const;

private:
  explicit ForkGuard(std::string_view name) : name(name) {}

  std::string name;
  std::atomic<pid_t> opener = 0;
  ForkGuard *next = nullptr;
};

struct Driver {
  ForkGuard &getForkGuard() const { return ForkGuard::get(name); }

  /// The `kind` of the executables that it runs.
  std::string_view name;
  /// Loading tries higher ranks first. The CPU has 0.
  int rank;
  const TenonDeviceApi *api;
  /// Keeps a plugin's driver loaded. Null for a built-in one.
  std::shared_ptr<const Extension> plugin;
};

/// The built-in drivers, and those of the plugins that one model loads.
class DriverTable {
public:
  /// A plugin's driver replaces an earlier one of its name, and keeps its rank.
  explicit DriverTable(const Extensions &extensions);

  /// Null if there is none.
  const Driver *find(std::string_view name) const;
  /// Also for a device that has no driver here.
  int getRank(std::string_view name) const;
  std::span<const Driver> getAll() const { return drivers; }

private:
  std::vector<Driver> drivers;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_DRIVERS_H
