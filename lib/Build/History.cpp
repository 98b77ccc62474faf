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
  Digest output, header;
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
      fields.map("output", record.output) &&
      fields.map("header", record.header) &&
      fields.map("cache", record.cacheFolder))
    return record;
  return std::nullopt;
}

static Digest getKey(const Target &target, const Recipe &recipe) {
  return hashJson(
      json::Array{target.name, toJson(recipe.settings), toJson(recipe.inputs)});
}

/// The key of the header that goes with a library.
static Digest getHeaderKey(const Digest &library) {
  return hashJson(json::Array{"header", library});
}

Result<> History::checkHeader(const Target &target) const {
  if (target.header.empty())
    return {};
  // Once a build has written it, it is an output, whatever happened to it.
  std::optional<Record> record = Record::read(target);
  return record && !record->header.empty() ? Result<>()
                                           : checkOldHeader(target.header);
}

Recipe History::getRecipe(const Target &target) {
  Recipe recipe;
  json::Array options{target.arguments, target.linkArguments};
  for (const Reference &file : target.files) {
    recipe.inputs[file.name] = now.getFile(file.name);
    if (target.kind == Target::Plugin)
      options.push_back(file.name);
  }
  for (const Target *dependency : target.dependencies)
    recipe.inputs[dependency->output] = now.getFile(dependency->output);

  recipe.settings["its options"] = printJson(std::move(options));
  recipe.settings["Tenon"] = getToolIdentity();
  if (target.kind == Target::Plugin) {
    Result<std::string> compiler = findCxxCompiler();
    recipe.settings["the C++ compiler"] =
        compiler ? *compiler + " " + now.getFile(*compiler) : "";
    // Any file or program of the toolchain may add -march=native.
    recipe.settings["the processor"] = describeProcessor();
  } else if (targetsHost(target)) {
    recipe.settings["the processor"] = getHostTarget();
  }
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
    return Failure("its record is damaged");
  if (const Digest &output = now.getFile(target.output);
      output.empty() || output != record.output)
    return Failure(output.empty() ? "its output is missing"
                                  : "its output was changed");
  if (hashFile(target.header) != record.header)
    return Failure("its header is missing or was changed");
  return {};
}

Result<> History::refresh(const Target &target, const Recipe &recipe) {
  std::optional<Record> record = Record::read(target);
  Result<> unchanged = record ? checkUnchanged(target, recipe, *record)
                              : Failure("it has not been built here");
  if (!record || !unchanged)
    return restore(target, recipe) ? Result<>() : unchanged;
  // A cache that is new to this checkout gets what is here already.
  if (record->cacheFolder != cache.getFolder() && !readOnly)
    (void)remember(target, recipe, record->inputs);
  return {};
}

static Result<> writeHeader(const Target &target, std::string_view text) {
  return target.header.empty() ? Result<>() : writeFile(target.header, text);
}

bool History::restore(const Target &target, const Recipe &recipe) {
  Facts inputs;
  Digest digest = findResult(cache, getKey(target, recipe), now, inputs);
  std::optional<MappedBytes> result = cache.getObject(digest);
  std::optional<std::string> header =
      target.header.empty() ? "" : cache.getEntry(getHeaderKey(digest));
  if (!result || !header ||
      (!readOnly && (!writeFile(target.output, result->view()) ||
                     !writeHeader(target, *header))))
    return false;
  now.setFile(target.output, digest);
  return readOnly || remember(target, recipe, inputs);
}

/// Adds the target's output to the cache, and writes its record.
Result<> History::remember(const Target &target, const Recipe &recipe,
                           const Facts &inputs) {
  Result<MappedBytes> output = MappedBytes::open(target.output);
  if (!output)
    return Failure(target.output, ": ", output.message());
  Digest digest = hashBytes(output->view());
  if (digest != now.getFile(target.output))
    return Failure("'", target.output, "' changed during the build");
  if (Result<MappedBytes> header = MappedBytes::open(target.header))
    cache.putEntry(getHeaderKey(digest), header->view());
  storeResult(cache, getKey(target, recipe), inputs, output->view());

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
  Facts inputs = report.inputs;
  for (const auto &[path, digest] : recipe.inputs) {
    std::string key = Input{Input::File, path}.getKey();
    if (inputs.try_emplace(key, digest).first->second != digest ||
        digest.empty() || hashFile(path) != digest)
      return Failure("'", path, "' changed during the build");
  }
  if (report.result.empty() || hashFile(folder + resultFile) != report.result)
    return Failure("the result is missing or damaged");
  if (std::error_code error = fs::rename(folder + resultFile, target.output))
    return Failure("cannot write '", target.output, "': ", error.message());
  if (Result<> written = writeHeader(target, report.header); !written)
    return Failure("cannot write '", target.header, "': ", written.message());
  now.setFile(target.output, report.result);
  return remember(target, recipe, inputs);
}
