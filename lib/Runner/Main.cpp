// Turns signals, exceptions and lost output into errors.

#include "tenon/Runner/Main.h"

#include "tenon/Runtime/PluginLibrary.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <new>

using namespace tenon;

int cli::runMain(std::string_view program, int argc, char **argv,
                 const std::function<int(std::span<const std::string>)> &body) {
  // The write that raised the signal then fails, and is reported as any other.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  PluginActivity::reportCrashes();
  try {
    int status =
        body(std::vector<std::string>(argv + std::min(argc, 1), argv + argc));
    if ((std::fflush(stdout) != 0 || std::ferror(stdout)) &&
        status == exitSuccess)
      return reportError(program, "cannot write to standard output");
    return status;
  } catch (const std::bad_alloc &) {
    return reportError(program, "there is not enough memory");
  } catch (const std::exception &exception) {
    return reportError(program, exception.what());
  }
}
