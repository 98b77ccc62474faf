// Numbers and patterns in messages.

#include "tenon/Runtime/Core/Text.h"

#include "tenon/Runtime/Core/Libc.h"

using namespace tenon::core;

static Text &appendNumber(Text &text, const char *format, auto number) {
  char digits[sizeof "-9223372036854775808"];
  snprintf(digits, sizeof digits, format, number);
  return text << digits;
}

Text &Text::operator<<(int64_t number) {
  return appendNumber(*this, "%ld", number);
}

Text &Text::operator<<(size_t number) {
  return appendNumber(*this, "%zu", number);
}

void Text::format(const char *pattern, int64_t first, int64_t second) {
  for (const char *at = pattern; *at; ++at) {
    if (at[0] == '{' && (at[1] == '0' || at[1] == '1') && at[2] == '}') {
      *this << (at[1] == '0' ? first : second);
      at += 2;
    } else {
      append(*this, at, 1);
      at += at[0] == '{' && at[1] == '{';
    }
  }
}
