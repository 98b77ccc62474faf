// The tokens and the syntax tree of the Tenonfile's language.

#ifndef TENON_LIB_BUILD_LANGUAGE_SYNTAX_H
#define TENON_LIB_BUILD_LANGUAGE_SYNTAX_H

#include "tenon/Support/Result.h"

#include <cstdint>
#include <map>
#include <vector>

namespace tenon::starlark {

/// How deep syntax, values and loads may nest. It bounds the use of the stack.
inline constexpr int maxNesting = 200;

struct Source {
  /// Drops a byte-order mark, and ends every line with a line feed.
  Source(std::string name, std::string_view bytes);

  std::string name, text;
};

struct Position {
  const Source *source = nullptr;
  size_t offset = 0;

  /// "FILE:LINE:COLUMN", where columns count characters.
  std::string str() const;
  /// The line, and a caret below it.
  std::string excerpt() const;
};

/// Thrown within the language, and caught by `Interpreter::run`.
struct Error {
  std::string message;
  /// If unset, the place that the interpreter has reached.
  Position position;
};

template <typename... Parts>
[[noreturn]] void failAt(Position position, const Parts &...parts) {
  throw Error{joinText(parts...), position};
}

template <typename... Parts>
[[noreturn]] void fail(const Parts &...parts) {
  failAt({}, parts...);
}

inline bool isContinuationByte(char byte) { return (byte & 0xC0) == 0x80; }

struct Token {
  /// A Symbol is punctuation or a keyword.
  enum Kind : uint8_t {
    Name,
    Int,
    Float,
    String,
    Symbol,
    Newline,
    Indent,
    Outdent,
    End
  };
  Kind kind;
  Position position;
  std::string text;
};

std::vector<Token> tokenize(const Source &source);

/// These read a number with an optional sign, or throw. Base 0 means the rules
/// of a literal.
int64_t parseInt(std::string_view text, int base, Position position = {});
double parseFloat(std::string_view text, Position position = {});

struct Node {
  /// Each comment lists the children.
  enum Kind : uint8_t {
    Absent,
    Name,
    Int,
    Float,
    String,
    List,
    Tuple,
    Dict,        // A tuple for each entry.
    ListLoop,    // The element, then clauses.
    DictLoop,    // A tuple for the entry, then clauses.
    ForClause,   // Target, sequence.
    IfClause,    // Condition.
    Unary,       // Operand.
    Binary,      // Left, right.
    Conditional, // Condition, then, else.
    Dot,         // Operand.
    Index,       // Operand, index.
    Slice,       // Operand, start, stop, step.
    Call,        // Function, then arguments.
    Named,       // As an argument, its value; as a parameter, any default.
    Star,        // As an argument, its value.
    StarStar,    // As an argument, its value.
    Function,    // Body, then parameters.
    Block,       // Statements.
    Assign,      // Target, value.
    Update,      // Target, value.
    If,          // Conditions and blocks in turn, then any else block.
    For,         // Target, sequence, body.
    Return,      // Value.
    Break,
    Continue,
    Load // For each name that it takes, a Named whose child is the target.
  };
  Kind kind = Absent;
  Position position;
  /// The name, operator or string.
  std::string text;
  std::vector<Node> children;
  int64_t integer = 0;
  double number = 0;
  int height = 0;

  /// For a variable, how many scopes out it lives and its index there.
  size_t hops = 0, slot = 0;
  /// For a file, function or comprehension, the size of its scope.
  size_t slotCount = 0;
};

/// Gives a Block.
Node parse(const Source &source);

/// The index of each variable of a scope.
using Slots = std::map<std::string, size_t>;

/// Binds each name in a file to its variable. Returns the file's own globals.
Slots resolve(Node &file, const Slots &predeclared);

/// As cli::suggest, but quick even for words of any length.
std::string suggestName(std::string_view word,
                        const std::vector<std::string> &names);

template <typename Map>
std::vector<std::string> keysOf(const Map &map) {
  std::vector<std::string> keys;
  keys.reserve(map.size());
  for (const auto &[key, value] : map)
    keys.emplace_back(key);
  return keys;
}

} // namespace tenon::starlark

#endif // TENON_LIB_BUILD_LANGUAGE_SYNTAX_H
