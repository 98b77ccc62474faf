// The flag parser, help text and error reports that Tenon's commands share.
// Library TenonText, which needs no LLVM.

#ifndef TENON_SUPPORT_FLAGS_H
#define TENON_SUPPORT_FLAGS_H

#include "tenon/Support/Result.h"

#include <cstdint>
#include <functional>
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

/// Takes a flag's value. A failure is wrong usage, and its message is shown
/// after the flag's name.
using FlagAction = std::function<Result<>(std::string_view value)>;

enum class Occurs : uint8_t {
  Optional,
  Required,
  Repeated,
  /// As Repeated; and after the operands, several values may follow one flag.
  List
};

struct Flag {
  /// With its dashes, as in "--threads" or "-O0".
  std::string name;
  /// The value's name in the help text. Empty if the flag takes no value.
  std::string value;
  std::string help;
  FlagAction action;
  Occurs occurs = Occurs::Optional;
};

/// Actions for the common kinds of flag. The variable must outlive the flag.
FlagAction setTrue(bool &variable);
FlagAction setString(std::string &variable);
FlagAction appendString(std::vector<std::string> &variable);
FlagAction setInteger(int64_t &variable, int64_t least, int64_t most);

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

/// Splits "a,b" at commas. `\,` and `\=` stand for those characters.
std::vector<std::string> splitNames(std::string_view text);

struct Assignment {
  /// Absent if there is no "=" without a backslash before it.
  std::optional<std::string> name;
  std::string value;
};

/// Splits "NAME=VALUE". In the name, `\,` and `\=` stand for those characters.
Assignment splitAssignment(std::string_view text);

/// A JSON string with its quotes. Bytes that are not UTF-8 become U+FFFD.
std::string quoteJson(std::string_view text);

/// Prints "SUBJECT: error: MESSAGE" and returns exitFailure.
int reportError(std::string_view subject, std::string_view message);

/// Prints the error with a pointer to --help, and returns exitUsage.
int reportUsageError(std::string_view command, std::string_view message);

/// The frame of a tool's `main`. Calls `body` with the arguments after the
/// program's name, and turns a closed pipe, a file size limit, an exception or
/// a failed write to C's stdout into an error instead of a signal or silence.
int runMain(std::string_view program, int argc, char **argv,
            const std::function<int(std::span<const std::string>)> &body);

} // namespace tenon::cli

#endif // TENON_SUPPORT_FLAGS_H
