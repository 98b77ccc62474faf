// The machine's architecture and CPUs.

#include "Host.h"

#include <algorithm>
#include <sched.h>

using namespace tenon;

/// The first query initializes a static. If a thread made it during a fork, the
/// child would wait for that thread forever.
[[maybe_unused]] static const bool firstQuery = runtime::hostHasFeature("");

std::string_view runtime::hostArchitecture() {
#ifdef __x86_64__
  return "x86_64";
#else
  return "aarch64";
#endif
}

size_t runtime::availableCpus() {
  // Room for 8192 CPUs, the most that Linux can be built for.
  cpu_set_t sets[8192 / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof sets, sets) != 0)
    return 1;
  return std::clamp<size_t>(CPU_COUNT_S(sizeof sets, sets), 1, cpuQuota());
}
