// The commands that follow a Tenonfile. Library TenonBuild.

#ifndef TENON_BUILD_COMMANDS_H
#define TENON_BUILD_COMMANDS_H

#include "tenon/Pipeline/Compile.h"
#include "tenon/Support/Flags.h"

namespace tenon::build {

using Arguments = std::span<const std::string>;

/// The commands that a build's actions are made of. Running the very commands
/// that a user would type keeps the two from ever differing.
struct Tools {
  /// The flags of `tenon compile` that become the attributes of `model`. Their
  /// actions serve only to check values.
  std::vector<cli::Flag> modelFlags;
  int (*compile)(Arguments, PipelineRunner, CompileObserver *);
  int (*run)(Arguments);
};

// Each takes what follows its name, and returns the exit status.
int buildMain(Arguments arguments, const Tools &tools);
int testMain(Arguments arguments, const Tools &tools);
int cleanMain(Arguments arguments);

} // namespace tenon::build

#endif // TENON_BUILD_COMMANDS_H
