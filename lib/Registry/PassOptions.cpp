// The syntax is that of MLIR's pass options. Its parser is not used, since it
// prints its errors to stderr and keeps its options in a process-wide table.

#include "tenon/Registry/PassOptions.h"

#include "tenon/Plugin/Interface.h"
#include "tenon/Support/Suggest.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include <charconv>

using namespace tenon;

//===----------------------------------------------------------------------===//
// Syntax
//===----------------------------------------------------------------------===//

static constexpr StringLiteral spaces = " \t\n\r";

/// The position of what closes the bracket or quote at `start`, or npos. Any
/// other character gives `start`.
static size_t findEnd(StringRef text, size_t start) {
  constexpr StringLiteral opening = "{([", closing = "})]";
  SmallVector<char> awaited;
  for (size_t i = start; i < text.size(); ++i) {
    if (text[i] == '"' || text[i] == '\'') {
      if (i = text.find(text[i], i + 1); i == StringRef::npos)
        break;
    } else if (size_t kind = opening.find(text[i]); kind != StringRef::npos) {
      awaited.push_back(closing[kind]);
    } else if (!awaited.empty() && text[i] == awaited.back()) {
      awaited.pop_back();
    }
    if (awaited.empty())
      return i;
  }
  return StringRef::npos;
}

StringRef tenon::takeElement(StringRef &list, StringRef separators) {
  size_t length = 0;
  while (length < list.size() && !separators.contains(list[length]))
    length = std::min(findEnd(list, length), list.size() - 1) + 1;
  StringRef element = list.take_front(length).trim();
  list = list.substr(length + 1);
  return element;
}

Result<StringRef> tenon::getOptionText(StringRef pass) {
  StringRef braced = pass.substr(pass.find('{'));
  if (braced.empty())
    return braced;
  size_t end = findEnd(braced, 0);
  if (end == StringRef::npos)
    return Failure("a bracket or a quote is not closed");
  if (end + 1 != braced.size())
    return Failure("a comma must follow its options");
  // MLIR's parser of pipelines counts braces with no regard to quotes.
  StringRef text = braced.slice(1, end);
  int64_t depth = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i)
    depth += (text[i] == '{') - (text[i] == '}');
  if (depth != 0)
    return Failure("braces must come in pairs, even within quotes");
  return text;
}

/// Drops a pair of quotes or braces around all of `text`, if it opens with one
/// of `marks`.
static StringRef unwrap(StringRef text, StringRef marks) {
  bool isWrapped = !text.empty() && marks.contains(text.front()) &&
                   findEnd(text, 0) == text.size() - 1;
  return isWrapped ? text.drop_front().drop_back() : text;
}

//===----------------------------------------------------------------------===//
// Values
//===----------------------------------------------------------------------===//

StringRef PassOption::getTypeName() const {
  switch (fallback.kind) {
  case TENON_ATTRIBUTE_INT:
    return isBool ? "bool" : "integer";
  case TENON_ATTRIBUTE_FLOAT:
    return "float";
  case TENON_ATTRIBUTE_STRING:
    return "string";
  case TENON_ATTRIBUTE_INTS:
    return "list of integers";
  case TENON_ATTRIBUTE_FLOATS:
    return "list of floats";
  default:
    return "list of strings";
  }
}

std::string PassOption::describe() const {
  SmallVector<std::string> items;
  for (int64_t number : fallback.ints)
    items.push_back(!isBool ? joinText(number) : number ? "true" : "false");
  for (double number : fallback.floats) {
    std::array<char, 32> digits{};
    items.emplace_back(digits.data(),
                       std::to_chars(digits.begin(), digits.end(), number).ptr);
  }
  for (const std::string &text : fallback.strings)
    items.push_back('"' + text + '"');
  return joinText(help, help.empty() ? "" : " ",
                  "(default: ", items.empty() ? "none" : llvm::join(items, ","),
                  ")");
}

/// Returns false if `text` is not of the option's element type.
static bool addItem(const PassOption &option, StringRef text,
                    PlainAttribute &value) {
  text = unwrap(text, "\"'{");
  if (option.isBool) {
    bool isTrue = text.equals_insensitive("true") || text == "1";
    value.ints.push_back(isTrue);
    return isTrue || text.equals_insensitive("false") || text == "0";
  }
  switch (value.kind) {
  case TENON_ATTRIBUTE_INT:
  case TENON_ATTRIBUTE_INTS:
    return !text.getAsInteger(10, value.ints.emplace_back());
  case TENON_ATTRIBUTE_FLOAT:
  case TENON_ATTRIBUTE_FLOATS: {
    auto [end, error] =
        std::from_chars(text.begin(), text.end(), value.floats.emplace_back());
    return error == std::errc() && end == text.end();
  }
  default:
    value.strings.push_back(text.str());
    return true;
  }
}

static Result<PlainAttribute> parseValue(const PassOption &option,
                                         StringRef text) {
  PlainAttribute value{option.fallback.name, option.fallback.kind};
  bool isValid = true;
  if (value.kind <= TENON_ATTRIBUTE_STRING)
    isValid = addItem(option, text, value);
  else
    for (StringRef rest = unwrap(text, "{").trim(); isValid && !rest.empty();)
      isValid = addItem(option, takeElement(rest), value);
  if (isValid)
    return value;
  StringRef type = option.getTypeName();
  return Failure("the option '", value.name, "' must be ",
                 option.isBool       ? "true or false"
                 : type == "integer" ? "an integer"
                                     : "a " + type.str(),
                 ", but it is '", text.str(), "'");
}

static Failure refuseName(ArrayRef<PassOption> declared, StringRef name) {
  std::vector<std::string> names;
  for (const PassOption &option : declared)
    names.push_back(option.fallback.name);
  std::string hint = suggest(name, names);
  if (hint.empty())
    hint = names.empty() ? "; it takes none"
                         : "; its options are " + llvm::join(names, ", ");
  return Failure("it has no option '", name.str(), "'", hint);
}

Result<std::vector<PlainAttribute>>
tenon::parsePassOptions(ArrayRef<PassOption> declared, StringRef text) {
  std::vector<PlainAttribute> values;
  for (const PassOption &option : declared)
    values.push_back(option.fallback);
  llvm::StringSet<> given;
  while (!(text = text.ltrim(spaces)).empty()) {
    StringRef setting = takeElement(text, spaces);
    auto [name, written] = setting.split('=');
    const auto *option = llvm::find_if(declared, [&](const PassOption &known) {
      return known.fallback.name == name;
    });
    if (option == declared.end())
      return refuseName(declared, name);
    if (!given.insert(name).second)
      return Failure("the option '", name.str(), "' is given twice");
    if (name == setting && !option->isBool)
      return Failure("the option '", name.str(), "' needs a value: write ",
                     name.str(), "=<", option->getTypeName().str(), ">");
    Result<PlainAttribute> value =
        parseValue(*option, name == setting ? "true" : written);
    if (!value)
      return value.failure();
    values[option - declared.begin()] = std::move(*value);
  }
  return values;
}
