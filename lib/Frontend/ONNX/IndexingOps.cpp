// ONNX ops that take tensors apart and put them together.

#include "Arguments.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

namespace {
/// The arguments of an `nn.slice`, which start out as the whole input.
struct Slice {
  explicit Slice(Value input)
      : input(input), sizes(getShape(input)), starts(sizes.size(), Extent(0)),
        steps(sizes.size(), 1) {}

  Value build(GraphBuilder &graph) const {
    return graph.create("slice", {input},
                        {graph.extentsAttr("starts", starts),
                         graph.extentsAttr("sizes", sizes),
                         graph.intsAttr("steps", steps)});
  }

  Value input;
  Shape sizes, starts;
  SmallVector<int64_t> steps;
};
} // namespace

/// Counts a negative `index` from the end, and clamps it to [low, high].
static Extent clampIndex(const Extent &index, const Extent &extent,
                         const Extent &low, const Extent &high) {
  // The specification advises INT_MAX and INT_MIN for the ends of an axis whose
  // extent is not known.
  int64_t far = extent.isStatic() ? hugeOffset : INT32_MAX;
  if (std::optional<int64_t> value = index.getStatic()) {
    if (*value >= far)
      return high;
    if (*value <= -far)
      return Extent::min(low, high);
  }
  Extent isNegative = Extent::min(Extent::max(0 - index, 0), 1);
  return Extent::min(Extent::max(index + isNegative * extent, low), high);
}

/// Takes each axis with a gather, whose indices a run computes.
static LogicalResult sliceAtRunTime(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0);
  int64_t rank = getRank(x);
  TensorExpr starts(graph, ListArgument(node, "starts", 1).getAnyList());
  if (!starts)
    return failure();
  Extent count = starts.shape().front();
  auto read = [&](StringRef name, size_t index, TensorExpr fallback) {
    if (!node.hasInput(index))
      return fallback;
    TensorExpr list(graph, ListArgument(node, name, index).getAnyList());
    bool fits = succeeded(requireShape(list, count, "'" + name + "'"));
    return fits ? list : TensorExpr(graph, Value());
  };
  TensorExpr ends = read("ends", 2, starts);
  TensorExpr steps = read("steps", 4, starts.like(1).broadcast(count));
  FailureOr<RunTimeAxes> axes =
      RunTimeAxes::get(read("axes", 3, TensorExpr::iota(graph, count)), rank);
  if (failed(axes) ||
      failed(graph.require(~steps.equals(0), "a step may not be 0")))
    return failure();

  TensorExpr extents(graph, graph.extents(x.shape()));
  steps = axes->spread(steps, 1).clamp(Extent(-hugeOffset), Extent(hugeOffset));
  TensorExpr backward = (steps < 0).toInt64();
  auto clamp = [&](TensorExpr index, const TensorExpr::Operand &low) {
    return (index < 0)
        .select(index + extents, index)
        .clamp(low, extents - backward);
  };
  TensorExpr first = clamp(axes->spread(starts, 0), 0);
  TensorExpr last = clamp(axes->spread(ends, hugeOffset), -backward);
  TensorExpr span = ((last - first) * (1 - backward * 2)).max(0);
  TensorExpr stride = steps.apply("abs").max(1);
  FailureOr<Shape> sizes = graph.toExtents((span + stride - 1) / stride);
  if (failed(sizes))
    return failure();

  // An axis that no run can list keeps its extent.
  FailureOr<SmallVector<int64_t>> touched = llvm::to_vector(llvm::seq(rank));
  ListArgument listed(node, "axes", 3);
  if (listed.isGiven() && listed.isConstant())
    touched = listed.getAxes(rank);
  else if (!listed.isGiven() && count.isStatic() && count.isAtMost(rank))
    touched->truncate(count.getConstantTerm());
  if (failed(touched))
    return failure();
  for (int64_t axis : *touched) {
    TensorExpr offsets =
        TensorExpr::iota(graph, (*sizes)[axis]) * steps.at(0, axis);
    x = x.gather(axis, offsets + first.at(0, axis));
  }
  return node.setOutput(x);
}

static bool hasDynamicLength(Node &node, size_t index) {
  return node.hasInput(index) && !nn::getStatic(getShape(node.getInput(index)));
}

static LogicalResult parseSlice(Node &node) {
  Slice slice(node.getInput(0));
  int64_t rank = getRank(slice.input);
  ListArgument axesArgument(node, "axes", 3), stepsArgument(node, "steps", 4);
  if (!axesArgument.isConstant() || !stepsArgument.isConstant() ||
      hasDynamicLength(node, 1) || hasDynamicLength(node, 2))
    return sliceAtRunTime(node);
  FailureOr<SmallVector<int64_t>> axes = axesArgument.getAxes(rank);
  if (failed(axes))
    return failure();
  FailureOr<SmallVector<int64_t>> steps = stepsArgument.getConstants();
  FailureOr<Shape> starts = ListArgument(node, "starts", 1).getOffsets();
  FailureOr<Shape> ends = ListArgument(node, "ends", 2).getOffsets();
  if (failed(steps) || failed(starts) || failed(ends))
    return failure();

  int64_t count = std::ssize(*starts);
  if (count > rank)
    return node.error() << "'starts' has " << count
                        << " values, but the input has rank " << rank;
  if (!axesArgument.isGiven())
    axes = llvm::to_vector(llvm::seq(count));
  if (!stepsArgument.isGiven())
    steps->assign(count, 1);
  if (!llvm::all_equal(
          {starts->size(), ends->size(), axes->size(), steps->size()}))
    return node.error() << "'starts', 'ends', 'axes' and 'steps' must have one "
                           "length, but have "
                        << count << ", " << ends->size() << ", " << axes->size()
                        << " and " << steps->size();

  for (auto [axis, start, end, given] :
       llvm::zip_equal(*axes, *starts, *ends, *steps)) {
    int64_t step = std::clamp(given, -hugeOffset, hugeOffset);
    if (step == 0)
      return node.error() << "a step may not be 0";
    Extent extent = slice.sizes[axis];
    Extent high = step > 0 ? extent : extent - 1;
    Extent first = clampIndex(start, extent, 0, high);
    Extent last = clampIndex(end, extent, step > 0 ? 0 : -1, high);
    Extent span = Extent::max(step > 0 ? last - first : first - last, 0);
    slice.starts[axis] = first;
    slice.sizes[axis] = Extent::ceilDiv(span, std::abs(step)).compact();
    slice.steps[axis] = step;
  }
  return node.setOutput(slice.build(node.getGraph()));
}

static FailureOr<Shape> getSplitSizes(Node &node, const Extent &extent) {
  auto count = static_cast<int64_t>(node.getNumOutputs());
  ListArgument argument(node, "split", 1);
  bool hasCount = node.hasAttribute("num_outputs");
  if (argument.isGiven() && hasCount)
    return node.error() << "only one of 'split' and 'num_outputs' may be given";
  if (int64_t stated = node.getInt("num_outputs", count); stated != count)
    return node.error() << "'num_outputs' is " << stated
                        << ", but the node has " << count;
  if (argument.isGiven())
    return argument.getSizes();
  if (node.getVersion() < 18)
    return Shape(count, Extent::floorDiv(extent, count));
  Shape sizes(count, Extent::ceilDiv(extent, count));
  sizes.back() = Extent::max(extent - (count - 1) * sizes.back(), 0);
  return sizes;
}

static LogicalResult parseSplit(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value input = node.getInput(0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), getRank(input));
  if (failed(axis))
    return failure();
  Shape shape = getShape(input);
  Extent extent = shape[*axis];
  FailureOr<Shape> sizes = getSplitSizes(node, extent);
  if (failed(sizes))
    return failure();
  if (sizes->size() != node.getNumOutputs())
    return node.error() << "'split' has " << sizes->size()
                        << " values, but the node has " << node.getNumOutputs()
                        << " outputs";

  Extent total = std::accumulate(sizes->begin(), sizes->end(), Extent(0));
  if (!total.isValid() || (total != extent && (total - extent).isStatic()))
    return node.error() << "axis " << *axis << " has the extent "
                        << extent.str() << ", which the " << sizes->size()
                        << " parts do not add up to";
  Slice slice(input);
  if (total != extent) {
    // The reshape makes a run check that the parts cover the axis.
    shape[*axis] = total;
    slice.input = graph.reshape(input, shape);
  }
  for (auto [index, size] : llvm::enumerate(*sizes)) {
    slice.sizes[*axis] = size;
    if (node.isOutputUsed(index) &&
        failed(node.setOutput(index, slice.build(graph))))
      return failure();
    slice.starts[*axis] = slice.starts[*axis] + size;
  }
  return success();
}

/// The amounts before each axis of the input, and then those after each.
static FailureOr<Shape> readPads(Node &node, int64_t rank) {
  GraphBuilder &graph = node.getGraph();
  ListArgument axesArgument(node, "axes", 3), padsArgument(node, "pads", 1);
  if (!axesArgument.isConstant()) {
    TensorExpr listed(graph, axesArgument.getAnyList());
    FailureOr<RunTimeAxes> axes = RunTimeAxes::get(listed, rank);
    if (failed(axes))
      return failure();
    Extent count = listed.shape().front();
    TensorExpr amounts(graph, padsArgument.getAnyList());
    if (failed(requireShape(amounts, 2 * count, "'pads'")))
      return failure();
    TensorExpr before = axes->spread(amounts.slice(0, 0, count), 0);
    return toOffsets(
        before.concat(0, {axes->spread(amounts.slice(0, count, count), 0)}));
  }

  FailureOr<SmallVector<int64_t>> axes = axesArgument.getAxes(rank);
  if (failed(axes))
    return failure();
  if (!axesArgument.isGiven())
    axes = llvm::to_vector(llvm::seq(rank));
  FailureOr<Shape> amounts =
      hasDynamicLength(node, 1)
          ? toOffsets({graph, graph.reshape(padsArgument.getAnyList(),
                                            {2 * std::ssize(*axes)})})
          : padsArgument.getOffsets();
  if (failed(amounts))
    return failure();
  if (amounts->size() != 2 * axes->size())
    return node.error() << "'pads' must have " << 2 * axes->size()
                        << " values, but has " << amounts->size();
  Shape pads(2 * rank, Extent(0));
  for (auto [index, axis] : llvm::enumerate(*axes)) {
    pads[axis] = (*amounts)[index];
    pads[rank + axis] = (*amounts)[axes->size() + index];
  }
  return pads;
}

static LogicalResult parsePad(Node &node) {
  GraphBuilder &graph = node.getGraph();
  StringRef mode = node.getString("mode");
  if (!llvm::is_contained({"constant", "edge", "reflect", "wrap"}, mode))
    return node.error() << "'mode' must be constant, edge, reflect or wrap, "
                        << "but is '" << mode << "'";
  TensorExpr x = readInput(node, 0);
  int64_t rank = getRank(x);
  FailureOr<Shape> pads = readPads(node, rank);
  if (failed(pads))
    return failure();
  if (mode == "constant") {
    Value fill = node.hasInput(2) ? getScalarInput(node, 2)
                                  : x.like(node.getFloat("value", 0));
    return node.setOutput(
        graph.create("pad", {x, fill}, {graph.extentsAttr("pads", *pads)}));
  }
  // The other modes have no use for a value.
  node.ignoreAttribute("value");
  (void)node.getOptionalInput(2);
  // What a negative amount removes is not among the elements to pad with.
  Shape cuts;
  for (Extent &pad : *pads) {
    cuts.push_back(Extent::min(pad, 0));
    pad = Extent::max(pad, 0);
  }
  x = x.apply("pad", {0}, graph.extentsAttr("pads", cuts));
  return node.setOutput(nn::extend(x, *pads, mode));
}

/// An op that nn has too, with the same inputs and one axis of the first.
static auto alongAxis(StringRef op, int64_t defaultAxis) {
  return [=](Node &node) {
    SmallVector<Value> inputs = node.getInputs();
    if (inputs.empty())
      return failure();
    FailureOr<int64_t> axis = normalizeAxis(
        node, node.getInt("axis", defaultAxis), getRank(inputs.front()));
    if (failed(axis))
      return failure();
    GraphBuilder &graph = node.getGraph();
    return node.setOutput(
        graph.create(op, inputs, {graph.intAttr("axis", *axis)}));
  };
}

std::vector<OpEntry> onnx_frontend::getIndexingOps() {
  return {
      {"Concat", 1, alongAxis("concat", 1)},
      {"DynamicSlice", 1, parseSlice},
      {"Gather", 1, alongAxis("gather", 0)},
      {"Pad", 2, parsePad},
      {"Slice", 1, parseSlice},
      {"Split", 2, parseSplit},
  };
}
