// Runs a Tenonfile, and chooses among its targets.

#include "Project.h"

#include "tenon/Support/Files.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"

#include <cstdio>
#include <set>

using namespace tenon;
using namespace tenon::build;

std::string_view build::getRuleName(Target::Kind kind) {
  constexpr std::string_view names[] = {
      "genrule", "plugin", "model", "model_test", "pipeline", "stage", "gate"};
  return names[kind];
}

std::vector<std::string> Target::getOutputs() const {
  std::vector<std::string> paths = companions;
  if (!output.empty())
    paths.insert(paths.begin(), output);
  return paths;
}

std::optional<std::string_view>
Target::findArgument(std::string_view flag) const {
  for (std::string_view argument : llvm::reverse(arguments))
    if (argument.starts_with(joinText(flag, "=")))
      return argument.substr(flag.size() + 1);
  return std::nullopt;
}

Target &Project::add(Target::Kind kind, const std::string &name,
                     const starlark::Trace &trace) {
  if (isRead)
    starlark::fail("a gate's function cannot declare a target");
  auto [place, isNew] = byName.try_emplace(name);
  if (!isNew)
    starlark::fail("there is already a target named '", name, "', from ",
                   place->second->trace.frames.front().position.str());
  place->second = &targets.emplace_back(Target{kind, name, trace});
  return *place->second;
}

static Result<std::string> readText(const std::string &path) {
  // The limit on steps does not bound the memory that parsing takes.
  constexpr size_t maxFileBytes = 16 << 20;
  // A device or a pipe might never end.
  if (llvm::sys::fs::exists(path) && !llvm::sys::fs::is_regular_file(path))
    return Failure("this is not a regular file");
  Result<MappedBytes> file = MappedBytes::open(path);
  if (!file)
    return file.failure();
  if (file->size() > maxFileBytes)
    return Failure("the file has more than ", maxFileBytes >> 20, " MiB");
  return std::string(file->view());
}

starlark::Host Project::getSystemHost() {
  auto print = [](const std::string &line) {
    std::fwrite(line.data(), 1, line.size(), stdout);
    std::fputc('\n', stdout);
  };
  return {readText, print};
}

Result<> Project::read(const std::string &path,
                       std::span<const cli::Flag> modelFlags,
                       starlark::Host host) {
  host.functions = getRules(*this, modelFlags);
  interpreter = std::make_unique<starlark::Interpreter>(std::move(host));
  if (Result<> ran = interpreter->run(path); !ran)
    return ran;
  isRead = true;
  Result<std::vector<const Target *>> linked = linkTargets(targets, byName);
  if (!linked)
    return linked.failure();
  actions = std::move(*linked);
  return {};
}

Result<std::vector<const Target *>>
Project::select(std::span<const std::string> names) const {
  std::vector<const Target *> pending;
  for (std::string_view name : names) {
    name.remove_prefix(name.starts_with(':'));
    auto found = byName.find(std::string(name));
    if (found == byName.end())
      return Failure("there is no target '", name, "'",
                     starlark::suggestName(name, starlark::keysOf(byName)));
    pending.push_back(found->second);
  }
  std::set<const Target *> needed;
  while (!pending.empty()) {
    const Target *target = pending.back();
    pending.pop_back();
    if (needed.insert(target).second)
      llvm::append_range(pending, target->dependencies);
  }

  std::vector<const Target *> selected;
  for (const Target *target : actions)
    if (names.empty() || needed.contains(target))
      selected.push_back(target);
  return selected;
}
