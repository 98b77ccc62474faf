// Slices, and the ops that pick or place elements by index.

#include "Ops.h"

#include <bitset>

using namespace tenon;
using namespace tenon::tf_frontend;

/// 1 if `value` is negative, else 0.
static Extent isNegative(const Extent &value) {
  return Extent::min(1, Extent::max(0, 0 - value));
}

static TensorExpr slice(TensorExpr x, ArrayRef<Extent> starts,
                        ArrayRef<Extent> sizes, ArrayRef<int64_t> steps) {
  GraphBuilder &graph = x.getGraph();
  return x.apply("slice", {},
                 {graph.extentsAttr("starts", starts),
                  graph.extentsAttr("sizes", sizes),
                  graph.intsAttr("steps", steps)});
}

static TensorExpr parseSlice(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<Shape> starts = readList(node, 1, "begin").getSizes();
  FailureOr<Shape> sizes = readList(node, 2, "size").getOffsets();
  if (failed(starts) || failed(sizes))
    return nothing(node);
  Shape shape = x.shape();
  if (starts->size() != shape.size() || sizes->size() != shape.size())
    return refuse(node, "'begin' and 'size' must have a value for each axis");
  for (auto [size, start, length] : llvm::zip(*sizes, *starts, shape)) {
    if (size.isAtMost(-2))
      return refuse(node, "a size may not be below -1");
    size = size + isNegative(size) * (length - start + 1);
  }
  return slice(x, *starts, *sizes, SmallVector<int64_t>(shape.size(), 1));
}

static TensorExpr parseStridedSlice(Node &node) {
  using onnx_frontend::hugeOffset;
  TensorExpr x = readInput(node, 0);
  FailureOr<Shape> begins = readList(node, 1, "begin").getOffsets();
  FailureOr<Shape> ends = readList(node, 2, "end").getOffsets();
  auto strides = readList(node, 3, "strides").getConstants();
  if (failed(begins) || failed(ends) || failed(strides))
    return nothing(node);
  size_t count = strides->size();
  if (begins->size() != count || ends->size() != count || count > 32)
    return refuse(node, "'begin', 'end' and 'strides' must have one length, "
                        "of at most 32");
  auto readMask = [&](StringRef name) {
    return std::bitset<64>(node.getInt(name, 0) & ((1LL << count) - 1));
  };
  auto fromStart = readMask("begin_mask"), toEnd = readMask("end_mask");
  auto ellipsis = readMask("ellipsis_mask");
  auto added = readMask("new_axis_mask") & ~ellipsis;
  auto removed = readMask("shrink_axis_mask");
  Shape shape = x.shape();
  size_t named = count - added.count() - ellipsis.count();
  if (ellipsis.count() > 1 || named > shape.size())
    return refuse(node, "the slice has more than one ellipsis, or more entries "
                        "than the input has axes");

  Shape starts(shape.size(), Extent(0)), sizes = shape, result;
  SmallVector<int64_t> steps(shape.size(), 1);
  size_t axis = 0;
  for (size_t i = 0; i < count; ++i) {
    if (added[i]) {
      result.push_back(1);
      continue;
    }
    if (ellipsis[i]) {
      for (size_t skipped = named; skipped < shape.size(); ++skipped)
        result.push_back(shape[axis++]);
      continue;
    }
    Extent length = shape[axis];
    int64_t step = std::clamp((*strides)[i], -hugeOffset, hugeOffset);
    if (step == 0)
      return refuse(node, "a stride may not be 0");
    auto wrap = [&](Extent index) {
      if (std::optional<int64_t> number = index.getStatic())
        index = std::clamp(*number, -hugeOffset, hugeOffset);
      return index + isNegative(index) * length;
    };
    if (removed[i]) {
      starts[axis] = wrap((*begins)[i]);
      sizes[axis++] = 1;
      continue;
    }
    Extent low = step > 0 ? 0 : -1, high = length + low;
    auto bound = [&](const Extent &index) {
      return Extent::min(Extent::max(wrap(index), low), high);
    };
    Extent begin = !fromStart[i] ? bound((*begins)[i]) : step > 0 ? low : high;
    Extent end = !toEnd[i] ? bound((*ends)[i]) : step > 0 ? high : low;
    starts[axis] = Extent::max(begin, 0);
    steps[axis] = step;
    sizes[axis] = Extent::ceilDiv(
        Extent::max(step > 0 ? end - begin : begin - end, 0), std::abs(step));
    result.push_back(sizes[axis++]);
  }
  result.append(shape.begin() + axis, shape.end());
  return slice(x, starts, sizes, steps).reshape(result);
}

/// In nn a negative index counts from the end, but here it is an error.
static TensorExpr readIndices(Node &node, size_t index) {
  TensorExpr indices = readInput(node, index);
  if (StringRef policy = node.getString("bad_indices_policy", "");
      !llvm::is_contained({"", "DEFAULT", "ERROR"}, policy))
    return refuse(node, "the policy '" + policy + "' is not supported");
  if (!indices.type().isInteger())
    return refuse(node, "the indices must be integers");
  if (failed(node.getGraph().require(indices >= 0, "an index is negative")))
    return nothing(node);
  return indices.toInt64();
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

static TensorExpr parseSegments(Node &node) {
  TensorExpr ids = readInput(node, 1);
  TensorExpr rows = listSlices(node, readInput(node, 0), ids);
  FailureOr<Extent> count = readSize(node, 2, "num_segments");
  ids = readIntegers(node, 1);
  if (!rows || failed(count) ||
      failed(node.getGraph().require(ids < *count, "an id is out of range")))
    return nothing(node);
  // Rows with a negative id go to one more segment, which is dropped.
  Shape shape = rows.shape();
  shape[0] = *count + 1;
  bool isSum = node.getOpType() == "UnsortedSegmentSum";
  return scatter(rows.like(isSum ? 0 : 1).broadcast(shape), ids.max(-1), rows,
                 isSum ? "sum" : "product")
      .slice(0, 0, *count);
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
      {"ScatterNd", 3, parseScatterNd},
      {"Slice", 3, parseSlice},
      {"StridedSlice", 4, parseStridedSlice, "`strides` is a constant."},
      {"TopKV2", 2, parseTopK},
      {"UnsortedSegmentProd", 3, parseSegments},
      {"UnsortedSegmentSum", 3, parseSegments},
      {"Where", 1, parseWhere}};
  for (auto [name, reduction] : {std::pair("TensorScatterAdd", "add"),
                                 std::pair("TensorScatterMax", "max"),
                                 std::pair("TensorScatterMin", "min"),
                                 std::pair("TensorScatterUpdate", "none")})
    ops.emplace_back(name, 3, [reduction](Node &node) {
      return scatterInto(node, readInput(node, 0), 1, reduction);
    });
  return ops;
}
