// The commands of `tenon`, and what they share.

#ifndef TENON_LIB_COMMANDS_COMMANDS_H
#define TENON_LIB_COMMANDS_COMMANDS_H

#include "tenon/Support/Flags.h"

namespace tenon::driver {

using Arguments = std::span<const std::string>;

// Each takes what follows its name, and returns the exit status.
int compileMain(Arguments arguments);
int runMain(Arguments arguments);
int benchMain(Arguments arguments);
int buildMain(Arguments arguments);
int testMain(Arguments arguments);
int cleanMain(Arguments arguments);
int inspectMain(Arguments arguments);
int checkMain(Arguments arguments);
int runOpMain(Arguments arguments);
int convertMain(Arguments arguments);
int newMain(Arguments arguments);

/// Appends flags that mean nothing for a compiled model. `used` receives the
/// name of one that is given.
void addSourceFlags(cli::Command &command, std::vector<cli::Flag> flags,
                    std::string &used);

/// Reports that such a flag came with a compiled model.
int refuseSourceFlag(const cli::Command &command, const std::string &flag,
                     const std::string &path);

/// Writes to standard output, whose failures cli::runMain reports.
void print(std::string_view text);

} // namespace tenon::driver

#endif // TENON_LIB_COMMANDS_COMMANDS_H
