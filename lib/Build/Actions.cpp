// Compiles a model or a plugin, and finds out what that reads.

#include "Actions.h"

#include "Stages.h"
#include "System.h"
#include "Watcher.h"
#include "tenon/Standalone/Library.h"
#include "tenon/Target/CPU/Target.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

#include <filesystem>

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
      fields.map("result", report.result) &&
      fields.map("resumed", report.resumedAfter) &&
      fields.map("header", report.header))
    return report;
  return std::nullopt;
}

int Report::write(const std::string &folder) const {
  Result<> written = writeFile(
      folder + reportFile, printJson(json::Object{{"inputs", toJson(inputs)},
                                                  {"result", result},
                                                  {"resumed", resumedAfter},
                                                  {"header", header}}));
  return written ? cli::exitSuccess
                 : cli::reportError(folder, written.message());
}

//===----------------------------------------------------------------------===//
// Models
//===----------------------------------------------------------------------===//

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
                             "--place", "--pass", "--skip", "--streams",
                             "--target", "-O0", "-o"},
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

/// Makes a library the result of its action, with its header in the report.
static Result<> takeLibrary(const std::string &path, const std::string &folder,
                            Report &report) {
  Result<MappedBytes> header = MappedBytes::open(nameLibrary(path)->header);
  if (!header)
    return header.failure();
  report.header = header->view();
  if (std::error_code error = fs::rename(path, folder + resultFile))
    return Failure(error.message());
  return {};
}

int build::compileModel(const Tools &tools, const Job &job, Cache &cache,
                        const std::string &folder) {
  Report report;
  std::vector<std::string> ownPaths = cache.getSubfolders();
  ownPaths.push_back(folder);
  Watcher watcher(Watcher::Model, std::move(ownPaths));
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
    LogicalResult result =
        runStages(cache, origin, module, pipeline, run, canKeep, resumedAfter);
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
  if (int status = tools.compile(arguments, afterImport); status && !stopped)
    return status;
  report.inputs = stopped ? watcher.getInputs() : watcher.finish();
  if (const std::string &path = watcher.getChangedFile(); !path.empty())
    return cli::reportError(path, "it changed during the build");
  if (!stopped && output != folder + resultFile)
    if (Result<> taken = takeLibrary(output, folder, report); !taken)
      return cli::reportError(output, taken.message());
  if (!stopped)
    report.result = hashFile(folder + resultFile);
  return report.write(folder);
}

Result<> build::writeJob(const Target &model, const Facts &files,
                         int64_t cacheBytes, const std::string &folder) {
  return writeFile(folder + jobFile,
                   printJson(json::Object{
                       {"program", getProgramPath()},
                       {"tool", getToolIdentity()},
                       {"host", targetsHost(model) ? getHostTarget() : ""},
                       {"arguments", model.arguments},
                       {"inputs", toJson(files)},
                       {"cache_bytes", cacheBytes}}));
}

int build::runSentJob(const Tools &tools, const std::string &folder) {
  dieWithParent();
  auto fail = [](const std::string &message) {
    return cli::reportError("the Dask worker", message);
  };
  Job job;
  Facts inputs;
  std::string tool, host;
  int64_t cacheBytes = 0;
  json::Value value = readJson(folder + jobFile);
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (fields && fields.map("tool", tool) && tool != getToolIdentity())
    return fail(joinText("its ", getProgramPath(), " is the build ",
                         getToolIdentity(), ", but the client's is ", tool));
  std::string cacheFolder = getVariable("TENON_CACHE_DIR");
  if (tool.empty() || cacheFolder.empty() || !fields.map("host", host) ||
      !fields.map("arguments", job.arguments) ||
      !fields.map("inputs", inputs) || !fields.map("cache_bytes", cacheBytes))
    return fail("'" + folder + "' holds no job");
  if (!host.empty() && host != getHostTarget())
    return fail(joinText("the target 'host' means ", getHostTarget(),
                         " here, but ", host,
                         " on the client; name the targets that you want"));
  // The client compares the files that it did not send, from the report.
  for (const auto &[path, digest] : inputs)
    if (!path.starts_with('/') && hashFile(path) != digest)
      return fail("'" + path + "' is not the same here as on the client");

  Cache cache(cacheFolder);
  int status = compileModel(tools, job, cache, folder);
  cache.trim(cacheBytes);
  return status;
}

//===----------------------------------------------------------------------===//
// Plugins
//===----------------------------------------------------------------------===//

Result<std::string> build::findCxxCompiler() {
  std::string name = getVariable("CXX", "c++");
  llvm::ErrorOr<std::string> path = llvm::sys::findProgramByName(name);
  if (!path || !fs::can_execute(*path))
    return Failure("a plugin needs a C++ compiler, but there is no program '",
                   name, "'; set CXX to one");
  return *path;
}

/// Beside bin/ when installed, and one folder further up in a checkout.
static std::string findIncludeFolder() {
  std::filesystem::path prefix = getProgramPath();
  prefix = prefix.parent_path().parent_path();
  if (!fs::exists((prefix / "include/tenon/Plugin.h").string()))
    prefix = prefix.parent_path();
  return prefix / "include";
}

int build::compilePlugin(const Target &plugin, const std::string &folder) {
  Result<std::string> compiler = findCxxCompiler();
  if (!compiler)
    return cli::reportError(plugin.name, compiler.message());
  std::string include = "-I" + findIncludeFolder(), error;
  std::string output = folder + resultFile;
  SmallVector<StringRef> command{*compiler};
  llvm::append_range(command, plugin.arguments);
  command.append({include, "-shared", "-o", output});
  for (const Reference &file : plugin.files)
    command.push_back(file.name);
  llvm::append_range(command, plugin.linkArguments);

  Watcher watcher(Watcher::Toolchain, {folder});
  int status = llvm::sys::ExecuteAndWait(*compiler, command, std::nullopt, {},
                                         /*SecondsToWait=*/0,
                                         /*MemoryLimit=*/0, &error);
  if (status != 0)
    return status < 0 ? cli::reportError(*compiler, error) : cli::exitFailure;
  return Report{watcher.finish(), hashFile(output)}.write(folder);
}
