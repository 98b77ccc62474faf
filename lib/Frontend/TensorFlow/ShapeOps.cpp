// The ops that read shapes, make tensors, or rearrange whole ones.

#include "Ops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

static LogicalResult parseShape(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Type type = readType(node, "out_type", "int32");
  SmallVector<Value> results;
  for (Value input : node.getInputs()) {
    Shape shape = nn::getShape(input);
    if (node.getOpType() == "Rank")
      results.push_back(TensorExpr::of(graph, Extent(std::ssize(shape)), type));
    else if (node.getOpType() == "Size")
      results.push_back(TensorExpr::of(graph, product(shape), type));
    else
      results.push_back(TensorExpr::of(graph, graph.extents(shape), type));
  }
  return node.setOutputs(results);
}

static TensorExpr broadcastTo(Node &node, TensorExpr x, size_t shapeIndex) {
  FailureOr<Shape> shape = readList(node, shapeIndex, "shape").getSizes();
  if (failed(shape))
    return nothing(node);
  x = x.broadcast(*shape);
  if (!x || failed(requireShape(x, *shape, "the broadcast input")))
    return nothing(node);
  return x;
}

static TensorExpr parseBroadcastArgs(Node &node) {
  Type type = readInput(node, 0).type();
  FailureOr<Shape> first = readList(node, 0, "s0").getSizes();
  FailureOr<Shape> second = readList(node, 1, "s1").getSizes();
  if (failed(first) || failed(second))
    return nothing(node);
  GraphBuilder &graph = node.getGraph();
  size_t rank = std::max(first->size(), second->size());
  auto extend = [&](Shape shape) {
    shape.insert(shape.begin(), rank - shape.size(), 1);
    return TensorExpr(graph, graph.extents(shape));
  };
  TensorExpr a = extend(*first), b = extend(*second);
  if (failed(graph.require(a.equals(b) | a.equals(1) | b.equals(1),
                           "the shapes do not broadcast")))
    return nothing(node);
  TensorExpr model = a.like(0).broadcast(*first).broadcast(*second);
  return model ? a.like(graph.extents(model.shape())).to(type) : model;
}

static TensorExpr parseRange(Node &node) {
  GraphBuilder &graph = node.getGraph();
  SmallVector<TensorExpr> bounds;
  Shape known;
  for (size_t i = 0; i < 3; ++i)
    if (auto values = findKnown(bounds.emplace_back(readScalar(node, i))))
      known.append(*values);
  if (known.size() != 3 || !known[2].isStatic() || known[2].isAtMost(0))
    return OnnxOp(node, "Range").apply({bounds[0], bounds[1], bounds[2]});
  Extent count = Extent::max(0, Extent::ceilDiv(known[1] - known[0], known[2]));
  if (!count.isStatic() || !count.isAtMost(64))
    return TensorExpr::iota(graph, count).to(bounds[0].type()) * bounds[2] +
           bounds[0];
  // A short range is often a list of axes, which must be a constant.
  Shape values;
  for (int64_t i = 0; i < count.getConstantTerm(); ++i)
    values.push_back(known[0] + known[2] * i);
  return TensorExpr::of(graph, graph.extents(values), bounds[0].type());
}

static TensorExpr parseLinSpace(Node &node) {
  TensorExpr start = readScalar(node, 0), stop = readScalar(node, 1);
  FailureOr<Extent> count = readSize(node, 2, "num");
  if (failed(count))
    return nothing(node);
  Extent steps = Extent::max(*count - 1, 1);
  TensorExpr index = TensorExpr::iota(node.getGraph(), *count);
  return index.equals(steps).select(stop, start + index.to(start.type()) *
                                                      ((stop - start) / steps));
}

static TensorExpr parseRandom(Node &node) {
  GraphBuilder &graph = node.getGraph();
  // No seed gives TensorFlow's own numbers.
  node.ignoreAttribute("seed");
  node.ignoreAttribute("seed2");
  TensorExpr zeros =
      broadcastTo(node, TensorExpr::of(graph, 0, readType(node, "dtype")), 0);
  return OnnxOp(node, node.getOpType() == "RandomUniform" ? "RandomUniformLike"
                                                          : "RandomNormalLike")
      .apply({zeros});
}

static TensorExpr parseExpandDims(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis = readAxis(node, 1, getRank(x) + 1);
  return failed(axis) ? nothing(node) : insertAxis(x, *axis);
}

static TensorExpr parseSqueeze(Node &node) {
  SmallVector<int64_t> axes = node.getInts("squeeze_dims", ArrayRef<int64_t>());
  OnnxOp squeeze(node, "Squeeze", 11);
  if (!axes.empty())
    squeeze.setInts("axes", axes);
  return squeeze.apply({node.getInput(0)});
}

static TensorExpr parseTranspose(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<SmallVector<int64_t>> order =
      readList(node, 1, "perm").getAxes(getRank(x));
  return failed(order) ? nothing(node) : x.transpose(*order);
}

static TensorExpr parseReverse(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<SmallVector<int64_t>> axes =
      readList(node, 1, "axis").getAxes(getRank(x));
  if (failed(axes))
    return nothing(node);
  for (int64_t axis : *axes)
    x = flip(x, axis);
  return x;
}

static TensorExpr parseRoll(Node &node) {
  TensorExpr x = readInput(node, 0), shifts = readIntegers(node, 1);
  FailureOr<SmallVector<int64_t>> axes =
      readList(node, 2, "axis").getConstants();
  if (failed(axes) ||
      failed(requireShape(shifts, Extent(std::ssize(*axes)), "'shift'")))
    return nothing(node);
  Shape shape = x.shape();
  for (auto [i, given] : llvm::enumerate(*axes)) {
    FailureOr<int64_t> axis = normalizeAxis(node, given, std::ssize(shape));
    if (failed(axis))
      return nothing(node);
    TensorExpr from = TensorExpr::iota(node.getGraph(), shape[*axis]) -
                      shifts.at(0, static_cast<int64_t>(i));
    x = x.gather(*axis, floorMod(from, Extent::max(shape[*axis], 1)));
  }
  return x;
}

static TensorExpr parseConcat(Node &node) {
  SmallVector<Value> parts = node.getInputs();
  size_t index = node.getOpType() == "Concat" ? 0 : parts.size() - 1;
  parts.erase(parts.begin() + index);
  FailureOr<int64_t> axis = readAxis(node, index, getRank(parts.front()));
  return failed(axis) ? nothing(node)
                      : concatenate(node.getGraph(), parts, *axis);
}

static TensorExpr parsePack(Node &node) {
  SmallVector<Value> parts = node.getInputs();
  int64_t rank = getRank(parts.front());
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), rank + 1);
  if (failed(axis))
    return nothing(node);
  for (auto [index, part] : llvm::enumerate(parts))
    part = insertAxis(readRanked(node, index, rank), *axis);
  return concatenate(node.getGraph(), parts, *axis);
}

static LogicalResult parseUnpack(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), getRank(x));
  int64_t count = node.getInt("num");
  if (failed(axis) ||
      failed(requireEqual(node.getGraph(), x.shape()[*axis], count,
                          "the axis has {0} elements, but 'num' is {1}")))
    return failure();
  for (int64_t i = 0; i < std::min<int64_t>(count, node.getNumOutputs()); ++i)
    if (failed(node.setOutput(i, x.at(*axis, i))))
      return failure();
  return success();
}

static LogicalResult parseSplit(Node &node) {
  bool isEven = node.getOpType() == "Split";
  TensorExpr x = readInput(node, isEven ? 1 : 0);
  FailureOr<int64_t> axis = readAxis(node, isEven ? 0 : 2, getRank(x));
  int64_t count = node.getInt("num_split");
  if (failed(axis))
    return failure();
  if (count < 1 || count > std::ssize(node.getOutputs()))
    return node.error() << "'num_split' is out of range";
  Extent length = x.shape()[*axis];
  FailureOr<Shape> sizes = isEven
                               ? Shape(count, Extent::floorDiv(length, count))
                               : readList(node, 1, "size_splits").getOffsets();
  if (failed(sizes))
    return failure();
  if (std::ssize(*sizes) != count)
    return node.error() << "'size_splits' must have 'num_split' elements";
  // A size of -1 takes what is left.
  Extent rest =
      length - std::accumulate(sizes->begin(), sizes->end(), Extent());
  Extent start;
  for (auto [index, given] : llvm::enumerate(*sizes)) {
    Extent size = given + rest * Extent::max(0, 0 - given);
    if (failed(node.setOutput(index, x.slice(*axis, start, size))))
      return failure();
    start = start + size;
  }
  return requireEqual(node.getGraph(), start, length,
                      "the parts have {0} elements, but the axis has {1}");
}

static TensorExpr parsePad(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0);
  FailureOr<Shape> pairs = readList(node, 1, "paddings").getSizes();
  if (failed(pairs))
    return nothing(node);
  Shape shape = x.shape(), pads;
  if (pairs->size() != 2 * shape.size())
    return refuse(node, "'paddings' must have a pair for each axis");
  for (size_t side : {0, 1})
    for (size_t axis = 0; axis < shape.size(); ++axis)
      pads.push_back((*pairs)[2 * axis + side]);
  if (node.getOpType() != "MirrorPad")
    return x.apply(
        "pad", {node.getOpType() == "Pad" ? x.like(0) : readScalar(node, 2)},
        graph.extentsAttr("pads", pads));

  StringRef mode = node.getString("mode");
  if (mode != "REFLECT" && mode != "SYMMETRIC")
    return refuse(node, "the mode '" + mode + "' is not supported");
  return nn::mirror(x, pads, mode == "REFLECT");
}

std::vector<OpEntry> tf_frontend::getShapeOps() {
  constexpr StringLiteral unseeded = "The seeds are ignored.";
  return {
      {"BroadcastArgs", 2, parseBroadcastArgs},
      {"BroadcastTo", 2,
       [](Node &node) { return broadcastTo(node, readInput(node, 0), 1); }},
      {"Concat", 2, parseConcat},
      {"ConcatV2", 2, parseConcat},
      {"ExpandDims", 2, parseExpandDims},
      {"Fill", 2,
       [](Node &node) { return broadcastTo(node, readScalar(node, 1), 0); }},
      {"LinSpace", 3, parseLinSpace},
      {"MirrorPad", 2, parsePad},
      {"Pack", 1, parsePack},
      {"Pad", 2, parsePad},
      {"PadV2", 3, parsePad},
      {"ParallelConcat", 1,
       [](Node &node) {
         node.ignoreAttribute("shape");
         return concatenate(node.getGraph(), node.getInputs(), 0);
       }},
      {"RandomStandardNormal", 1, parseRandom, unseeded},
      {"RandomUniform", 1, parseRandom, unseeded},
      {"Range", 3, parseRange},
      {"Rank", 1, parseShape},
      {"Reshape", 2,
       [](Node &node) {
         return OnnxOp(node, "Reshape")
             .setInt("allowzero", 1)
             .apply({node.getInput(0), readIntegers(node, 1)});
       }},
      {"ReverseV2", 2, parseReverse},
      {"Roll", 3, parseRoll},
      {"Shape", 1, parseShape},
      {"ShapeN", 1, parseShape},
      {"Size", 1, parseShape},
      {"Split", 2, parseSplit},
      {"SplitV", 3, parseSplit},
      {"Squeeze", 1, parseSqueeze},
      {"Tile", 2,
       [](Node &node) {
         return OnnxOp(node, "Tile")
             .apply({node.getInput(0), readIntegers(node, 1)});
       }},
      {"Transpose", 2, parseTranspose},
      {"Unpack", 1, parseUnpack}};
}
