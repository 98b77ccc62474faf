// Runs a Tenonfile, and ties its targets to each other.

#include "Project.h"

#include "tenon/Support/Files.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FileSystem.h"

#include <cstdio>
#include <set>

using namespace tenon;
using namespace tenon::build;

std::string_view build::getRuleName(Target::Kind kind) {
  constexpr std::string_view names[] = {"plugin", "pipeline", "model",
                                        "model_test"};
  return names[kind];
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
  auto [place, isNew] = byName.try_emplace(name);
  if (!isNew)
    starlark::fail("there is already a target named '", name, "', from ",
                   place->second->trace.frames.front().position.str());
  place->second = &targets.emplace_back(Target{kind, name, trace});
  return *place->second;
}

Result<Target *> Project::find(const Reference &reference, Target::Kind kind) {
  auto found = byName.find(reference.name);
  if (found == byName.end())
    return Failure(reference.trace.describe(joinText(
        "there is no target '", reference.name, "'",
        starlark::suggestName(reference.name, starlark::keysOf(byName)))));
  if (found->second->kind != kind)
    return Failure(reference.trace.describe(
        joinText("'", reference.name, "' must be a ", getRuleName(kind),
                 ", but it is a ", getRuleName(found->second->kind))));
  return found->second;
}

Result<std::vector<Setting>> Project::collectSettings(const Target &target) {
  std::vector<const Target *> chain{&target};
  while (const std::optional<Reference> &base = chain.back()->base) {
    Result<Target *> pipeline = find(*base, Target::Pipeline);
    if (!pipeline)
      return pipeline.failure();
    if (auto first = llvm::find(chain, *pipeline); first != chain.end()) {
      std::string cycle;
      for (const Target *link : llvm::make_range(first, chain.end()))
        cycle += link->name + " -> ";
      return Failure(base->trace.describe(
          "the pipelines form a cycle: " + cycle + base->name));
    }
    if (chain.size() > starlark::maxNesting)
      return Failure(base->trace.describe(joinText(
          "pipelines nest more than ", starlark::maxNesting, " levels deep")));
    chain.push_back(*pipeline);
  }

  std::vector<Setting> settings;
  for (const Target *link : llvm::reverse(chain))
    for (const Setting &setting : link->settings) {
      if (setting.plugin)
        if (auto plugin = find(*setting.plugin, Target::Plugin); !plugin)
          return plugin.failure();
      if (setting.flag->occurs != cli::Occurs::Repeated &&
          setting.flag->occurs != cli::Occurs::List)
        std::erase_if(settings, [&](const Setting &earlier) {
          return earlier.flag == setting.flag;
        });
      if (setting.value)
        settings.push_back(setting);
    }
  return settings;
}

Result<> Project::linkLibrary(Target &library, bool shared) {
  std::string stem = "lib" + library.name,
              file = stem + (shared ? ".so" : ".a");
  library.output = joinText(outputFolder, "/", file);
  library.header = joinText(outputFolder, "/", stem, ".h");
  library.arguments.push_back("-o=" + file);
  if (auto other = byName.find(stem);
      other != byName.end() && other->second->output == library.output)
    return Failure(library.trace.describe("'" + stem + "' makes " +
                                          library.output + " too"));
  return {};
}

Result<> Project::linkModel(Target &model) {
  Result<std::vector<Setting>> settings = collectSettings(model);
  if (!settings)
    return settings.failure();
  if (model.kind == Target::Pipeline)
    return {};
  for (const Setting &setting : *settings) {
    std::string value = *setting.value;
    if (setting.file)
      model.files.push_back(*setting.file);
    if (setting.plugin)
      value = model.dependencies.emplace_back(byName.at(setting.plugin->name))
                  ->output;
    model.arguments.push_back(setting.flag->name +
                              (value.empty() ? "" : "=" + value));
  }
  if (model.isLibrary && !model.findArgument("--emit"))
    model.arguments.emplace_back("--emit=static");
  std::string_view emit = model.findArgument("--emit").value_or("model");
  if (emit == "static" || emit == "shared")
    return linkLibrary(model, emit == "shared");
  if (model.isLibrary)
    return Failure(model.trace.describe(joinText(
        "a library's 'emit' must be \"static\" or \"shared\", but it is \"",
        emit, "\"")));
  model.output = joinText(outputFolder, "/", model.name, ".",
                          emit == "model" ? "tenon"
                          : emit == "asm" ? "s"
                                          : emit);
  return {};
}

Result<> Project::linkTest(Target &test) {
  Result<Target *> found = find(*test.base, Target::Model);
  if (!found)
    return found.failure();
  const Target &model = **found;
  if (!model.output.ends_with(".tenon"))
    return Failure(test.base->trace.describe(
        "'" + model.name + "' cannot be run, since it makes " + model.output));
  test.dependencies.push_back(&model);
  return {};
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
  for (Target &target : targets)
    if (target.kind == Target::Model || target.kind == Target::Pipeline)
      if (Result<> linked = linkModel(target); !linked)
        return linked;
  for (Target &target : targets)
    if (target.kind == Target::Test)
      if (Result<> linked = linkTest(target); !linked)
        return linked;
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
  for (Target::Kind kind : {Target::Plugin, Target::Model, Target::Test})
    for (const Target &target : targets)
      if (target.kind == kind && (names.empty() || needed.contains(&target)))
        selected.push_back(&target);
  return selected;
}
