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
  FailureOr<Shape> sizes = readList(node, 2, "size").getOffsets();
  if (failed(starts) || failed(sizes))
    return failure();
  return node.setOutput(sliceBySizes(node, *starts, *sizes));
}

static LogicalResult parseStridedSlice(Node &node) {
  FailureOr<Shape> begins = readList(node, 1, "begin").getOffsets();
  FailureOr<Shape> ends = readList(node, 2, "end").getOffsets();
  auto strides = readList(node, 3, "strides").getConstants();
  if (failed(begins) || failed(ends) || failed(strides))
    return failure();
  StridedSlice slice{*begins, *ends, *strides};
  slice.endIsOffset = node.getInt("offset", 0);
  slice.masksRemovedAxes = true;
  return node.setOutput(slice.build(node));
}

//===----------------------------------------------------------------------===//
// Gathering
//===----------------------------------------------------------------------===//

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
  FailureOr<Shape> shape = readList(node, 2, "shape").getSizes();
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

std::vector<OpEntry> tflite_frontend::getIndexingOps() {
  return {
      {"DYNAMIC_UPDATE_SLICE", 3, asTensorFlow("XlaDynamicUpdateSlice")},
      {"EMBEDDING_LOOKUP", 2, parseEmbeddingLookup},
      {"GATHER", 2, parseGather},
      {"GATHER_ND", 2, parseGatherNd},
      {"MATRIX_DIAG", 1, asTensorFlow("MatrixDiag")},
      {"MATRIX_SET_DIAG", 2, asTensorFlow("MatrixSetDiag")},
      {"ONE_HOT", 4, parseOneHot},
      {"REVERSE_SEQUENCE", 2, asTensorFlow("ReverseSequence")},
      {"SCATTER_ND", 3, parseScatterNd},
      {"SEGMENT_SUM", 2, inFloat(asTensorFlow("SegmentSum"))},
      {"SLICE", 3, parseSlice},
      {"SPARSE_TO_DENSE", 4, asTensorFlow("SparseToDense")},
      {"STRIDED_SLICE", 4, parseStridedSlice, "The strides must be constant."},
      {"UNSORTED_SEGMENT_MAX", 3, inFloat(asTensorFlow("UnsortedSegmentMax"))},
      {"UNSORTED_SEGMENT_MIN", 3, inFloat(asTensorFlow("UnsortedSegmentMin"))},
      {"UNSORTED_SEGMENT_PROD", 3,
       inFloat(asTensorFlow("UnsortedSegmentProd"))},
      {"UNSORTED_SEGMENT_SUM", 3, inFloat(asTensorFlow("UnsortedSegmentSum"))},
      {"WHERE", 1, parseWhere},
  };
}
