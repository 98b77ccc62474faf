// The functions that declare targets, and how the flags of `tenon compile`
// become their attributes.

#include "Project.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

using namespace tenon;
using namespace tenon::build;
using cli::Kind;
using llvm::StringRef;
using starlark::fail;
using starlark::failAt;

namespace {

/// A named argument of a rule, or a part of one.
struct Attribute {
  [[noreturn]] void failType(std::string_view wanted) const {
    failAt(position, "'", name, "' takes ", wanted,
           " here, but got a value of ", "type ", value.getType());
  }

  Attribute getPart(const starlark::Value &part) const {
    call.heap.spend(1);
    return {call, name, part, position};
  }

  std::string getString() const {
    auto *string = value.getIf<starlark::String>();
    if (!string)
      failType("a string");
    const std::string &text = string->text;
    call.heap.spendOnText(sizeof(Setting) + text.size());
    if (text.empty() || StringRef(text).contains('\0') ||
        !llvm::json::isUTF8(text))
      failAt(position, "'", name, "' takes text, but got ",
             call.heap.repr(value));
    return text;
  }

  /// A string or a number.
  std::string getWord() const {
    return value.getNumber() ? call.heap.repr(value) : getString();
  }

  std::vector<Attribute> getItems() const {
    std::vector<Attribute> items;
    if (auto *list = value.getIf<starlark::List>())
      for (const starlark::Value &item : list->items)
        items.push_back(getPart(item));
    else if (!value.isNone())
      failType("a list");
    return items;
  }

  std::vector<std::string> getStrings() const {
    std::vector<std::string> strings;
    for (const Attribute &item : getItems())
      strings.push_back(item.getString());
    return strings;
  }

  std::vector<std::pair<std::string, Attribute>> getEntries() const {
    std::vector<std::pair<std::string, Attribute>> entries;
    if (auto *dict = value.getIf<starlark::Dict>())
      for (const auto &[key, item] : dict->entries)
        entries.emplace_back(getPart(key).getString(), getPart(item));
    else if (!value.isNone())
      failType("a dict");
    return entries;
  }

  Reference refer(std::string to) const {
    Reference reference{std::move(to), call.interpreter.getTrace()};
    call.heap.spend(reference.trace.frames.size());
    reference.trace.frames.back().position = position;
    return reference;
  }

  /// A path that no program can take for a flag.
  Reference getFile() const {
    std::string path = getString();
    return refer(path[0] == '-' || path[0] == '@' ? "./" + path : path);
  }

  Reference getLabel() const {
    std::string label = getString();
    if (label[0] != ':')
      failAt(position, "'", name, "' takes a target; write \":", label, "\"");
    return refer(label.substr(1));
  }

  const Attribute &require() const {
    if (value.isNone())
      fail(call.name, "() needs the argument '", name, "'");
    return *this;
  }

  starlark::Call &call;
  std::string name;
  starlark::Value value;
  starlark::Position position;
};

Attribute take(starlark::Call &call, const std::string &name) {
  auto found =
      std::ranges::find(call.named, name, &starlark::NamedArgument::name);
  starlark::Position position =
      found == call.named.end() ? starlark::Position() : found->position;
  return {call, name, call.take(name), position};
}

/// Call it after taking all other attributes, so that a misspelt one is
/// reported as such, and not as a missing one.
Target &declare(Project &project, starlark::Call &call, Target::Kind kind) {
  Attribute attribute = take(call, "name");
  if (!call.unnamed.empty())
    fail(call.name, "() takes only named arguments, as in name = \"net\"");
  call.expect(0, 0);
  std::string name = attribute.require().getString();
  auto isAllowed = [](char c) {
    return llvm::isAlnum(c) || StringRef("_.+-").contains(c) || c & 0x80;
  };
  // It is also a file's name.
  if (!llvm::all_of(name, isAllowed) || name[0] == '.' || name[0] == '-' ||
      name.size() > 200)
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
    if (type.kind == Kind::Plugin && setting.value->starts_with(':')) {
      setting.plugin = value.getLabel();
    } else if (llvm::is_contained({Kind::InputPath, Kind::Plugin,
                                   Kind::Constant, Kind::Sample},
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
  Attribute pipeline = take(call, "pipeline");
  std::vector<Setting> settings;
  for (const cli::Flag &flag : flags)
    FlagReader(flag, settings)
        .read(take(call, flag.attribute.value_or(flag.getKeyword())));
  Target &target = declare(project, call, kind);
  target.settings = std::move(settings);
  if (!pipeline.value.isNone())
    target.base = pipeline.getLabel();
  return target;
}

Target &declareModel(Project &project, starlark::Call &call,
                     std::span<const cli::Flag> flags) {
  Attribute source = take(call, "src");
  Target &model = declareWithSettings(project, call, Target::Model, flags);
  model.files.push_back(source.require().getFile());
  model.arguments.push_back(model.files.front().name);
  return model;
}

void declarePlugin(Project &project, starlark::Call &call) {
  Attribute sources = take(call, "srcs"), includes = take(call, "includes");
  Attribute compileFlags = take(call, "copts");
  Attribute linkFlags = take(call, "linkopts");
  Target &plugin = declare(project, call, Target::Plugin);
  plugin.output = joinText(outputFolder, "/", plugin.name, ".so");
  for (const Attribute &source : sources.require().getItems())
    plugin.files.push_back(source.getFile());
  if (plugin.files.empty())
    failAt(sources.position, "a plugin needs at least one source");
  plugin.arguments = {"-std=c++17", "-O2", "-fPIC"};
  for (const std::string &folder : includes.getStrings())
    plugin.arguments.push_back("-I" + folder);
  llvm::append_range(plugin.arguments, compileFlags.getStrings());
  plugin.linkArguments = linkFlags.getStrings();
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
  for (const auto &[name, file] : inputs.getEntries())
    test.arguments.push_back("--input=" + cli::escapeName(name) + "=" +
                             test.files.emplace_back(file.getFile()).name);
  for (const auto &[name, file] : expected.require().getEntries())
    test.expected.emplace_back(name,
                               test.files.emplace_back(file.getFile()).name);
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
  add(getRuleName(Target::Plugin),
      [&project](starlark::Call &call) { declarePlugin(project, call); });
  add(getRuleName(Target::Pipeline),
      [&project, modelFlags](starlark::Call &call) {
        declareWithSettings(project, call, Target::Pipeline, modelFlags);
      });
  add(getRuleName(Target::Model), [&project, modelFlags](starlark::Call &call) {
    declareModel(project, call, modelFlags);
  });
  add(getRuleName(Target::Test),
      [&project](starlark::Call &call) { declareTest(project, call); });
  add("library", [&project, modelFlags](starlark::Call &call) {
    declareModel(project, call, modelFlags).isLibrary = true;
  });
  return rules;
}
