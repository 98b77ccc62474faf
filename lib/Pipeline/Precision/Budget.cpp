// The search takes one step of precision at a time. It compiles a graph that
// computes each candidate layer both ways, and has an input of switches between
// them, so that a trial costs only a run. One trial for each layer measures its
// error. Independent errors add as squares, so the layers are ranked by the
// time that they save for each unit of squared error, and a bisection finds how
// many of the best fit the budget.

#include "Budget.h"

#include "../Progress.h"
#include "Rewrites.h"
#include "tenon/Support/Interruption.h"
#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <ranges>

using namespace tenon;
using namespace tenon::lowering;
using nn::TensorExpr;

/// One sample in this many has no part in the ranges or in the ranking.
constexpr size_t holdOutPeriod = 4;
/// The choice leaves this much room for the samples that it has not seen.
constexpr double margin = 0.9;
/// A smaller gain is within the error of the cost model.
constexpr double leastGain = 1.05;
/// In multiply-adds, for the single layers' trials: 10 to 20 seconds.
constexpr double rankingWork = 1e12;
constexpr size_t mostRankingSamples = 4;

namespace {
class Search {
public:
  Search(Trials &trials, const Machine &machine, double budget,
         Choices &choices);

  FailureOr<BudgetResult> run(ArrayRef<Precision> steps);

private:
  /// A layer that is faster in the step's precision.
  struct Candidate {
    std::string name;
    size_t number;
    double saving, error = 0;
  };

  Value simulate(nn::GraphBuilder &graph, Layer layer,
                 const LayerChoice &choice);
  LogicalResult compile(Precision step);
  Result<Tensors> runWith(ArrayRef<Candidate> lowered, size_t sample);
  double measure(size_t count, ArrayRef<size_t> samples, double enough);
  void rank();
  LogicalResult takeStep(Precision step);

  Trials &trials;
  const Machine &machine;
  double budget;
  Choices &choices;
  SmallVector<size_t> chosenOn, heldOut;
  /// That of the choices so far, on `heldOut`.
  double error = 0;

  // These are for the step at hand.
  SharedProgram program;
  std::vector<Candidate> candidates;
  /// The multiply-adds of a run.
  double work = 0;
};
} // namespace

Search::Search(Trials &trials, const Machine &machine, double budget,
               Choices &choices)
    : trials(trials), machine(machine), budget(budget), choices(choices) {
  for (size_t i = 0; i < trials.countSamples(); ++i)
    (i % holdOutPeriod == 1 ? heldOut : chosenOn).push_back(i);
}

/// This machine may lack the instructions that round the input to bfloat16.
Value Search::simulate(nn::GraphBuilder &graph, Layer layer,
                       const LayerChoice &choice) {
  OpBuilder &b = graph.getBuilder();
  TensorExpr x(graph, layer.op->getOperand(0));
  if (choice.precision == Precision::BFloat16)
    layer.op->setOperand(0, x.to(b.getBF16Type()).to(b.getF32Type()));
  Value y = buildLayer(graph, layer, choice, machine);
  layer.op->setOperand(0, x);
  return y;
}

LogicalResult Search::compile(Precision step) {
  reportProgress("compiling the trials of " + nn::getName(step));
  FailureOr<OwningOpRef<ModuleOp>> module = trials.copy();
  if (failed(module))
    return failure();
  func::FuncOp main = verifying::getMain(**module);
  std::vector<Layer> layers = findLayers(**module);
  std::erase_if(layers, [&](const Layer &layer) {
    return layer.op->getParentOp() != main;
  });
  OpBuilder builder(main);
  (void)main.insertArgument(
      0, RankedTensorType::get(std::ssize(choices), builder.getI1Type()),
      /*argAttrs=*/nullptr, main.getLoc());
  candidates.clear();
  work = 0;
  for (const Layer &layer : layers) {
    builder.setInsertionPoint(layer.op);
    nn::GraphBuilder graph(builder, layer.op->getLoc());
    LayerChoice choice = choices[layer.name];
    double time = machine.estimate(layer, choice.precision, choice.rows),
           lowerTime = machine.estimate(layer, step, choice.rows);
    work += countRows(layer, choice.rows) *
            static_cast<double>(layer.countWeights());
    Value y = simulate(graph, layer, choice);
    if (canLower(layer, step, choice.range) && lowerTime * leastGain < time) {
      choice.precision = step;
      Value lower = simulate(graph, layer, choice);
      y = TensorExpr(graph, main.getArgument(0))
              .at(0, std::ssize(candidates))
              .select(lower, y);
      candidates.push_back({layer.name, candidates.size(), time - lowerTime});
    }
    if (failed(replace(layer.op, y)))
      return failure();
  }
  FailureOr<SharedProgram> compiled = trials.compile(**module);
  program = compiled.value_or(nullptr);
  return compiled;
}

Result<Tensors> Search::runWith(ArrayRef<Candidate> lowered, size_t sample) {
  HostTensor switches{.dtype = TENON_BOOL,
                      .shape = {std::ssize(choices)},
                      .data = std::vector<char>(choices.size())};
  for (const Candidate &candidate : lowered)
    switches.data[candidate.number] = 1;
  return trials.run(*program, sample, &switches);
}

/// The error with the first `count` candidates lowered. It ends once that is
/// above `enough`.
double Search::measure(size_t count, ArrayRef<size_t> samples, double enough) {
  reportProgress(
      joinText("trying ", count, " of ", candidates.size(), " layers"));
  double worst = 0;
  for (size_t i = 0; i < samples.size() && worst <= enough; ++i) {
    Result<Tensors> found =
        runWith(ArrayRef(candidates).take_front(count), samples[i]);
    worst = found
                ? std::max(worst, trials.measureError(
                                      *found, trials.getReference(samples[i])))
                : HUGE_VAL;
  }
  return worst;
}

void Search::rank() {
  auto affordable = static_cast<size_t>(
      rankingWork / (work * static_cast<double>(candidates.size()) + 1));
  ArrayRef<size_t> samples = ArrayRef(chosenOn).take_front(
      std::clamp<size_t>(affordable, 1, mostRankingSamples));
  for (auto [done, sample] : llvm::enumerate(samples)) {
    Result<Tensors> before = runWith({}, sample);
    for (Candidate &candidate : candidates) {
      reportProgress(joinText("measuring layer ", candidate.number + 1, " of ",
                              candidates.size(), " on sample ", done + 1,
                              " of ", samples.size()));
      Result<Tensors> after = runWith(candidate, sample);
      double distance =
          before && after ? trials.measureError(*after, *before) : HUGE_VAL;
      candidate.error =
          std::hypot(candidate.error, distance / std::sqrt(samples.size()));
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate &candidate) {
    return candidate.error * candidate.error / candidate.saving;
  });
}

LogicalResult Search::takeStep(Precision step) {
  if (failed(compile(step)))
    return failure();
  rank();
  auto fits = [&](size_t count) {
    return measure(count, chosenOn, margin * budget) <= margin * budget;
  };
  size_t count = candidates.size();
  if (count && !fits(count)) {
    auto counts = std::views::iota(size_t{1}, count);
    count = std::ranges::partition_point(counts, fits) - counts.begin();
  }
  // The other samples can only take layers away.
  while ((error = measure(count, heldOut, count ? budget : HUGE_VAL)) >
             budget &&
         count)
    count = count * 7 / 8;
  for (const Candidate &candidate : ArrayRef(candidates).take_front(count)) {
    choices[candidate.name].precision = step;
    choices[candidate.name].error = candidate.error;
  }
  return checkInterruption(trials.getLoc());
}

FailureOr<BudgetResult> Search::run(ArrayRef<Precision> steps) {
  if (heldOut.empty())
    return trials.error()
           << "--max-error needs at least 2 samples, as it holds one in "
           << holdOutPeriod << " out";
  if (failed(trials.calibrate(chosenOn, choices)))
    return failure();
  for (Precision step : steps) {
    if (failed(takeStep(step)))
      return failure();
    if (error > budget)
      return emitError(
          trials.getLoc(),
          llvm::formatv("--max-error {0:e1} cannot be met: with every layer in "
                        "float32 arithmetic, the error is {1:e1}",
                        budget, error));
  }
  return BudgetResult{error, heldOut.size()};
}

FailureOr<BudgetResult> lowering::chooseWithinBudget(Trials &trials,
                                                     const Machine &machine,
                                                     double budget,
                                                     ArrayRef<Precision> steps,
                                                     Choices &choices) {
  return Search(trials, machine, budget, choices).run(steps);
}
