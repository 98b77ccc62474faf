// Parses flags from a table, and prints help and errors.

#include "tenon/Support/Flags.h"

#include "tenon/Support/Messages.h"
#include "tenon/Support/Suggest.h"

#include <algorithm>
#include <bit>
#include <cstdio>
#include <utility>

using namespace tenon;
using namespace tenon::cli;

namespace {

constexpr size_t lineWidth = 80;
constexpr size_t helpColumn = 28;

/// Appends words to the last line of `text`, and goes on in new lines that are
/// indented by `indent`. Newlines in `words` are kept.
void appendWrapped(std::string &text, std::string_view words, size_t indent) {
  std::string newline = "\n" + std::string(indent, ' ');
  for (char separator = 0;;) {
    std::string_view word = words.substr(0, words.find_first_of(" \n"));
    size_t column = text.size() - (text.rfind('\n') + 1);
    if (separator == '\n' || (separator && column + word.size() >= lineWidth))
      text += newline;
    else if (separator)
      text += ' ';
    text += word;
    if (word.size() == words.size())
      break;
    separator = words[word.size()];
    words.remove_prefix(word.size() + 1);
  }
  text += '\n';
}

bool isRepeatable(const Flag &flag) {
  return flag.occurs == Occurs::Repeated || flag.occurs == Occurs::List;
}

std::string synopsis(const Flag &flag) {
  return joinText(flag.name, flag.takesValue() ? " " : "", flag.value,
                  flag.occurs == Occurs::List ? "..." : "");
}

/// The length of the UTF-8 character that starts the text, or 0 if none does.
size_t characterLength(std::string_view text) {
  auto lead = static_cast<uint8_t>(text[0]);
  size_t length = std::countl_one(lead);
  if (length == 0)
    return 1;
  if (length < 2 || length > 4 || length > text.size())
    return 0;
  uint32_t code = lead & (0x7F >> length);
  for (char byte : text.substr(1, length - 1)) {
    if ((byte & 0xC0) != 0x80)
      return 0;
    code = code << 6 | (byte & 0x3F);
  }
  constexpr uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
  bool isSurrogate = code >= 0xD800 && code < 0xE000;
  return code < least[length] || code > 0x10FFFF || isSurrogate ? 0 : length;
}

class Parser {
public:
  Parser(const Command &command, std::span<const std::string> arguments)
      : command(command), rest(arguments), seen(command.flags.size()),
        takesAnyNumber(!command.operands.empty() &&
                       command.operands.back().ends_with("...]")),
        required(command.operands.size() - takesAnyNumber) {}

  Result<> parse() {
    for (bool flagsEnded = false; !rest.empty();) {
      const std::string &word = next();
      Result<> taken;
      if (flagsEnded || word.size() < 2 || word[0] != '-')
        taken = takeOperand(word);
      else if (word == "--")
        flagsEnded = true;
      else
        taken = takeFlag(word);
      if (!taken)
        return taken;
    }
    if (operands.size() < required)
      return Failure(command.operands[operands.size()], " is missing");
    for (size_t i = 0; i < seen.size(); ++i)
      if (command.flags[i].occurs == Occurs::Required && !seen[i])
        return Failure(synopsis(command.flags[i]), " is required");
    return {};
  }

  std::vector<std::string> operands;

private:
  const std::string &next() { return std::exchange(rest, rest.subspan(1))[0]; }

  static Result<> apply(const Flag &flag, std::string_view value) {
    if (Result<> applied = flag.action(value); !applied)
      return Failure(flag.name, ": ", applied.message());
    return {};
  }

  Result<> takeOperand(const std::string &word) {
    if (operands.size() < required || takesAnyNumber) {
      operands.push_back(word);
      return {};
    }
    if (latest && latest->occurs == Occurs::List)
      return apply(*latest, word);
    return Failure("unexpected argument '", word, "'");
  }

  Result<> takeFlag(const std::string &word) {
    size_t equals = word.find('=');
    std::string name = word.substr(0, equals);
    auto flag = std::ranges::find(command.flags, name, &Flag::name);
    if (flag == command.flags.end()) {
      std::vector<std::string> names = {"--help"};
      for (const Flag &known : command.flags)
        names.push_back(known.name);
      return Failure("unknown flag '", name, "'", suggest(name, names));
    }
    latest = &*flag;
    bool isRepeat = seen[flag - command.flags.begin()]++ != 0;

    if (!flag->takesValue()) {
      if (equals != std::string::npos)
        return Failure(name, " takes no value");
      return apply(*flag, "");
    }
    if (isRepeat && !isRepeatable(*flag))
      return Failure(name, " is given more than once");
    std::string value;
    if (equals != std::string::npos)
      value = word.substr(equals + 1);
    else if (!rest.empty() && !rest[0].starts_with("--"))
      value = next();
    if (value.empty())
      return Failure(name, " needs a value: ", synopsis(*flag));
    return apply(*flag, value);
  }

  const Command &command;
  std::span<const std::string> rest;
  std::vector<size_t> seen;
  bool takesAnyNumber;
  size_t required;
  const Flag *latest = nullptr;
};

} // namespace

std::string Flag::getKeyword() const {
  std::string keyword = name.substr(name.find_first_not_of('-'));
  std::ranges::replace(keyword, '-', '_');
  return keyword;
}

ParsedArguments cli::parseArguments(const Command &command,
                                    std::span<const std::string> arguments) {
  for (const std::string &word : arguments) {
    if (word == "--")
      break;
    if (word == "--help" || word == "-h") {
      std::fputs(helpText(command).c_str(), stdout);
      return {exitSuccess};
    }
  }
  Parser parser(command, arguments);
  if (Result<> parsed = parser.parse(); !parsed)
    return {reportUsageError(command.name, parsed.message())};
  return {std::nullopt, std::move(parser.operands)};
}

std::string cli::helpText(const Command &command) {
  std::string text = "Usage: " + command.name;
  for (const std::string &operand : command.operands)
    text += " " + operand;
  for (const Flag &flag : command.flags)
    if (flag.occurs == Occurs::Required)
      text += " " + synopsis(flag);
  text += " [FLAG...]\n\n";
  appendWrapped(text, command.description, 0);

  text += "\nFlags:\n";
  auto describe = [&text](const std::string &name, const std::string &help) {
    text += "  " + name;
    text += name.size() + 4 > helpColumn
                ? "\n" + std::string(helpColumn, ' ')
                : std::string(helpColumn - 2 - name.size(), ' ');
    appendWrapped(text, help, helpColumn);
  };
  for (const Flag &flag : command.flags)
    describe(synopsis(flag),
             flag.help + (isRepeatable(flag) ? " May be repeated." : ""));
  describe("-h, --help", "Print this help.");

  if (!command.examples.empty())
    text += "\nExamples:\n";
  for (const std::string &example : command.examples)
    text += joinText("  ", example, "\n");
  return text;
}

std::string cli::quoteJson(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    size_t length = characterLength(text);
    auto byte = static_cast<uint8_t>(text[0]);
    if (length == 0)
      quoted += "\\ufffd";
    else if (byte < 0x20)
      quoted += joinText("\\u00", byte / 16, "0123456789abcdef"[byte % 16]);
    else if (byte == '"' || byte == '\\')
      quoted += {'\\', text[0]};
    else
      quoted += text.substr(0, length);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return quoted + '"';
}

int cli::reportError(std::string_view subject, std::string_view message) {
  printMessage(joinText(subject, ": error: ", message, "\n"));
  return exitFailure;
}

int cli::reportUsageError(std::string_view command, std::string_view message) {
  reportError(command, joinText(message, "\n  note: '", command,
                                " --help' describes the usage"));
  return exitUsage;
}
