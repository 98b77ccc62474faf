// Makes a registry's entries from a plugin's extensions. Each entry holds its
// extension, so the library closes when the last of them is removed.

#include "Register.h"

#include "Scope.h"
#include "mlir/Pass/PassManager.h"
#include "tenon/Registry/PassOptions.h"

using namespace tenon;

using ExtensionRef = std::shared_ptr<const Extension>;

namespace {
/// As an MLIR pass, it shows in --dump-ir and in the progress line.
struct PluginPass : PassWrapper<PluginPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PluginPass)

  PluginPass(ExtensionRef extension, std::vector<PlainAttribute> options,
             bool isReadOnly)
      : extension(std::move(extension)), options(std::move(options)),
        isReadOnly(isReadOnly) {}

  StringRef getArgument() const override { return extension->name; }
  void runOnOperation() override {
    if (failed(Scope::runPass(*extension, getOperation(), options, isReadOnly)))
      signalPassFailure();
  }

  ExtensionRef extension;
  std::vector<PlainAttribute> options;
  bool isReadOnly;
};

class Registration {
public:
  Registration(MLIRContext &context, const PluginLibrary &library)
      : context(context), registry(Registry::get(&context)), library(library),
        owner(library.getPath()) {}

  Result<> add(const ExtensionRef &extension);

private:
  void addNodeParser(const ExtensionRef &extension);
  void addModelParser(const ExtensionRef &extension);
  Result<> addPass(const ExtensionRef &extension);
  Result<> addPassOption(const Extension &extension);
  /// `previous` is the owner of what was there, or "".
  void warnOfReplacing(const Twine &what, StringRef previous);

  MLIRContext &context;
  Registry &registry;
  const PluginLibrary &library;
  const std::string &owner;
  /// Those of the plugin's latest pass of each name.
  llvm::StringMap<std::shared_ptr<std::vector<PassOption>>> passOptions;
};
} // namespace

static std::string describeOp(const Extension &extension) {
  return extension.domain.empty() ? extension.name
                                  : extension.domain + "." + extension.name;
}

void Registration::warnOfReplacing(const Twine &what, StringRef previous) {
  if (previous.empty())
    return;
  emitWarning(
      UnknownLoc::get(&context),
      library.describe() + " registers " + what + " again, and replaces " +
          (previous == builtinOwner ? "the built-in one"
           : previous == owner      ? "its own"
                               : "that of plugin '" + previous.str() + "'"));
}

void Registration::addNodeParser(const ExtensionRef &extension) {
  NodeParser parser{StringRef(extension->format).lower(), extension->domain,
                    extension->name, extension->raw.version};
  if (extension->raw.kind == TENON_NODE_PARSER_REMOVAL) {
    if (!registry.nodeParsers.remove(parser.key(), owner))
      registry.nodeParsers.add(std::move(parser), owner);
    return;
  }
  bool hidesBuiltin =
      llvm::any_of(registry.nodeParsers.getRows(), [&](const auto &row) {
        return row.owner == builtinOwner && row.entry.opType == parser.opType &&
               row.entry.domain == parser.domain &&
               row.entry.format == parser.format;
      });
  parser.parse = [extension](Node &node) {
    return Scope::parseNode(*extension, node);
  };
  std::string previous = registry.nodeParsers.add(std::move(parser), owner);
  warnOfReplacing("a parser for " + describeOp(*extension),
                  previous.empty() && hidesBuiltin ? StringRef(builtinOwner)
                                                   : previous);
}

void Registration::addModelParser(const ExtensionRef &extension) {
  ModelParser parser{StringRef(extension->format).lower()};
  if (extension->raw.recognize)
    parser.recognizes = [extension](StringRef content) {
      std::string activity =
          "in its test for the format '" + extension->format + "'";
      PluginActivity blame(*extension->library, activity);
      return extension->raw.recognize(extension->raw.data,
                                      {content.data(), content.size()}) != 0;
    };
  parser.parse = [extension](MLIRContext &own, const ImportRequest &request) {
    return Scope::parseModel(*extension, own, request);
  };
  warnOfReplacing("a parser for the format '" + extension->format + "'",
                  registry.modelParsers.add(std::move(parser), owner));
}

/// Whether it can be one word of a textual pipeline, and part of a file's name.
static bool isWord(StringRef name) {
  return !name.empty() && llvm::all_of(name, [](char c) {
    return llvm::isAlnum(c) || StringRef("_.-").contains(c);
  });
}

Result<> Registration::addPass(const ExtensionRef &extension) {
  const std::string &name = extension->name;
  if (!isWord(name))
    return Failure(library.describe(), ": the name of its pass '", name,
                   "' may have only letters, digits, '_', '.' and '-'");
  auto options = passOptions[name] =
      std::make_shared<std::vector<PassOption>>();
  auto run = [extension, options](ModuleOp module,
                                  const PassRun &how) -> LogicalResult {
    auto values = parsePassOptions(*options, how.options);
    if (!values)
      return emitError(module.getLoc(), values.message());
    PassManager manager(module.getContext());
    // The gate verifies, and its error names the pass.
    manager.enableVerifier(false);
    manager.addPass(std::make_unique<PluginPass>(extension, std::move(*values),
                                                 how.isReadOnly));
    return manager.run(module);
  };
  std::string previous = registry.passes.add(
      {name, extension->raw.kind == TENON_STREAM_PASS, run, options}, owner);
  warnOfReplacing("the pass '" + name + "'",
                  previous.empty() && PassInfo::lookup(name)
                      ? StringRef(builtinOwner)
                      : previous);
  return {};
}

/// Gives nothing for a kind that a pipeline cannot spell.
static std::optional<PlainAttribute> copyDefault(const TenonAttribute &given) {
  if (given.kind < TENON_ATTRIBUTE_INT || given.kind > TENON_ATTRIBUTE_STRINGS)
    return std::nullopt;
  size_t count = given.kind <= TENON_ATTRIBUTE_STRING ? 1 : given.count;
  if (count && !given.data)
    return std::nullopt;
  PlainAttribute copy{given.name, given.kind};
  if (given.kind == TENON_ATTRIBUTE_INT || given.kind == TENON_ATTRIBUTE_INTS)
    copy.ints = ArrayRef(static_cast<const int64_t *>(given.data), count);
  else if (given.kind == TENON_ATTRIBUTE_FLOAT ||
           given.kind == TENON_ATTRIBUTE_FLOATS)
    copy.floats = ArrayRef(static_cast<const double *>(given.data), count);
  else
    for (auto [data, size] :
         ArrayRef(static_cast<const TenonString *>(given.data), count))
      copy.strings.push_back(StringRef(data, size).str());
  return copy;
}

Result<> Registration::addPassOption(const Extension &extension) {
  const auto &given = *static_cast<const TenonPassOption *>(extension.raw.data);
  StringRef name = given.fallback.name;
  auto fail = [&](const char *reason) {
    return Failure(library.describe(), ": the option '", name.str(),
                   "' of its pass '", extension.name, "' ", reason);
  };
  auto options = passOptions.lookup(extension.name);
  if (!options)
    return fail("must be added after that pass");
  if (!isWord(name))
    return fail("needs a name of letters, digits, '_', '.' and '-'");
  if (llvm::any_of(*options, [&](const PassOption &other) {
        return other.fallback.name == name;
      }))
    return fail("is declared twice");
  std::optional<PlainAttribute> fallback = copyDefault(given.fallback);
  if (!fallback || (given.isBool && fallback->kind != TENON_ATTRIBUTE_INT))
    return fail("must be a bool, a number or a string, or a list of numbers or "
                "strings");
  options->push_back(
      {std::move(*fallback), given.isBool != 0, StringRef(given.help).str()});
  return {};
}

Result<> Registration::add(const ExtensionRef &extension) {
  switch (extension->raw.kind) {
  case TENON_NODE_PARSER:
  case TENON_NODE_PARSER_REMOVAL:
    addNodeParser(extension);
    break;
  case TENON_MODEL_PARSER:
    addModelParser(extension);
    break;
  case TENON_GRAPH_PASS:
  case TENON_STREAM_PASS:
    return addPass(extension);
  case TENON_PASS_OPTION:
    return addPassOption(*extension);
  case TENON_SCHEDULED_PASS:
    registry.schedule.add({extension->stage, extension->name}, owner);
    break;
  case TENON_SHAPE_RULE: {
    auto infer = [extension](Operation *op, nn::ShapeContext &shapes) {
      return Scope::runShapeRule(*extension, cast<nn::CustomOp>(op), shapes);
    };
    warnOfReplacing("a shape rule for " + describeOp(*extension),
                    registry.customOps.add(
                        {extension->domain, extension->name, infer}, owner));
    break;
  }
  }
  return {};
}

/// A model can make its ops' libraries load, but those must not change what the
/// user has chosen.
static bool isMissingPart(const Extension &extension, StringRef opType,
                          const Registry &registry) {
  if (extension.name != opType)
    return false;
  if (extension.raw.kind == TENON_SHAPE_RULE)
    return !registry.customOps.find(
        CustomOpRule{extension.domain, extension.name}.key());
  return extension.raw.kind == TENON_NODE_PARSER &&
         llvm::none_of(registry.nodeParsers.getRows(), [&](const auto &row) {
           return row.entry.opType == opType &&
                  row.entry.domain == extension.domain &&
                  StringRef(row.entry.format)
                      .equals_insensitive(extension.format);
         });
}

Result<>
tenon::registerExtensions(MLIRContext &context,
                          const std::shared_ptr<PluginLibrary> &library,
                          StringRef onlyOpType) {
  Result<Extensions> extensions = readExtensions(library);
  if (!extensions)
    return extensions.failure();
  if (!onlyOpType.empty())
    llvm::erase_if(*extensions, [&](const ExtensionRef &extension) {
      return !isMissingPart(*extension, onlyOpType, Registry::get(&context));
    });
  return addExtensions(context, *library, *extensions);
}

Result<> tenon::addExtensions(MLIRContext &context,
                              const PluginLibrary &library,
                              const Extensions &extensions) {
  Registration registration(context, library);
  for (const ExtensionRef &extension : extensions)
    if (Result<> added = registration.add(extension); !added)
      return added;
  return {};
}
