// Holds what a kernel needs against the limits of a device.

#ifndef TENON_LIB_RUNTIME_KERNELNEEDS_H
#define TENON_LIB_RUNTIME_KERNELNEEDS_H

#include "tenon/Support/Result.h"

namespace tenon::runtime {

/// What a kernel needs of something, and the most that a device allows.
struct KernelNeed {
  uint64_t amount;
  const char *unit;
  uint64_t limit;
  const char *limitName;
};

/// Describes the first need that passes its limit, or gives "".
inline std::string findExcess(std::initializer_list<KernelNeed> needs) {
  for (const auto &[amount, unit, limit, limitName] : needs)
    if (amount > limit)
      return joinText("it needs ", amount, " ", unit, ", but the limit is ",
                      limit, " (", limitName, ")");
  return "";
}

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_KERNELNEEDS_H
