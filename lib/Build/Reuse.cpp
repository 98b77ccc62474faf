// One action with no Tenonfile, in the caller's process.

#include "tenon/Build/Reuse.h"

#include "Actions.h"
#include "Watcher.h"
#include "tenon/Support/Messages.h"
#include "llvm/Support/FileSystem.h"

using namespace tenon;
using namespace tenon::build;
namespace fs = llvm::sys::fs;

constexpr size_t entryBytes = 1 << 20;

std::optional<MappedBytes> build::reuseOrCompile(
    const std::string &folder, uint64_t maxBytes,
    llvm::ArrayRef<std::string> arguments,
    llvm::function_ref<std::optional<MappedBytes>()> compile) {
  llvm::json::Array parts{getToolIdentity(), getHostTarget()};
  // They need not be UTF-8.
  for (const std::string &argument : arguments)
    parts.push_back(hashBytes(argument));
  Digest recipe = hashJson(std::move(parts));

  Cache cache(folder);
  Snapshot now;
  Facts inputs;
  if (auto kept = cache.getObject(findResult(cache, recipe, now, inputs)))
    return kept;

  std::optional<MappedBytes> result;
  {
    Watcher watcher(Watcher::EmbeddedModel);
    result = compile();
    inputs = watcher.finish();
  }
  // The files hold native code and weights, which are for this user alone.
  if (!result || hasUnknown(inputs) ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all))
    return result;
  cli::MessageCapture ignored;
  storeResult(cache, recipe, inputs, result->view());
  // The latest model stays even if it is larger, with room for its entries.
  cache.trim(std::max<uint64_t>(maxBytes, result->size() + entryBytes));
  return result;
}

static std::string escapeForMake(StringRef path) {
  std::string escaped;
  for (char c : path)
    escaped += joinText(c == ' ' || c == '#' ? "\\" : c == '$' ? "$" : "", c);
  return escaped;
}

int build::compileWithDepfile(const std::string &path,
                              const std::vector<std::string> &outputs,
                              llvm::function_ref<int()> compile) {
  Watcher watcher(Watcher::Model, outputs);
  if (int status = compile())
    return status;
  std::string rule = escapeForMake(outputs.front()) + ":", others;
  for (const auto &[name, digest] : getFiles(watcher.getInputs())) {
    // The build system may work in another folder.
    llvm::SmallString<128> file(name);
    if (std::error_code error = fs::make_absolute(file))
      return cli::reportError(name, error.message());
    if (fs::equivalent(file, path))
      return cli::reportError(path, "it would replace an input");
    rule += " \\\n  " + escapeForMake(file);
    // With a rule of its own, a file that has gone is no error.
    others += escapeForMake(file) + ":\n";
  }
  Result<> written = writeFile(path, rule + "\n" + others);
  return written ? cli::exitSuccess : cli::reportError(path, written.message());
}
