// The records in the output folder, and their way to and from the cache.

#include "History.h"

#include "System.h"
#include "tenon/Standalone/Library.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

/// How the target's output in this checkout came to be.
struct History::Record {
  Facts settings, inputs;
  std::vector<Digest> results;
  std::string cacheFolder;

  static std::optional<Record> read(const Target &target);
};

static std::string getRecordPath(const Target &target) {
  return joinText(outputFolder, "/.records/", target.name);
}

std::optional<History::Record> History::Record::read(const Target &target) {
  Record record;
  json::Value value = readJson(getRecordPath(target));
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  if (fields && fields.map("settings", record.settings) &&
      fields.map("inputs", record.inputs) &&
      fields.map("results", record.results) &&
      fields.map("cache", record.cacheFolder))
    return record;
  return std::nullopt;
}

static Digest getKey(const Target &target, const Recipe &recipe) {
  return hashJson(
      json::Array{target.name, toJson(recipe.settings), toJson(recipe.inputs)});
}

/// The key of a companion or a view that goes with a result.
static Digest getPartKey(const Target &target, const Recipe &recipe,
                         const Facts &inputs, json::Value part) {
  return hashJson(
      json::Array{getKey(target, recipe), toJson(inputs), std::move(part)});
}

Result<> History::checkHeader(const Target &target) const {
  if (target.kind != Target::Model || target.companions.empty())
    return {};
  // Once a build has written it, it is an output, whatever happened to it.
  std::optional<Record> record = Record::read(target);
  return record && record->results.size() > 1
             ? Result<>()
             : checkOldHeader(target.companions.front());
}

static void addToolchain(const Target &plugin, Snapshot &now, Facts &settings) {
  Result<std::vector<std::string>> compiler = findCxxCompiler();
  settings["the C++ compiler"] =
      compiler ? json::fixUTF8(llvm::join(*compiler, "\n")) + " " +
                     now.getFile(compiler->front())
               : "";
  // Any file or program of the toolchain may add -march=native.
  settings["the processor"] = describeProcessor();
  if (plugin.usesMlir)
    settings["TENON_TOOLCHAIN"] = hashBytes(findMlirToolchain());
}

static void addCommand(const Target &genrule, Facts &settings) {
  CommandJob job = CommandJob::describe(genrule);
  settings["its command"] = job.text;
  settings["its files"] = printJson(json::Array{job.sources, job.outputs});
  // A value may be a secret.
  std::string variables;
  for (const auto &[name, value] : job.variables)
    variables += joinText(name, '=', value, '\0');
  settings["its variables"] = hashBytes(variables);
  for (const char *name : commandVariables)
    settings[name] = hashBytes(getVariable(name));
}

Recipe History::getRecipe(const Target &target) {
  Recipe recipe;
  json::Array options{target.arguments, target.linkArguments,
                      target.sourcePaths};
  for (const Reference &file : target.files)
    recipe.inputs[file.name] = now.getFile(file.name);
  for (const Target *dependency : target.dependencies)
    for (const std::string &path : dependency->getOutputs())
      recipe.inputs[path] = now.getFile(path);

  recipe.settings["its options"] = printJson(std::move(options));
  recipe.settings["Tenon"] = getToolIdentity();
  if (target.kind == Target::Plugin)
    addToolchain(target, now, recipe.settings);
  else if (target.kind == Target::Genrule)
    addCommand(target, recipe.settings);
  else if (targetsHost(target))
    recipe.settings["the processor"] = getHostTarget();
  return recipe;
}

/// Fails with what has changed since `record`.
Result<> History::checkUnchanged(const Target &target, const Recipe &recipe,
                                 const Record &record) {
  std::vector<std::string> changed;
  for (const auto &[name, text] : recipe.settings)
    if (auto old = record.settings.find(name);
        old != record.settings.end() && old->second != text)
      changed.push_back(name);
  if (changed.empty() && recipe.settings != record.settings)
    return Failure("its record is damaged");
  if (llvm::is_contained(changed, "Tenon"))
    return Failure("Tenon changed");
  std::string unknown;
  for (const auto &[key, state] : record.inputs)
    if (Input input = Input::fromKey(key); input.kind == Input::Unknown)
      unknown = input.name;
    else if (now.get(key) != state)
      changed.push_back(input.describe());
  constexpr size_t longest = 5;
  if (size_t count = changed.size(); count > longest) {
    changed.resize(longest);
    changed.back() = countOf(count - longest + 1, "other file");
  }
  if (!changed.empty())
    return Failure(llvm::join(changed, " and ") + " changed");
  if (!unknown.empty())
    return Failure(unknown);
  if (!std::ranges::includes(getFiles(record.inputs), recipe.inputs))
    return Failure("the files that it names changed");
  std::vector<std::string> paths = target.getOutputs();
  if (paths.size() != record.results.size())
    return Failure("its record is damaged");
  for (auto [path, result] : llvm::zip_equal(paths, record.results))
    if (const Digest &found = now.getFile(path);
        found.empty() || found != result)
      return Failure(path == target.output ? "its output" : "'" + path + "'",
                     found.empty() ? " is missing" : " was changed");
  return {};
}

std::optional<History::Candidate> History::findInCache(const Target &target,
                                                       const Recipe &recipe) {
  Candidate found;
  found.results = {
      findResult(cache, getKey(target, recipe), now, found.inputs)};
  for (size_t i = 0; i < target.companions.size(); ++i)
    found.results.push_back(
        cache.getEntry(getPartKey(target, recipe, found.inputs, i))
            .value_or(""));
  for (const Digest &result : found.results) {
    std::optional<MappedBytes> file = cache.getObject(result);
    if (!file)
      return std::nullopt;
    found.files.push_back(std::move(*file));
  }
  return found;
}

Result<History::Candidate> History::find(const Target &target,
                                         const Recipe &recipe) {
  std::optional<Record> record = Record::read(target);
  Result<> unchanged = record ? checkUnchanged(target, recipe, *record)
                              : Failure("it has not been built here");
  std::optional<Candidate> found =
      record && unchanged
          ? Candidate{.inputs = record->inputs,
                      .results = record->results,
                      .isInCache = record->cacheFolder == cache.getFolder()}
          : findInCache(target, recipe);
  if (!found)
    return unchanged.failure();
  for (const GateUse &use : target.gates) {
    std::optional<MappedBytes> view =
        cache.getFile(getPartKey(target, recipe, found->inputs, use.stage));
    if (!view)
      return Failure("the cache lacks what the gate '", use.gate->name,
                     "' looks at");
    found->views[use.stage] = view->view();
  }
  return std::move(*found);
}

static Result<> makeFolderFor(const std::string &path) {
  std::error_code error =
      fs::create_directories(llvm::sys::path::parent_path(path));
  return error ? Failure(error.message()) : Result<>();
}

Result<> History::adopt(const Target &target, const Recipe &recipe,
                        const Candidate &candidate) {
  std::vector<std::string> paths = target.getOutputs();
  for (auto [path, result] : llvm::zip_equal(paths, candidate.results))
    now.setFile(path, result);
  if (readOnly || (candidate.files.empty() && candidate.isInCache))
    return {};
  // A cache that is new to this checkout gets what is here already.
  if (!candidate.isInCache)
    if (Result<> added = addToCache(target, recipe, candidate.inputs, paths,
                                    candidate.results);
        !added)
      return added;
  for (auto [path, file] : llvm::zip(paths, candidate.files)) {
    Result<> written = makeFolderFor(path);
    if (written)
      written = writeFile(path, file.view());
    if (!written)
      return Failure("cannot write '", path, "': ", written.message());
  }
  return remember(target, recipe, candidate.inputs, candidate.results);
}

/// `paths` are the files that should have the digests `results`.
Result<> History::addToCache(const Target &target, const Recipe &recipe,
                             const Facts &inputs, ArrayRef<std::string> paths,
                             ArrayRef<Digest> results) {
  if (paths.size() != results.size())
    return Failure("the result is missing");
  // The first output comes last, as its entry leads to the others.
  for (size_t i = paths.size(); i-- > 0;) {
    Result<MappedBytes> file = MappedBytes::open(paths[i]);
    if (!file || hashBytes(file->view()) != results[i])
      return Failure("the result is missing or damaged");
    if (i == 0)
      storeResult(cache, getKey(target, recipe), inputs, file->view());
    else if (!hasUnknown(inputs))
      cache.putFile(getPartKey(target, recipe, inputs, i - 1), file->view());
  }
  return {};
}

/// Writes the record of outputs that are in place.
Result<> History::remember(const Target &target, const Recipe &recipe,
                           const Facts &inputs, ArrayRef<Digest> results) {
  // The cache keeps no modes, and a command may have made a program.
  if (target.kind == Target::Genrule)
    for (const std::string &output : target.getOutputs())
      if (llvm::ErrorOr<fs::perms> modes = fs::getPermissions(output))
        std::ignore = fs::setPermissions(output, *modes | fs::owner_exe);
  std::string path = getRecordPath(target);
  Result<> written = makeFolderFor(path);
  if (written)
    written = writeFile(
        path, printJson(json::Object{{"settings", toJson(recipe.settings)},
                                     {"inputs", toJson(inputs)},
                                     {"results", json::Array(results)},
                                     {"cache", cache.getFolder()}}));
  return written ? Result<>() : Failure(path, ": ", written.message());
}

static std::vector<std::string> getResultPaths(const Target &target,
                                               const std::string &folder) {
  std::vector<std::string> paths;
  for (size_t i = 0; i <= target.companions.size(); ++i)
    paths.push_back(folder + getResultFile(i));
  return paths;
}

Result<Facts> History::store(const Target &target, const Recipe &recipe,
                             const Report &report, const std::string &folder) {
  Facts inputs = report.inputs;
  for (const auto &[path, digest] : recipe.inputs) {
    std::string key = Input{Input::File, path}.getKey();
    if (inputs.try_emplace(key, digest).first->second != digest ||
        digest.empty() || hashFile(path) != digest)
      return Failure("'", path, "' changed during the build");
  }
  if (!hasUnknown(inputs))
    for (const auto &[stage, view] : report.views)
      cache.putFile(getPartKey(target, recipe, inputs, stage), view);
  if (Result<> added =
          addToCache(target, recipe, inputs, getResultPaths(target, folder),
                     report.results);
      !added)
    return added.failure();
  return inputs;
}

Result<> History::install(const Target &target, const Recipe &recipe,
                          const Facts &inputs, const Report &report,
                          const std::string &folder) {
  for (auto [from, to, result] :
       llvm::zip_equal(getResultPaths(target, folder), target.getOutputs(),
                       report.results)) {
    Result<> moved = makeFolderFor(to);
    if (std::error_code error = fs::rename(from, to); moved && error)
      moved = Failure(error.message());
    if (!moved)
      return Failure("cannot write '", to, "': ", moved.message());
    now.setFile(to, result);
  }
  return remember(target, recipe, inputs, report.results);
}
