// The message of a failed call.

#ifndef TENON_LIB_STANDALONE_HOST_ERROR_H
#define TENON_LIB_STANDALONE_HOST_ERROR_H

#include "tenon/Runtime.h"
#include "tenon/Runtime/Core/Text.h"

namespace tenon::standalone {

/// The first part that it gets starts the message anew. It converts to its
/// status.
class Error : public core::Text {
public:
  using Buffer = char[512];

  /// With no `buffer`, it is the message of the thread that writes it.
  explicit Error(TenonStatus status, char *buffer = nullptr)
      : Text(append), status(status), buffer(buffer) {}
  operator TenonStatus() const { return status; }

  Error &operator<<(auto part) {
    Text::operator<<(part);
    return *this;
  }

  /// The calling thread's message.
  static inline thread_local Buffer latest = {};

private:
  static void append(Text &text, const char *part, size_t size) {
    auto &self = static_cast<Error &>(text);
    // Only now, as a thread's first use of it may allocate.
    if (!self.buffer)
      self.buffer = latest;
    if (size_t room = sizeof(Buffer) - 1 - self.used; size > room)
      size = room;
    __builtin_memcpy(self.buffer + self.used, part, size);
    self.buffer[self.used += size] = '\0';
  }

  TenonStatus status;
  /// A Buffer.
  char *buffer;
  size_t used = 0;
};

} // namespace tenon::standalone

#endif // TENON_LIB_STANDALONE_HOST_ERROR_H
