// The flag parser, help text and error reports that Tenon's commands share.
// Library TenonText, which needs no LLVM.

#ifndef TENON_SUPPORT_FLAGS_H
#define TENON_SUPPORT_FLAGS_H

#include "tenon/Support/Options.h"

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tenon::cli {

inline constexpr int exitSuccess = 0;
/// An error in a model or a file.
inline constexpr int exitFailure = 1;
inline constexpr int exitUsage = 2;

enum class Occurs : uint8_t {
  Optional,
  Required,
  Repeated,
  /// As Repeated; and after the operands, several values may follow one flag.
  List
};

struct Flag {
  const OptionType &getType() const { return action.getType(); }
  bool takesValue() const { return getType().kind != Kind::Switch; }
  /// Its name in Python, as in "input_shape".
  std::string getKeyword() const;

  /// With its dashes, as in "--threads" or "-O0".
  std::string name;
  /// The value's name, which only the help text and messages use.
  std::string value;
  std::string help;
  FlagAction action;
  Occurs occurs = Occurs::Optional;
  /// Its name in a Tenonfile, if that is not its keyword.
  std::optional<std::string> attribute;
};

struct Command {
  /// As the user types it, such as "tenon run".
  std::string name;
  /// The names of the operands, which are all required. A last one that is
  /// written like "[TARGET...]" takes any number.
  std::vector<std::string> operands;
  std::string description;
  /// To combine commands, append the flags of one to those of another.
  std::vector<Flag> flags;
  /// Whole command lines.
  std::vector<std::string> examples;
};

struct ParsedArguments {
  /// Set if the program should end: help or a usage error has been printed.
  std::optional<int> exitStatus;
  std::vector<std::string> operands;
};

/// Runs the actions of the flags among `arguments`, which follow the command's
/// name. Handles -h, --help and "--".
ParsedArguments parseArguments(const Command &command,
                               std::span<const std::string> arguments);

std::string helpText(const Command &command);

/// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string quoteJson(std::string_view text);

/// Prints "SUBJECT: error: MESSAGE" and returns exitFailure.
int reportError(std::string_view subject, std::string_view message);

/// Prints the error with a pointer to --help, and returns exitUsage.
int reportUsageError(std::string_view command, std::string_view message);

} // namespace tenon::cli

#endif // TENON_SUPPORT_FLAGS_H
