// The pass that runs a stage.

#include "tenon/Pipeline/Stage.h"

#include "Gate.h"
#include "Passes.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Registry/PassOptions.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Registry/Tolerance.h"
#include "tenon/Support/ReadObserver.h"
#include "tenon/Transforms/Linalg/Passes.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Regex.h"

namespace tenon {
#define GEN_PASS_DEF_STAGEPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

static Failure refusePass(StringRef text, StringRef reason) {
  return Failure("cannot use the pass '", text.str(), "': ", reason.str());
}

static Result<> addPasses(StringRef text, OpPassManager &manager) {
  std::string errors;
  llvm::raw_string_ostream stream(errors);
  if (succeeded(parsePassPipeline(text, manager, stream)))
    return {};
  // MLIR puts its parser's name before the message, and a caret below it.
  StringRef reason = StringRef(errors).split('\n').first;
  for (StringRef prefix : {"error: ", "Parser>: "})
    if (reason.contains(prefix))
      reason = reason.split(prefix).second;
  // LLVM prints its complaint about an option's value itself.
  if (reason.trim().empty())
    reason = "an option has a wrong value";
  return refusePass(text, reason);
}

static OpPassManager makeManager() {
  return {ModuleOp::getOperationName(), OpPassManager::Nesting::Implicit};
}

static StringRef dropOptions(StringRef text) {
  return text.split('{').first.rtrim();
}

/// MLIR's passes do not report what they read, so whatever an option may name
/// counts as read.
static void noteNamedFiles(StringRef text) {
  namespace fs = llvm::sys::fs;
  static const llvm::Regex value(
      R"re([=,][{ ]*("[^"]*"|'[^']*'|[^ ,={}()"']+))re");
  for (SmallVector<StringRef, 2> parts; value.match(text, &parts);
       text = text.substr(parts[0].end() - text.begin())) {
    std::string path = parts[1].trim("\"'").str();
    if (!fs::exists(path))
      continue;
    ReadObserver::noteFile(path);
    std::error_code error;
    for (fs::directory_iterator entry(path, error), end; !error && entry != end;
         entry.increment(error))
      if (fs::is_regular_file(entry->path()))
        ReadObserver::noteFile(entry->path());
  }
}

/// Checks the name and the options of one element of a pipeline.
static Result<> checkPass(StringRef text, const Registry &registry) {
  // Tenon's own passes report their files themselves.
  if (!text.starts_with("tenon-"))
    noteNamedFiles(text);
  if (const auto *row = registry.passes.find(dropOptions(text))) {
    Result<StringRef> options = getOptionText(text);
    if (!options)
      return refusePass(text, options.message());
    if (const auto &declared = row->entry.options) {
      auto values = parsePassOptions(*declared, *options);
      return values ? Result<>() : refusePass(text, values.message());
    }
  }
  OpPassManager scratch = makeManager();
  return addPasses(text, scratch);
}

Result<Stage> tenon::parseRunningStage(StringRef spelling) {
  Result<std::optional<Stage>> parsed = parseStage(spelling);
  if (!parsed)
    return parsed.failure();
  if (std::optional<Stage> stage = *parsed)
    return *stage;
  return Failure(describeIdleStage(spelling));
}

StringRef tenon::findStageName(StringRef pass) {
  if (!pass.consume_front("tenon-stage{name="))
    return "";
  StringRef name = pass.take_front(pass.find_first_of(" }"));
  return name.substr(name.find('/') + 1);
}

std::vector<std::string> tenon::getScheduledPasses(Stage stage,
                                                   const Registry &registry) {
  const auto &rows = registry.schedule.getRows();
  std::vector<std::string> names;
  for (const auto &row : rows) {
    // A plugin that replaces a pass and schedules it also decides its place.
    const auto *pass = registry.passes.find(row.entry.name);
    bool isReplaced =
        pass && pass->owner != row.owner &&
        llvm::any_of(registry.passes.getRows(),
                     [&](const auto &own) {
                       return own.owner == row.owner && own.key == pass->key;
                     }) &&
        llvm::any_of(rows, [&](const auto &other) {
          return other.owner == pass->owner && other.entry.name == pass->key;
        });
    if (auto parsed = parseStage(row.entry.stage);
        parsed && *parsed == stage && !isReplaced)
      names.push_back(row.entry.name);
  }
  return names;
}

Result<std::vector<std::string>> tenon::splitPasses(StringRef pipeline,
                                                    const Registry &registry) {
  std::vector<std::string> passes;
  for (StringRef rest = stripBraces(pipeline.trim()); !rest.empty();) {
    StringRef element = takeElement(rest);
    if (element.empty())
      continue;
    // As written, this would look for modules within the model, and find none.
    if (StringRef inner = element;
        inner.consume_front("builtin.module(") && inner.consume_back(")")) {
      Result<std::vector<std::string>> nested = splitPasses(inner, registry);
      if (!nested)
        return nested;
      llvm::append_range(passes, *nested);
      continue;
    }
    if (Result<> checked = checkPass(element, registry); !checked)
      return checked.failure();
    passes.push_back(element.str());
  }
  return passes;
}

namespace {
class StagePass : public tenon::impl::StagePassBase<StagePass> {
public:
  using StagePassBase::StagePassBase;

  void getDependentDialects(DialectRegistry &dialects) const override {
    // The registry holds the shape rules of custom ops.
    Registry::addDependency(dialects);
    OpPassManager manager = makeManager();
    // MLIR does not know the passes of the registry, which need no dialect.
    for (StringRef rest = stripBraces(passes); !rest.empty();)
      (void)addPasses(takeElement(rest), manager);
    manager.getDependentDialects(dialects);
  }

  void runOnOperation() override {
    if (failed(runStage()))
      signalPassFailure();
  }

private:
  LogicalResult runStage();
  LogicalResult runPass(StringRef text, Stage stage);
};
} // namespace

namespace {
/// Finds a nested pipeline that had no op to run on.
class AnchorWatcher : public PassInstrumentation {
public:
  explicit AnchorWatcher(OpPassManager &manager) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    manager.printAsTextualPipeline(stream);
    addAnchors(StringRef(text).split('(').second.drop_back());
  }
  void runBeforePipeline(std::optional<OperationName> name,
                         const PipelineParentInfo &) override {
    llvm::erase(idle, name ? name->getStringRef() : "any");
  }

  SmallVector<std::string> idle;

private:
  void addAnchors(StringRef pipeline) {
    while (!pipeline.empty()) {
      auto [anchor, nested] = takeElement(pipeline).split('(');
      if (anchor.contains('{') || !nested.consume_back(")"))
        continue;
      idle.push_back(anchor.str());
      addAnchors(nested);
    }
  }
};
} // namespace

LogicalResult StagePass::runPass(StringRef text, Stage stage) {
  if (const auto *row =
          Registry::get(&getContext()).passes.find(dropOptions(text)))
    return row->entry.run(
        getOperation(),
        {*getOptionText(text), stage == Stage::AfterStreamAssignment});
  // `runPipeline` would inherit the verifier, whose errors name no pass.
  PassManager manager(&getContext(), ModuleOp::getOperationName(),
                      OpPassManager::Nesting::Implicit);
  manager.enableVerifier(false);
  if (!addPasses(text, manager))
    return failure();
  auto owned = std::make_unique<AnchorWatcher>(manager);
  const AnchorWatcher &watcher = *owned;
  manager.addInstrumentation(std::move(owned));
  if (failed(manager.run(getOperation())))
    return failure();
  if (!watcher.idle.empty())
    return emitError(getOperation().getLoc())
           << "it runs on '" << watcher.idle.front()
           << "', but the module has no such op there";
  return success();
}

LogicalResult StagePass::runStage() {
  ModuleOp module = getOperation();
  auto [spelling, extra] = StringRef(stageName).split('/');
  Result<std::optional<Stage>> parsed = parseStage(spelling);
  if (!parsed)
    return emitError(module.getLoc(), parsed.message());
  std::optional<Stage> stage = *parsed;
  if (!stage) {
    emitWarning(module.getLoc(), describeIdleStage(stageName));
    return success();
  }

  std::string prefix =
      joinText("stage '", extra.empty() ? getStageName(*stage) : extra, "': ");
  auto stop = [&](const Twine &culprit, const Violation &violation) {
    emitError(violation.loc, prefix + culprit + ": " + violation.message);
    return failure();
  };
  const Registry &registry = Registry::get(&getContext());
  Result<std::vector<std::string>> elements = splitPasses(passes, registry);
  if (!elements)
    return emitError(module.getLoc(), prefix + elements.message());

  Gate gate(*stage, module);
  std::string culprit = "after the built-in passes";
  auto adoptLinalg = [&] {
    return captureFailure(module, [&] { return lowerLinalg(module); });
  };
  if (CheckResult checked = adoptLinalg(); !checked)
    return stop(culprit, checked.failure());
  if (CheckResult checked = gate.enter(); !checked)
    return stop(culprit, checked.failure());
  // What a fusion has declared does not go for the passes of the stage.
  takeTolerance(module);
  GateListener *listener = GateListener::find(module);
  if (listener && failed(listener->atGate(*stage)))
    return failure();
  if (!elements->empty())
    gate.prepareForPasses();

  // A pass may leave an op for a later pass of the stage to lower. The culprit
  // is the pass since which there has always been such an op.
  bool mustLower = stage == Stage::AfterOptimize;
  CheckResult lowerable = mustLower ? checkLowerable(module) : CheckResult();
  for (const std::string &element : *elements) {
    StringRef text = element;
    StringRef name = dropOptions(text);
    std::string pass =
        ("pass '" + (name.contains('(') ? text : name) + "'").str();
    if (const auto *row = registry.passes.find(name)) {
      pass += " of plugin '" + row->owner + "'";
      if (row->entry.isStreamPass && stage != Stage::AfterStreamAssignment)
        return stop(pass, {module.getLoc(), "a stream pass can run only at "
                                            "'after-stream-assignment'"});
    }
    if (CheckResult checked =
            captureFailure(module, [&] { return runPass(text, *stage); });
        !checked)
      return stop(pass + " failed", checked.failure());
    // A transform-dialect schedule works on the linalg that this pass left.
    if (&element != &elements->back() &&
        (&element + 1)->starts_with("transform-"))
      continue;
    double tolerance = takeTolerance(module);
    if (CheckResult checked = adoptLinalg(); !checked)
      return stop("after " + pass, checked.failure());
    if (CheckResult checked = gate.check(); !checked)
      return stop("after " + pass, checked.failure());
    if (listener) {
      listener->afterPass(joinText("tenon-stage{name=", getStageName(*stage),
                                   " passes={", text, "}}"),
                          pass, tolerance);
      if (failed(listener->atGate(*stage)))
        return failure();
    }
    if (lowerable)
      culprit = "after " + pass;
    if (mustLower)
      lowerable = checkLowerable(module);
  }
  if (!lowerable)
    return stop(culprit, lowerable.failure());
  gate.leave();
  return success();
}
