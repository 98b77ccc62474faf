// Splits a file into tokens, and describes places in it.

#include "Syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

using namespace tenon;
using namespace tenon::starlark;

Source::Source(std::string name, std::string_view bytes)
    : name(std::move(name)) {
  if (bytes.starts_with("\xEF\xBB\xBF"))
    bytes.remove_prefix(3);
  for (size_t i = 0; i < bytes.size(); ++i)
    if (bytes.substr(i, 2) != "\r\n")
      text += bytes[i] == '\r' ? '\n' : bytes[i];
  if (!text.ends_with('\n'))
    text += '\n';
}

static std::string_view getLineBefore(const Position &position) {
  std::string_view text(position.source->text.data(), position.offset);
  return text.substr(text.rfind('\n') + 1);
}

std::string Position::str() const {
  auto line =
      std::count(source->text.data(), source->text.data() + offset, '\n');
  std::string_view before = getLineBefore(*this);
  size_t column =
      before.size() - std::ranges::count_if(before, isContinuationByte);
  return joinText(source->name, ":", line + 1, ":", column + 1);
}

std::string Position::excerpt() const {
  constexpr size_t reach = 100;
  std::string_view text = source->text;
  size_t begin = offset - std::min(getLineBefore(*this).size(), reach);
  size_t end = std::min(text.find('\n', offset), offset + reach);
  while (begin < offset && isContinuationByte(text[begin]))
    ++begin;
  while (end > offset && isContinuationByte(text[end]))
    --end;
  std::string line, padding;
  for (size_t i = begin; i < end; ++i) {
    line += std::iscntrl(static_cast<uint8_t>(text[i])) ? ' ' : text[i];
    if (i < offset && !isContinuationByte(text[i]))
      padding += ' ';
  }
  return line + "\n" + padding + "^";
}

/// Removes a sign, and returns whether it was a minus.
static bool takeSign(std::string_view &text) {
  bool negative = text.starts_with('-');
  text.remove_prefix(negative || text.starts_with('+'));
  return negative;
}

int64_t starlark::parseInt(std::string_view text, int base, Position position) {
  std::string_view digits = text;
  bool negative = takeSign(digits), leadingZero = false;
  if (digits.size() > 1 && digits[0] == '0') {
    int mark = digits[1] | 0x20;
    int marked = mark == 'x' ? 16 : mark == 'o' ? 8 : mark == 'b' ? 2 : 0;
    if (marked && (base == 0 || base == marked)) {
      base = marked;
      digits.remove_prefix(2);
    }
    leadingZero = base == 0;
  }
  uint64_t magnitude = 0;
  auto [stop, error] = std::from_chars(digits.begin(), digits.end(), magnitude,
                                       base ? base : 10);
  if (error == std::errc::invalid_argument || stop != digits.end())
    failAt(position, "'", text, "' is not an integer in base ",
           base ? base : 10);
  if (leadingZero)
    failAt(position, "'", text, "' may not start with 0; octal starts with 0o");
  if (error != std::errc() || magnitude > uint64_t{INT64_MAX} + negative)
    failAt(position, "the integer ", text, " does not fit in 64 bits");
  return static_cast<int64_t>(negative ? -magnitude : magnitude);
}

double starlark::parseFloat(std::string_view text, Position position) {
  std::string_view digits = text;
  bool negative = takeSign(digits);
  double value = 0;
  auto [stop, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc::invalid_argument || stop != digits.end() ||
      digits.starts_with('-') || digits.ends_with(')'))
    failAt(position, "'", text, "' is not a number");
  // from_chars reports an underflow in the same way.
  if (error != std::errc() &&
      std::isinf(std::strtod(std::string(digits).c_str(), nullptr)))
    failAt(position, "the number ", text, " is too large");
  return negative ? -value : value;
}

namespace {

constexpr std::string_view keywords[] = {
    "and", "break",  "continue", "def", "elif", "else", "for",   "if",
    "in",  "lambda", "load",     "not", "or",   "pass", "return"};
constexpr std::string_view reservedWords[] = {
    "as",     "assert",   "async", "await",  "class",  "del",
    "except", "finally",  "from",  "global", "import", "is",
    "raise",  "nonlocal", "try",   "while",  "with",   "yield"};
/// Longer ones first.
constexpr std::string_view longSymbols[] = {
    "//=", "<<=", ">>=", "//", "**", "<<", ">>", "<=", ">=", "==",
    "!=",  "+=",  "-=",  "*=", "/=", "%=", "&=", "|=", "^="};
constexpr std::string_view shortSymbols = "+-*/%~&|^.,=;:()[]{}<>";

bool isDigit(char c) { return c >= '0' && c <= '9'; }
bool isWordCharacter(char c) {
  return std::isalnum(static_cast<uint8_t>(c)) || c == '_';
}

void appendUtf8(std::string &text, uint32_t code) {
  int extra = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>((extra ? 0xFF80 >> extra : 0) | code >> 6 * extra);
  while (extra--)
    text += static_cast<char>(0x80 | (code >> 6 * extra & 0x3F));
}

class Lexer {
public:
  explicit Lexer(const Source &source) : source(source), text(source.text) {}

  std::vector<Token> run() {
    if (size_t zero = text.find('\0'); zero != std::string_view::npos)
      failAt({&source, zero}, "the file has a zero byte; save it as UTF-8");
    while (at < text.size())
      readLine();
    // The last line feed is the last place that has a line to show.
    start = text.size() - 1;
    for (; !indents.empty(); indents.pop_back())
      add(Token::Outdent);
    add(Token::End);
    return std::move(tokens);
  }

private:
  Position here() const { return {&source, start}; }
  char peek(size_t ahead = 0) const {
    return at + ahead < text.size() ? text[at + ahead] : '\0';
  }
  bool take(std::string_view word) {
    bool found = text.substr(at).starts_with(word);
    at += found ? word.size() : 0;
    return found;
  }
  std::string_view taken() const { return text.substr(start, at - start); }
  void add(Token::Kind kind, std::string_view value = "") {
    tokens.push_back({kind, here(), std::string(value)});
  }

  void skipSpace() {
    at = text.find_first_not_of(" \t\f", at);
    if (peek() == '#')
      at = text.find('\n', at);
  }

  void readIndentation(std::string_view space) {
    if (size_t tab = space.find('\t'); tab != std::string_view::npos)
      failAt({&source, start - space.size() + tab},
             "indent with spaces, not with tabs");
    auto current = [&] { return indents.empty() ? 0 : indents.back(); };
    if (space.size() > current()) {
      indents.push_back(space.size());
      add(Token::Indent);
    }
    for (; space.size() < current(); indents.pop_back())
      add(Token::Outdent);
    if (space.size() != current())
      failAt(here(), "this indentation matches no enclosing block");
  }

  /// Reads one logical line, which brackets and backslashes may prolong.
  void readLine() {
    size_t lineStart = at;
    skipSpace();
    start = at;
    if (take("\n"))
      return;
    readIndentation(text.substr(lineStart, at - lineStart));
    while (at < text.size()) {
      skipSpace();
      start = at;
      if (peek() == '\n' && brackets.empty()) {
        ++at;
        break;
      }
      if (!take("\n") && !take("\\\n"))
        readToken();
    }
    if (!brackets.empty())
      failAt({&source, brackets.back()}, "this '", text[brackets.back()],
             "' is never closed");
    add(Token::Newline);
  }

  void readToken() {
    bool raw = peek() == 'r';
    if (peek(raw) == '"' || peek(raw) == '\'')
      return readString(take("r"));
    if (isDigit(peek()) || (peek() == '.' && isDigit(peek(1))))
      return readNumber();
    if (isWordCharacter(peek()))
      return readWord();
    for (std::string_view symbol : longSymbols)
      if (take(symbol))
        return add(Token::Symbol, symbol);

    char c = text[at++];
    if (shortSymbols.find(c) == std::string_view::npos) {
      while (isContinuationByte(peek()))
        ++at;
      if (c > ' ' && c < 0x7F)
        failAt(here(), "unexpected character '", c, "'");
      failAt(here(), "only strings and comments may hold this character; use "
                     "plain ASCII quotes, dashes and spaces");
    }
    if (c == '(' || c == '[' || c == '{')
      brackets.push_back(start);
    else if ((c == ')' || c == ']' || c == '}') && !brackets.empty())
      closeBracket(c);
    add(Token::Symbol, taken());
  }

  void closeBracket(char closer) {
    char opener = text[brackets.back()];
    if (opener != (closer == ')' ? '(' : closer == ']' ? '[' : '{'))
      failAt(here(), "this '", closer, "' does not match the '", opener,
             "' at ", Position{&source, brackets.back()}.str());
    brackets.pop_back();
  }

  void readWord() {
    while (isWordCharacter(peek()))
      ++at;
    std::string_view word = taken();
    if (word == "while")
      failAt(here(), "there is no 'while', so that a file always ends; use "
                     "'for' with range()");
    if (std::ranges::count(reservedWords, word))
      failAt(here(), "'", word,
             "' is a reserved word that has no meaning here");
    if ((word == "f" || word == "b") && (peek() == '"' || peek() == '\''))
      failAt(here(), word == "f" ? "there are no f-strings; use % or format()"
                                 : "there are no bytes values");
    add(std::ranges::count(keywords, word) ? Token::Symbol : Token::Name, word);
  }

  void readNumber() {
    auto skip = [&](bool (*test)(char)) {
      while (test(peek()))
        ++at;
    };
    if (take("0x") || take("0X")) {
      skip(isWordCharacter);
      return add(Token::Int, taken());
    }
    take("0o") || take("0O") || take("0b") || take("0B");
    skip(isDigit);
    bool isFloat = take(".");
    skip(isDigit);
    size_t sign = peek(1) == '+' || peek(1) == '-';
    if ((peek() == 'e' || peek() == 'E') && isDigit(peek(1 + sign))) {
      isFloat = true;
      at += 1 + sign;
      skip(isDigit);
    }
    add(isFloat ? Token::Float : Token::Int, taken());
  }

  void readString(bool raw) {
    std::string quote(3, peek()), value;
    if (!take(quote))
      quote = text[at++];
    while (!take(quote)) {
      if (at == text.size() || (peek() == '\n' && quote.size() == 1))
        failAt(here(), "this string is never closed");
      if (!take("\\")) {
        value += text[at++];
      } else if (!raw) {
        readEscape(value);
      } else {
        value += '\\';
        value += text[at++];
      }
    }
    add(Token::String, value);
  }

  void readEscape(std::string &value) {
    Position position{&source, at - 1};
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    char c = text[at++];
    if (size_t i = letters.find(c); i != std::string_view::npos) {
      value += meanings[i];
      return;
    }
    if (c == '\n')
      return;
    bool octal = c >= '0' && c <= '7';
    size_t length = octal ? 3 : c == 'x' ? 2 : c == 'u' ? 4 : c == 'U' ? 8 : 0;
    at -= octal;
    std::string_view digits = text.substr(at, length);
    uint32_t code = 0;
    size_t count =
        std::from_chars(digits.begin(), digits.end(), code, octal ? 8 : 16)
            .ptr -
        digits.begin();
    if (count == 0 || (!octal && count != length))
      failAt(position, "unknown escape; write \\\\ for a backslash");
    if (code > (length < 4 ? 0x7FU : 0x10FFFFU) || (code >> 11) == 0xD800 >> 11)
      failAt(position, "this escape stands for no character");
    at += count;
    appendUtf8(value, code);
  }

  const Source &source;
  std::string_view text;
  /// Where the current token starts, and the next character.
  size_t start = 0, at = 0;
  std::vector<size_t> indents, brackets;
  std::vector<Token> tokens;
};

} // namespace

std::vector<Token> starlark::tokenize(const Source &source) {
  return Lexer(source).run();
}
