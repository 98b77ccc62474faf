// The way from a model's file to its code.

#include "tenon/Pipeline/Compile.h"

#include "Gate.h"
#include "Passes.h"
#include "Progress.h"
#include "mlir/Pass/PassManager.h"
#include "tenon/CodeGen/Passes.h"
#include "tenon/CodeGen/ReadModel.h"
#include "tenon/Dialect/NN/Weights.h"
#include "tenon/Dialect/Tenon/Tenon.h"
#include "tenon/Frontend/Frontend.h"
#include "tenon/Frontend/Overridable.h"
#include "tenon/Frontend/Portable.h"
#include "tenon/Pipeline/Registration.h"
#include "tenon/Plugin/Loader.h"
#include "tenon/Registry/FusionReport.h"
#include "tenon/Support/Files.h"
#include "tenon/Support/Interruption.h"
#include "tenon/Transforms/Passes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace tenon;

std::unique_ptr<MLIRContext> tenon::createContext() {
  DialectRegistry dialects;
  registerTenon(dialects);
  auto context =
      std::make_unique<MLIRContext>(dialects, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

/// Gives the text that tenon-opt would.
static std::string printModule(ModuleOp module, const OpPrintingFlags &flags) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  AsmState state(module, flags);
  module->print(stream, state);
  stream << '\n';
  return text;
}

/// "tenon-fuse", or for a stage, its name.
static std::string getLabel(const Pass &pass) {
  if (pass.getArgument() != "tenon-stage")
    return pass.getArgument().empty() ? "nested-passes"
                                      : pass.getArgument().str();
  std::string text;
  llvm::raw_string_ostream stream(text);
  const_cast<Pass &>(pass).printAsTextualPipeline(stream);
  return findStageName(text).str();
}

namespace {
/// MLIR has no public way to do these.
struct PassAccess : Pass {
  static void fail(const Pass &pass) {
    (const_cast<Pass &>(pass).*&PassAccess::signalPassFailure)();
  }
  static bool hasFailed(const Pass &pass) {
    return (const_cast<Pass &>(pass).*&PassAccess::getPassState)()
        .irAndPassFailed.getInt();
  }
};

/// Reports each step, and after it writes the IR and frees unused weights.
class Watcher {
public:
  Watcher(const CompileOptions &options, StepObserver onStep)
      : folder(options.dumpFolder), onStep(onStep), observer(options.observer),
        reportFusions(options.reportFusions) {}

  void announce(const Twine &step) const {
    if (onStep)
      onStep(step.str());
  }

  /// `runPasses` runs them on `module`.
  LogicalResult watch(ModuleOp module, function_ref<LogicalResult()> runPasses);
  void dump(ModuleOp module, StringRef label);

private:
  StringRef folder;
  StepObserver onStep;
  CompileObserver *observer;
  bool reportFusions;
  int dumpCount = 0;
  bool dumpFailed = false;
};
} // namespace

void Watcher::dump(ModuleOp module, StringRef label) {
  if (folder.empty() || dumpFailed)
    return;
  // Each of some thirty files would otherwise hold every weight, in hex.
  constexpr int64_t longestResource = 1 << 16;
  OpPrintingFlags flags;
  flags.enableDebugInfo().elideLargeResourceString(longestResource);

  std::string path =
      llvm::formatv("{0}/{1,0+2}-{2}.mlir", folder, dumpCount++, label);
  std::error_code error = llvm::sys::fs::create_directories(folder);
  Result<> written = error ? Failure(error.message())
                           : writeFile(path, printModule(module, flags));
  if (!written) {
    emitError(module.getLoc(),
              "cannot dump the IR to '" + path + "': " + written.message());
    dumpFailed = true;
  }
}

LogicalResult Watcher::watch(ModuleOp module,
                             function_ref<LogicalResult()> runPasses) {
  if (dumpFailed)
    return failure();
  // Unlike an instrumentation, an action handler also sees the passes of a
  // stage, which have a pass manager of their own.
  MLIRContext *context = module.getContext();
  context->registerActionHandler(
      [&](function_ref<void()> run, const tracing::Action &action) {
        const auto *execution = dyn_cast<PassExecutionAction>(&action);
        if (execution && failed(checkInterruption(module.getLoc())))
          return PassAccess::fail(execution->getPass());
        if (!execution || execution->getOp() != module)
          return run();
        const Pass &pass = execution->getPass();
        std::string label = getLabel(pass);
        announce("running " + label);
        run();
        dump(module, label);
        if (observer && pass.getArgument() == "tenon-stage" &&
            !PassAccess::hasFailed(pass))
          observer->afterStage(label, module);
        nn::WeightScope::releaseUnused(module);
      });
  if (reportFusions)
    module->setAttr(ReportFusionsMark::getNameStr(), UnitAttr::get(context));
  LogicalResult result = runPasses();
  if (reportFusions)
    module->removeAttr(ReportFusionsMark::getNameStr());
  context->registerActionHandler(nullptr);
  return success(succeeded(result) && !dumpFailed);
}

static std::map<std::string, int64_t> readCounts(ModuleOp module,
                                                 StringRef name) {
  std::map<std::string, int64_t> counts;
  if (auto dictionary = module->getAttrOfType<DictionaryAttr>(name))
    for (NamedAttribute entry : dictionary)
      if (auto count = dyn_cast<IntegerAttr>(entry.getValue()))
        counts[entry.getName().str()] = count.getInt();
  return counts;
}

static CompiledModel emitPortable(ModuleOp module) {
  // A later compilation may choose another signature.
  module->removeAttr(KeptPorts::getNameStr());
  CompiledModel model = codegen::describeModel(module);
  model.executables.push_back(writePortableGraph(module));
  return model;
}

/// Checks and paths leave no trace in the file.
static std::string getRecordedPipeline(CompileOptions options, StringRef target,
                                       const Registry &registry) {
  options.verify = false;
  options.precision.calibration.clear();
  options.precision.stored = options.precision.stored.empty() ? "" : "FILE";
  options.precision.save.clear();
  return getPipelineText(options, target, registry);
}

static CodeForm getCodeForm(EmitKind kind) {
  return kind == EmitKind::Assembly ? CodeForm::Assembly
         : isLibrary(kind)          ? CodeForm::Object
                                    : CodeForm::Loadable;
}

/// Adds the code of a serialized module, or a portable graph, to `model`.
static LogicalResult addExecutable(ModuleOp module, StringRef target,
                                   StringRef pipeline, CompiledModel &model) {
  auto ops = readCounts(module, OpCounts::getNameStr());
  auto fusions = readCounts(module, FusionCounts::getNameStr());
  FailureOr<CompiledModel> emitted = target == portableTarget
                                         ? emitPortable(module)
                                         : codegen::readModel(module);
  if (failed(emitted))
    return failure();
  // The graph is the same for every target.
  if (model.executables.empty()) {
    model = std::move(*emitted);
    readOverridable(module, model);
    model.ops = std::move(ops);
    model.fusions = std::move(fusions);
    model.options = pipeline;
  } else {
    model.executables.push_back(std::move(emitted->executables.front()));
    model.options += "\n" + pipeline.str();
  }
  return success();
}

FailureOr<Compilation> tenon::compile(MLIRContext &context,
                                      const CompileOptions &options,
                                      StepObserver onStep,
                                      PipelineRunner runner,
                                      MappedBytes *source) {
  if (failed(loadPlugins(context, options.plugins)))
    return failure();
  const Registry &registry = Registry::get(&context);
  if (Result<> checked = checkOptions(options, registry); !checked)
    return emitError(UnknownLoc::get(&context), checked.message());

  Compilation result;
  ModelMetadata metadata;
  Watcher watcher(options, onStep);
  auto announce = [&](const Twine &step) { watcher.announce(step); };
  llvm::SaveAndRestore<function_ref<void(const Twine &)>> progress(
      progressObserver, announce);
  // Reports describe the first executable, which should be one with kernels.
  std::vector<std::string> targets = options.targets;
  std::ranges::stable_partition(
      targets, [](StringRef target) { return target != portableTarget; });
  for (const std::string &target : targets) {
    if (options.observer)
      options.observer->beforeTarget(target);
    watcher.announce("importing");
    nn::WeightScope weights(context);
    ImportRequest request = options.source;
    request.metadata = &metadata;
    OwningOpRef<ModuleOp> module = importModel(context, std::move(request));
    if (source && &target == &targets.back())
      *source = {};
    if (!module)
      return failure();
    watcher.dump(*module, "imported");
    auto watch = [&](ModuleOp current, function_ref<LogicalResult()> body) {
      weights.setOwner(current);
      return watcher.watch(current, body);
    };
    auto runText = [&](ModuleOp current, StringRef text) {
      return watch(current, [&] { return runPipelineText(current, text); });
    };
    PassManager manager(&context, ModuleOp::getOperationName());
    auto runManager = [&] {
      return watch(*module, [&] { return manager.run(*module); });
    };
    if (!runner)
      buildPipeline(manager, options, target, registry);
    if (failed(runner
                   ? runner(module, getPipelineText(options, target, registry),
                            runText)
                   : runManager()))
      return failure();

    if (options.emit == EmitKind::Mlir) {
      watcher.announce("printing the IR");
      result.text = printModule(*module, OpPrintingFlags());
      continue;
    }
    watcher.announce("generating machine code for " + target);
    manager.clear();
    manager.addPass(codegen::createSerialize({getCodeForm(options.emit)}));
    if ((target != portableTarget && failed(runManager())) ||
        failed(addExecutable(*module, target,
                             getRecordedPipeline(options, target, registry),
                             result.model)))
      return failure();
    if (options.emit == EmitKind::Assembly) {
      const Executable &code = result.model.executables.front();
      result.text = code.device
                        ? code.device->code
                        : std::string(code.code.begin(), code.code.end());
    }
  }
  result.model.metadata = std::move(metadata);
  if (options.observer)
    options.observer->afterTargets(result.model);
  return result;
}

FailureOr<CompiledModel> tenon::summarize(ModuleOp module) {
  if (failed(runPipelineText(module,
                             "builtin.module(tenon-infer-shapes,tenon-stage{"
                             "name=after-infer-shape},tenon-count-ops)")))
    return failure();
  CompiledModel model = codegen::describeModel(module);
  readOverridable(module, model);
  model.ops = readCounts(module, OpCounts::getNameStr());
  return model;
}
