// The work on one target, which a child process or a Dask worker does. An
// action prints its own errors and returns an exit status. It leaves its result
// and its Report in a folder of its own.

#ifndef TENON_LIB_BUILD_ACTIONS_H
#define TENON_LIB_BUILD_ACTIONS_H

#include "Cache.h"
#include "Project.h"
#include "tenon/Build/Commands.h"

namespace tenon::build {

// The files in an action's folder, which dask_client.py names too.
inline constexpr const char *jobFile = "/job.json", *resultFile = "/result",
                            *reportFile = "/report.json", *logFile = "/log";
/// The file in an action's folder for a target's output of this index.
inline std::string getResultFile(size_t index) {
  return index ? joinText(resultFile, index - 1) : resultFile;
}

/// The compilation of a model.
struct Job {
  std::vector<std::string> arguments;
  /// If the import reads more bytes than this, the job stops there.
  int64_t inputLimit = INT64_MAX;
  bool keepsStages = true;
};

struct Report {
  /// The state of each `Input` that it read.
  Facts inputs;
  /// The digest of each output. Empty if the job failed, or stopped at its
  /// `inputLimit`.
  std::vector<Digest> results;
  /// The stage whose result came from the cache, if any.
  std::string resumedAfter;
  /// What gates look at, by stage.
  Facts views;
  /// For a genrule, why it failed.
  std::string error;

  static std::optional<Report> read(const std::string &folder);
  int write(const std::string &folder) const;
};

int compileModel(const Tools &tools, const Job &job, Cache &cache,
                 const std::string &folder);

/// What `host` stands for on this machine.
const std::string &getHostTarget();
/// Whether a model has code for whatever machine compiles it.
bool targetsHost(const Target &model);

/// The work of a genrule.
struct CommandJob {
  std::string text;
  Facts variables;
  std::vector<std::string> sources, outputs;

  /// Takes the variables that have no value from this process.
  static CommandJob describe(const Target &genrule);
};

/// Those that each command gets, and that may change what it makes.
inline constexpr const char *commandVariables[] = {"LD_LIBRARY_PATH", "PATH",
                                                   "PYTHONPATH"};

/// Changes the working directory, so it needs a process of its own.
int runCommand(const CommandJob &job, const std::string &folder);

/// Describes a job for `runSentJob`, on another machine. `files` has the digest
/// of each file that it needs.
Result<> writeJob(const Target &target, const Facts &files, int64_t cacheBytes,
                  const std::string &folder);
int runSentJob(const Tools &tools, const std::string &folder);

/// The words of $CXX, or else `c++`, with the program's whole path.
Result<std::vector<std::string>> findCxxCompiler();
/// The folder with MLIR's headers and generators. Empty if none is known.
std::string findMlirToolchain();
int compilePlugin(const Target &plugin, const std::string &folder);

int runTest(const Tools &tools, const Target &test, const std::string &folder);

} // namespace tenon::build

#endif // TENON_LIB_BUILD_ACTIONS_H
