// A status with its message.

#ifndef TENON_LIB_RUNTIME_OUTCOME_H
#define TENON_LIB_RUNTIME_OUTCOME_H

#include "tenon/Runtime.h"
#include "tenon/Runtime/Core/Text.h"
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

/// Takes a message from the core.
struct Message : core::Text {
  Message()
      : Text([](Text &self, const char *part, size_t size) {
          static_cast<Message &>(self).text.append(part, size);
        }) {}

  std::string text;
};

inline Outcome refuseNegativeSize() {
  return {TENON_RUN_FAILED, core::negativeSizeMessage};
}

} // namespace tenon::runtime

/// Returns the outcome of a step if it has failed.
#define TENON_TRY(STEP)                                                        \
  do {                                                                         \
    if (::tenon::runtime::Outcome tried = STEP; tried.failed())                \
      return tried;                                                            \
  } while (false)

#endif // TENON_LIB_RUNTIME_OUTCOME_H
