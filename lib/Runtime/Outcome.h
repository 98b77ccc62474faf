// A status with its message.

#ifndef TENON_LIB_RUNTIME_OUTCOME_H
#define TENON_LIB_RUNTIME_OUTCOME_H

#include "tenon/Runtime.h"
#include "tenon/Support/Result.h"

namespace tenon::runtime {

/// How a call of the C interface ends.
struct [[nodiscard]] Outcome {
  Outcome() = default;
  template <typename... Parts>
  Outcome(TenonStatus status, const Parts &...parts)
      : status(status), message(joinText(parts...)) {}

  bool failed() const { return status != TENON_OK; }

  TenonStatus status = TENON_OK;
  std::string message;
};

} // namespace tenon::runtime

#endif // TENON_LIB_RUNTIME_OUTCOME_H
