// Puts the paths of a genrule's files into its command.

#ifndef TENON_LIB_BUILD_COMMANDTEXT_H
#define TENON_LIB_BUILD_COMMANDTEXT_H

#include "Project.h"

namespace tenon::build {

struct CommandFiles {
  std::vector<std::string> sources, outputs;
  /// The path for each name that `$(location NAME)` takes.
  std::map<std::string, std::string> named;
};

/// Sets the text of `command`, and adds the variables that it needs. The shell
/// takes each path as one word and as plain text, even between quotes.
Result<> expandCommand(std::string_view script, const CommandFiles &files,
                       ShellCommand &command);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_COMMANDTEXT_H
