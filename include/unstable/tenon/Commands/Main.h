// The `tenon` program. Library TenonCommands.

#ifndef TENON_COMMANDS_MAIN_H
#define TENON_COMMANDS_MAIN_H

#include <span>
#include <string>

namespace tenon {

/// Runs the command that the first argument names, and returns the exit status.
int runDriver(std::span<const std::string> arguments);

} // namespace tenon

#endif // TENON_COMMANDS_MAIN_H
