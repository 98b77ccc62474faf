// An action's inputs, such as headers and external data, are known only once it
// has run. So the cache has two entries for it: the recipe leads to the list of
// those files, and the recipe with their contents leads to the result.

#include "History.h"

#include "System.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;
namespace json = llvm::json;

/// How the target's output in this checkout came to be.
struct History::Record {
  Facts settings, inputs;
  Digest output, header;
  std::string cacheFolder;
};

static std::string getRecordPath(const Target &target) {
  return joinText(outputFolder, "/.records/", target.name);
}

static Digest getKey(const Target &target, const Recipe &recipe,
                     const Facts *allInputs = nullptr) {
  return hashJson(json::Array{target.name, toJson(recipe.settings),
                              toJson(recipe.inputs),
                              allInputs ? toJson(*allInputs) : nullptr});
}

/// The key of the header that goes with a library.
static Digest getHeaderKey(const Digest &library) {
  return hashJson(json::Array{"header", library});
}

const Digest &History::getDigest(const std::string &path) {
  auto [place, isNew] = digests.try_emplace(path);
  if (isNew)
    place->second = hashFile(path);
  return place->second;
}

Recipe History::getRecipe(const Target &target) {
  Recipe recipe;
  json::Array options{target.arguments, target.linkArguments};
  for (const Reference &file : target.files) {
    recipe.inputs[file.name] = getDigest(file.name);
    if (target.kind == Target::Plugin)
      options.push_back(file.name);
  }
  for (const Target *dependency : target.dependencies)
    recipe.inputs[dependency->output] = getDigest(dependency->output);

  recipe.settings["its options"] = printJson(std::move(options));
  recipe.settings["Tenon"] = getToolIdentity();
  if (target.kind == Target::Plugin) {
    Result<std::string> compiler = findCxxCompiler();
    recipe.settings["the C++ compiler"] = compiler ? getDigest(*compiler) : "";
  } else {
    recipe.settings["TENON_PLUGIN_PATH"] = getVariable("TENON_PLUGIN_PATH");
  }
  // A plugin's flags may hold -march=native.
  if (target.kind == Target::Plugin || targetsHost(target))
    recipe.settings["the processor"] = getHostTarget();
  return recipe;
}

/// Gives what has changed since `record`, or "".
std::string History::compare(const Target &target, const Recipe &recipe,
                             const Record &record) {
  std::vector<std::string> changed;
  for (const auto &[name, text] : recipe.settings)
    if (auto old = record.settings.find(name);
        old != record.settings.end() && old->second != text)
      changed.push_back(name);
  for (const auto &[path, digest] : record.inputs)
    if (getDigest(path) != digest)
      changed.push_back("'" + path + "'");
  constexpr size_t longest = 5;
  if (size_t count = changed.size(); count > longest) {
    changed.resize(longest);
    changed.back() = countOf(count - longest + 1, "other file");
  }
  if (!changed.empty())
    return llvm::join(changed, " and ") + " changed";
  if (recipe.settings != record.settings ||
      !std::ranges::includes(record.inputs, recipe.inputs))
    return "its record is damaged";
  if (const Digest &output = getDigest(target.output);
      output.empty() || output != record.output)
    return output.empty() ? "its output is missing" : "its output was changed";
  if (hashFile(target.header) != record.header)
    return "its header is missing or was changed";
  return "";
}

std::optional<std::string> History::refresh(const Target &target,
                                            const Recipe &recipe) {
  Record record;
  json::Value value = readJson(getRecordPath(target));
  json::Path::Root root;
  json::ObjectMapper fields(value, root);
  std::string reason = fields && fields.map("settings", record.settings) &&
                               fields.map("inputs", record.inputs) &&
                               fields.map("output", record.output) &&
                               fields.map("header", record.header) &&
                               fields.map("cache", record.cacheFolder)
                           ? compare(target, recipe, record)
                           : "it has not been built here";
  if (!reason.empty())
    return restore(target, recipe) ? std::nullopt : std::optional(reason);
  // A cache that is new to this checkout gets what is here already.
  if (record.cacheFolder != cache.getFolder() && !readOnly)
    (void)remember(target, recipe, record.inputs);
  return std::nullopt;
}

static Result<> writeHeader(const Target &target, std::string_view text) {
  return target.header.empty() ? Result<>() : writeFile(target.header, text);
}

bool History::restore(const Target &target, const Recipe &recipe) {
  std::optional<std::string> list = cache.getEntry(getKey(target, recipe));
  if (!list)
    return false;
  Facts inputs;
  for (StringRef path : llvm::split(*list, '\0'))
    inputs[path.str()] = getDigest(path.str());
  Digest digest = cache.getEntry(getKey(target, recipe, &inputs)).value_or("");
  std::optional<MappedBytes> result = cache.getObject(digest);
  std::optional<std::string> header =
      target.header.empty() ? "" : cache.getEntry(getHeaderKey(digest));
  if (!result || !header ||
      (!readOnly && (!writeFile(target.output, result->view()) ||
                     !writeHeader(target, *header))))
    return false;
  digests[target.output] = digest;
  return readOnly || remember(target, recipe, inputs);
}

/// Adds the target's output to the cache, and writes its record.
Result<> History::remember(const Target &target, const Recipe &recipe,
                           const Facts &inputs) {
  Result<MappedBytes> output = MappedBytes::open(target.output);
  if (!output)
    return Failure(target.output, ": ", output.message());
  Digest digest = cache.putObject(output->view());
  if (digest != getDigest(target.output))
    return Failure("'", target.output, "' changed during the build");
  if (Result<MappedBytes> header = MappedBytes::open(target.header))
    cache.putEntry(getHeaderKey(digest), header->view());
  cache.putEntry(getKey(target, recipe, &inputs), digest);
  cache.putEntry(getKey(target, recipe),
                 llvm::join(starlark::keysOf(inputs), StringRef("\0", 1)));

  std::string path = getRecordPath(target);
  std::error_code error =
      fs::create_directories(llvm::sys::path::parent_path(path));
  Result<> written =
      error ? Failure(error.message())
            : writeFile(path, printJson(json::Object{
                                  {"settings", toJson(recipe.settings)},
                                  {"inputs", toJson(inputs)},
                                  {"output", digest},
                                  {"header", hashFile(target.header)},
                                  {"cache", cache.getFolder()}}));
  return written ? Result<>() : Failure(path, ": ", written.message());
}

Result<> History::install(const Target &target, const Recipe &recipe,
                          const Report &report, const std::string &folder) {
  Facts inputs = recipe.inputs;
  for (const auto &[path, digest] : report.inputs)
    if (inputs.try_emplace(path, digest).first->second != digest)
      return Failure("'", path, "' changed during the build");
  for (const auto &[path, digest] : inputs)
    if (digest.empty() || hashFile(path) != digest)
      return Failure("'", path, "' changed during the build");
  if (report.result.empty() || hashFile(folder + resultFile) != report.result)
    return Failure("the result is missing or damaged");
  if (std::error_code error = fs::rename(folder + resultFile, target.output))
    return Failure("cannot write '", target.output, "': ", error.message());
  if (Result<> written = writeHeader(target, report.header); !written)
    return Failure("cannot write '", target.header, "': ", written.message());
  digests[target.output] = report.result;
  return remember(target, recipe, inputs);
}
