// The `tenon` program. Library TenonDriver.

#ifndef TENON_DRIVER_DRIVER_H
#define TENON_DRIVER_DRIVER_H

#include <span>
#include <string>

namespace tenon {

/// Runs the command that the first argument names, and returns the exit status.
int runDriver(std::span<const std::string> arguments);

} // namespace tenon

#endif // TENON_DRIVER_DRIVER_H
