// Keeps the module after each pass. A gate runs only the latest; if that
// differs, the others tell which pass is to blame.

#include "Checker.h"

#include "../Passes.h"
#include "tenon/CommandLine/RunCommands.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Registry/Tolerance.h"

using namespace tenon;
using namespace tenon::verifying;

/// From the first of these on, passes decide only where and when kernels run,
/// and how they are computed.
static constexpr StringLiteral loweringPasses[] = {
    "tenon-insert-transfers", "tenon-assign-streams", "tenon-derive-waits",
    "tenon-plan-memory", "tenon-lower-to-cpu"};

static std::vector<std::string> getNewFusions(ModuleOp earlier,
                                              ModuleOp later) {
  auto before = earlier->getAttrOfType<DictionaryAttr>(fusionsAttrName);
  std::vector<std::string> names;
  if (auto counts = later->getAttrOfType<DictionaryAttr>(fusionsAttrName))
    for (NamedAttribute count : counts)
      if (!before || before.get(count.getName()) != count.getValue())
        names.push_back(count.getName().str());
  return names;
}

Checker::Checker(ModuleOp module, std::vector<std::string> inputs,
                 std::optional<Tensors> sample)
    : GateListener(module), module(module),
      evaluator(*module.getContext(), /*limitLoops=*/inputs.empty()),
      inputs(std::move(inputs)), ownSample(std::move(sample)) {
  steps.push_back({.source = module.clone()});
}

//===----------------------------------------------------------------------===//
// Runs
//===----------------------------------------------------------------------===//

void Checker::warn(const Twine &message) {
  if (warnings.insert(message.str()).second)
    emitWarning(UnknownLoc::get(module.getContext()), "--verify " + message);
}

Graph *Checker::getGraph(Step &step) {
  if (!step.graph)
    step.graph.emplace(evaluator.prepare(*step.source));
  return *step.graph ? &**step.graph : nullptr;
}

bool Checker::areComparable(Step &earlier, Step &later) {
  Graph *lhs = getGraph(earlier), *rhs = getGraph(later);
  auto getOutputCount = [](Graph *graph) {
    return getMain(*graph->module).getNumResults();
  };
  return lhs && rhs && lhs->standIns == rhs->standIns &&
         getOutputCount(lhs) == getOutputCount(rhs);
}

Outcomes Checker::runSamples(Result<Program> program) const {
  Outcomes outcomes;
  for (const Sample &sample : samples)
    outcomes.push_back(program ? verifying::run(*program, sample.inputs)
                               : program.failure());
  return outcomes;
}

Outcomes &Checker::getOutcomes(Step &step) {
  if (step.outcomes)
    return *step.outcomes;
  ModuleOp graph = *getGraph(step)->module;
  for (Step &other : steps)
    if (other.outcomes && OperationEquivalence::isEquivalentTo(
                              graph, *getGraph(other)->module,
                              OperationEquivalence::Flags::IgnoreLocations))
      return step.outcomes.emplace(*other.outcomes);
  ++graphCount;
  return step.outcomes.emplace(runSamples(evaluator.compile(graph)));
}

LogicalResult Checker::prepareSamples() {
  if (std::exchange(hasSought, true))
    return success();
  Step &first = steps.front();
  ModuleOp graph = *getGraph(first)->module;
  Result<Program> program = evaluator.compile(graph);
  if (!program) {
    warn("checks nothing, as it cannot run the model: " + program.message());
    return success();
  }
  std::vector<std::optional<HostTensor>> given;
  if (ownSample)
    llvm::append_range(given, *ownSample);
  if (!inputs.empty()) {
    auto read = cli::readInputs(
        {"--input", program->getFile(), evaluator.getPlugins()}, inputs);
    if (!read)
      return failure();
    given = std::move(*read);
  }

  Result<std::vector<Sample>> found = findSamples(graph, *program, given);
  if (!found && !given.empty())
    return emitError(UnknownLoc::get(module.getContext()),
                     "--verify cannot run the model on the given inputs: " +
                         found.message());
  if (!found) {
    warn("checks nothing, as the model refuses seeded inputs; give some with "
         "--input. The first attempt ended with: " +
         found.message());
    return success();
  }
  samples = std::move(*found);
  ++graphCount;
  first.outcomes.emplace();
  for (const Sample &sample : samples)
    first.outcomes->emplace_back(sample.outputs);
  return success();
}

std::string Checker::compareOutputs(Result<Tensors> &found,
                                    const Tensors &expected, double tolerance) {
  if (!found)
    return "the run fails: " + found.message();
  double largest = 0;
  for (auto [i, tensor, goal] : llvm::enumerate(*found, expected)) {
    Difference difference =
        compare(module.getContext(), tensor, goal, tolerance);
    if (difference)
      return describeOutput(*steps.front().source, i) + " " +
             difference.description;
    largest = std::max(largest, difference.size);
  }
  largestDifference = std::max(largestDifference, largest);
  return "";
}

bool Checker::matchesSamples(Outcomes &outcomes) {
  for (auto [outcome, sample] : llvm::zip(outcomes, samples))
    if (!compareOutputs(outcome, sample.outputs, 0).empty())
      return false;
  return true;
}

//===----------------------------------------------------------------------===//
// Graphs
//===----------------------------------------------------------------------===//

void Checker::afterPass(StringRef pass, StringRef label, double tolerance) {
  steps.push_back({pass.str(), label.str(), "", tolerance, module.clone()});
}

LogicalResult Checker::atGate(Stage stage) {
  for (Step &step : steps)
    if (step.stage.empty())
      step.stage = ("stage '" + getStageName(stage) + "': ").str();
  return steps.size() > 1 ? checkSteps(/*isLast=*/false) : success();
}

LogicalResult Checker::checkSteps(bool isLast) {
  Step &last = steps.back();
  if (!getGraph(last)) {
    if (isLast)
      warn("cannot run the graph: " + last.graph->message());
    return success();
  }
  for (const std::string &obstacle : getGraph(last)->standIns)
    warn("cannot run " + obstacle);
  if (!areComparable(steps.front(), last)) {
    // A later pass may yet lower what cannot run.
    if (!isLast)
      return success();
    while (!areComparable(steps.front(), last))
      steps.pop_front();
    warn("does not check the passes up to " + steps.front().label +
         ", as it cannot run the same nodes before and after them");
    hasSought = false;
    samples.clear();
  }
  if (failed(prepareSamples()))
    return failure();

  bool isExact = llvm::all_of(llvm::drop_begin(steps), [](const Step &step) {
    return step.tolerance == 0;
  });
  if (!samples.empty() && !(isExact && matchesSamples(getOutcomes(last)))) {
    for (size_t from = 0, to = 1; to < steps.size(); ++to)
      if (areComparable(steps[from], steps[to]) &&
          failed(checkStep(std::exchange(from, to), to)))
        return failure();
    // A pass that may change anything may also refuse a sample.
    Outcomes &outcomes = getOutcomes(last);
    for (size_t i = samples.size(); i-- > 0;) {
      auto offset = static_cast<ptrdiff_t>(i);
      if (outcomes[i]) {
        samples[i].outputs = *outcomes[i];
        continue;
      }
      warn("drops " + samples[i].name + ": " + outcomes[i].message());
      samples.erase(samples.begin() + offset);
      outcomes.erase(outcomes.begin() + offset);
    }
  }
  steps.erase(steps.begin(), steps.end() - 1);
  return success();
}

LogicalResult Checker::checkStep(size_t from, size_t to) {
  Step &before = steps[from], &after = steps[to];
  double tolerance = 0;
  std::vector<std::string> passes, labels;
  for (size_t i = from + 1; i <= to; ++i) {
    tolerance += steps[i].tolerance;
    passes.push_back(steps[i].pass);
    labels.push_back(steps[i].label);
  }
  if (std::isinf(tolerance))
    return success();

  for (auto [sample, expected, found] :
       llvm::zip(samples, getOutcomes(before), getOutcomes(after))) {
    std::string effect =
        expected ? compareOutputs(found, *expected, tolerance) : "";
    if (effect.empty())
      continue;
    Mismatch result{after.stage + "after " + labels.back(),
                    llvm::join(passes, ","),
                    before.source->clone(),
                    getNewFusions(*before.source, *after.source),
                    sample,
                    effect};
    if (labels.size() > 1)
      result.culprit = joinText(after.stage, "after the passes from ",
                                labels.front(), " to ", labels.back());
    auto trace = [&](ModuleOp graph) -> std::optional<Trace> {
      SmallVector<Value> values = getComputedValues(graph);
      Result<Tensors> tensors = evaluator.observe(graph, values, sample.inputs);
      if (!tensors)
        return std::nullopt;
      return Trace(graph, std::move(values), std::move(*tensors));
    };
    result.traced = getGraph(before)->module->clone();
    std::optional<Trace> later = trace(*getGraph(after)->module);
    result.trace = later ? trace(*result.traced) : std::nullopt;
    if (result.trace) {
      auto fault = replay(evaluator, sample.inputs, *result.trace, *later,
                          matchValues(*result.trace, *later), tolerance);
      if (fault && !*fault) {
        noteRounding(result);
        continue;
      }
      if (fault) {
        result.tensor = describeFault(**fault, *result.traced);
        result.ops = (*fault)->ops;
      }
    }
    mismatch = std::move(result);
    return failure();
  }
  return success();
}

void Checker::noteRounding(const Mismatch &found) {
  emitRemark(UnknownLoc::get(module.getContext()),
             joinText("verified ", found.culprit, ": on ", found.sample.name,
                      ", ", found.effect,
                      ". Each step is right for its own inputs, so the model "
                      "magnifies rounding"));
}

//===----------------------------------------------------------------------===//
// The pipeline
//===----------------------------------------------------------------------===//

LogicalResult Checker::run(ArrayRef<std::string> passes) {
  OwningOpRef<ModuleOp> plan;
  std::vector<std::string> lowering;
  for (const std::string &pass : passes) {
    StringRef name = StringRef(pass).split('{').first;
    if (!plan && llvm::is_contained(loweringPasses, name))
      plan = module.clone();
    if (failed(runPipelineText(module, "builtin.module(" + pass + ")")))
      return failure();
    if (name == "tenon-stage")
      continue;
    if (plan)
      lowering.push_back(pass);
    else
      afterPass(pass, ("pass '" + name + "'").str(), takeTolerance(module));
  }
  if (failed(checkSteps(/*isLast=*/true)))
    return failure();
  bool isLowered = plan && !getMain(module);
  return isLowered ? checkCode(*plan, lowering) : success();
}

void Checker::summarize() {
  if (samples.empty())
    return;
  emitRemark(UnknownLoc::get(module.getContext()),
             joinText("verified ", countOf(graphCount, "version"),
                      " of the graph", ranCode ? " and the code" : "", " on ",
                      countOf(samples.size(), "sample"),
                      "; outputs that agree are within ",
                      formatNumber(largestDifference),
                      " of their largest value"));
}
