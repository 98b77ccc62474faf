// What the `main` of every tool shares. Library TenonRunner.

#ifndef TENON_RUNNER_MAIN_H
#define TENON_RUNNER_MAIN_H

#include "tenon/Support/Flags.h"

namespace tenon::cli {

/// The frame of a tool's `main`. Calls `body` with the arguments after the
/// program's name, and turns a closed pipe, a file size limit, an exception or
/// a failed write to C's stdout into an error instead of a signal or silence.
int runMain(std::string_view program, int argc, char **argv,
            const std::function<int(std::span<const std::string>)> &body);

} // namespace tenon::cli

#endif // TENON_RUNNER_MAIN_H
