// Keeps the module after each pass. A gate runs only the latest; if that
// differs, the others tell which pass is to blame.

#include "Checker.h"

#include "../Passes.h"
#include "tenon/Registry/Registry.h"
#include "tenon/Registry/Tolerance.h"
#include "tenon/Runner/RunCommands.h"

using namespace tenon;
using namespace tenon::verifying;

/// From the first of these on, passes decide only where and when kernels run,
/// and how they are computed.
static constexpr StringLiteral loweringPasses[] = {
    "tenon-insert-transfers", "tenon-assign-streams", "tenon-derive-waits",
    "tenon-plan-memory",      "tenon-select-kernels", "tenon-lower-to-cpu"};

static std::vector<std::string> getNewFusions(ModuleOp earlier,
                                              ModuleOp later) {
  FusionCounts fusions(earlier.getContext());
  DictionaryAttr before = fusions.getAttr(earlier);
  std::vector<std::string> names;
  if (DictionaryAttr counts = fusions.getAttr(later))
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

LogicalResult Checker::fail(const Twine &message) {
  return emitError(UnknownLoc::get(module.getContext()), "--verify " + message);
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

Outcomes Checker::runSamples(Result<SharedProgram> program) const {
  Outcomes outcomes;
  for (const Sample &sample : samples)
    outcomes.push_back(program
                           ? verifying::run(**program, getViews(sample.inputs))
                           : program.failure());
  return outcomes;
}

Outcomes &Checker::getOutcomes(Step &step) {
  if (step.outcomes)
    return *step.outcomes;
  ModuleOp graph = *getGraph(step)->module;
  for (Step &other : steps)
    if (other.outcomes && areEquivalent(graph, *getGraph(other)->module))
      return step.outcomes.emplace(*other.outcomes);
  ++graphCount;
  return step.outcomes.emplace(runSamples(evaluator.compile(graph, kernels)));
}

LogicalResult Checker::readSamples(ModuleOp graph, Program &program) {
  std::vector<GivenInputs> given;
  if (ownSample)
    llvm::append_range(given.emplace_back(), *ownSample);
  if (!inputs.empty()) {
    auto read = cli::readInputSamples(
        {"--input", program.getFile(), evaluator.getPlugins()}, inputs);
    if (!read)
      return failure();
    given = std::move(*read);
  }
  for (auto [i, tensors] : llvm::enumerate(given)) {
    std::string name = given.size() == 1 ? "the given inputs"
                                         : joinText("given sample ", i + 1);
    Result<Sample> sample = completeSample(graph, program, tensors);
    if (!sample)
      return fail("cannot run the model on " + name + ": " + sample.message());
    sample->name = name;
    samples.push_back(std::move(*sample));
  }
  return success();
}

LogicalResult Checker::prepareSamples() {
  if (!samples.empty())
    return success();
  Step &first = steps.front();
  if (getGraph(first)->isOnlyStandIns)
    return fail("checks nothing, as it can run no node of the model");
  ModuleOp graph = *getGraph(first)->module;
  kernels = chooseKernels(graph);
  Result<SharedProgram> program = evaluator.compile(graph, kernels);
  if (!program)
    return fail("checks nothing, as it cannot run the model: " +
                program.message());
  if (failed(readSamples(graph, **program)))
    return failure();
  if (samples.empty()) {
    Result<std::vector<Sample>> seeded = seedSamples(graph, **program, kernels);
    if (!seeded)
      return fail("checks nothing, as " + seeded.message() +
                  "; give inputs with --input");
    samples = std::move(*seeded);
  }
  ++graphCount;
  first.outcomes.emplace();
  for (Sample &sample : samples)
    first.outcomes->emplace_back(std::exchange(sample.outputs, {}));
  setBaseline(first);
  return success();
}

void Checker::setBaseline(Step &step) {
  baseline = getGraph(step)->module->clone();
  noisyBaseline.reset();
  sensitivities.clear();
  for (Result<Tensors> &outputs : getOutcomes(step))
    sensitivities.emplace_back(module.getContext(), *outputs,
                               /*isMirrored=*/false);
}

Difference Checker::compareOutputs(size_t sample, Result<Tensors> &found,
                                   const Tensors &expected, double tolerance) {
  if (!found)
    return {HUGE_VAL, /*isLarge=*/true, "the run fails: " + found.message()};
  auto runWithNoise =
      [&](const HostTensor &noise) -> Result<std::vector<TenonTensor>> {
    if (!noisyBaseline) {
      addNoise(*baseline, [](Value) { return false; });
      noisyBaseline.emplace(evaluator.compile(*baseline, kernels));
    }
    if (!*noisyBaseline) {
      warn("cannot measure the rounding of single elements: " +
           noisyBaseline->message());
      return noisyBaseline->failure();
    }
    SmallVector<TenonTensor> views = getViews(samples[sample].inputs);
    views.push_back(noise.view());
    return (**noisyBaseline)->run(views);
  };

  Allowance allowance{tolerance, samples[sample].isScaled};
  SmallVector<Difference> differences;
  for (auto [tensor, goal] : llvm::zip(*found, expected))
    differences.push_back(
        compare(module.getContext(), tensor, goal, allowance));
  // Noise through a whole model that magnifies it would excuse any fault. So a
  // large difference is left to a replay, whose noise goes only one step.
  auto *wrong = llvm::find_if(differences, std::mem_fn(&Difference::isLarge));
  if (wrong == differences.end())
    wrong = llvm::find_if(differences, [&](Difference &difference) {
      size_t i = &difference - differences.data();
      if (!difference.isAllowed())
        difference = sensitivities[sample].compare(i, (*found)[i], expected[i],
                                                   allowance, runWithNoise);
      return !difference.isAllowed();
    });
  if (wrong != differences.end()) {
    wrong->description->insert(
        0, describeOutput(*steps.front().source, wrong - differences.begin()) +
               " ");
    return *wrong;
  }
  for (const Difference &difference : differences)
    if (std::isfinite(difference.size))
      largestDifference = std::max(largestDifference, difference.size);
  return {};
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
  if (!getGraph(last))
    return isLast ? fail("cannot run the graph: " + last.graph->message())
                  : success();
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
    samples.clear();
  }
  if (failed(prepareSamples()))
    return failure();

  bool isExact = llvm::all_of(llvm::drop_begin(steps), [](const Step &step) {
    return step.tolerance == 0;
  });
  if (isExact)
    mismatch = findMismatch(0, steps.size() - 1);
  if (!isExact || (mismatch && steps.size() > 2)) {
    mismatch.reset();
    mismatch = findCulprit();
  }
  if (mismatch)
    return failure();
  if (!isExact) {
    if (failed(dropRefusedSamples(getOutcomes(last))))
      return failure();
    setBaseline(last);
  }
  steps.erase(steps.begin(), steps.end() - 1);
  return success();
}

/// A pass that may change anything may also refuse a sample.
LogicalResult Checker::dropRefusedSamples(Outcomes &outcomes) {
  for (auto i = std::ssize(samples); i-- > 0;) {
    if (outcomes[i])
      continue;
    if (samples.size() == 1)
      return fail("checks nothing after " + steps.back().label +
                  ", as no sample runs any more: " + outcomes[i].message());
    warn("drops " + samples[i].name + ": " + outcomes[i].message());
    samples.erase(samples.begin() + i);
    outcomes.erase(outcomes.begin() + i);
  }
  return success();
}

std::optional<Mismatch> Checker::findCulprit() {
  for (size_t from = 0, to = 1; to < steps.size(); ++to)
    if (areComparable(steps[from], steps[to]))
      if (auto found = findMismatch(std::exchange(from, to), to))
        return found;
  return std::nullopt;
}

std::optional<Mismatch> Checker::findMismatch(size_t from, size_t to) {
  Step &before = steps[from], &after = steps[to];
  double tolerance = 0;
  std::vector<std::string> passes, labels;
  for (size_t i = from + 1; i <= to; ++i) {
    tolerance += steps[i].tolerance;
    passes.push_back(steps[i].pass);
    labels.push_back(steps[i].label);
  }
  if (from == to || std::isinf(tolerance))
    return std::nullopt;

  for (auto [i, sample, expected, found] :
       llvm::enumerate(samples, getOutcomes(before), getOutcomes(after))) {
    Difference effect = expected
                            ? compareOutputs(i, found, *expected, tolerance)
                            : Difference();
    if (effect.isAllowed())
      continue;
    Mismatch result{after.stage + "after " + labels.back(),
                    llvm::join(passes, ","),
                    before.source->clone(),
                    getNewFusions(*before.source, *after.source),
                    sample,
                    *effect.description};
    if (labels.size() > 1)
      result.culprit = joinText(after.stage, "after the passes from ",
                                labels.front(), " to ", labels.back());
    if (findTensor(result, *getGraph(before), *getGraph(after), tolerance))
      return result;
    if (effect.isLarge)
      noteRounding(result);
  }
  return std::nullopt;
}

bool Checker::findTensor(Mismatch &found, Graph &before, Graph &after,
                         double tolerance) {
  const Tensors &inputs = found.sample.inputs;
  auto trace = [&](ModuleOp graph) -> std::optional<Trace> {
    SmallVector<Value> values = getComputedValues(graph);
    Result<Tensors> tensors = evaluator.observe(graph, values, inputs, kernels);
    if (!tensors)
      return std::nullopt;
    return Trace(graph, std::move(values), std::move(*tensors));
  };
  found.traced = before.module->clone();
  std::optional<Trace> later = trace(*after.module);
  found.trace = later ? trace(*found.traced) : std::nullopt;
  if (!found.trace)
    return true;
  std::vector<Match> matches = matchValues(*found.trace, *later, inputs);
  later->tensors.clear();
  auto fault =
      replay(evaluator, kernels, *found.traced, inputs, std::move(matches),
             later->outputs, {tolerance, found.sample.isScaled});
  if (fault && *fault) {
    found.tensor = describeFault(**fault, *found.traced);
    found.ops = (*fault)->ops;
  }
  return !fault || *fault;
}

void Checker::noteRounding(const Mismatch &found) {
  if (!noted.insert(found.culprit).second)
    return;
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
  emitRemark(UnknownLoc::get(module.getContext()),
             joinText("verified ", countOf(graphCount, "version"),
                      " of the graph", ranCode ? " and the code" : "", " on ",
                      countOf(samples.size(), "sample"),
                      "; outputs that agree are within ",
                      formatNumber(largestDifference),
                      " of their largest value"));
}
