// The two ends of a job that a Dask worker does.

#include "Actions.h"

#include "Inputs.h"
#include "System.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::build;
namespace json = llvm::json;

constexpr const char *pluginPath = "TENON_PLUGIN_PATH";
/// The worker has the files of that variable's absolute folders below this one.
constexpr StringRef sentRoot = "tenon-out/.root";

/// Where the worker gets the file, or "" if it needs its own.
static std::string getSentPath(const std::string &path) {
  if (!path.starts_with('/'))
    return path;
  std::string folders = getVariable(pluginPath);
  for (StringRef folder : llvm::split(folders, ':'))
    if (!folder.empty() && path.starts_with(folder.rtrim('/').str() + "/"))
      return sentRoot.str() + path;
  return "";
}

Result<> build::writeJob(const Target &target, const Facts &files,
                         int64_t cacheBytes, const std::string &folder) {
  json::Object inputs;
  for (const auto &[path, digest] : files)
    if (std::string sent = getSentPath(path); !sent.empty())
      inputs[sent] = std::vector{path, digest};
  json::Object job{{"program", getProgramPath()},
                   {"tool", getToolIdentity()},
                   {"inputs", std::move(inputs)}};
  if (target.kind == Target::Genrule) {
    CommandJob command = CommandJob::describe(target);
    job["command"] = command.text;
    job["variables"] = toJson(command.variables);
    job["sources"] = command.sources;
    job["outputs"] = command.outputs;
  } else {
    job["host"] = targetsHost(target) ? getHostTarget() : "";
    job["arguments"] = target.arguments;
    job["cache_bytes"] = cacheBytes;
    if (const char *folders = std::getenv(pluginPath))
      job["plugin_path"] = json::fixUTF8(folders);
  }
  return writeFile(folder + jobFile, printJson(std::move(job)));
}

/// Points the variable at the files that were sent, and gives the state that it
/// has on the client.
static std::string adoptPluginPath(const std::optional<std::string> &folders) {
  if (!folders) {
    unsetenv(pluginPath);
    return "";
  }
  std::vector<std::string> sent;
  for (StringRef folder : llvm::split(*folders, ':'))
    sent.push_back(joinText(folder.starts_with("/") ? sentRoot : "", folder));
  setenv(pluginPath, llvm::join(sent, ":").c_str(), /*overwrite*/ 1);
  return hashBytes(*folders);
}

/// Names the inputs in a report as the client knows them.
static int translateReport(const std::string &folder,
                           const std::string &pluginPathState) {
  std::optional<Report> report = Report::read(folder);
  if (!report)
    return cli::exitFailure;
  for (const auto &[key, state] : std::exchange(report->inputs, {})) {
    Input input = Input::fromKey(key);
    if (StringRef(input.name).starts_with(sentRoot))
      input.name.erase(0, sentRoot.size());
    bool isPath = input.kind == Input::Variable && input.name == pluginPath;
    report->inputs[input.getKey()] = isPath ? pluginPathState : state;
  }
  return report->write(folder);
}

static int refuse(const std::string &message) {
  return cli::reportError("the Dask worker", message);
}

static int compileSentModel(const Tools &tools, json::ObjectMapper &fields,
                            const std::string &folder) {
  Job job;
  std::string host, cacheFolder = getVariable("TENON_CACHE_DIR");
  std::optional<std::string> folders;
  int64_t cacheBytes = 0;
  if (cacheFolder.empty() || !fields.map("host", host) ||
      !fields.map("arguments", job.arguments) ||
      !fields.map("plugin_path", folders) ||
      !fields.map("cache_bytes", cacheBytes))
    return refuse("'" + folder + "' holds no job");
  if (!host.empty() && host != getHostTarget())
    return refuse(joinText("the target 'host' means ", getHostTarget(),
                           " here, but ", host,
                           " on the client; name the targets that you want"));
  std::string state = adoptPluginPath(folders);
  Cache cache(cacheFolder);
  int status = compileModel(tools, job, cache, folder);
  cache.trim(cacheBytes);
  return std::max(status, translateReport(folder, state));
}

int build::runSentJob(const Tools &tools, const std::string &folder) {
  dieWithParent();
  std::string tool;
  std::map<std::string, std::vector<std::string>> inputs;
  json::Value value = readJson(folder + jobFile);
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (fields && fields.map("tool", tool) && tool != getToolIdentity())
    return refuse(joinText("its ", getProgramPath(), " is the build ",
                           getToolIdentity(), ", but the client's is ", tool));
  if (tool.empty() || !fields.map("inputs", inputs))
    return refuse("'" + folder + "' holds no job");
  // The client compares the files that it did not send, from the report.
  for (const auto &[path, origin] : inputs)
    if (origin.empty() || hashFile(path) != origin.back())
      return refuse("'" + path + "' is not the same here as on the client");
  CommandJob command;
  if (fields.map("command", command.text) &&
      fields.map("variables", command.variables) &&
      fields.map("sources", command.sources) &&
      fields.map("outputs", command.outputs))
    return runCommand(command, folder);
  return compileSentModel(tools, fields, folder);
}
