// Runs the earlier graph on the later one's tensors.
//
// Between two such tensors, rounding can still flip a tie or cancel a sum. Runs
// with noise tell where.

#include "Replay.h"

#include "Noise.h"
#include "mlir/IR/IRMapping.h"

using namespace tenon;
using namespace tenon::verifying;

/// Each round but the last may find that some matches were false.
constexpr int rounds = 4;

namespace {
class Replay {
public:
  Replay(Evaluator &evaluator, Kernels kernels, ModuleOp earlier,
         const Tensors &inputs, std::vector<Match> matches,
         const Tensors &outputs, Allowance allowance);

  Result<std::optional<Fault>> findFault();

private:
  /// Gives the copy that is fed and has noise, and sets `feeds`. Its outputs
  /// are the graph's, and then the earlier tensor of each match.
  OwningOpRef<ModuleOp> instrument();
  bool isFed(Value value) const;

  /// Makes `graph` the `program`, and runs it with no noise.
  Result<Tensors> runSilently(ModuleOp graph, Kernels kernels);
  Result<> runRound();
  Difference compareAt(size_t index, const HostTensor &found);
  Difference compareMatch(const Match &match);
  llvm::SetVector<Operation *> getOpsSinceFeeds(Value value) const;
  Fault locate(Fault found);

  Evaluator &evaluator;
  Kernels kernels;
  ModuleOp earlier;
  const Tensors &inputs, &outputs;
  std::vector<Match> matches;
  Allowance allowance;
  DenseMap<Value, Match *> matchOf;

  SharedProgram program;
  /// The model's inputs, the noise, and the tensors that are fed.
  SmallVector<TenonTensor> feeds;
  std::deque<std::vector<int64_t>> feedShapes;
  std::optional<Sensitivity> sensitivity;
  /// What is expected, if that is not the sensitivity's own run.
  Tensors plain;
};
} // namespace

Replay::Replay(Evaluator &evaluator, Kernels kernels, ModuleOp earlier,
               const Tensors &inputs, std::vector<Match> matches,
               const Tensors &outputs, Allowance allowance)
    : evaluator(evaluator), kernels(kernels), earlier(earlier), inputs(inputs),
      outputs(outputs), matches(std::move(matches)), allowance(allowance) {
  for (Match &match : this->matches)
    matchOf[match.earlier] = &match;
}

bool Replay::isFed(Value value) const {
  const Match *match = matchOf.lookup(value);
  return match && match->isFed;
}

OwningOpRef<ModuleOp> Replay::instrument() {
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(earlier->clone(mapping));
  func::FuncOp main = getMain(*copy);
  SmallVector<Value> computed;
  DenseSet<Value> fed;
  for (const Match &match : matches) {
    computed.push_back(mapping.lookup(match.earlier));
    if (match.isFed)
      fed.insert(computed.back());
  }
  addOutputs(main, computed);
  addNoise(*copy, [&](Value value) { return fed.contains(value); });

  feeds = getViews(inputs);
  feeds.emplace_back();
  Operation *exit = main.front().getTerminator();
  for (auto [match, value] :
       llvm::zip(matches, exit->getOperands().take_back(matches.size()))) {
    if (!match.isFed)
      continue;
    std::vector<int64_t> &shape = feedShapes.emplace_back(match.tensor.shape);
    value.replaceAllUsesExcept(feed(value, shape, /*anySize=*/true), exit);
    feeds.push_back({match.tensor.dtype, static_cast<int32_t>(shape.size()),
                     shape.data(), match.tensor.data.data()});
  }
  return copy;
}

Result<Tensors> Replay::runSilently(ModuleOp graph, Kernels kernels) {
  Result<SharedProgram> compiled = evaluator.compile(graph, kernels);
  if (!compiled)
    return compiled.failure();
  program = *compiled;
  HostTensor silence = getSilence();
  feeds[inputs.size()] = silence.view();
  return run(*program, feeds);
}

Result<> Replay::runRound() {
  sensitivity.reset();
  OwningOpRef<ModuleOp> graph = instrument();
  Result<Tensors> clean = runSilently(*graph, kernels);
  // Plain lowerings give what is expected, but are too slow for many runs.
  if (clean && kernels == Kernels::PlainOnce) {
    plain = std::move(*clean);
    clean = runSilently(*graph, Kernels::Tuned);
  }
  if (!clean)
    return clean.failure();
  sensitivity.emplace(earlier.getContext(), std::move(*clean),
                      /*isMirrored=*/true);
  return {};
}

Difference Replay::compareAt(size_t index, const HostTensor &found) {
  const Tensors &expected = plain.empty() ? sensitivity->getClean() : plain;
  return sensitivity->compare(index, found, expected[index], allowance,
                              [&](const HostTensor &noise) {
                                feeds[inputs.size()] = noise.view();
                                return program->run(feeds);
                              });
}

Difference Replay::compareMatch(const Match &match) {
  return compareAt(outputs.size() + (&match - matches.data()), match.tensor);
}

llvm::SetVector<Operation *> Replay::getOpsSinceFeeds(Value value) const {
  llvm::SetVector<Operation *> ops;
  if (Operation *op = value.getDefiningOp())
    ops.insert(op);
  for (size_t i = 0; i < ops.size(); ++i)
    for (Value operand : ops[i]->getOperands())
      if (operand.getDefiningOp() && !isFed(operand))
        ops.insert(operand.getDefiningOp());
  return ops;
}

/// A tensor that is far off is not fed, so the fault may lie before `found`.
Fault Replay::locate(Fault found) {
  found.ops = getOpsSinceFeeds(found.earlier);
  for (const Match &match : matches) {
    Value value = match.earlier;
    if (value != found.earlier && match.isSuspect &&
        found.ops.contains(value.getDefiningOp()))
      if (Difference difference = compareMatch(match); !difference.isAllowed())
        return {value, match.later, std::nullopt, difference,
                getOpsSinceFeeds(value)};
  }
  return found;
}

Result<std::optional<Fault>> Replay::findFault() {
  func::FuncOp main = getMain(earlier);
  for (int round = 1;; ++round) {
    if (Result<> ran = runRound(); !ran)
      return ran.failure();
    // What follows a false match is wrong for that reason alone.
    SmallVector<Match *> doubted;
    DenseSet<Operation *> spoiled;
    for (Value value : getComputedValues(earlier)) {
      bool isSpoiled = spoiled.contains(value.getDefiningOp());
      if (isSpoiled && !isFed(value))
        spoiled.insert_range(value.getUsers());
      if (isSpoiled || !isFed(value))
        continue;
      Match *match = matchOf.lookup(value);
      Difference difference = compareMatch(*match);
      if (difference.isAllowed())
        continue;
      if (match->isCertain || round == rounds)
        return std::optional(
            locate({value, match->later, std::nullopt, difference}));
      doubted.push_back(match);
      spoiled.insert_range(value.getUsers());
    }
    for (Match *match : doubted)
      match->isFed = false;
    if (doubted.empty())
      break;
  }
  for (auto [i, value] :
       llvm::enumerate(main.front().getTerminator()->getOperands()))
    if (Difference difference = compareAt(i, outputs[i]);
        !difference.isAllowed())
      return std::optional(locate({value, nullptr, i, difference}));
  return std::optional<Fault>();
}

Result<std::optional<Fault>>
verifying::replay(Evaluator &evaluator, Kernels kernels, ModuleOp earlier,
                  const Tensors &inputs, std::vector<Match> matches,
                  const Tensors &outputs, Allowance allowance) {
  return Replay(evaluator, kernels, earlier, inputs, std::move(matches),
                outputs, allowance)
      .findFault();
}
