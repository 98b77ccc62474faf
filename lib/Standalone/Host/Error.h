// The message of a failed call.

#ifndef TENON_LIB_STANDALONE_HOST_ERROR_H
#define TENON_LIB_STANDALONE_HOST_ERROR_H

#include "Libc.h"
#include "tenon/Runtime.h"

namespace tenon::standalone {

/// Writes the calling thread's message anew, and converts to its status.
class Error {
public:
  explicit Error(TenonStatus status) : status(status) { text[0] = '\0'; }
  operator TenonStatus() const { return status; }

  Error &operator<<(const char *part) { return append("%s", part); }
  Error &operator<<(char character) { return append("%c", character); }
  Error &operator<<(int64_t number) { return append("%ld", number); }
  Error &operator<<(size_t number) { return append("%zu", number); }
  /// Its shape.
  Error &operator<<(const TenonTensor &tensor) {
    for (int32_t i = 0; i < tensor.rank; ++i)
      append(i ? "x%ld" : "%ld", tensor.shape[i]);
    return *this << (tensor.rank ? "" : "scalar");
  }

  static inline thread_local char text[512] = {};

private:
  Error &append(const char *format, auto value) {
    size_t used = __builtin_strlen(text);
    snprintf(text + used, sizeof text - used, format, value);
    return *this;
  }

  TenonStatus status;
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_ERROR_H
