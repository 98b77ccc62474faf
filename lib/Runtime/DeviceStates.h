// The states that stay in a device's memory between runs. `core::States` keeps
// their shapes, and room on the host, which is filled only on demand.

#ifndef TENON_LIB_RUNTIME_DEVICESTATES_H
#define TENON_LIB_RUNTIME_DEVICESTATES_H

#include "DeviceSession.h"
#include "tenon/Runtime/Core/States.h"

namespace tenon::runtime {

class DeviceStates {
public:
  DeviceStates(core::States &states, DeviceSession &device)
      : states(states), device(device), records(states.size()) {}

  // As `loadState` and `keepState` of TenonHostApi.
  Outcome load(int64_t index);
  Outcome keep(int64_t index, const int64_t *shape, int64_t kept,
               int64_t buffer, int64_t offset);
  /// Comes before that of `core::States`. If it fails, they must be reset.
  Outcome endRun(bool hasSucceeded);

  /// Brings the host's copy of a state up to date.
  Outcome fetch(size_t index);
  /// Notes that the host's copy has been replaced.
  void forget(size_t index) { records[index] = {}; }

private:
  struct Record {
    /// Where the state's value is.
    bool isOnHost = true, isOnDevice = false;
    /// Whether the run that is under way has given its next value.
    bool isKept = false;
    /// Where the next value waits, unless it is written in place.
    int64_t buffer = 0, offset = 0;
  };

  int64_t countBytes(size_t index) const {
    return states.countBytes(index, states[index].shape);
  }

  core::States &states;
  DeviceSession &device;
  std::vector<Record> records;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_DEVICESTATES_H
