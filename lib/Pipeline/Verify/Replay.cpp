// Runs the earlier graph on the later one's tensors.
//
// Between two such tensors, rounding can still flip a tie or cancel a sum. To
// find where, the graph also runs with a nudge up, and with one down, of what
// goes into each threshold and comes out of each sum.

#include "Replay.h"

#include "mlir/IR/IRMapping.h"
#include "tenon/Dialect/NN/GraphBuilder.h"
#include "tenon/Dialect/QNN/QNN.h"

#include <cfloat>

using namespace tenon;
using namespace tenon::verifying;

/// Each round but the last may find that some matches were false.
constexpr int rounds = 4;

namespace {
class Replay {
public:
  Replay(const Evaluator &evaluator, const Tensors &inputs,
         const Trace &earlier, const Trace &later, std::vector<Match> matches,
         double tolerance);

  Result<std::optional<Fault>> findFault();

private:
  /// Gives the copy that is fed and nudged, and adds to `feeds`.
  OwningOpRef<ModuleOp> instrument(Tensors &feeds) const;
  /// How far rounding can move the result of a sum, or 0 for another op.
  double getSumError(Operation *op) const;
  double getLargestOf(Value value) const;
  bool isFed(Value value) const;

  Result<> runRound();
  Difference compareValue(const Match &match);
  Difference compareOutput(size_t index);
  Difference compareAt(size_t index, const HostTensor &found);
  llvm::SetVector<Operation *> getOpsSinceFeeds(Value value) const;
  Fault locate(Value wrong, std::optional<size_t> output);

  const Evaluator &evaluator;
  const Tensors &inputs;
  const Trace &earlier, &later;
  std::vector<Match> matches;
  double tolerance;
  func::FuncOp main;
  DenseMap<Value, const HostTensor *> tensors;
  DenseMap<Value, Match *> matchOf;

  std::optional<Program> program;
  Tensors feeds;
  /// The outputs and the values: as they are, then nudged, once that is needed.
  std::vector<Tensors> runs;
  bool isNudged = false;
};
} // namespace

Replay::Replay(const Evaluator &evaluator, const Tensors &inputs,
               const Trace &earlier, const Trace &later,
               std::vector<Match> matches, double tolerance)
    : evaluator(evaluator), inputs(inputs), earlier(earlier), later(later),
      matches(std::move(matches)), tolerance(tolerance),
      main(getMain(earlier.module)) {
  for (auto [input, tensor] : llvm::zip(main.getArguments(), inputs))
    tensors[input] = &tensor;
  for (auto [value, tensor] : llvm::zip(earlier.values, earlier.tensors))
    tensors[value] = &tensor;
  for (Match &match : this->matches)
    matchOf[earlier.values[match.earlier]] = &match;
}

bool Replay::isFed(Value value) const {
  const Match *match = matchOf.lookup(value);
  return match && match->isFed;
}

double Replay::getLargestOf(Value value) const {
  if (const HostTensor *tensor = tensors.lookup(value))
    return getLargest(getReader(value.getContext(), *tensor));
  ArrayRef<char> bytes = nn::getBytes(nn::getConstant(value));
  return getLargest(
      {getElementTypeOrSelf(value), {bytes.data(), bytes.size()}});
}

double Replay::getSumError(Operation *op) const {
  auto getShape = [&](Value value) {
    const HostTensor *tensor = tensors.lookup(value);
    return tensor ? ArrayRef(tensor->shape)
                  : cast<ShapedType>(value.getType()).getShape();
  };
  int64_t terms = 0;
  auto reduce = dyn_cast<nn::ReduceOp>(op);
  if (isa<nn::MatMulOp>(op))
    terms = getShape(op->getOperand(0)).back();
  else if (isa<nn::ConvOp>(op))
    terms =
        ShapedType::getNumElements(getShape(op->getOperand(1)).drop_front());
  else if (reduce && (reduce.getKind() == "sum" || reduce.getKind() == "mean"))
    terms = 1;
  if (terms == 0 || !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
    return 0;
  if (reduce && reduce.getKind() == "sum")
    for (int64_t axis : reduce.getAxes())
      terms *= getShape(reduce.getInput())[axis];
  // N roundings of sums of N terms, all of any sign, grow as N and not as N^2.
  return FLT_EPSILON * static_cast<double>(terms) *
         getLargestOf(op->getOperand(0)) *
         (reduce ? 1 : getLargestOf(op->getOperand(1)));
}

/// Whether the least change of a float operand can make the result jump.
static bool isThreshold(Operation *op) {
  if (auto cast = dyn_cast<nn::CastOp>(op))
    return cast.getTo().isInteger() ||
           cast.getTo().getIntOrFloatBitWidth() < 32;
  return isa<nn::CeilOp, nn::EqualOp, nn::FloorOp, nn::LessEqualOp, nn::LessOp,
             nn::RemOp, nn::RoundOp, qnn::QuantizeOp>(op);
}

OwningOpRef<ModuleOp> Replay::instrument(Tensors &feeds) const {
  IRMapping mapping;
  OwningOpRef<ModuleOp> copy = cast<ModuleOp>(earlier.module->clone(mapping));
  func::FuncOp graph = getMain(*copy);
  OpBuilder builder(graph.getContext());
  Value sign = addInput(graph, RankedTensorType::get({}, builder.getF64Type()),
                        graph.getLoc());
  feeds.push_back({.dtype = TENON_FLOAT64, .data = std::vector<char>(8)});
  auto nudge = [&](Value value, double amount) {
    nn::GraphBuilder ops(builder, value.getLoc());
    Value step =
        ops.create("mul", {sign, ops.scalar(amount, builder.getF64Type())});
    return ops.create("add",
                      {value, ops.cast(step, getElementTypeOrSelf(value))});
  };

  Operation *exit = graph.front().getTerminator();
  SmallVector<Value> computed;
  for (Value value : earlier.values) {
    Operation *op = value.getDefiningOp(), *twin = mapping.lookup(op);
    builder.setInsertionPoint(twin);
    const auto inexact =
        llvm::find_if(op->getOpOperands(), [&](OpOperand &use) {
          return use.get().getDefiningOp() && tensors.contains(use.get()) &&
                 !isFed(use.get()) &&
                 getRoundingShare(getElementTypeOrSelf(use.get())) > 0;
        });
    if (isThreshold(op) && inexact != op->getOpOperands().end()) {
      OpOperand &use = twin->getOpOperand(inexact->getOperandNumber());
      use.set(
          nudge(use.get(), getRoundingShare(getElementTypeOrSelf(use.get())) *
                               getLargestOf(inexact->get())));
    }

    Value result = mapping.lookup(value);
    builder.setInsertionPointAfter(twin);
    if (double error = getSumError(op); error > 0 && std::isfinite(error)) {
      Value nudged = nudge(result, error);
      result.replaceAllUsesExcept(nudged, nudged.getDefiningOp());
      result = nudged;
    }
    computed.push_back(result);
    if (isFed(value))
      result.replaceAllUsesExcept(
          feed(result, feeds.emplace_back(
                           getLater(*matchOf.lookup(value), earlier, later))),
          exit);
  }
  addOutputs(graph, computed);
  return copy;
}

Result<> Replay::runRound() {
  feeds = inputs;
  Result<Program> compiled = evaluator.compile(*instrument(feeds));
  Result<Tensors> results =
      compiled ? run(*compiled, feeds) : compiled.failure();
  if (!results)
    return results.failure();
  program.reset();
  program.emplace(std::move(*compiled));
  runs.clear();
  runs.push_back(std::move(*results));
  isNudged = false;
  return {};
}

Difference Replay::compareAt(size_t index, const HostTensor &found) {
  SmallVector<const HostTensor *> nudged;
  for (const Tensors &results : llvm::drop_begin(runs))
    nudged.push_back(&results[index]);
  Difference difference =
      compare(main.getContext(), found, runs.front()[index], tolerance, nudged);
  if (!difference || std::exchange(isNudged, true))
    return difference;
  for (double sign : {1, -1}) {
    std::memcpy(feeds[inputs.size()].data.data(), &sign, sizeof(sign));
    if (Result<Tensors> results = run(*program, feeds))
      runs.push_back(std::move(*results));
  }
  return compareAt(index, found);
}

Difference Replay::compareValue(const Match &match) {
  return compareAt(earlier.outputs.size() + match.earlier,
                   getLater(match, earlier, later));
}

Difference Replay::compareOutput(size_t index) {
  return compareAt(index, later.outputs[index]);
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

/// A tensor that is far off is not fed, so the fault may lie before `wrong`.
Fault Replay::locate(Value wrong, std::optional<size_t> output) {
  llvm::SetVector<Operation *> ops = getOpsSinceFeeds(wrong);
  for (const Match &match : matches) {
    Value value = earlier.values[match.earlier];
    // What stays within a source node need not survive a pass.
    bool isNamed = llvm::any_of(value.getUsers(), [&](Operation *user) {
      return user->getLoc() != value.getLoc();
    });
    if (value == wrong ? !output
                       : isNamed && ops.contains(value.getDefiningOp()))
      if (Difference difference = compareValue(match))
        return {value, later.values[match.later], std::nullopt, difference,
                getOpsSinceFeeds(value)};
  }
  return {wrong,
          getMain(later.module).front().getTerminator()->getOperand(*output),
          output, compareOutput(*output), ops};
}

Result<std::optional<Fault>> Replay::findFault() {
  for (int round = 1;; ++round) {
    if (Result<> ran = runRound(); !ran)
      return ran.failure();
    // What follows a false match is wrong for that reason alone.
    SmallVector<Match *> doubted;
    DenseSet<Operation *> spoiled;
    for (Value value : earlier.values) {
      Operation *op = value.getDefiningOp();
      if (spoiled.contains(op)) {
        if (!isFed(value))
          spoiled.insert_range(value.getUsers());
      } else if (Match *match = matchOf.lookup(value);
                 isFed(value) && compareValue(*match)) {
        if (match->isCertain || round == rounds)
          return std::optional(locate(value, std::nullopt));
        doubted.push_back(match);
        spoiled.insert_range(value.getUsers());
      }
    }
    for (Match *match : doubted)
      match->isFed = false;
    if (doubted.empty())
      break;
  }
  for (auto [i, value] :
       llvm::enumerate(main.front().getTerminator()->getOperands()))
    if (compareOutput(i))
      return std::optional(locate(value, i));
  return std::optional<Fault>();
}

Result<std::optional<Fault>>
verifying::replay(const Evaluator &evaluator, const Tensors &inputs,
                  const Trace &earlier, const Trace &later,
                  std::vector<Match> matches, double tolerance) {
  return Replay(evaluator, inputs, earlier, later, std::move(matches),
                tolerance)
      .findFault();
}
