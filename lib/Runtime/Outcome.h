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

inline Outcome refuseNegativeSize() {
  return {TENON_RUN_FAILED, "these inputs give a tensor a negative size, or "
                            "one that is too large"};
}

} // namespace tenon::runtime

/// Returns the outcome of a step if it has failed.
#define TENON_TRY(STEP)                                                        \
  do {                                                                         \
    if (::tenon::runtime::Outcome tried = STEP; tried.failed())                \
      return tried;                                                            \
  } while (false)

#endif // TENON_LIB_RUNTIME_OUTCOME_H
