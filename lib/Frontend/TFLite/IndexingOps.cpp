// TFLite ops that read or write elements by their indices.

#include "Quantization.h"
#include "Slicing.h"
#include "StorageTypes.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

//===----------------------------------------------------------------------===//
// Slices
//===----------------------------------------------------------------------===//

static LogicalResult parseSlice(Node &node) {
  FailureOr<Shape> starts = readSizes(node, 1, getRank(node.getInput(0)));
  FailureOr<Shape> sizes = ListArgument(node, "size", 2).getOffsets();
  if (failed(starts) || failed(sizes))
    return failure();
  return node.setOutput(sliceBySizes(node, *starts, *sizes));
}

static LogicalResult parseStridedSlice(Node &node) {
  FailureOr<Shape> begins = ListArgument(node, "begin", 1).getOffsets();
  FailureOr<Shape> ends = ListArgument(node, "end", 2).getOffsets();
  auto strides = ListArgument(node, "strides", 3).getConstants();
  if (failed(begins) || failed(ends) || failed(strides))
    return failure();
  StridedSlice slice{*begins, *ends, *strides};
  slice.endIsOffset = node.getInt("offset", 0);
  slice.masksRemovedAxes = true;
  return node.setOutput(slice.build(node));
}

static LogicalResult parseDynamicUpdateSlice(Node &node) {
  GraphBuilder &graph = node.getGraph();
  TensorExpr x = readInput(node, 0), update = readRanked(node, 1, getRank(x));
  TensorExpr starts = readInput(node, 2).toInt64();
  if (!update ||
      failed(nn::requireShape(starts, Extent(getRank(x)), "the starts")))
    return failure();
  Shape shape = x.shape(), sizes = update.shape(),
        strides = nn::getStrides(shape);
  TensorExpr offsets = starts.like(0);
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (failed(
            nn::requireAtMost(graph, sizes[axis], extent,
                              "the update has {0} elements on an axis of {1}")))
      return failure();
    TensorExpr start =
        starts.at(0, static_cast<int64_t>(axis)).clamp(0, extent - sizes[axis]);
    offsets = offsets +
              (start + nn::getPositions(graph, sizes, axis)) * strides[axis];
  }
  return node.setOutput(
      nn::scatter(nn::flatten(x), nn::flatten(offsets), nn::flatten(update))
          .reshape(shape));
}

//===----------------------------------------------------------------------===//
// Gathering
//===----------------------------------------------------------------------===//

/// Input `index` as int64. No index of TFLite counts from the end.
static TensorExpr readIndices(Node &node, size_t index) {
  TensorExpr indices = readInput(node, index);
  if (!indices.type().isInteger())
    node.error() << "'" << node.getInputName(index) << "' must hold integers";
  else if (succeeded(
               node.getGraph().require(indices >= 0, "an index is negative")))
    return indices.toInt64();
  return indices.like(Value());
}

static LogicalResult parseGather(Node &node) {
  TensorExpr x = readInput(node, 0), indices = readIndices(node, 1);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), getRank(x));
  if (!indices || failed(axis))
    return failure();
  int64_t shared = node.getInt("batch_dims", 0);
  shared += shared < 0 ? getRank(indices) : 0;
  if (shared == 0)
    return node.setOutput(x.gather(*axis, indices));
  if (shared < 0 || shared > std::min(*axis, getRank(indices)))
    return node.error() << "'batch_dims' is out of range";

  // The axes before `axis` join it, and each index gains the offset of its row.
  Shape shape = x.shape(), picks = indices.shape();
  Shape outer(shape.begin(), shape.begin() + *axis);
  Shape rows(shape.begin() + *axis, shape.end());
  rows[0] = nn::product(outer) * shape[*axis];
  picks.insert(picks.begin() + shared, *axis - shared, 1);
  TensorExpr firsts = TensorExpr::iota(node.getGraph(), nn::product(outer))
                          .reshape(outer)
                          .appendAxes(picks.size() - outer.size()) *
                      shape[*axis];
  indices = nn::normalizeIndices(indices, shape[*axis], *axis);
  return node.setOutput(
      x.reshape(rows).gather(0, firsts + indices.reshape(picks)));
}

static LogicalResult parseGatherNd(Node &node) {
  return node.setOutput(
      OnnxOp(node, "GatherND").apply({node.getInput(0), readIndices(node, 1)}));
}

static LogicalResult parseEmbeddingLookup(Node &node) {
  TensorExpr table = readInput(node, 1), indices = readIndices(node, 0);
  Type type = getOutputType(node);
  if (!type)
    return failure();
  if (!isQuantized(node, 1) || !isa<FloatType>(type))
    return node.setOutput(table.gather(0, indices));
  auto [codes, from] = asHybridWeights(node, 1, table);
  // With one scale the table stays small.
  TensorExpr rows = from.scales.size() == 1
                        ? dequantize(node, codes.gather(0, indices), from)
                        : dequantize(node, codes, from).gather(0, indices);
  return node.setOutput(castImplicitly(node.getGraph(), rows, type));
}

static LogicalResult parseWhere(Node &node) {
  return node.setOutput(
      OnnxOp(node, "NonZero").apply({node.getInput(0)}).transpose({1, 0}));
}

//===----------------------------------------------------------------------===//
// Scattering
//===----------------------------------------------------------------------===//

static LogicalResult parseOneHot(Node &node) {
  TensorExpr indices = readInput(node, 0).toInt64();
  Shape shape = indices.shape();
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis", 0), std::ssize(shape) + 1);
  FailureOr<Shape> depth = readSizes(node, 1, 1);
  if (failed(axis) || failed(depth))
    return failure();
  TensorExpr classes = TensorExpr::iota(node.getGraph(), depth->front())
                           .appendAxes(shape.size() - *axis);
  shape.insert(shape.begin() + *axis, 1);
  return node.setOutput(indices.reshape(shape).equals(classes).select(
      readScalar(node, 2), readScalar(node, 3)));
}

static LogicalResult parseScatterNd(Node &node) {
  FailureOr<Shape> shape = ListArgument(node, "shape", 2).getSizes();
  if (failed(shape))
    return failure();
  TensorExpr updates = readInput(node, 1);
  Type type = updates.type();
  if (type.isInteger(1))
    updates = updates.toInt64();
  return node.setOutput(OnnxOp(node, "ScatterND")
                            .setString("reduction", "add")
                            .apply({updates.like(0).broadcast(*shape),
                                    readIndices(node, 0), updates})
                            .to(type));
}

static LogicalResult parseSparseToDense(Node &node) {
  node.ignoreAttribute("validate_indices");
  FailureOr<Shape> shape = ListArgument(node, "output_shape", 1).getSizes();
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

std::vector<OpEntry> tflite_frontend::getIndexingOps() {
  return {
      {"DYNAMIC_UPDATE_SLICE", 3, parseDynamicUpdateSlice},
      {"EMBEDDING_LOOKUP", 2, parseEmbeddingLookup},
      {"GATHER", 2, parseGather},
      {"GATHER_ND", 2, parseGatherNd},
      {"MATRIX_DIAG", 1, asTensorFlow("MatrixDiag")},
      {"MATRIX_SET_DIAG", 2, asTensorFlow("MatrixSetDiag")},
      {"ONE_HOT", 4, parseOneHot},
      {"REVERSE_SEQUENCE", 2, asTensorFlow("ReverseSequence")},
      {"SCATTER_ND", 3, parseScatterNd},
      {"SEGMENT_SUM", 2, asTensorFlow("SegmentSum")},
      {"SLICE", 3, parseSlice},
      {"SPARSE_TO_DENSE", 4, parseSparseToDense},
      {"STRIDED_SLICE", 4, parseStridedSlice, "The strides must be constant."},
      {"UNSORTED_SEGMENT_MAX", 3, asTensorFlow("UnsortedSegmentMax")},
      {"UNSORTED_SEGMENT_MIN", 3, asTensorFlow("UnsortedSegmentMin")},
      {"UNSORTED_SEGMENT_PROD", 3, asTensorFlow("UnsortedSegmentProd")},
      {"UNSORTED_SEGMENT_SUM", 3, asTensorFlow("UnsortedSegmentSum")},
      {"WHERE", 1, parseWhere},
  };
}
