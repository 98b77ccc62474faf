// Reads the text of an option's value by its type.

#include "tenon/Support/Options.h"

#include <algorithm>
#include <charconv>
#include <iterator>

using namespace tenon;
using namespace tenon::cli;

FlagAction FlagAction::then(std::function<void()> next) const {
  return {type,
          [store = store, next = std::move(next)](std::string_view value) {
            Result<> stored = store(value);
            if (stored)
              next();
            return stored;
          }};
}

/// An action that accepts any value.
template <typename Take>
static FlagAction acceptAll(OptionType type, Take take) {
  return {std::move(type), [take](std::string_view value) {
            take(value);
            return Result<>();
          }};
}

FlagAction cli::setTrue(bool &variable) {
  return acceptAll({Kind::Switch}, [&](std::string_view) { variable = true; });
}

FlagAction cli::setFalse(bool &variable) {
  return acceptAll({Kind::Switch}, [&](std::string_view) { variable = false; });
}

FlagAction cli::setInteger(int64_t &variable, int64_t least, int64_t most) {
  auto store = [&variable, least, most](std::string_view value) -> Result<> {
    const char *begin = value.data(), *end = begin + value.size();
    auto [stop, error] = std::from_chars(begin, end, variable);
    if (error != std::errc() || stop != end || variable < least ||
        variable > most)
      return Failure("expected a whole number from ", least, " to ", most,
                     ", but got '", value, "'");
    return {};
  };
  return {{Kind::Integer, Form::Single, least, most}, store};
}

FlagAction cli::setString(std::string &variable, Kind kind) {
  return acceptAll({kind}, [&](std::string_view value) { variable = value; });
}

FlagAction cli::appendString(std::vector<std::string> &variable,
                             OptionType type) {
  return acceptAll(std::move(type), [&](std::string_view value) {
    variable.emplace_back(value);
  });
}

FlagAction cli::setList(std::vector<std::string> &variable) {
  return acceptAll({Kind::Text, Form::List}, [&](std::string_view value) {
    variable = splitNames(value);
  });
}

FlagAction cli::appendList(std::vector<std::string> &variable) {
  return acceptAll({Kind::Text, Form::List}, [&](std::string_view value) {
    std::ranges::move(splitNames(value), std::back_inserter(variable));
  });
}

FlagAction cli::chooseAmong(std::vector<std::string> words,
                            std::function<void(size_t)> choose) {
  auto store =
      [words, choose = std::move(choose)](std::string_view value) -> Result<> {
    if (auto found = std::ranges::find(words, value); found != words.end()) {
      choose(found - words.begin());
      return {};
    }
    std::string wanted = words.front();
    for (size_t i = 1; i < words.size(); ++i)
      wanted += (i + 1 < words.size() ? ", " : " or ") + words[i];
    return Failure("expected ", wanted, ", but got '", value, "'");
  };
  return {{.kind = Kind::Choice, .choices = std::move(words)}, store};
}

/// Moves the name at the start of `text` out of it, up to `separator`.
static std::string takeName(std::string_view &text, char separator) {
  std::string name;
  for (; !text.empty() && text[0] != separator; text.remove_prefix(1)) {
    if (text.starts_with("\\,") || text.starts_with("\\="))
      text.remove_prefix(1);
    name += text[0];
  }
  return name;
}

std::vector<std::string> cli::splitNames(std::string_view text) {
  std::vector<std::string> names = {takeName(text, ',')};
  while (!text.empty()) {
    text.remove_prefix(1);
    names.push_back(takeName(text, ','));
  }
  return names;
}

Assignment cli::splitAssignment(std::string_view text) {
  std::string_view rest = text;
  std::string name = takeName(rest, '=');
  if (rest.empty())
    return {std::nullopt, std::string(text)};
  return {name, std::string(rest.substr(1))};
}

std::string cli::escapeName(std::string_view name) {
  std::string escaped;
  for (char c : name)
    escaped += joinText(c == ',' || c == '=' ? "\\" : "", c);
  return escaped;
}
