// What this machine offers to generated code.

#ifndef TENON_LIB_RUNTIME_HOST_H
#define TENON_LIB_RUNTIME_HOST_H

#include "Processor.h"

#include <cstddef>
#include <string>
#include <string_view>

namespace tenon::runtime {

/// "x86_64" or "aarch64".
std::string_view hostArchitecture();

/// The CPUs' worth of time that this process's control groups allow, rounded
/// up, or SIZE_MAX. `root` stands before each path that is read.
size_t cpuQuota(const std::string &root = "");

/// The number of CPUs that the calling thread may run on, within the quota.
size_t availableCpus();

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_HOST_H
