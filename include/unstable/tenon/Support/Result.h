// A value or an error message: how a function hands a failure to its caller.

#ifndef TENON_SUPPORT_RESULT_H
#define TENON_SUPPORT_RESULT_H

#include <concepts>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

namespace tenon {

/// Joins strings and integers into one string.
template <typename... Parts>
std::string joinText(const Parts &...parts) {
  std::string text;
  auto append = [&text]<typename Part>(const Part &part) {
    if constexpr (std::integral<Part> && !std::same_as<Part, char>)
      text += std::to_string(part);
    else
      text += part;
  };
  (append(parts), ...);
  return text;
}

/// "1 input", "2 inputs".
inline std::string countOf(size_t count, std::string_view noun) {
  return joinText(count, " ", noun, count == 1 ? "" : "s");
}

/// What went wrong, in the user's terms and without the word "error".
struct Failure {
  template <typename... Parts>
  explicit Failure(const Parts &...parts) : message(joinText(parts...)) {}

  std::string message;
};

/// True if it holds a value. `Result<>` only succeeds, as `{}`, or fails.
/// `Cause` may be another struct with a `message`, to say more of a failure.
template <typename T = std::monostate, typename Cause = Failure>
class [[nodiscard]] Result {
public:
  Result()
    requires std::same_as<T, std::monostate>
  = default;
  Result(T value) : state(std::move(value)) {}
  Result(Cause failure) : state(std::move(failure)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() { return *operator->(); }
  T *operator->() { return std::get_if<T>(&state); }
  const Cause &failure() const { return *std::get_if<Cause>(&state); }
  const std::string &message() const { return failure().message; }

private:
  std::variant<T, Cause> state;
};

} // namespace tenon

#endif // TENON_SUPPORT_RESULT_H
