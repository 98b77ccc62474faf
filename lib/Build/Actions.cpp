// Compiles a model, and finds out what that reads.

#include "Actions.h"

#include "Stages.h"
#include "System.h"
#include "Watcher.h"
#include "tenon/Standalone/Library.h"
#include "tenon/Target/CPU/Target.h"
#include "llvm/Support/FileSystem.h"

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

std::optional<Report> Report::read(const std::string &folder) {
  Report report;
  json::Value value = readJson(folder + reportFile);
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (fields && fields.map("inputs", report.inputs) &&
      fields.map("results", report.results) &&
      fields.map("resumed", report.resumedAfter) &&
      fields.map("views", report.views) && fields.map("error", report.error))
    return report;
  return std::nullopt;
}

int Report::write(const std::string &folder) const {
  Result<> written = writeFile(
      folder + reportFile, printJson(json::Object{{"inputs", toJson(inputs)},
                                                  {"results", results},
                                                  {"resumed", resumedAfter},
                                                  {"views", toJson(views)},
                                                  {"error", error}}));
  return written ? cli::exitSuccess
                 : cli::reportError(folder, written.message());
}

const std::string &build::getHostTarget() {
  static const std::string name = [] {
    Result<const cpu::Target *> host = cpu::findTarget("host");
    return host ? (*host)->name.str() : "";
  }();
  return name;
}

bool build::targetsHost(const Target &model) {
  return llvm::any_of(
      cli::splitNames(model.findArgument("--target").value_or("host")),
      [](StringRef name) { return name == "host" || name.ends_with("+host"); });
}

/// Whether a flag bears on the stages only through the pipeline's text. Any
/// other, such as a new one, safely starts them all afresh.
static bool isPipelineFlag(StringRef argument) {
  return llvm::is_contained({"--disable-fusion", "--emit", "--no-fallback",
                             "--place", "--pass", "--skip", "--stage",
                             "--streams", "--target", "-O0", "-o"},
                            argument.split('=').first);
}

static Digest getOrigin(const Job &job, const Facts &inputs) {
  // Constants are folded by code for this machine.
  json::Array parts{getToolIdentity(), getHostTarget(), toJson(inputs)};
  for (const std::string &argument : job.arguments)
    if (!isPipelineFlag(argument))
      parts.push_back(argument);
  return hashJson(std::move(parts));
}

/// Makes a library and its header the results of their action.
static Result<> takeLibrary(const std::string &path,
                            const std::string &folder) {
  std::error_code error = fs::rename(path, folder + resultFile);
  if (!error)
    error = fs::rename(nameLibrary(path)->header, folder + getResultFile(1));
  return error ? Failure(error.message()) : Result<>();
}

int build::compileModel(const Tools &tools, const Job &job, Cache &cache,
                        const std::string &folder) {
  Report report;
  std::vector<std::string> ownPaths = cache.getSubfolders();
  ownPaths.push_back(folder);
  Watcher watcher(Watcher::Model, std::move(ownPaths));
  ViewRecorder views;
  Digest origin;
  bool stopped = false;
  auto afterImport = [&](OwningOpRef<ModuleOp> &module, StringRef pipeline,
                         PassRunner run) -> LogicalResult {
    bool isFirstTarget = origin.empty();
    Facts imported = watcher.getInputs();
    origin = getOrigin(job, imported);
    stopped =
        isFirstTarget && getTotalSize(getFiles(imported)) > job.inputLimit;
    if (stopped)
      return failure();
    if (!job.keepsStages || hasUnknown(imported))
      return run(*module, pipeline);
    // A plugin's callback may leave state for a later one, so none is skipped.
    auto canKeep = [&, calls = watcher.getPluginCallCount()] {
      return watcher.getPluginCallCount() == calls &&
             watcher.getInputs() == imported;
    };
    std::string resumedAfter;
    LogicalResult result = runStages(cache, origin, module, pipeline, run,
                                     canKeep, views, resumedAfter);
    // Each further target resumes from the first, which is no news.
    if (isFirstTarget)
      report.resumedAfter = resumedAfter;
    return result;
  };

  std::vector<std::string> arguments = job.arguments;
  // A library's own name, which its symbols follow, is its last argument.
  std::string output = folder + resultFile;
  if (StringRef name = arguments.back(); name.consume_front("-o=")) {
    output = folder + "/" + name.str();
    arguments.pop_back();
  }
  arguments.push_back("-o=" + output);
  int status = tools.compile(arguments, afterImport, &views);
  report.inputs = status ? watcher.getInputs() : watcher.finish();
  if (stopped)
    return report.write(folder);
  if (status) {
    // A gate may know why, and a Dask client whether the inputs were its own.
    report.views = views.takeViews(std::nullopt);
    report.write(folder);
    return status;
  }
  if (const std::string &path = watcher.getChangedFile(); !path.empty())
    return cli::reportError(path, "it changed during the build");
  bool isLibrary = output != folder + resultFile;
  if (Result<> taken = isLibrary ? takeLibrary(output, folder) : Result<>();
      !taken)
    return cli::reportError(output, taken.message());
  report.results = {hashFile(folder + resultFile)};
  if (isLibrary)
    report.results.push_back(hashFile(folder + getResultFile(1)));
  report.views =
      views.takeViews(getTotalSize({{folder + resultFile, Digest()}}));
  return report.write(folder);
}
