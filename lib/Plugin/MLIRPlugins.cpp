// Checks an MLIR plugin's versions, and adds what it registers to a context.

#include "tenon/Plugin/MLIRPlugins.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "tenon/MLIRPlugin.h"
#include "tenon/Registry/Node.h"
#include "tenon/Support/Origin.h"
#include "llvm/Object/ObjectFile.h"

#include <dlfcn.h>
#include <mutex>

using namespace tenon;

//===----------------------------------------------------------------------===//
// Versions
//===----------------------------------------------------------------------===//

std::optional<std::string> tenon::readMLIRPluginBuild(const std::string &path) {
  auto file = llvm::expectedToOptional(
      llvm::object::ObjectFile::createObjectFile(path));
  if (!file)
    return std::nullopt;
  for (const llvm::object::SectionRef &section : file->getBinary()->sections())
    if (llvm::expectedToOptional(section.getName()) == ".tenon.mlir")
      if (auto text = llvm::expectedToOptional(section.getContents()))
        return text->split('\0').first.str();
  return std::nullopt;
}

Result<> tenon::checkMLIRPluginBuild(const std::string &path) {
  std::optional<std::string> build = readMLIRPluginBuild(path);
  if (!build || *build == TENON_MLIR_BUILD)
    return {};
  return Failure("plugin '", path, "': it was built for ", *build,
                 ", but this is " TENON_MLIR_BUILD
                 "; an MLIR plugin must be built again for each version");
}

//===----------------------------------------------------------------------===//
// Calls into the plugin
//===----------------------------------------------------------------------===//

/// Runs code of the plugin, so that a crash or an exception names it.
static LogicalResult call(const PluginLibrary &library,
                          const std::string &activity, Location loc,
                          function_ref<LogicalResult()> body) {
  PluginActivity blame(library, activity);
  std::string reason = "an exception";
  try {
    return body();
  } catch (const std::exception &exception) {
    reason = joinText("'", exception.what(), "'");
  } catch (...) { // NOLINT(bugprone-empty-catch): it is reported below.
  }
  return emitNodeError(loc)
         << joinText(library.describe(), " threw ", reason, " ", activity);
}

namespace {
/// Applies all the patterns of one of the plugin's fusions.
class GuardedPatterns : public RewritePattern {
public:
  GuardedPatterns(const PluginLibrary &library, std::string activity,
                  RewritePatternSet set)
      : RewritePattern(MatchAnyOpTypeTag(), /*benefit=*/1, set.getContext()),
        library(library), activity(std::move(activity)),
        patterns(std::move(set)), applicator(patterns) {
    applicator.applyDefaultCostModel();
  }

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    PluginActivity blame(library, activity);
    try {
      return applicator.matchAndRewrite(op, rewriter);
    } catch (const std::exception &exception) {
      // A pattern has no way to fail its pass, and may have left half a change.
      llvm::report_fatal_error(
          Twine(joinText(library.describe(), " threw '", exception.what(), "' ",
                         activity)),
          /*gen_crash_diag=*/false);
    }
  }

private:
  const PluginLibrary &library;
  std::string activity;
  FrozenRewritePatternSet patterns;
  mutable PatternApplicator applicator;
};
} // namespace

static Fusion guard(const PluginLibrary &library, Fusion fusion) {
  if (fusion.populate)
    fusion.populate = [&library, populate = fusion.populate,
                       activity = "in the fusion '" + fusion.name +
                                  "'"](RewritePatternSet &patterns) {
      RewritePatternSet own(patterns.getContext());
      PluginActivity blame(library, activity);
      populate(own);
      patterns.add(
          std::make_unique<GuardedPatterns>(library, activity, std::move(own)));
    };
  return fusion;
}

static NodeParser guard(const PluginLibrary &library, NodeParser parser) {
  if (parser.parse)
    parser.parse = [&library, parse = parser.parse,
                    activity =
                        "in the parser of " + parser.opType](Node &node) {
      return call(library, activity, node.getGraph().getLoc(),
                  [&] { return parse(node); });
    };
  return parser;
}

static NamedPass guard(const PluginLibrary &library,
                       const PassAllocatorFunction &create) {
  std::string name = create()->getArgument().str();
  auto run = [&library, create, activity = "in the pass '" + name + "'"](
                 ModuleOp module, const PassRun &how) {
    std::unique_ptr<Pass> pass = create();
    if (failed(pass->initializeOptions(how.options, [&](const Twine &message) {
          return emitError(module.getLoc(), message);
        })))
      return failure();
    PassManager manager(module.getContext(), ModuleOp::getOperationName(),
                        OpPassManager::Nesting::Implicit);
    // The gate verifies, and its error names the pass.
    manager.enableVerifier(false);
    manager.addPass(std::move(pass));
    return call(library, activity, module.getLoc(),
                [&] { return manager.run(module); });
  };
  return {name, /*isStreamPass=*/false, run};
}

//===----------------------------------------------------------------------===//
// Registration
//===----------------------------------------------------------------------===//

/// MLIR ends the process if two passes share a name.
static Result<> checkNames(const MLIRPlugin &plugin) {
  for (const PassAllocatorFunction &create : plugin.passes) {
    std::unique_ptr<Pass> pass = create();
    if (pass->getArgument().empty())
      return Failure("its pass ", pass->getName().str(), " has no argument");
    const PassInfo *other = PassInfo::lookup(pass->getArgument());
    OpPassManager scratch;
    if (other && (failed(other->addToPipeline(
                      scratch, "", [](const Twine &) { return failure(); })) ||
                  scratch.begin()->getTypeID() != pass->getTypeID()))
      return Failure("there is a pass named '", pass->getArgument().str(),
                     "' already");
  }
  return {};
}

Result<> tenon::registerMLIRPlugin(MLIRContext &context,
                                   const PluginLibrary &library) {
  auto *registerAll = reinterpret_cast<void (*)(MLIRPlugin &)>(
      library.findSymbol("tenon_mlir_plugin_register"));
  if (!registerAll)
    return {};
  // MLIR can forget neither a dialect nor a pass, so their code must stay.
  dlopen(library.getPath().c_str(), RTLD_NOW | RTLD_NOLOAD | RTLD_NODELETE);

  MLIRPlugin plugin;
  PluginActivity blame(library, "in its registration");
  try {
    registerAll(plugin);
  } catch (const std::exception &exception) {
    return Failure(library.describe(),
                   ": its registration failed: ", exception.what());
  }
  {
    static std::mutex processWide;
    std::lock_guard lock(processWide);
    if (Result<> checked = checkNames(plugin); !checked)
      return Failure(library.describe(), ": ", checked.message());
    llvm::for_each(plugin.passes, registerPass);
  }
  // No pass lists the dialects that a fusion or a parser builds ops of.
  plugin.dialects.insert<pdl::PDLDialect, pdl_interp::PDLInterpDialect>();
  context.appendDialectRegistry(plugin.dialects);
  for (StringRef name : plugin.dialects.getDialectNames())
    context.getOrLoadDialect(name);

  Registry &registry = Registry::get(&context);
  const std::string &owner = library.getPath();
  auto add = [&](auto &table, StringRef kind, auto entry) {
    std::string key = entry.key();
    std::string hidden = table.add(std::move(entry), owner);
    if (!hidden.empty() && hidden != builtinOwner)
      emitWarning(UnknownLoc::get(&context))
          << library.describe() << " replaces the " << kind << " '" << key
          << "' of plugin '" << hidden << "'";
  };
  for (const PassAllocatorFunction &create : plugin.passes)
    add(registry.passes, "pass", guard(library, create));
  for (const Fusion &fusion : plugin.fusions)
    add(registry.fusions, "fusion", guard(library, fusion));
  for (const NodeParser &parser : plugin.nodeParsers)
    add(registry.nodeParsers, "parser", guard(library, parser));
  for (const ScheduledPass &scheduled : plugin.scheduled)
    registry.schedule.add(scheduled, owner);
  return {};
}
