// Slices, and the ops that pick or place elements by index.

#include "Ops.h"
#include "Slicing.h"

#include <cfloat>
#include <cmath>

using namespace tenon;
using namespace tenon::tf_frontend;

static Value parseSlice(Node &node) {
  FailureOr<Shape> starts = readList(node, 1, "begin").getSizes();
  FailureOr<Shape> sizes = readList(node, 2, "size").getOffsets();
  if (failed(starts) || failed(sizes))
    return {};
  return sliceBySizes(node, *starts, *sizes);
}

static Value parseStridedSlice(Node &node) {
  FailureOr<Shape> begins = readList(node, 1, "begin").getOffsets();
  FailureOr<Shape> ends = readList(node, 2, "end").getOffsets();
  auto strides = readList(node, 3, "strides").getConstants();
  if (failed(begins) || failed(ends) || failed(strides))
    return {};
  return StridedSlice{*begins, *ends, *strides}.build(node);
}

static LogicalResult parseDynamicUpdateSlice(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0), update = readRanked(node, 1, getRank(x));
  TensorExpr starts = readInput(node, 2).toInt64();
  if (!update || failed(requireShape(starts, Extent(getRank(x)), "the starts")))
    return failure();
  Shape shape = x.shape(), sizes = update.shape(),
        strides = nn::getStrides(shape);
  TensorExpr offsets = starts.like(0);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (failed(requireAtMost(graph, sizes[axis], extent,
                             "the update has {0} elements on an axis of {1}")))
      return failure();
    TensorExpr start =
        starts.at(0, static_cast<int64_t>(axis)).clamp(0, extent - sizes[axis]);
    offsets =
        offsets + (start + getPositions(graph, sizes, axis)) * strides[axis];
  }
  return node.setOutput(
      scatter(flatten(x), flatten(offsets), flatten(update)).reshape(shape));
}

static TensorExpr parseGather(Node &node) {
  TensorExpr x = readInput(node, 0), indices = readIndices(node, 1);
  FailureOr<int64_t> axis = node.getOpType() == "Gather"
                                ? normalizeAxis(node, 0, getRank(x))
                                : readAxis(node, 2, getRank(x));
  if (failed(axis) || !indices)
    return nothing(node);
  int64_t batch = node.getInt("batch_dims", 0);
  if (batch < 0)
    batch += getRank(indices);
  if (batch == 0)
    return x.gather(*axis, indices);
  if (batch != *axis)
    return refuse(node, "'batch_dims' must be 0 or equal to the axis");
  return OnnxOp(node, "GatherND")
      .setInt("batch_dims", batch)
      .apply({x, indices.appendAxes(1)});
}

static TensorExpr scatterInto(Node &node, TensorExpr x, size_t firstInput,
                              StringRef reduction) {
  return OnnxOp(node, "ScatterND")
      .setString("reduction", reduction)
      .apply({x, readIndices(node, firstInput), node.getInput(firstInput + 1)});
}

static TensorExpr parseScatterNd(Node &node) {
  FailureOr<Shape> shape = readList(node, 2, "shape").getSizes();
  if (failed(shape))
    return nothing(node);
  return scatterInto(node, readInput(node, 1).like(0).broadcast(*shape), 0,
                     "add");
}

static LogicalResult parseSparseToDense(Node &node) {
  FailureOr<Shape> shape = readList(node, 1, "output_shape").getSizes();
  TensorExpr indices = readIndices(node, 0);
  if (failed(shape) || !indices)
    return failure();
  Extent count = getRank(indices) ? indices.shape()[0] : 1;
  return node.setOutput(
      OnnxOp(node, "ScatterND")
          .apply({readScalar(node, 3).broadcast(*shape),
                  indices.reshape({count, std::ssize(*shape)}),
                  readInput(node, 2).broadcast({count})}));
}

/// Joins the leading axes of `data`, which must have the shape of `indices`.
static TensorExpr listSlices(Node &node, TensorExpr data, TensorExpr indices) {
  Shape shape = indices.shape();
  if (getRank(data) < getRank(indices))
    return refuse(node, "the data has a lower rank than its indices");
  Shape rest(ArrayRef<Extent>(data.shape()).drop_front(shape.size()));
  shape.append(rest);
  if (failed(requireShape(data, shape, "the data")))
    return nothing(node);
  rest.insert(rest.begin(), product(indices.shape()));
  return data.reshape(rest);
}

static LogicalResult parsePartition(Node &node) {
  TensorExpr parts = readIndices(node, 1);
  Extent count = node.getInt("num_partitions");
  if (!parts || failed(node.getGraph().require(parts < count,
                                               "a partition is out of range")))
    return failure();
  TensorExpr rows = listSlices(node, readInput(node, 0), parts);
  for (int64_t i = 0; i < std::ssize(node.getOutputs()); ++i)
    if (node.isOutputUsed(i) && !count.isAtMost(i) &&
        failed(node.setOutput(
            i, rows.gather(0, findNonZero(parts.equals(Extent(i)))))))
      return failure();
  return success();
}

static TensorExpr parseStitch(Node &node) {
  GraphBuilder &graph = node.getGraph();
  size_t count = node.getNumInputs() / 2;
  SmallVector<Value> places, parts;
  for (size_t i = 0; i < count; ++i) {
    TensorExpr indices = readIndices(node, i);
    if (!indices)
      return indices;
    places.push_back(flatten(indices));
    parts.push_back(listSlices(node, readInput(node, count + i), indices));
  }
  TensorExpr indices = concatenate(graph, places, 0);
  TensorExpr rows = concatenate(graph, parts, 0);
  FailureOr<Shape> length =
      graph.toExtents((indices + 1).pad(0, 1, 0).reduce("max", 0));
  if (!rows || failed(length))
    return nothing(node);
  Shape shape = rows.shape();
  shape[0] = length->front();
  return scatter(rows.like(0).broadcast(shape), indices, rows);
}

/// What a segment with no rows gives.
static TensorExpr getEmptySegment(TensorExpr x, StringRef kind) {
  if (kind == "sum" || kind == "product")
    return x.like(kind == "sum" ? 0 : 1);
  if (!x.type().isInteger())
    return x.like((x.type().isF32() ? FLT_MAX : DBL_MAX) *
                  (kind == "max" ? -1 : 1));
  TensorExpr lowest = x.like(
      x.type().isUnsignedInteger()
          ? 0
          : -std::ldexp(1, static_cast<int>(x.type().getIntOrFloatBitWidth()) -
                               1));
  return kind == "max" ? lowest : ~lowest;
}

static TensorExpr combineSegments(Node &node, StringRef kind) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr rows = listSlices(node, readInput(node, 0), readInput(node, 1));
  TensorExpr ids = readIntegers(node, 1);
  FailureOr<Shape> counts =
      node.hasInput(2)
          ? readList(node, 2, "num_segments").getSizes()
          : graph.toExtents((ids + 1).pad(0, 1, 0).reduce("max", 0));
  if (!rows || failed(counts))
    return nothing(node);
  Extent count = product(*counts);
  if (failed(graph.require(ids < count, "an id is out of range")))
    return nothing(node);
  // Rows with a negative id go to one more segment, which is dropped.
  Shape shape = rows.shape();
  shape[0] = count + 1;
  return scatter(getEmptySegment(rows, kind).broadcast(shape), ids.max(-1),
                 rows, kind)
      .slice(0, 0, count);
}

static TensorExpr parseOneHot(Node &node) {
  TensorExpr indices = readInput(node, 0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", -1), getRank(indices) + 1);
  FailureOr<Extent> depth = readSize(node, 1, "depth");
  if (failed(axis) || failed(depth))
    return nothing(node);
  return insertAxis(indices.toInt64(), *axis)
      .equals(TensorExpr::iota(node.getGraph(), *depth)
                  .appendAxes(getRank(indices) - *axis))
      .select(readScalar(node, 2), readScalar(node, 3));
}

static LogicalResult parseTopK(Node &node) {
  // Sorted results are right either way.
  node.ignoreAttribute("sorted");
  FailureOr<SmallVector<Value>> results =
      OnnxOp(node, "TopK").apply({node.getInput(0), readIntegers(node, 1)}, 2);
  if (succeeded(results))
    results->back() = TensorExpr(node.getGraph(), results->back())
                          .to(readType(node, "index_type", "int32"));
  return node.setOutputs(results);
}

static TensorExpr parseInvertPermutation(Node &node) {
  TensorExpr x = readRanked(node, 0, 1), order = argsort(x, 0);
  if (!order || failed(node.getGraph().require(
                    x.gather(0, order).toInt64().equals(
                        TensorExpr::iota(node.getGraph(), x.shape()[0])),
                    "the input is not a permutation")))
    return nothing(node);
  return order.to(x.type());
}

static LogicalResult parseReverseSequence(Node &node) {
  TensorExpr x = readInput(node, 0), lengths = readIndices(node, 1);
  auto axes = onnx_frontend::normalizeAxes(
      node, {node.getInt("seq_dim", 0), node.getInt("batch_dim", 0)},
      getRank(x));
  Shape shape = x.shape();
  if (failed(axes) ||
      failed(requireShape(lengths, shape[(*axes)[1]], "the lengths")))
    return failure();
  lengths = lengths.appendAxes(shape.size() - 1 - (*axes)[1]);
  TensorExpr at = getPositions(node.getGraph(), shape, (*axes)[0]);
  at = (at < lengths).select(lengths - 1 - at, at);
  return node.setOutput(gatherElements(x, at.broadcast(shape), (*axes)[0]));
}

static TensorExpr parseWhere(Node &node) {
  return OnnxOp(node, "NonZero").apply({node.getInput(0)}).transpose({1, 0});
}

std::vector<OpEntry> tf_frontend::getIndexingOps() {
  std::vector<OpEntry> ops{
      {"DynamicPartition", 2, parsePartition},
      {"DynamicStitch", 2, parseStitch},
      {"Gather", 2, parseGather},
      {"GatherNd", 2,
       [](Node &node) {
         return OnnxOp(node, "GatherND")
             .apply({node.getInput(0), readIndices(node, 1)});
       }},
      {"GatherV2", 3, parseGather, "`batch_dims` is 0 or equal to the axis."},
      {"InvertPermutation", 1, parseInvertPermutation},
      {"OneHot", 4, parseOneHot},
      {"ParallelDynamicStitch", 2, parseStitch},
      {"ReverseSequence", 2, parseReverseSequence},
      {"ScatterNd", 3, parseScatterNd},
      {"Slice", 3, parseSlice},
      {"SparseToDense", 4, parseSparseToDense},
      {"StridedSlice", 4, parseStridedSlice, "`strides` is a constant."},
      {"TopKV2", 2, parseTopK},
      {"Where", 1, parseWhere},
      {"XlaDynamicUpdateSlice", 3, parseDynamicUpdateSlice}};
  for (auto [name, reduction] : {std::pair("TensorScatterAdd", "add"),
                                 std::pair("TensorScatterMax", "max"),
                                 std::pair("TensorScatterMin", "min"),
                                 std::pair("TensorScatterUpdate", "none")})
    ops.emplace_back(name, 3, [reduction](Node &node) {
      return scatterInto(node, readInput(node, 0), 1, reduction);
    });
  for (auto [name, kind] :
       {std::pair("SegmentSum", "sum"), std::pair("UnsortedSegmentMax", "max"),
        std::pair("UnsortedSegmentMin", "min"),
        std::pair("UnsortedSegmentProd", "product"),
        std::pair("UnsortedSegmentSum", "sum")})
    ops.emplace_back(
        name, StringRef(name).starts_with("Unsorted") ? 3 : 2,
        [kind](Node &node) { return combineSegments(node, kind); });
  return ops;
}
