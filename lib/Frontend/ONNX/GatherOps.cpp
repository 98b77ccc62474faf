// ONNX ops that read or write elements by tensors of indices. Each computes
// offsets for one `nn.gather` or `nn.scatter` on the input's leading axes.

#include "Arguments.h"
#include "Geometry.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// `x` with its first `count` axes joined into one.
static TensorExpr joinLeading(TensorExpr x, size_t count) {
  Shape from = x.shape(), shape{nn::product(ArrayRef(from).take_front(count))};
  llvm::append_range(shape, ArrayRef(from).drop_front(count));
  return x.reshape(shape);
}

/// Reads the attribute `reduction` as "mean", or else as the `combine` of an
/// `nn.scatter`.
static FailureOr<StringRef> readCombiner(Node &node) {
  SmallVector<StringRef> reductions{"none", "add", "mul", "max", "min"};
  if (node.getVersion() >= 29)
    reductions.push_back("mean");
  FailureOr<size_t> choice = getChoice(node, "reduction", reductions);
  if (failed(choice))
    return failure();
  constexpr std::array<StringRef, 6> combiners{"replace", "sum", "product",
                                               "max",     "min", "mean"};
  return combiners[*choice];
}

/// The mean of each of `rows` and the updates that address it. It does not
/// overflow where the sum would, and integers round down.
static TensorExpr scatterMean(TensorExpr rows, TensorExpr offsets,
                              TensorExpr updates) {
  if (!rows || !updates)
    return rows.like(Value());
  Type type = rows.type();
  TensorExpr one = offsets.like(1);
  TensorExpr counts = scatter(one.broadcast(rows.shape()[0]), offsets,
                              one.broadcast(offsets.shape()), "sum")
                          .appendAxes(getRank(rows) - 1);
  Type wide = isa<FloatType>(type) ? rows.getGraph().getBuilder().getF64Type()
              : type.isUnsignedInteger(64) ? type
                                           : offsets.type();
  counts = counts.to(wide);
  // Adds up a function of each value and the count of its row.
  auto sum = [&](function_ref<TensorExpr(TensorExpr, TensorExpr)> term) {
    return scatter(term(rows.to(wide), counts), offsets,
                   term(updates.to(wide), counts.gather(0, offsets)), "sum");
  };
  auto quotient = [](TensorExpr x, TensorExpr count) { return x / count; };
  if (!isa<FloatType>(type)) {
    TensorExpr rest =
        sum([](TensorExpr x, TensorExpr n) { return x.apply("rem", {n}); });
    return sum(quotient) + (rest - floorMod(rest, counts)) / counts;
  }
  TensorExpr mean = sum([](TensorExpr x, TensorExpr) { return x; }) / counts;
  return type.isF64()
             ? (mean.apply("abs") < HUGE_VAL).select(mean, sum(quotient))
             : mean;
}

/// Sets the output to the first input, with a slice of input `updatesIndex` at
/// each of `offsets` into its first `count` axes.
static LogicalResult scatterSlices(Node &node, TensorExpr offsets, size_t count,
                                   size_t updatesIndex) {
  TensorExpr x = readInput(node, 0), updates = readInput(node, updatesIndex);
  Shape shape = x.shape(), expected = offsets.shape();
  llvm::append_range(expected, ArrayRef(shape).drop_front(count));
  FailureOr<StringRef> combiner = readCombiner(node);
  if (!offsets || failed(combiner) ||
      failed(requireShape(updates, expected,
                          "'" + node.getInputName(updatesIndex) + "'")))
    return failure();
  TensorExpr rows = joinLeading(x, count);
  updates = joinLeading(updates, getRank(offsets));
  if (*combiner == "mean") {
    if (x.type().isInteger(1))
      return node.error() << "bools have no mean";
    return node.setOutput(scatterMean(rows, flatten(offsets), updates)
                              .to(x.type())
                              .reshape(shape));
  }
  // On bools, a sum is an `or` and a product an `and`.
  if (x.type().isInteger(1) && *combiner != "replace") {
    Type byte = node.getGraph().getBuilder().getI8Type();
    rows = rows.to(byte);
    updates = updates.to(byte);
    combiner = *combiner == "sum" ? "max" : *combiner;
  }
  return node.setOutput(scatter(rows, flatten(offsets), updates, *combiner)
                            .to(x.type())
                            .reshape(shape));
}

static LogicalResult parseGatherElements(Node &node) {
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  return node.setOutput(
      gatherElements(readInput(node, 0), readInput(node, 1), *axis));
}

static LogicalResult parseScatterElements(Node &node) {
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  Shape shape = getShape(node.getInput(0));
  return scatterSlices(node, locateElements(readInput(node, 1), shape, *axis),
                       shape.size(), 2);
}

namespace {
/// Offsets into the first `count` axes of a tensor.
struct Slices {
  TensorExpr offsets;
  size_t count;
};
} // namespace

/// Reads the second input, whose last axis holds coordinates in the first.
/// They leave out the `batchAxes` that the two inputs share.
static FailureOr<Slices> readCoordinates(Node &node, int64_t batchAxes) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr indices = readInput(node, 1);
  Shape shape = getShape(node.getInput(0)), own = indices.shape();
  if (own.empty() || !own.back().isStatic())
    return node.error() << "the indices need a last axis of fixed extent, but "
                        << "are " << nn::formatShape(own);
  int64_t length = own.pop_back_val().getConstantTerm();
  if (batchAxes < 0 || batchAxes > std::ssize(own))
    return node.error() << "'batch_dims' must be between 0 and " << own.size()
                        << ", but is " << batchAxes;
  size_t count = batchAxes + length;
  if (count > shape.size())
    return node.error() << "the indices address " << count
                        << " axes, but the input has rank " << shape.size();

  shape.truncate(count);
  Shape strides = nn::getStrides(shape);
  TensorExpr offsets = indices.toInt64().like(0).broadcast(own);
  for (auto [axis, extent, stride] : llvm::enumerate(shape, strides)) {
    int64_t column = static_cast<int64_t>(axis) - batchAxes;
    if (column < 0 &&
        failed(requireEqual(graph, own[axis], extent,
                            "on batch axis " + Twine(axis) +
                                ", the indices have the extent {0}, but the "
                                "input has {1}")))
      return failure();
    TensorExpr position =
        column < 0
            ? getPositions(graph, own, axis)
            : normalizeIndices(indices.at(own.size(), column), extent, axis);
    offsets = offsets + position * stride;
    if (!offsets)
      return failure();
  }
  return Slices{offsets, count};
}

static LogicalResult parseGatherND(Node &node) {
  FailureOr<Slices> slices =
      readCoordinates(node, node.getInt("batch_dims", 0));
  if (failed(slices))
    return failure();
  return node.setOutput(joinLeading(readInput(node, 0), slices->count)
                            .gather(0, slices->offsets));
}

static LogicalResult parseScatterND(Node &node) {
  FailureOr<Slices> slices = readCoordinates(node, 0);
  if (failed(slices))
    return failure();
  return scatterSlices(node, slices->offsets, slices->count, 2);
}

static LogicalResult parseTensorScatter(Node &node) {
  GraphBuilder &graph = node.getGraph();
  FailureOr<int64_t> axis = readAxis(node);
  if (failed(axis))
    return failure();
  if (*axis == 0)
    return node.error() << "'axis' may not be the batch axis";
  StringRef mode = node.getString("mode");
  if (mode != "linear" && mode != "circular")
    return node.error() << "'mode' must be linear or circular, but is '" << mode
                        << "'";
  Shape cache = getShape(node.getInput(0)), update = getShape(node.getInput(1));
  if (update.size() != cache.size())
    return node.error() << "the update is " << nn::formatShape(update)
                        << ", but the cache is " << nn::formatShape(cache);
  cache.truncate(*axis + 1);
  Shape written = cache;
  written.back() = update[*axis];
  if (failed(requireAtMost(graph, written.back(), cache.back(),
                           "the update has {0} positions, but the cache has "
                           "only {1}")))
    return failure();

  TensorExpr positions = TensorExpr::iota(graph, written.back());
  if (node.hasInput(2)) {
    TensorExpr starts = readInput(node, 2).toInt64();
    if (failed(requireShape(starts, cache.front(), "the write indices")) ||
        (mode == "linear" &&
         failed(graph.require(starts >= 0, "a write index is negative"))))
      return failure();
    positions = positions + starts.appendAxes(*axis);
  }
  if (mode == "circular")
    positions = floorMod(positions, cache.back());
  return scatterSlices(
      node, locateElements(positions.broadcast(written), cache, *axis),
      cache.size(), 1);
}

static LogicalResult parseReverseSequence(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0), lengths = readInput(node, 1).toInt64();
  int64_t time = node.getInt("time_axis"), batch = node.getInt("batch_axis");
  if ((time != 0 && time != 1) || batch != 1 - time)
    return node.error() << "'time_axis' and 'batch_axis' must be 0 and 1 in "
                        << "some order, but are " << time << " and " << batch;
  Shape shape = x.shape();
  if (shape.size() < 2)
    return node.error() << "the input needs a time and a batch axis, but is "
                        << nn::formatShape(shape);
  shape.truncate(2);
  if (failed(requireShape(lengths, shape[batch], "the sequence lengths")) ||
      failed(graph.require((lengths >= 0) & (lengths <= shape[time]),
                           "a sequence length is out of range")))
    return failure();
  lengths = lengths.appendAxes(time);
  TensorExpr steps = getPositions(graph, shape, time);
  TensorExpr sources = (steps < lengths).select(lengths - 1 - steps, steps);
  return node.setOutput(
      joinLeading(x, 2).gather(0, locateElements(sources, shape, time)));
}

std::vector<OpEntry> onnx_frontend::getGatherOps() {
  constexpr StringLiteral fixedLength = "The last extent of `indices` is fixed";
  return {
      {"GatherElements", 11, parseGatherElements},
      {"GatherND", 11, parseGatherND, fixedLength},
      {"ReverseSequence", 10, parseReverseSequence},
      {"Scatter", 9, parseScatterElements},
      {"ScatterElements", 11, parseScatterElements},
      {"ScatterND", 11, parseScatterND, fixedLength},
      {"TensorScatter", 24, parseTensorScatter},
  };
}
