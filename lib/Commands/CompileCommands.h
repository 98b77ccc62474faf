// What the commands that compile share.

#ifndef TENON_LIB_COMMANDS_COMPILECOMMANDS_H
#define TENON_LIB_COMMANDS_COMPILECOMMANDS_H

#include "Commands.h"
#include "tenon/Pipeline/Compile.h"
#include "tenon/Support/Files.h"

namespace tenon::driver {

struct CommandOptions : CompileOptions {
  /// A converter.cfg, which `prepareContext` merges into the rest.
  std::string configPath, tuningPath;
};

/// The import flags and the code flags. `options` must outlive them.
std::vector<cli::Flag> getCompileFlags(CommandOptions &options);

/// Loads the plugins, which decide what the other options may name, and checks
/// those. Returns the exit status.
int prepareContext(MLIRContext &context, const cli::Command &command,
                   CommandOptions &options);

/// Compiles the model into `output`, where "-" is standard output, and returns
/// the exit status. The context must have been prepared.
int compileToFile(MLIRContext &context, CommandOptions options,
                  const std::string &output, PipelineRunner runner = nullptr);

/// Prepares the context, compiles the model into `file`, and returns the exit
/// status. What `file` holds before, such as the source, is freed on the way.
int compileInMemory(MLIRContext &context, const cli::Command &command,
                    CommandOptions &options, MappedBytes &file,
                    PipelineRunner runner = nullptr);

/// Fills `options.schedules` from the tuning file, and returns the exit status.
int readTuning(CommandOptions &options);
/// Times the schedules of the model's GEMMs, adds the best to the tuning
/// file at `path`, and returns the exit status.
int tune(const cli::Command &command, CommandOptions options,
         const std::string &path);

/// The flag --emit. `options` must outlive it.
cli::Flag getEmitFlag(CompileOptions &options);

/// As `compileMain`, for an action of a build.
int compileWith(Arguments arguments, PipelineRunner runner,
                CompileObserver *observer);

} // namespace tenon::driver

#endif // TENON_LIB_COMMANDS_COMPILECOMMANDS_H
