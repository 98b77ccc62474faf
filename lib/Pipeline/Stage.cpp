// The stages' names, and the pass that runs a stage.

#include "tenon/Pipeline/Stage.h"

#include "Gate.h"
#include "Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Transforms/Linalg/Passes.h"

namespace tenon {
#define GEN_PASS_DEF_STAGEPASS
#include "tenon/Pipeline/Passes.h.inc"
} // namespace tenon

using namespace tenon;

/// A row for each stage, then one for no stage. A number is the value of the
/// name before it, as other converters define it, and not the stage's position.
static constexpr const char *spellings[stageCount + 1][4] = {
    {"before-infer-shape", "kBeforeInferShape", "0", "POSITION_BEGIN"},
    {"after-infer-shape", "kAfterInferShape", "1"},
    {"after-fusion", "kAfterBuiltinFusionPass", "3"},
    {"after-optimize", "kAfterOriginGraphOptimize", "4", "POSITION_END"},
    {"after-stream-assignment", "kAfterAssignLogicStream", "2"},
    {"kCompatibleInherited", "5", "kInvalid"}};

StringRef tenon::getStageName(Stage stage) {
  return spellings[static_cast<size_t>(stage)][0];
}

Result<std::optional<Stage>> tenon::parseStage(StringRef spelling) {
  SmallVector<StringRef> names;
  for (auto [row, choices] : llvm::enumerate(spellings)) {
    std::optional<Stage> stage;
    if (row < stageCount) {
      stage = static_cast<Stage>(row);
      names.push_back(choices[0]);
    }
    for (const char *choice : choices)
      if (choice && spelling == choice)
        return stage;
  }
  return Failure("unknown stage '", spelling.str(), "'; the stages are ",
                 llvm::join(names, ", "));
}

std::string tenon::describeIdleStage(StringRef spelling) {
  return ("stage '" + spelling + "' has no effect: its passes do not run")
      .str();
}

/// The length of the first element of a comma-separated pipeline.
static size_t measureElement(StringRef text) {
  int depth = 0;
  char quote = 0;
  for (auto [i, c] : llvm::enumerate(text)) {
    if (quote)
      quote = c == quote ? '\0' : quote;
    else if (c == '"' || c == '\'')
      quote = c;
    else if (c == '{' || c == '(')
      ++depth;
    else if (c == '}' || c == ')')
      --depth;
    else if (c == ',' && depth == 0)
      return i;
  }
  return text.size();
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
  return Failure("cannot use the pass '", text.str(), "': ", reason.str());
}

static OpPassManager makeManager() {
  return {ModuleOp::getOperationName(), OpPassManager::Nesting::Implicit};
}

Result<std::vector<std::string>> tenon::splitPasses(StringRef pipeline) {
  std::vector<std::string> passes;
  for (StringRef rest = pipeline.trim(); !rest.empty();) {
    size_t length = measureElement(rest);
    StringRef element = rest.take_front(length).trim();
    rest = rest.substr(length + 1);
    if (element.empty())
      continue;
    // As written, this would look for modules within the model, and find none.
    if (StringRef inner = element;
        inner.consume_front("builtin.module(") && inner.consume_back(")")) {
      Result<std::vector<std::string>> nested = splitPasses(inner);
      if (!nested)
        return nested;
      llvm::append_range(passes, *nested);
      continue;
    }
    OpPassManager scratch = makeManager();
    if (Result<> added = addPasses(element, scratch); !added)
      return added.failure();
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
    if (addPasses(passes, manager))
      manager.getDependentDialects(dialects);
  }

  void runOnOperation() override {
    if (failed(runStage()))
      signalPassFailure();
  }

private:
  LogicalResult runStage();
  LogicalResult runPass(StringRef text);
};
} // namespace

LogicalResult StagePass::runPass(StringRef text) {
  // `runPipeline` would inherit the verifier, whose errors name no pass.
  PassManager manager(&getContext(), ModuleOp::getOperationName(),
                      OpPassManager::Nesting::Implicit);
  manager.enableVerifier(false);
  return success(addPasses(text, manager) &&
                 succeeded(manager.run(getOperation())));
}

LogicalResult StagePass::runStage() {
  ModuleOp module = getOperation();
  Result<std::optional<Stage>> parsed = parseStage(stageName);
  if (!parsed)
    return emitError(module.getLoc(), parsed.message());
  std::optional<Stage> stage = *parsed;
  if (!stage) {
    emitWarning(module.getLoc(), describeIdleStage(stageName));
    return success();
  }

  std::string prefix = ("stage '" + getStageName(*stage) + "': ").str();
  auto stop = [&](const Twine &culprit, const Violation &violation) {
    emitError(violation.loc, prefix + culprit + ": " + violation.message);
    return failure();
  };
  Result<std::vector<std::string>> elements = splitPasses(passes);
  if (!elements)
    return emitError(module.getLoc(), prefix + elements.message());

  Gate gate(*stage, module);
  std::string culprit = "after the built-in passes";
  auto adoptLinalg = [&] {
    return captureFailure(module, [&] { return lowerLinalg(module); });
  };
  if (Verdict verdict = adoptLinalg())
    return stop(culprit, *verdict);
  if (Verdict verdict = gate.enter())
    return stop(culprit, *verdict);
  if (!elements->empty())
    gate.prepareForPasses();

  // A pass may leave an op for a later pass of the stage to lower. The culprit
  // is the pass since which there has always been such an op.
  bool mustLower = stage == Stage::AfterOptimize;
  Verdict unlowered = mustLower ? checkLowerable(module) : Verdict();
  for (StringRef text : *elements) {
    StringRef name = text.split('{').first;
    std::string pass =
        ("pass '" + (name.contains('(') ? text : name) + "'").str();
    if (Verdict verdict = captureFailure(module, [&] { return runPass(text); }))
      return stop(pass + " failed", *verdict);
    if (Verdict verdict = adoptLinalg())
      return stop("after " + pass, *verdict);
    if (Verdict verdict = gate.check())
      return stop("after " + pass, *verdict);
    if (!unlowered)
      culprit = "after " + pass;
    if (mustLower)
      unlowered = checkLowerable(module);
  }
  if (unlowered)
    return stop(culprit, *unlowered);
  gate.leave();
  return success();
}
