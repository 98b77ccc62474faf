// Checks an MLIR plugin's versions, and adds what it registers to a context.

#include "tenon/Plugin/MLIRPlugins.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDLInterp/IR/PDLInterp.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "tenon/Dialect/Exec/Exec.h"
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

/// For code that has no way to fail its pass, and may have left half a change.
[[noreturn]] static void dieOf(const std::exception &exception,
                               const PluginLibrary &library,
                               const std::string &activity) {
  llvm::report_fatal_error(Twine(joinText(library.describe(), " threw '",
                                          exception.what(), "' ", activity)),
                           /*gen_crash_diag=*/false);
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
      dieOf(exception, library, activity);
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

/// Makes a crash or an exception in `callback`, if that is set, name the
/// plugin.
template <typename Value, typename... Arguments>
static void guard(const PluginLibrary &library, const std::string &activity,
                  std::function<Value(Arguments...)> &callback) {
  if (!callback)
    return;
  callback = [&library, activity, callback](Arguments... arguments) -> Value {
    PluginActivity blame(library, activity);
    try {
      return callback(arguments...);
    } catch (const std::exception &exception) {
      dieOf(exception, library, activity);
    }
  };
}

template <typename Emitter>
static Emitter guardEmitter(const PluginLibrary &library, Emitter emitter) {
  std::string activity = "in the emitter '" + emitter.name + "'";
  guard(library, activity, emitter.match);
  guard(library, activity, emitter.suits);
  guard(library, activity, emitter.emit);
  return emitter;
}

static Backend guard(const PluginLibrary &library, Backend backend) {
  std::string activity = "in the back end '" + backend.name + "'";
  guard(library, activity, backend.findObstacle);
  if (auto &partitions = backend.partitions) {
    guard(library, activity, partitions->joins);
    guard(library, activity, partitions->getOperandLayout);
    guard(library, activity, partitions->getResultLayout);
    guard(library, activity, partitions->compile);
  }
  if (auto &kernels = backend.kernels) {
    guard(library, activity, kernels->select);
    guard(library, activity, kernels->serialize);
  }
  return backend;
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

static Result<> checkEntries(const MLIRPlugin &plugin,
                             const Registry &registry) {
  for (const Backend &backend : plugin.backends)
    if (Result<> checked = checkBackend(backend, registry); !checked)
      return checked;
  auto isIncomplete = [](const auto &emitter) {
    return emitter.name.empty() || emitter.name == plainEmitter ||
           !emitter.match || !emitter.emit;
  };
  if (llvm::any_of(plugin.cpuEmitters, isIncomplete) ||
      llvm::any_of(plugin.gpuEmitters, isIncomplete))
    return Failure("an emitter needs a name other than 'plain', `match` and "
                   "`emit`");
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
  Registry &registry = Registry::get(&context);
  if (Result<> checked = checkEntries(plugin, registry); !checked)
    return Failure(library.describe(), ": ", checked.message());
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
  for (const CPUEmitter &emitter : plugin.cpuEmitters)
    add(registry.cpuEmitters, "emitter", guardEmitter(library, emitter));
  for (const GPUEmitter &emitter : plugin.gpuEmitters)
    add(registry.gpuEmitters, "emitter", guardEmitter(library, emitter));
  for (const Backend &backend : plugin.backends)
    add(registry.backends, "back end", guard(library, backend));
  for (const ScheduledPass &scheduled : plugin.scheduled)
    registry.schedule.add(scheduled, owner);
  return {};
}
