// Ties the targets of a Tenonfile to each other.

#include "Project.h"

#include "CommandText.h"
#include "tenon/Pipeline/Stage.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

#include <set>

using namespace tenon;
using namespace tenon::build;
using starlark::keysOf;
using starlark::suggestName;

namespace {

[[noreturn]] void refuse(const starlark::Trace &place, const auto &...parts) {
  throw Failure(place.describe(joinText(parts...)));
}

/// `chain` leads back to `repeated`.
std::string spellCycle(ArrayRef<const Target *> chain, const Target *repeated) {
  std::string cycle;
  for (const Target *link :
       chain.drop_until([&](const Target *other) { return other == repeated; }))
    cycle += link->name + " -> ";
  return cycle + repeated->name;
}

/// Its functions throw a Failure.
class Linker {
public:
  explicit Linker(const std::map<std::string, Target *> &byName)
      : byName(byName) {}

  /// Call it for all targets before `link`.
  void nameOutputs(Target &target);
  void link(Target &target);

private:
  const Target &find(const Reference &label,
                     std::optional<Target::Kind> kind) const;
  /// The target and those that it follows or extends, the earliest first.
  std::vector<const Target *> getChain(const Target &target,
                                       Target::Kind kind) const;
  std::vector<Setting> collectSettings(const Target &model) const;
  /// The target that makes a file, if any, and the file's path.
  std::pair<const Target *, std::string> locate(const Reference &file) const;
  /// Makes `user` depend on a file, and gives its path.
  std::string use(Target &user, const Reference &file) const;
  /// The name of the stage that a stage or a gate refers to.
  std::string nameStage(const Reference &stage) const;

  void nameModelOutput(Target &model) const;
  void linkStages(Target &model) const;
  void linkModel(Target &model) const;
  void linkTest(Target &test) const;
  void linkGenrule(Target &genrule) const;

  const std::map<std::string, Target *> &byName;
  std::map<std::string, const Target *> byOutput;
};

} // namespace

const Target &Linker::find(const Reference &label,
                           std::optional<Target::Kind> kind) const {
  std::string name = label.name.substr(1);
  auto found = byName.find(name);
  if (found == byName.end())
    refuse(label.trace, "there is no target '", name, "'",
           suggestName(name, keysOf(byName)));
  if (kind && found->second->kind != kind)
    refuse(label.trace, "'", name, "' must be a ", getRuleName(*kind),
           ", but it is a ", getRuleName(found->second->kind));
  return *found->second;
}

std::vector<const Target *> Linker::getChain(const Target &target,
                                             Target::Kind kind) const {
  std::vector<const Target *> chain{&target};
  for (std::optional<Reference> base;
       (base = chain.back()->base) && base->name.starts_with(':');) {
    const Target *earlier = &find(*base, kind);
    if (llvm::is_contained(chain, earlier))
      refuse(base->trace, "the ", getRuleName(kind),
             "s form a cycle: ", spellCycle(chain, earlier));
    if (chain.size() > starlark::maxNesting)
      refuse(base->trace, getRuleName(kind), "s nest more than ",
             starlark::maxNesting, " levels deep");
    chain.push_back(earlier);
  }
  std::ranges::reverse(chain);
  return chain;
}

std::vector<Setting> Linker::collectSettings(const Target &model) const {
  std::vector<Setting> settings;
  for (const Target *link : getChain(model, Target::Pipeline))
    for (const Setting &setting : link->settings) {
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

std::pair<const Target *, std::string>
Linker::locate(const Reference &file) const {
  bool isLabel = file.name.starts_with(':');
  if (!isLabel || !byName.contains(file.name.substr(1))) {
    auto made = byOutput.find(
        isLabel ? joinText(outputFolder, "/", file.name.substr(1)) : file.name);
    if (made != byOutput.end())
      return {made->second, made->first};
    if (!isLabel)
      return {nullptr, file.name};
  }
  const Target &maker = find(file, std::nullopt);
  if (maker.output.empty())
    refuse(file.trace, "'", maker.name, "' is a ", getRuleName(maker.kind),
           ", which makes no file");
  return {&maker, maker.output};
}

std::string Linker::use(Target &user, const Reference &file) const {
  auto [maker, path] = locate(file);
  if (maker)
    user.dependencies.push_back(maker);
  else
    user.files.push_back(file);
  return path;
}

std::string Linker::nameStage(const Reference &stage) const {
  if (stage.name.starts_with(':'))
    return find(stage, Target::Stage).name;
  Result<Stage> builtIn = parseRunningStage(stage.name);
  if (!builtIn)
    refuse(stage.trace, builtIn.message(),
           byName.contains(stage.name)
               ? "; for the target, write \":" + stage.name + "\""
               : "");
  return getStageName(*builtIn).str();
}

void Linker::nameModelOutput(Target &model) const {
  std::string emit = model.isLibrary ? "static" : "model";
  for (const Setting &setting : collectSettings(model))
    if (setting.flag->name == "--emit")
      emit = *setting.value;
  if (emit == "static" || emit == "shared") {
    std::string stem = joinText(outputFolder, "/lib", model.name);
    model.output = stem + (emit == "shared" ? ".so" : ".a");
    model.companions = {stem + ".h"};
    return;
  }
  if (model.isLibrary)
    refuse(model.trace,
           "a library's 'emit' must be \"static\" or \"shared\", but it is \"",
           emit, "\"");
  model.output = joinText(outputFolder, "/", model.name, ".",
                          emit == "model" ? "tenon"
                          : emit == "asm" ? "s"
                                          : emit);
}

void Linker::nameOutputs(Target &target) {
  if (target.kind == Target::Model)
    nameModelOutput(target);
  for (const std::string &path : target.getOutputs())
    if (auto [place, isNew] = byOutput.try_emplace(path, &target); !isNew)
      refuse(target.trace, "'", place->second->name, "' makes ", path, " too");
}

void Linker::linkStages(Target &model) const {
  std::vector<const Target *> pipelines = getChain(model, Target::Pipeline);
  llvm::SetVector<const Target *> stages;
  for (const Target *link : pipelines)
    for (const Reference &label : link->extraStages)
      stages.insert_range(getChain(find(label, Target::Stage), Target::Stage));
  for (const Target *stage : stages)
    model.arguments.push_back(joinText("--stage=", stage->name, ":",
                                       nameStage(*stage->base), "=",
                                       stage->passes));
  for (const Target *link : pipelines)
    for (const Reference &label : link->gateLabels) {
      const Target &gate = find(label, Target::Gate);
      std::string stage = gate.base ? nameStage(*gate.base) : "";
      // A model that extends the pipeline may add the stage.
      if (model.kind == Target::Model && gate.base &&
          gate.base->name.starts_with(':') &&
          !stages.contains(byName.at(stage)))
        refuse(label.trace, "the gate '", gate.name, "' is at the stage '",
               stage, "', which is not among the extra_stages of '", model.name,
               "'");
      if (!std::ranges::count(model.gates, &gate, &GateUse::gate))
        model.gates.push_back({&gate, stage});
    }
}

void Linker::linkModel(Target &model) const {
  model.arguments = model.sourcePaths;
  for (const Setting &setting : collectSettings(model)) {
    std::string value = *setting.value;
    if (const std::optional<Reference> &file = setting.file) {
      value.resize(value.size() - file->name.size());
      value += use(model, *file);
      if (const Target *maker = locate(*file).first;
          maker && setting.flag->getType().kind == cli::Kind::Plugin) {
        if (maker->kind == Target::Model)
          refuse(file->trace, "'", maker->name,
                 "' must be a plugin, but it is a model");
        for (const Reference &data : maker->data)
          use(model, data);
      }
    }
    model.arguments.push_back(setting.flag->name +
                              (value.empty() ? "" : "=" + value));
  }
  for (const Target *link : getChain(model, Target::Pipeline))
    for (const Reference &data : link->data)
      use(model, data);
  linkStages(model);
  if (model.companions.empty())
    return;
  if (!model.findArgument("--emit"))
    model.arguments.emplace_back("--emit=static");
  model.arguments.push_back("-o=" +
                            model.output.substr(outputFolder.size() + 1));
}

void Linker::linkTest(Target &test) const {
  auto findModel = [&](const Reference &label) {
    const Target &model = find(label, Target::Model);
    if (!model.output.ends_with(".tenon"))
      refuse(label.trace, "'", model.name, "' cannot be run, since it makes ",
             model.output);
    return &model;
  };
  test.dependencies.insert(test.dependencies.begin(), findModel(*test.base));
  for (auto [name, path] : llvm::zip_equal(test.inputNames, test.sourcePaths))
    test.arguments.push_back("--input=" + cli::escapeName(name) + "=" + path);
  for (auto &[output, source, model] : test.expected) {
    const Target *maker = locate(source).first;
    if (output.empty() || (maker && maker->kind == Target::Model))
      model = findModel(maker ? Reference{":" + maker->name, source.trace}
                              : source);
    if (model == test.dependencies.front())
      refuse(source.trace, "a model cannot be tested against itself");
    source.name = use(test, source);
  }
}

void Linker::linkGenrule(Target &genrule) const {
  CommandFiles files{.outputs = genrule.getOutputs()};
  for (const Reference &source : genrule.sources) {
    auto [maker, path] = locate(source);
    files.named[source.name] = path;
    bool isWhole = maker && source.name == ":" + maker->name;
    llvm::append_range(files.sources,
                       isWhole ? maker->getOutputs() : std::vector{path});
  }
  for (const std::string &path : files.outputs)
    files.named.try_emplace(path.substr(outputFolder.size() + 1), path);
  if (Result<> expanded =
          expandCommand(genrule.script.name, files, genrule.command);
      !expanded)
    refuse(genrule.script.trace, expanded.message());
}

void Linker::link(Target &target) {
  for (const Reference &source : target.sources)
    target.sourcePaths.push_back(use(target, source));
  switch (target.kind) {
  case Target::Genrule:
    return linkGenrule(target);
  case Target::Model:
  case Target::Pipeline:
    return linkModel(target);
  case Target::Test:
    return linkTest(target);
  case Target::Stage:
    if (parseStage(target.name))
      refuse(target.trace, "'", target.name, "' is a built-in stage");
    getChain(target, Target::Stage);
    [[fallthrough]];
  case Target::Gate:
    if (target.base)
      nameStage(*target.base);
    return;
  case Target::Plugin:
    return;
  }
}

/// A chain may be too long for recursion.
static std::vector<const Target *> sortActions(std::deque<Target> &targets) {
  std::vector<const Target *> roots, order, path;
  for (const Target &target : targets)
    if (target.isAction())
      roots.push_back(&target);
  std::ranges::stable_sort(roots, {}, &Target::kind);
  // For each target that was reached, how many dependencies were followed.
  std::map<const Target *, size_t> followed;
  std::set<const Target *> sorted;
  auto reach = [&](const Target *target) {
    if (followed.try_emplace(target, 0).second)
      path.push_back(target);
    else if (!sorted.contains(target))
      refuse(path.back()->trace,
             "the targets form a cycle: ", spellCycle(path, target));
  };
  for (const Target *root : roots)
    for (reach(root); !path.empty();) {
      const Target *target = path.back();
      if (size_t next = followed[target]++;
          next < target->dependencies.size()) {
        reach(target->dependencies[next]);
        continue;
      }
      sorted.insert(target);
      order.push_back(target);
      path.pop_back();
    }
  return order;
}

Result<std::vector<const Target *>>
build::linkTargets(std::deque<Target> &targets,
                   const std::map<std::string, Target *> &byName) {
  try {
    Linker linker(byName);
    for (Target &target : targets)
      linker.nameOutputs(target);
    for (Target &target : targets)
      linker.link(target);
    return sortActions(targets);
  } catch (const Failure &failure) {
    return failure;
  }
}
