// The functions that declare targets, and how the flags of `tenon compile`
// become their attributes.

#include "Attribute.h"

#include "tenon/Support/Names.h"
#include "llvm/ADT/StringExtras.h"

using namespace tenon;
using namespace tenon::build;
using cli::Kind;
using llvm::StringRef;
using starlark::fail;
using starlark::failAt;

namespace {

/// Call it after taking all other attributes, so that a misspelt one is
/// reported as such, and not as a missing one.
Target &declare(Project &project, starlark::Call &call, Target::Kind kind) {
  Attribute attribute = take(call, "name");
  if (!call.unnamed.empty())
    fail(call.name, "() takes only named arguments, as in name = \"net\"");
  call.expect(0, 0);
  std::string name = attribute.require().getString();
  // It is also a file's name.
  if (!llvm::all_of(name, isNameCharacter) || name[0] == '.' ||
      name[0] == '-' || name.size() > 200)
    failAt(attribute.position, "'", name,
           "' cannot name a target: use at most 200 letters, digits and _.+-, "
           "and start with neither . nor -");
  call.heap.spendOnText(sizeof(Target));
  return project.add(kind, name, call.interpreter.getTrace());
}

std::string spellShape(const Attribute &shape) {
  if (shape.value.getIf<starlark::String>())
    return shape.getString();
  std::vector<std::string> extents;
  for (const Attribute &extent : shape.getItems())
    extents.push_back(extent.value.isNone() ? "?"
                                            : "[" + extent.getWord() + "]");
  for (std::string &extent : extents)
    if (extent[0] == '[' && !StringRef(extent).contains('x'))
      extent = extent.substr(1, extent.size() - 2);
  return extents.empty() ? "scalar" : llvm::join(extents, "x");
}

/// Turns an attribute into uses of its flag, as the flag's type says.
class FlagReader {
public:
  FlagReader(const cli::Flag &flag, std::vector<Setting> &settings)
      : flag(flag), type(flag.getType()), settings(settings) {}

  void read(const Attribute &attribute) {
    if (attribute.value.isNone())
      return;
    if (type.kind == Kind::Switch) {
      if (!attribute.value.getBool())
        attribute.failType("True or False");
      if (attribute.value.isTrue())
        return add(attribute, {&flag, ""});
      settings.push_back({&flag});
    } else if (type.kind == Kind::Sample &&
               attribute.value.getIf<starlark::List>()) {
      for (const Attribute &sample : attribute.getItems())
        sample.value.getIf<starlark::String>() ? readOne("", sample)
                                               : readEntries(sample);
    } else if (type.form == cli::Form::Map) {
      readEntries(attribute);
    } else if (type.form == cli::Form::List) {
      std::vector<std::string> names = attribute.getStrings();
      llvm::transform(names, names.begin(), cli::escapeName);
      if (!names.empty())
        add(attribute, {&flag, llvm::join(names, ",")});
    } else if (flag.occurs == cli::Occurs::Repeated) {
      for (const Attribute &item : attribute.getItems())
        readOne("", item);
    } else {
      readOne("", attribute);
    }
  }

private:
  void readEntries(const Attribute &attribute) {
    for (const auto &[key, value] : attribute.getEntries())
      readEntry(cli::escapeName(key) + "=", value);
  }

  void readEntry(const std::string &prefix, const Attribute &value) {
    if (type.kind == Kind::Shape)
      return add(value, {&flag, prefix + spellShape(value)});
    if (type.kind != Kind::Pipeline || value.value.getIf<starlark::String>())
      return readOne(prefix, value);
    for (const Attribute &item : value.getItems())
      readOne(prefix, item);
  }

  void readOne(const std::string &prefix, const Attribute &value) {
    Setting setting{&flag, prefix + value.getWord()};
    if (llvm::is_contained(
            {Kind::InputPath, Kind::Plugin, Kind::Constant, Kind::Sample},
            type.kind)) {
      setting.file = value.getFile();
      setting.value = prefix + setting.file->name;
    }
    add(value, std::move(setting));
  }

  void add(const Attribute &attribute, Setting setting) {
    if (Result<> checked = flag.action(*setting.value); !checked)
      failAt(attribute.position, attribute.name, ": ", checked.message());
    settings.push_back(std::move(setting));
  }

  const cli::Flag &flag;
  const cli::OptionType &type;
  std::vector<Setting> &settings;
};

/// Declares a model or a pipeline.
Target &declareWithSettings(Project &project, starlark::Call &call,
                            Target::Kind kind,
                            std::span<const cli::Flag> flags) {
  Attribute pipeline = take(call, "pipeline"), data = take(call, "data");
  Attribute stages = take(call, "extra_stages"), gates = take(call, "gates");
  std::vector<Setting> settings;
  for (const cli::Flag &flag : flags)
    FlagReader(flag, settings)
        .read(take(call, flag.attribute.value_or(flag.getKeyword())));
  Target &target = declare(project, call, kind);
  target.settings = std::move(settings);
  target.data = data.getEach(&Attribute::getFile);
  target.extraStages = stages.getEach(&Attribute::getLabel);
  target.gateLabels = gates.getEach(&Attribute::getLabel);
  if (!pipeline.value.isNone())
    target.base = pipeline.getLabel();
  return target;
}

Target &declareModel(Project &project, starlark::Call &call,
                     std::span<const cli::Flag> flags) {
  Attribute source = take(call, "src");
  Target &model = declareWithSettings(project, call, Target::Model, flags);
  model.sources = {source.require().getFile()};
  return model;
}

void declarePlugin(Project &project, starlark::Call &call) {
  Attribute sources = take(call, "srcs"), includes = take(call, "includes");
  Attribute compileFlags = take(call, "copts");
  Attribute linkFlags = take(call, "linkopts");
  Attribute data = take(call, "data"), mlir = take(call, "mlir");
  Target &plugin = declare(project, call, Target::Plugin);
  plugin.output = joinText(outputFolder, "/", plugin.name, ".so");
  plugin.sources = sources.require().getEach(&Attribute::getFile);
  if (plugin.sources.empty())
    failAt(sources.position, "a plugin needs at least one source");
  plugin.data = data.getEach(&Attribute::getFile);
  if (!mlir.value.isNone() && !mlir.value.getBool())
    mlir.failType("True or False");
  plugin.usesMlir =
      mlir.value.isTrue() ||
      llvm::any_of(plugin.sources, [](const Reference &source) {
        return source.name.ends_with(".td") || source.name.ends_with(".pdll");
      });
  if (plugin.usesMlir)
    plugin.arguments = {"-std=c++20", "-DNDEBUG", "-fPIC",
                        "-DTENON_VERSION=\"" TENON_VERSION "\""};
  else
    plugin.arguments = {"-std=c++17", "-O2", "-fPIC"};
  for (const std::string &folder : includes.getStrings())
    plugin.arguments.push_back("-I" + folder);
  llvm::append_range(plugin.arguments, compileFlags.getStrings());
  plugin.linkArguments = linkFlags.getStrings();
}

void declareStage(Project &project, starlark::Call &call) {
  Attribute after = take(call, "after"), passes = take(call, "passes");
  Target &stage = declare(project, call, Target::Stage);
  stage.base = after.refer(after.require().getString());
  stage.passes = passes.value.getIf<starlark::String>()
                     ? passes.getString()
                     : llvm::join(passes.getStrings(), ",");
}

void declareGate(Project &project, starlark::Call &call) {
  Attribute stage = take(call, "stage"), check = take(call, "check");
  Target &gate = declare(project, call, Target::Gate);
  if (!stage.value.isNone())
    gate.base = stage.refer(stage.getString());
  if (!check.require().value.getIf<starlark::Function>())
    check.failType("a function");
  gate.check = check.value;
}

std::string getOutputPath(const Attribute &attribute) {
  std::string path = attribute.getString();
  // Names with a leading dot are the build's own.
  for (StringRef part : llvm::split(path, '/'))
    if (part.empty() || part.starts_with("."))
      failAt(attribute.position, "'", path,
             "' cannot name an output: give a path within ", outputFolder,
             ", of which no part starts with a dot");
  return joinText(outputFolder, "/", path);
}

void declareGenrule(Project &project, starlark::Call &call) {
  Attribute sources = take(call, "srcs"), outputs = take(call, "outs");
  Attribute script = take(call, "cmd"), variables = take(call, "env");
  Target &genrule = declare(project, call, Target::Genrule);
  genrule.sources = sources.getEach(&Attribute::getFile);
  for (const Attribute &output : outputs.require().getItems())
    (genrule.output.empty() ? genrule.output
                            : genrule.companions.emplace_back()) =
        getOutputPath(output);
  if (genrule.output.empty())
    failAt(outputs.position, "a genrule needs at least one output");
  genrule.script = script.refer(script.require().getString());
  for (const auto &[name, value] : variables.getEntries()) {
    if (StringRef(name).contains('='))
      failAt(variables.position, "'", name, "' cannot name a variable");
    genrule.command.variables[name] =
        value.value.isNone() ? std::nullopt : std::optional(value.getWord());
  }
}

void readTolerance(const Attribute &attribute, double &tolerance) {
  if (attribute.value.isNone())
    return;
  std::optional<double> number = attribute.value.getNumber();
  if (!number)
    attribute.failType("a number");
  if (!(*number >= 0) || std::isinf(*number))
    failAt(attribute.position, "'", attribute.name,
           "' must be finite, and not negative");
  tolerance = *number;
}

void declareTest(Project &project, starlark::Call &call) {
  Attribute model = take(call, "model"), inputs = take(call, "inputs");
  Attribute expected = take(call, "expected");
  Attribute rtol = take(call, "rtol"), atol = take(call, "atol");
  Target &test = declare(project, call, Target::Test);
  test.base = model.require().getLabel();
  for (const auto &[name, file] : inputs.getEntries()) {
    test.inputNames.push_back(name);
    test.sources.push_back(file.getFile());
  }
  if (expected.value.getIf<starlark::String>())
    test.expected.push_back({"", expected.getLabel()});
  else
    for (const auto &[name, file] : expected.require().getEntries())
      test.expected.push_back({name, file.getFile()});
  if (test.expected.empty())
    failAt(expected.position, "a test must expect at least one output");
  readTolerance(rtol, test.rtol);
  readTolerance(atol, test.atol);
}

} // namespace

starlark::Natives build::getRules(Project &project,
                                  std::span<const cli::Flag> modelFlags) {
  starlark::Natives rules{{"glob", glob}};
  auto add = [&](std::string_view name, auto body) {
    rules.emplace(name, [body](starlark::Call &call) {
      body(call);
      return starlark::Value();
    });
  };
  for (auto [kind, declareOne] : {std::pair(Target::Genrule, &declareGenrule),
                                  std::pair(Target::Plugin, &declarePlugin),
                                  std::pair(Target::Test, &declareTest),
                                  std::pair(Target::Stage, &declareStage),
                                  std::pair(Target::Gate, &declareGate)})
    add(getRuleName(kind), std::bind_front(declareOne, std::ref(project)));
  add(getRuleName(Target::Pipeline),
      [&project, modelFlags](starlark::Call &call) {
        declareWithSettings(project, call, Target::Pipeline, modelFlags);
      });
  add(getRuleName(Target::Model), [&project, modelFlags](starlark::Call &call) {
    declareModel(project, call, modelFlags);
  });
  add("library", [&project, modelFlags](starlark::Call &call) {
    declareModel(project, call, modelFlags).isLibrary = true;
  });
  return rules;
}
