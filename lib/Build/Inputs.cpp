// Observes inputs, and finds results by them.

#include "Inputs.h"

#include "llvm/ADT/StringExtras.h"

#include <filesystem>
#include <set>
#include <unistd.h>

using namespace tenon;
using namespace tenon::build;
using llvm::StringRef;
namespace fs = std::filesystem;

constexpr StringRef separator("\0", 1);

Input Input::fromKey(StringRef key) {
  return {key.empty() ? Unknown : static_cast<Kind>(key.front()),
          key.substr(1).str()};
}

static std::string observeFile(const std::string &path) {
  std::error_code error;
  fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status))
    return "folder";
  if (fs::is_regular_file(status))
    return hashFile(path);
  return fs::exists(status) ? "special" : "";
}

static Digest observeListing(const std::string &path) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
       entry.increment(error))
    names.insert(entry->path().filename());
  return hashBytes(llvm::join(names, separator));
}

static Digest observeEnvironment() {
  // These say only where a shell is, and where the cache is.
  constexpr StringRef ignored[] = {"_", "OLDPWD", "PWD", "SHLVL",
                                   "TENON_CACHE_DIR"};
  std::set<StringRef> settings;
  for (char **setting = environ; *setting; ++setting)
    if (!llvm::is_contained(ignored, StringRef(*setting).split('=').first))
      settings.insert(*setting);
  return hashBytes(llvm::join(settings, separator));
}

std::string Input::observe() const {
  switch (kind) {
  case File:
    return observeFile(name);
  case Link: {
    std::error_code error;
    return hashBytes(fs::read_symlink(name, error).string());
  }
  case Listing:
    return observeListing(name);
  case Variable: {
    // A value may be a secret, and the cache may be shared.
    const char *value = std::getenv(name.c_str());
    return value ? hashBytes(value) : "";
  }
  case Environment:
    return observeEnvironment();
  case Unknown:
    break;
  }
  return "";
}

std::string Input::describe() const {
  if (kind == Environment)
    return "the environment";
  return kind == Variable || kind == Unknown ? name : "'" + name + "'";
}

bool build::hasUnknown(const Facts &inputs) {
  return llvm::any_of(llvm::make_first_range(inputs), [](StringRef key) {
    return Input::fromKey(key).kind == Input::Unknown;
  });
}

bool build::isCurrent(const Facts &inputs) {
  return !hasUnknown(inputs) && llvm::all_of(inputs, [](const auto &fact) {
    return Input::fromKey(fact.first).observe() == fact.second;
  });
}

Facts build::getFiles(const Facts &inputs) {
  Facts files;
  for (const auto &[key, state] : inputs)
    if (Input input = Input::fromKey(key);
        input.kind == Input::File && isDigest(state))
      files[input.name] = state;
  return files;
}

int64_t build::getTotalSize(const Facts &files) {
  int64_t total = 0;
  for (const std::string &path : llvm::make_first_range(files)) {
    std::error_code error;
    uintmax_t size = fs::file_size(path, error);
    total += error ? 0 : static_cast<int64_t>(size);
  }
  return total;
}

const std::string &Snapshot::get(const std::string &key) {
  auto [place, isNew] = states.try_emplace(key);
  if (isNew)
    place->second = Input::fromKey(key).observe();
  return place->second;
}

static Digest getResultKey(const Digest &recipe, const Facts &inputs) {
  return hashJson(llvm::json::Array{recipe, toJson(inputs)});
}

Digest build::findResult(const Cache &cache, const Digest &recipe,
                         Snapshot &now, Facts &inputs) {
  std::optional<std::string> list = cache.getEntry(recipe);
  if (!list)
    return "";
  for (StringRef key : llvm::split(*list, separator))
    if (!key.empty())
      inputs[key.str()] = now.get(key.str());
  return cache.getEntry(getResultKey(recipe, inputs)).value_or("");
}

void build::storeResult(Cache &cache, const Digest &recipe, const Facts &inputs,
                        std::string_view result) {
  if (hasUnknown(inputs))
    return;
  cache.putFile(getResultKey(recipe, inputs), result);
  cache.putEntry(recipe, llvm::join(llvm::make_first_range(inputs), separator));
}
