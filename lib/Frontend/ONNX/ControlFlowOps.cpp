// If, Loop and Scan.

#include "TextLoops.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::LoopStep;
using nn::TensorExpr;

using Values = SmallVector<Value>;

/// The outputs from `first` on that something reads. The others are left out of
/// the op, where they might not agree in their shapes.
static SmallVector<size_t> getUsedOutputs(Node &node, size_t first = 0) {
  SmallVector<size_t> used;
  for (size_t index = first; index < node.getNumOutputs(); ++index)
    if (node.isOutputUsed(index))
      used.push_back(index);
  return used;
}

static Values pick(ArrayRef<Value> values, ArrayRef<size_t> positions) {
  return llvm::map_to_vector(positions, [&](size_t i) { return values[i]; });
}

static LogicalResult setPickedOutputs(Node &node, ArrayRef<size_t> positions,
                                      const FailureOr<Values> &values) {
  if (failed(values))
    return failure();
  for (auto [position, value] : llvm::zip_equal(positions, *values))
    if (failed(node.setOutput(position, value)))
      return failure();
  return success();
}

static LogicalResult parseIf(Node &node) {
  size_t count = node.getNumOutputs();
  const Node::Subgraph *onTrue = getSubgraph(node, "then_branch", count);
  const Node::Subgraph *onFalse = getSubgraph(node, "else_branch", count);
  Value condition = getScalarInput(node, 0);
  if (!onTrue || !onFalse || !condition)
    return failure();
  if (!getElementTypeOrSelf(condition).isInteger(1))
    return node.error() << "the condition must be a bool, but is "
                        << nn::describeType(condition.getType());

  // Exporters branch on ranks and extents, and the other branch is then often
  // not valid for the shapes at hand.
  GraphBuilder &graph = node.getGraph();
  if (std::optional<Extent> known = getKnownScalar(condition);
      known && known->isStatic())
    return node.setOutputs((*known == 0 ? onFalse : onTrue)->build(graph, {}));

  SmallVector<size_t> used = getUsedOutputs(node);
  auto branch = [&](const Node::Subgraph *body) {
    return [&, body](GraphBuilder &within) -> FailureOr<Values> {
      FailureOr<Values> values = body->build(within, {});
      return failed(values) ? values : pick(*values, used);
    };
  };
  return setPickedOutputs(
      node, used,
      buildBundleIf(graph, condition, branch(onTrue), branch(onFalse)));
}

/// Whether a loop's body failed since it reads a sequence that is still empty.
/// An outer loop may fill that before this one first runs.
static bool readsEmptySequence(const Attempt &attempt) {
  return attempt.rejectsOperands() &&
         attempt.getError()->getCause() == emptySequenceMessage;
}

static LogicalResult requireNoIteration(GraphBuilder &graph, Value tripCount,
                                        Value condition,
                                        const Attempt &attempt) {
  TensorExpr starts(graph, condition);
  if (tripCount) {
    TensorExpr isPositive = TensorExpr(graph, tripCount) > 0;
    starts = condition ? starts & isPositive : isPositive;
  }
  attempt.warn();
  return success(starts && succeeded(requireOrFail(graph.getBuilder(),
                                                   {starts, false}, attempt)));
}

static LogicalResult parseLoop(Node &node) {
  Values initial;
  for (size_t index = 2; index < node.getNumInputs(); ++index)
    if (!initial.emplace_back(node.getInput(index)))
      return failure();
  size_t numCarried = initial.size();
  const Node::Subgraph *body =
      getSubgraph(node, "body", 1 + std::max(numCarried, node.getNumOutputs()));
  Value limits[] = {node.getOptionalInput(0), node.getOptionalInput(1)};
  if (!body || failed(requireTensors(node, limits, "a loop's limit")))
    return failure();
  Value tripCount = limits[0] ? getScalarInput(node, 0) : Value();
  Value condition = limits[1] ? getScalarInput(node, 1) : Value();
  if ((limits[0] && !tripCount) || (limits[1] && !condition))
    return failure();

  SmallVector<size_t> stacked = getUsedOutputs(node, numCarried);
  auto step = [&](GraphBuilder &graph, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<LoopStep> {
    // The body runs only while the condition holds.
    Values inputs{iteration, graph.scalar(1, graph.getBuilder().getI1Type())};
    // Many models declare these two as lists of one.
    for (auto [input, rank] : llvm::zip(inputs, body->inputRanks))
      input = graph.reshape(input, Shape(rank.value_or(0), Extent(1)));
    llvm::append_range(inputs, carried);
    FailureOr<Values> outputs = body->build(graph, inputs);
    if (failed(outputs))
      return failure();
    ArrayRef<Value> results = ArrayRef(*outputs).drop_front();
    // With a trip count alone, the specification ignores the body's condition.
    LoopStep next{condition || !tripCount ? outputs->front() : Value(),
                  Values(results.take_front(numCarried)),
                  pick(results, stacked)};
    if (failed(requireTensors(node, next.condition, "the condition")) ||
        failed(requireTensorsOrText(node, next.stacked, "a scan output")))
      return failure();
    return next;
  };
  auto positions = llvm::to_vector(llvm::seq(numCarried));
  positions.append(stacked);
  GraphBuilder &graph = node.getGraph();
  FailureOr<Values> results;
  Attempt attempt = Attempt::run(graph.getLoc().getContext(), [&] {
    results = buildTextLoop(graph, tripCount, condition, initial, step);
    return LogicalResult(results);
  });
  if (readsEmptySequence(attempt) && stacked.empty() &&
      !surelyStartsLoop(tripCount, condition))
    return failed(requireNoIteration(graph, tripCount, condition, attempt))
               ? failure()
               : node.setOutputs(initial);
  return failed(attempt.commit()) ? failure()
                                  : setPickedOutputs(node, positions, results);
}

//===----------------------------------------------------------------------===//
// Scan
//===----------------------------------------------------------------------===//

namespace {
/// What both forms of Scan have in common.
struct Scan {
  /// Reads the node, whose states start at input `first`.
  LogicalResult read(Node &node, size_t first);
  /// A list with an entry for each of `count` inputs or outputs.
  static FailureOr<SmallVector<int64_t>> getList(Node &node, StringRef name,
                                                 size_t count);
  /// Runs the body on the first `length` slices of each of `inputs`, and gives
  /// the last states and then the outputs, stacked in the order of their steps.
  FailureOr<Values> build(Node &node, ArrayRef<Value> states,
                          ArrayRef<Value> inputs, const Extent &length) const;

  const Node::Subgraph *body = nullptr;
  Values initial, scanned;
  SmallVector<int64_t> axes, isReversed;
};
} // namespace

FailureOr<SmallVector<int64_t>> Scan::getList(Node &node, StringRef name,
                                              size_t count) {
  SmallVector<int64_t> list = node.getInts(name, SmallVector<int64_t>(count));
  if (list.size() != count)
    return node.error() << "'" << name << "' must have " << count
                        << " entries, but has " << list.size();
  if (name.ends_with("directions") &&
      llvm::any_of(list, [](int64_t entry) { return entry < 0 || entry > 1; }))
    return node.error() << "each of '" << name << "' must be 0 or 1";
  return list;
}

LogicalResult Scan::read(Node &node, size_t first) {
  for (size_t index = first; index < node.getNumInputs(); ++index)
    if (!initial.emplace_back(node.getInput(index)))
      return failure();
  if (failed(requireTensorsOrText(node, initial, "an input")))
    return failure();
  int64_t count = node.getInt("num_scan_inputs");
  if (count < 1 || count > std::ssize(initial))
    return node.error() << "'num_scan_inputs' must be from 1 to "
                        << initial.size() << ", but is " << count;
  scanned.assign(initial.end() - count, initial.end());
  initial.pop_back_n(count);
  body =
      getSubgraph(node, "body", std::max(initial.size(), node.getNumOutputs()));
  FailureOr<SmallVector<int64_t>> directions =
      getList(node, first ? "directions" : "scan_input_directions", count);
  FailureOr<SmallVector<int64_t>> given =
      getList(node, "scan_input_axes", count);
  if (!body || failed(directions) || failed(given))
    return failure();
  isReversed = *directions;
  for (auto [input, stated] : llvm::zip_equal(scanned, *given)) {
    FailureOr<int64_t> axis =
        normalizeAxis(node, stated, std::ssize(getShapeOfAny(input)));
    if (failed(axis))
      return failure();
    axes.push_back(*axis);
  }
  return success();
}

FailureOr<Values> Scan::build(Node &node, ArrayRef<Value> states,
                              ArrayRef<Value> inputs,
                              const Extent &length) const {
  auto step = [&](GraphBuilder &graph, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<LoopStep> {
    TensorExpr forward(graph, iteration);
    Values arguments(carried);
    for (auto [input, axis, backward] : llvm::zip(inputs, axes, isReversed))
      arguments.push_back(
          moveElements(graph, input, [&](TensorExpr all, int64_t) {
            return all.gather(axis, backward ? Extent(length - 1) - forward
                                             : forward);
          }));
    FailureOr<Values> outputs = body->build(graph, arguments);
    if (failed(outputs) ||
        failed(requireTensorsOrText(node, *outputs, "an output of the body")))
      return failure();
    ArrayRef<Value> results = *outputs;
    return LoopStep{{},
                    Values(results.take_front(states.size())),
                    Values(results.drop_front(states.size()))};
  };
  GraphBuilder &graph = node.getGraph();
  return buildTextLoop(graph, graph.extents(length), {}, states, step);
}

static LogicalResult parseScan(Node &node) {
  Scan scan;
  if (failed(scan.read(node, 0)))
    return failure();
  Extent length = getShapeOfAny(scan.scanned[0])[scan.axes[0]];
  for (auto [input, axis] : llvm::zip_equal(scan.scanned, scan.axes))
    if (failed(requireSameExtents(node, getShapeOfAny(input)[axis], length,
                                  "the scan inputs must have one length")))
      return failure();
  size_t numStates = scan.initial.size();
  size_t count = scan.body->numOutputs - numStates;
  auto axes = Scan::getList(node, "scan_output_axes", count);
  auto directions = Scan::getList(node, "scan_output_directions", count);
  if (failed(axes) || failed(directions))
    return failure();
  FailureOr<Values> results =
      scan.build(node, scan.initial, scan.scanned, length);
  if (failed(results))
    return failure();

  for (auto [result, stated, backward] :
       llvm::zip(llvm::drop_begin(*results, numStates), *axes, *directions)) {
    result = moveElements(
        node.getGraph(), result, [&](TensorExpr stack, int64_t rank) -> Value {
          FailureOr<int64_t> axis = normalizeAxis(node, stated, rank);
          if (failed(axis))
            return {};
          auto order = llvm::to_vector(llvm::seq<int64_t>(1, getRank(stack)));
          order.insert(order.begin() + *axis, 0);
          return (backward ? stack.slice(0, length - 1, length, -1) : stack)
              .transpose(order);
        });
  }
  return node.setOutputs(results);
}

/// In opset 8 every tensor has a batch axis, and each entry its own length.
static LogicalResult parseBatchedScan(Node &node) {
  Scan scan;
  if (failed(scan.read(node, 1)))
    return failure();
  Shape leading = getShape(scan.scanned[0]);
  if (leading.size() < 2)
    return node.error() << "a scan input needs a batch and a sequence axis";
  leading.truncate(2);
  auto startAlike = [&](ArrayRef<Value> values, size_t count) {
    return llvm::all_of(values, [&](Value value) {
      return succeeded(requireSameExtents(
          node, ArrayRef<Extent>(getShape(value)).take_front(count),
          ArrayRef<Extent>(leading).take_front(count),
          "the inputs must agree in their batch and length"));
    });
  };
  GraphBuilder &graph = node.getGraph();
  TensorExpr lengths(graph, node.getOptionalInput(0));
  if (!startAlike(scan.initial, 1) || !startAlike(scan.scanned, 2))
    return failure();
  if (lengths &&
      (failed(requireSameExtents(node, lengths.shape(), leading[0],
                                 "there must be a length for each entry")) ||
       failed(graph.require((lengths >= 0) & (lengths <= leading[1]),
                            "a sequence length is out of range"))))
    return failure();

  auto entry = [&](GraphBuilder &within, Value index,
                   ArrayRef<Value>) -> FailureOr<LoopStep> {
    auto take = [&](Value all) -> Value {
      return TensorExpr(within, all).gather(0, index);
    };
    FailureOr<Shape> length =
        lengths ? within.toExtents(take(lengths)) : Shape{leading[1]};
    if (failed(length))
      return failure();
    FailureOr<Values> results =
        scan.build(node, llvm::map_to_vector(scan.initial, take),
                   llvm::map_to_vector(scan.scanned, take), length->front());
    if (failed(results))
      return failure();
    for (Value &stack : llvm::drop_begin(*results, scan.initial.size()))
      stack = moveElements(within, stack, [&](TensorExpr all, int64_t) {
        return all.pad(0, 0, leading[1] - length->front());
      });
    return LoopStep{.stacked = *results};
  };
  return node.setOutputs(
      buildTextLoop(graph, graph.extents(leading[0]), {}, {}, entry));
}

std::vector<OpEntry> onnx_frontend::getControlFlowOps() {
  return {
      {"If", 1, parseIf},
      {"Loop", 1, parseLoop, "A carried tensor takes at most 9 ranks"},
      {"Scan", 8, parseBatchedScan},
      {"Scan", 9, parseScan},
  };
}
