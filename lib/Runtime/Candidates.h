// The order in which loading tries a file's executables.

#ifndef TENON_LIB_RUNTIME_CANDIDATES_H
#define TENON_LIB_RUNTIME_CANDIDATES_H

#include "Drivers.h"
#include "Outcome.h"
#include "tenon/Format/ModelFile.h"

#include <optional>
#include <vector>

namespace tenon::runtime {

struct Candidate {
  const schema::Executable *executable;
  /// Whether the caller has named its kind of device.
  bool isNamed = false;
  /// The number of the device, if the caller has given one.
  std::optional<int64_t> index;
};

/// `devices` is TenonLoadOptions' `device`.
Outcome listCandidates(const schema::Model &model, const DriverTable &drivers,
                       const char *devices, std::vector<Candidate> &candidates);

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_CANDIDATES_H
