// ONNX ops that make tensors, and those that read or change their shapes.

#include "Arguments.h"
#include "Branch.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

template <typename Element>
static Value makeList(GraphBuilder &graph, ArrayRef<Element> values,
                      Type element) {
  ArrayRef<char> bytes(reinterpret_cast<const char *>(values.data()),
                       values.size() * sizeof(Element));
  return graph.constant(nn::makeElements(
      RankedTensorType::get({std::ssize(values)}, element), bytes));
}

static LogicalResult parseConstant(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Type f32 = graph.getBuilder().getF32Type();
  Type i64 = graph.getBuilder().getI64Type();
  DictionaryAttr attributes = node.getAttributes();
  if (attributes.size() != 1)
    return node.error() << "it must have one value, but has "
                        << attributes.size();
  StringRef name = attributes.begin()->getName();
  if (name == "value")
    return node.setOutput(graph.constant(node.getTensor(name)));
  if (name == "value_float")
    return node.setOutput(graph.scalar(node.getFloat(name), f32));
  if (name == "value_floats")
    return node.setOutput(makeList<float>(
        graph, llvm::to_vector_of<float>(node.getFloats(name)), f32));
  if (name == "value_int")
    return node.setOutput(
        graph.reshape(makeList<int64_t>(graph, node.getInt(name), i64), {}));
  if (name == "value_ints")
    return node.setOutput(makeList<int64_t>(graph, node.getInts(name), i64));
  return node.error() << "the type string is not supported";
}

static LogicalResult broadcastTo(Node &node, Value input, size_t shapeIndex) {
  FailureOr<Shape> shape = ListArgument(node, "shape", shapeIndex).getSizes();
  if (failed(shape))
    return failure();
  GraphBuilder &graph = node.getGraph();
  return node.setOutput(
      graph.create("broadcast", {input}, {graph.extentsAttr("shape", *shape)}));
}

static LogicalResult parseConstantOfShape(Node &node) {
  GraphBuilder &graph = node.getGraph();
  if (!node.hasAttribute("value"))
    return broadcastTo(node, graph.scalar(0, graph.getBuilder().getF32Type()),
                       0);
  ElementsAttr value = node.getTensor("value");
  if (!value)
    return failure();
  if (value.getNumElements() != 1)
    return node.error() << "'value' must have one element, but has "
                        << value.getNumElements();
  return broadcastTo(node, graph.reshape(graph.constant(value), {}), 0);
}

static LogicalResult parseExpand(Node &node) {
  return broadcastTo(node, node.getInput(0), 1);
}

static FailureOr<Extent> toExtent(GraphBuilder &graph, Value scalar) {
  FailureOr<Shape> extents = graph.toExtents(graph.reshape(scalar, {1}));
  if (failed(extents))
    return failure();
  return extents->front();
}

static FailureOr<Extent> countIntegerRange(Node &node, Value start, Value limit,
                                           Value delta) {
  std::optional<Extent> first = getKnownScalar(start);
  std::optional<Extent> end = getKnownScalar(limit);
  std::optional<Extent> step = getKnownScalar(delta);
  if (step == Extent(0))
    return node.error() << "'delta' may not be 0";
  if (first && end && step && step->isStatic())
    return Extent::max(0, step->isAtMost(0)
                              ? Extent::ceilDiv(*first - *end, 0 - *step)
                              : Extent::ceilDiv(*end - *first, *step));

  // The span of two int64s may fit only a uint64. A count that does so too
  // becomes negative, which fails the run.
  GraphBuilder &graph = node.getGraph();
  auto widen = [&](Value x) { return nn::TensorExpr(graph, x).toInt64(); };
  Type u64 = graph.getBuilder().getIntegerType(64, /*isSigned=*/false);
  nn::TensorExpr by = widen(delta), isDown = by < 0;
  nn::TensorExpr low = isDown.select(widen(limit), widen(start));
  nn::TensorExpr high = isDown.select(widen(start), widen(limit));
  nn::TensorExpr span = (high - low - 1).to(u64);
  nn::TensorExpr count = (span / by.apply("abs").to(u64)).toInt64() + 1;
  return toExtent(graph, (low < high).select(count, 0));
}

// As in ONNX's own shape inference, the span has the type of the inputs and the
// quotient is a float64.
static FailureOr<Extent> countFloatRange(Node &node, Value start, Value limit,
                                         Value delta) {
  std::optional<double> first = nn::getFloatSplat(start);
  std::optional<double> end = nn::getFloatSplat(limit);
  std::optional<double> step = nn::getFloatSplat(delta);
  if (first && end && step) {
    double span = *end - *first;
    if (getElementTypeOrSelf(start).isF32())
      span = static_cast<float>(span);
    double count = std::ceil(span / *step);
    if (!(count < hugeOffset) || *step == 0)
      return node.error() << "the range does not end";
    return Extent(static_cast<int64_t>(std::max(count, 0.0)));
  }

  GraphBuilder &graph = node.getGraph();
  Type f64 = graph.getBuilder().getF64Type();
  Value span = graph.cast(graph.create("sub", {limit, start}), f64);
  Value count = graph.create(
      "ceil", {graph.create("div", {span, graph.cast(delta, f64)})});
  count = graph.create("max", {count, graph.scalar(0, f64)});
  // A range that does not end gets a negative count, which fails the run.
  Value ends = graph.create("less", {count, graph.scalar(hugeOffset, f64)});
  count = graph.create("select", {ends, count, graph.scalar(-1, f64)});
  return toExtent(graph, graph.cast(count, graph.getBuilder().getI64Type()));
}

static LogicalResult parseRange(Node &node) {
  // It concerns only the 16-bit float types.
  node.ignoreAttribute("stash_type");
  Value start = getScalarInput(node, 0), limit = getScalarInput(node, 1);
  Value delta = getScalarInput(node, 2);
  if (!start || !limit || !delta)
    return failure();
  Type element = getElementTypeOrSelf(start);
  if (limit.getType() != start.getType() || delta.getType() != start.getType())
    return node.error() << "'start', 'limit' and 'delta' must have one type";
  FailureOr<Extent> count = isa<FloatType>(element)
                                ? countFloatRange(node, start, limit, delta)
                                : countIntegerRange(node, start, limit, delta);
  if (failed(count))
    return failure();
  if (!count->isValid())
    return node.error() << "the range is too long";

  GraphBuilder &graph = node.getGraph();
  // A short range may be a list of axes, which must fold to a constant.
  constexpr int64_t maxAxes = 16;
  Value positions =
      count->isStatic() && count->isAtMost(maxAxes)
          ? graph.extents(
                llvm::to_vector_of<Extent>(llvm::seq(count->getConstantTerm())))
          : graph.create("iota", {}, {graph.extentsAttr("shape", *count)});
  Value result = graph.cast(positions, element);
  if (getKnownScalar(delta) != Extent(1))
    result = graph.create("mul", {result, delta});
  if (getKnownScalar(start) != Extent(0))
    result = graph.create("add", {result, start});
  return node.setOutput(result);
}

static LogicalResult parseShape(Node &node) {
  Shape shape = getShape(node.getInput(0));
  int64_t rank = std::ssize(shape);
  auto getBound = [&](StringRef name, int64_t fallback) {
    int64_t bound = node.getInt(name, fallback);
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  int64_t start = getBound("start", 0);
  int64_t end = std::max(start, getBound("end", rank));
  return node.setOutput(
      node.getGraph().extents(ArrayRef(shape).slice(start, end - start)));
}

static LogicalResult parseSize(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Extent size = nn::product(getShape(node.getInput(0)));
  return node.setOutput(graph.reshape(graph.extents(size), {}));
}

/// Resolves each 0 and -1 of a shape that only a run knows.
static FailureOr<Shape> resolveAtRunTime(GraphBuilder &graph, Value shape,
                                         Shape input, bool copiesZeros) {
  if (!shape)
    return failure();
  auto number = [&](double value) { return scalarLike(graph, value, shape); };
  Value total = graph.extents(nn::product(input));
  if (copiesZeros) {
    // A 0 with no axis to copy becomes an extent that fails the run.
    input.resize(cast<ShapedType>(shape.getType()).getNumElements(), -2);
    Value isZero = graph.create("equal", {shape, number(0)});
    shape = graph.create("select", {isZero, graph.extents(input), shape});
  }
  Value isOpen = graph.create("equal", {shape, number(-1)});
  Value others =
      reduce(graph, graph.create("select", {isOpen, number(1), shape}),
             "product", {0}, /*keepDims=*/true);
  Value rest =
      graph.create("div", {total, graph.create("max", {others, number(1)})});
  return graph.toExtents(graph.create("select", {isOpen, rest, shape}));
}

/// An extent computed from other shapes stands for itself, since letting it
/// copy an axis whenever it is 0 would hide that it equals its source. A run in
/// which that would make a difference fails.
static LogicalResult requireNoCopy(GraphBuilder &graph, size_t axis,
                                   const Extent &extent, const Extent &copied) {
  if (extent.isStatic() || Extent(1).isAtMost(extent) ||
      Extent::floorDiv(copied, extent) * extent == copied)
    return success();
  return requireAtMost(
      graph, Extent::min(copied, 1), Extent::max(extent, 0 - extent),
      "extent " + Twine(axis) +
          " of the new shape is computed from dynamic shapes and is 0, which "
          "is supported only with 'allowzero' or if the input's is 0 too");
}

static LogicalResult parseReshape(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value input = node.getInput(0);
  Shape from = getShape(input);
  bool copiesZeros = !node.getInt("allowzero", 0);
  ListArgument argument(node, "shape", 1);
  if (!argument.isGiven())
    return node.error() << "the attribute 'shape' is missing";

  FailureOr<Shape> shape;
  if (std::optional<Shape> known = argument.getKnown()) {
    for (auto [axis, extent] : llvm::enumerate(*known)) {
      if (copiesZeros && axis < from.size() &&
          failed(requireNoCopy(graph, axis, extent, from[axis])))
        return failure();
      if (!copiesZeros || extent != 0)
        continue;
      if (axis >= from.size())
        return node.error() << "the 0 in the new shape copies axis " << axis
                            << ", but the input is " << nn::formatShape(from);
      extent = from[axis];
    }
    shape = *known;
  } else {
    shape = resolveAtRunTime(graph, argument.getValue(), from, copiesZeros);
  }
  if (failed(shape))
    return failure();
  return node.setOutput(graph.reshape(input, *shape));
}

static LogicalResult parseFlatten(Node &node) {
  Value input = node.getInput(0);
  Shape shape = getShape(input);
  int64_t rank = getRank(input), given = node.getInt("axis");
  FailureOr<int64_t> axis =
      given == rank ? rank : normalizeAxis(node, given, rank);
  if (failed(axis))
    return failure();
  return node.setOutput(node.getGraph().reshape(
      input, {nn::product(ArrayRef(shape).take_front(*axis)),
              nn::product(ArrayRef(shape).drop_front(*axis))}));
}

static LogicalResult reshapeTo(Node &node, Value extents) {
  FailureOr<Shape> shape = node.getGraph().toExtents(extents);
  if (failed(shape))
    return failure();
  return node.setOutput(readInput(node, 0).reshape(*shape));
}

static LogicalResult squeezeAtRunTime(Node &node, TensorExpr list) {
  GraphBuilder &graph = node.getGraph();
  Shape from = getShape(node.getInput(0));
  int64_t rank = std::ssize(from);
  FailureOr<RunTimeAxes> axes = RunTimeAxes::get(list, rank);
  if (failed(axes))
    return failure();
  int64_t count = list.shape().front().getConstantTerm();
  if (count > rank)
    return node.error() << "'axes' has " << count
                        << " values, but the input has rank " << rank;
  TensorExpr extents(graph, graph.extents(from));
  if (failed(graph.require(~axes->getMask() | extents.equals(1),
                           "an axis to remove does not have the extent 1")))
    return failure();
  return reshapeTo(node, extents.gather(0, axes->getUnlisted(rank - count)));
}

static LogicalResult unsqueezeAtRunTime(Node &node, TensorExpr list) {
  if (!list)
    return failure();
  Shape from = getShape(node.getInput(0));
  int64_t rank = std::ssize(from) + list.shape().front().getConstantTerm();
  FailureOr<RunTimeAxes> axes = RunTimeAxes::get(list, rank);
  if (failed(axes))
    return failure();
  return reshapeTo(node, scatter(list.like(1).broadcast({rank}),
                                 axes->getUnlisted(std::ssize(from)),
                                 list.like(node.getGraph().extents(from))));
}

static LogicalResult parseSqueeze(Node &node) {
  Value input = node.getInput(0);
  ListArgument argument(node, "axes", 1);
  if (!argument.isConstant())
    return squeezeAtRunTime(node, {node.getGraph(), argument.getValue()});
  FailureOr<SmallVector<int64_t>> axes = argument.getAxes(getRank(input));
  if (failed(axes))
    return failure();
  if (!argument.isGiven())
    return node.setOutput(dropUnitAxes(node.getGraph(), input));
  Shape from = getShape(input), shape;
  for (auto [axis, extent] : llvm::enumerate(from)) {
    if (!llvm::is_contained(*axes, static_cast<int64_t>(axis)))
      shape.push_back(extent);
    else if (extent.isStatic() && extent != 1)
      return node.error() << "axis " << axis << " must have the extent 1, but "
                          << "the input is " << nn::formatShape(from);
  }
  return node.setOutput(node.getGraph().reshape(input, shape));
}

static LogicalResult parseUnsqueeze(Node &node) {
  Value input = node.getInput(0);
  ListArgument argument(node, "axes", 1);
  if (!argument.isConstant())
    return unsqueezeAtRunTime(node, {node.getGraph(), argument.getValue()});
  FailureOr<SmallVector<int64_t>> axes = argument.getConstants();
  if (succeeded(axes))
    axes = normalizeAxes(node, *axes, getRank(input) + std::ssize(*axes));
  if (failed(axes))
    return failure();
  llvm::sort(*axes);
  Shape shape = getShape(input);
  for (int64_t axis : *axes)
    shape.insert(shape.begin() + axis, Extent(1));
  return node.setOutput(node.getGraph().reshape(input, shape));
}

static LogicalResult parseTranspose(Node &node) {
  Value input = node.getInput(0);
  auto reversed = llvm::to_vector(llvm::reverse(llvm::seq(getRank(input))));
  return node.setOutput(
      node.getGraph().transpose(input, node.getInts("perm", reversed)));
}

/// Lets the list that is input `index`, and decides the result's rank, have a
/// length that only a run knows.
static std::function<LogicalResult(Node &)>
withAnyLength(size_t index, LogicalResult (*parse)(Node &)) {
  return [=](Node &node) {
    Value list = node.getOptionalInput(index);
    if (!list || getRank(list) != 1 || getShape(list)[0].isStatic())
      return parse(node);
    Extent length = getShape(list)[0];
    SmallVector<int64_t> lengths;
    for (int64_t each : llvm::seq<int64_t>(maxOpenRanks))
      if (!length.isAtMost(each - 1) && !Extent(each + 1).isAtMost(length))
        lengths.push_back(each);
    if (lengths.empty())
      return parse(node);

    // A node of its own for each length may fail alone.
    GraphBuilder &graph = node.getGraph();
    Node::Description copy{node.getName(), node.getOpType(), "",
                           node.getVersion()};
    for (auto [position, input] : llvm::enumerate(node.getInputs()))
      copy.inputs.push_back({node.getInputName(position), input});
    copy.outputs.push_back({node.getOutputs().front().name, /*isUsed=*/true});
    copy.attributes = node.getAttributes();
    auto parseWithLength = [&](int64_t each) -> Value {
      copy.inputs[index].value = graph.reshape(list, {each});
      Node fixed(copy, graph.getBuilder(), graph.getLoc());
      if (!copy.inputs[index].value ||
          failed(fixed.parseWith({.parse = parse})))
        return {};
      return fixed.getOutputs().front().value;
    };
    return node.setOutput(buildSwitch(
        graph, graph.reshape(graph.extents(length), {}), lengths,
        "'" + node.getInputName(index) + "' has more than " +
            Twine(maxOpenRanks - 1) + " values, which is not supported",
        parseWithLength));
  };
}

std::vector<OpEntry> onnx_frontend::getShapeOps() {
  StringRef shortList = "A list of dynamic length has at most 8 values";
  return {
      {"Constant", 1, parseConstant},
      {"ConstantOfShape", 9, withAnyLength(0, parseConstantOfShape), shortList},
      {"Expand", 8, withAnyLength(1, parseExpand), shortList},
      {"Flatten", 1, parseFlatten},
      {"Range", 11, parseRange},
      {"Reshape", 1, withAnyLength(1, parseReshape),
       "A list of dynamic length has at most 8 values. An extent computed from "
       "dynamic shapes never copies the input's: a run in which it should "
       "fails."},
      {"Shape", 1, parseShape},
      {"Size", 1, parseSize},
      {"Squeeze", 1, withAnyLength(1, parseSqueeze), shortList},
      {"Transpose", 1, parseTranspose},
      {"Unsqueeze", 1, withAnyLength(1, parseUnsqueeze), shortList},
  };
}
