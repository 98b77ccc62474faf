// Brings targets up to date, and runs their tests.

#ifndef TENON_LIB_BUILD_BUILDER_H
#define TENON_LIB_BUILD_BUILDER_H

#include "Actions.h"

namespace tenon::build {

struct BuildOptions {
  int64_t jobs = 1;
  /// The bytes that the running actions may need together.
  int64_t memory = 0;
  int64_t cacheBytes = int64_t{10} << 30;
  bool explain = false, dryRun = false, keepGoing = false;
  /// The address of a Dask scheduler, and a Python that can talk to it.
  std::string dask, python;
};

struct Outcome {
  enum Kind : uint8_t { NotRun, Cached, Succeeded, Failed };
  const Target *target;
  Kind kind = NotRun;
  double seconds = 0;
  /// What its action printed.
  std::string log;
};

/// Each target must come after those that it needs. `workFolder` is an empty
/// one on the file system of the outputs.
std::vector<Outcome> runBuild(ArrayRef<const Target *> targets,
                              const BuildOptions &options, const Tools &tools,
                              starlark::Interpreter &interpreter, Cache &cache,
                              const std::string &workFolder);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_BUILDER_H
