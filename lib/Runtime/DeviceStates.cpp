// Copies a state between the host and the device only when one lacks it.

#include "DeviceStates.h"

#include "tenon/Runtime/HostApi.h"

using namespace tenon;
using namespace tenon::runtime;

static int64_t getBuffer(size_t index) {
  return TENON_FIRST_FREE_BUFFER + static_cast<int64_t>(index);
}

Outcome DeviceStates::fetch(size_t index) {
  if (index >= records.size())
    return {};
  if (!states[index].hasValue)
    forget(index);
  if (!records[index].isOnHost)
    TENON_TRY(device.read(getBuffer(index), states[index].current.data,
                          countBytes(index)));
  records[index].isOnHost = true;
  return {};
}

Outcome DeviceStates::load(int64_t index) {
  if (!states[index].hasValue)
    forget(index);
  if (!records[index].isOnDevice)
    TENON_TRY(device.write(getBuffer(index), states[index].current.data,
                           countBytes(index)));
  records[index].isOnDevice = true;
  return {};
}

Outcome DeviceStates::keep(int64_t index, const int64_t *shape, int64_t kept,
                           int64_t buffer, int64_t offset) {
  Record &record = records[index];
  int64_t oldBytes = countBytes(index);
  // Until the run has succeeded, only the host has the rows that it replaces.
  if (kept >= 0 && kept < oldBytes) {
    TENON_TRY(fetch(index));
    record.isOnDevice = false;
  }
  if (!states.update(index, shape, kept))
    return {TENON_OUT_OF_RESOURCES, core::stateMemoryMessage};
  int64_t bytes = states.countBytes(index, states[index].nextShape);
  TENON_TRY(device.grow(getBuffer(index), bytes, oldBytes));
  record.buffer = buffer;
  record.offset = offset;
  record.isKept = true;
  return kept < 0 ? Outcome()
                  : device.copy(getBuffer(index), kept, buffer, offset,
                                bytes - kept);
}

Outcome DeviceStates::endRun(bool hasSucceeded) {
  Outcome outcome;
  for (size_t i = 0; i < records.size(); ++i) {
    Record &record = records[i];
    if (!std::exchange(record.isKept, false) || !hasSucceeded)
      continue;
    if (states[i].keptBytes < 0 && !outcome.failed())
      outcome = device.copy(getBuffer(i), 0, record.buffer, record.offset,
                            states.countBytes(i, states[i].nextShape));
    record = {.isOnHost = false, .isOnDevice = true};
  }
  return outcome;
}
