// Where the core writes its messages.

#ifndef TENON_RUNTIME_CORE_TEXT_H
#define TENON_RUNTIME_CORE_TEXT_H

#include <stddef.h>
#include <stdint.h>

namespace tenon::core {

/// A derived class decides where the characters go.
class Text {
public:
  Text &operator<<(const char *part) {
    append(*this, part, __builtin_strlen(part));
    return *this;
  }
  Text &operator<<(int64_t number);
  Text &operator<<(size_t number);

  /// Appends a pattern as TenonHostApi::fail describes it.
  void format(const char *pattern, int64_t first, int64_t second);

protected:
  using Append = void (*)(Text &self, const char *part, size_t size);
  explicit Text(Append append) : append(append) {}

private:
  Append append;
};

/// The message that a plugin failed with, or a phrase if it has none.
inline const char *explainFailure(const char *message) {
  return message && *message ? message : "it gave no reason";
}

inline constexpr char negativeSizeMessage[] =
    "these inputs give a tensor a negative size, or one that is too large";

} // namespace tenon::core

#endif // TENON_RUNTIME_CORE_TEXT_H
