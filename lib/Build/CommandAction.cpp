// Runs a genrule's command. It sees copies of its sources and few variables, so
// that what it has not declared is an error, and never makes a result stale.

#include "Actions.h"

#include "Inputs.h"
#include "llvm/Support/Program.h"

#include <filesystem>

using namespace tenon;
using namespace tenon::build;
namespace fs = std::filesystem;

/// These say only where a command may keep things, so the cache ignores them.
constexpr const char *placeVariables[] = {"HOME", "TMPDIR"};

CommandJob CommandJob::describe(const Target &genrule) {
  CommandJob job{.text = genrule.command.text, .outputs = genrule.getOutputs()};
  for (const auto &[name, value] : genrule.command.variables)
    if (const char *text = value ? value->c_str() : std::getenv(name.c_str()))
      job.variables[name] = text;
  for (const Reference &file : genrule.files)
    job.sources.push_back(file.name);
  for (const Target *dependency : genrule.dependencies)
    llvm::append_range(job.sources, dependency->getOutputs());
  return job;
}

/// Gives the folder in which the command runs.
static fs::path prepareSandbox(const CommandJob &job, fs::path sandbox) {
  // It lies deep enough that no ".." leads out of the action's folder.
  ptrdiff_t depth = 0;
  for (fs::path source : job.sources)
    depth = std::max(depth, std::ranges::count(source, ".."));
  for (; depth >= 0; --depth)
    sandbox /= "_";
  for (const std::string &output : job.outputs)
    fs::create_directories((sandbox / output).parent_path());
  for (fs::path source : job.sources)
    if (source.is_relative()) {
      fs::create_directories((sandbox / source).parent_path());
      fs::copy_file(source, sandbox / source, fs::copy_options::skip_existing);
    }
  return sandbox;
}

static Result<> runShell(const CommandJob &job) {
  llvm::ErrorOr<std::string> shell = llvm::sys::findProgramByName("bash");
  if (!shell)
    return Failure("there is no bash on the PATH");
  Facts variables = job.variables;
  for (const char *name :
       llvm::concat<const char *const>(commandVariables, placeVariables))
    if (const char *value = std::getenv(name))
      variables.try_emplace(name, value);
  std::vector<std::string> settings;
  for (const auto &[name, value] : variables)
    settings.push_back(joinText(name, "=", value));
  std::string error;
  int status = llvm::sys::ExecuteAndWait(
      *shell, {"bash", "--norc", "-euo", "pipefail", "-c", job.text},
      llvm::to_vector_of<StringRef>(settings), {}, /*SecondsToWait=*/0,
      /*MemoryLimit=*/0, &error);
  if (status < 0)
    return Failure("its command ended: ", error);
  return status ? Failure("its command ended with the status ", status)
                : Result<>();
}

static Result<> runInSandbox(const CommandJob &job, const fs::path &folder,
                             Report &report) {
  // These are not copied, so a Dask client must know that they were its own.
  for (const std::string &source : job.sources)
    if (source.starts_with('/'))
      report.inputs[Input{Input::File, source}.getKey()] = hashFile(source);
  fs::current_path(prepareSandbox(job, folder / "sandbox"));
  if (Result<> ran = runShell(job); !ran)
    return ran;
  for (const std::string &output : job.outputs)
    if (!fs::is_regular_file(output))
      return Failure("its command did not write the file '", output, "'");
  std::vector<std::string> results;
  for (auto [index, output] : llvm::enumerate(job.outputs)) {
    results.push_back(folder.string() + getResultFile(index));
    // It may be a link, to another output or to a file of the user's.
    fs::copy_file(output, results.back());
  }
  llvm::append_range(report.results, llvm::map_range(results, hashFile));
  return {};
}

int build::runCommand(const CommandJob &job, const std::string &folder) {
  Report report;
  fs::path home = fs::absolute(folder);
  try {
    if (Result<> ran = runInSandbox(job, home, report); !ran)
      report.error = ran.message();
  } catch (const fs::filesystem_error &error) {
    report.error = error.what();
  }
  int status = report.write(home);
  return report.error.empty() ? status : cli::exitFailure;
}
