// Makes a registry's entries from a plugin's extensions. Each entry holds its
// extension, so the library closes when the last of them is removed.

#include "Register.h"

#include "Scope.h"
#include "mlir/Pass/PassManager.h"

using namespace tenon;

using ExtensionRef = std::shared_ptr<const Extension>;

namespace {
/// As an MLIR pass, it shows in --dump-ir and in the progress line.
struct PluginPass : PassWrapper<PluginPass, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PluginPass)

  explicit PluginPass(ExtensionRef extension)
      : extension(std::move(extension)) {}

  StringRef getArgument() const override { return extension->name; }
  void runOnOperation() override {
    if (failed(Scope::runPass(*extension, getOperation())))
      signalPassFailure();
  }

  ExtensionRef extension;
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
  /// `previous` is the owner of what was there, or "".
  void warnOfReplacing(const Twine &what, StringRef previous);

  MLIRContext &context;
  Registry &registry;
  const PluginLibrary &library;
  const std::string &owner;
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

Result<> Registration::addPass(const ExtensionRef &extension) {
  const std::string &name = extension->name;
  // It must be one word of a textual pipeline, and part of a file's name.
  if (!llvm::all_of(name, [](char c) {
        return llvm::isAlnum(c) || StringRef("_.-").contains(c);
      }))
    return Failure(library.describe(), ": the name of its pass '", name,
                   "' may have only letters, digits, '_', '.' and '-'");
  auto run = [extension](ModuleOp module) {
    PassManager manager(module.getContext());
    // The gate verifies, and its error names the pass.
    manager.enableVerifier(false);
    manager.addPass(std::make_unique<PluginPass>(extension));
    return manager.run(module);
  };
  std::string previous = registry.passes.add(
      {name, extension->raw.kind == TENON_STREAM_PASS, run}, owner);
  warnOfReplacing("the pass '" + name + "'",
                  previous.empty() && PassInfo::lookup(name)
                      ? StringRef(builtinOwner)
                      : previous);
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
