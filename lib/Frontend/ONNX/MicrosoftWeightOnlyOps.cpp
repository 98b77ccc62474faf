// The ops of com.microsoft whose weights are quantized in blocks, and whose
// other tensors are floats.

#include "Microsoft.h"

#include "tenon/Dialect/QNN/QNN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

/// Applies `multiply` to the first input as matrices of `depth` columns.
static TensorExpr multiplyRows(Node &node, int64_t depth,
                               function_ref<TensorExpr(TensorExpr)> multiply) {
  TensorExpr x = readInput(node, 0);
  Shape rows = x.shape();
  if (x && rows.empty())
    node.error() << "the input may not be a scalar";
  if (rows.empty() ||
      failed(nn::requireEqual(node.getGraph(), rows.back(), depth,
                              "the input has {0} columns, but 'K' is {1}")))
    return x.like(Value());
  rows.back() = depth;
  if (rows.size() == 1)
    return multiply(x.reshape({1, depth})).at(0, 0);
  return multiply(x.reshape(rows));
}

static TensorExpr readPackedWeights(Node &node) {
  TensorExpr packed = readInput(node, 1);
  if (!packed || packed.type().isUnsignedInteger(8))
    return packed;
  node.error() << "the weights must be uint8, but are "
               << nn::getDTypeName(packed.type());
  return packed.like(Value());
}

static LogicalResult parseMatMulNBits(Node &node) {
  BlockWeights layout{node.getInt("N"), node.getInt("K"),
                      node.getInt("bits", 4), node.getInt("block_size")};
  requireOff(node, {"weight_prepacked"});
  if (failed(layout.check(node)))
    return failure();
  TensorExpr codes = readPackedWeights(node), scales = readInput(node, 2);
  TensorExpr zeroPoints = layout.getZeroPoints(
      node.getGraph(), nn::ifPresent(node.getOptionalInput(3)));
  // Level 4 allows int8, which ONNX Runtime then uses in these same cases. The
  // others allow narrow floats, and do not demand them.
  layout.roundsInput =
      node.getInt("accuracy_level", 0) == 4 && zeroPoints &&
      isa<IntegerType>(zeroPoints.type()) &&
      qnn::BlockMatMulOp::canRoundInput(layout.bits, layout.block);

  // With `g_idx`, any row may belong to any block, which no kernel reads.
  auto dequantizeGroups = [&] {
    TensorExpr groups =
        getShapedInput(node, 4, {anyExtent}).slice(0, 0, layout.depth);
    int64_t blocks = layout.countBlocks();
    auto spread = [&](TensorExpr x) {
      return x.shape().empty()
                 ? x
                 : x.reshape({layout.columns, blocks}).gather(1, groups);
    };
    TensorExpr fields =
        unpackFields(codes.reshape({layout.columns,
                                    blocks * layout.block * layout.bits / 8}),
                     layout.bits, layout.depth);
    return (toFloat32(fields) - toFloat32(spread(zeroPoints))) * spread(scales);
  };
  TensorExpr y = multiplyRows(node, layout.depth, [&](TensorExpr x) {
    return node.hasInput(4)
               ? x.apply("matmul", {dequantizeGroups().transpose({1, 0})})
               : layout.multiply(x, codes, scales, zeroPoints);
  });
  return node.setOutput(addBiasList(node, y, 5));
}

/// What the 16 codes of bitsandbytes' two types stand for. The first has a sign
/// bit, and the second is quantiles of a normal distribution.
constexpr std::array<float, 16> fp4Values{
    0.0F,  1.0F / 192,  2.0F / 3,  1,  1.0F / 3,  0.5F,  1.0F / 6,  0.25F,
    -0.0F, -1.0F / 192, -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F};
constexpr std::array<float, 16> nf4Values{
    -1,           -0.6961928F,  -0.52507305F,  -0.3949175F,
    -0.28444138F, -0.18477343F, -0.091050036F, 0,
    0.0795803F,   0.1609302F,   0.2461123F,    0.33791524F,
    0.44070983F,  0.562617F,    0.72295684F,   1};

/// The codes are not evenly spaced, so the weights fold to floats.
static LogicalResult parseMatMulBnb4(Node &node) {
  GraphBuilder &graph = node.getGraph();
  BlockWeights layout{node.getInt("N"), node.getInt("K"), 4,
                      node.getInt("block_size")};
  int64_t kind = node.getInt("quant_type");
  node.ignoreAttribute("training_mode");
  requireDefault(node, "transB", 1);
  if (failed(layout.check(node)))
    return failure();
  if (kind != 0 && kind != 1)
    return node.error() << "'quant_type' must be 0 or 1, but is " << kind;
  const std::array<float, 16> &values = kind ? nf4Values : fp4Values;
  TensorExpr table(
      graph, graph.constant(DenseElementsAttr::get(
                 RankedTensorType::get({16}, graph.getBuilder().getF32Type()),
                 ArrayRef<float>(values))));

  // Blocks run on from one row to the next, and the high field comes first.
  int64_t count = layout.columns * layout.depth;
  int64_t blocks = llvm::divideCeilSigned(count, layout.block);
  TensorExpr bytes = readPackedWeights(node).reshape({(count + 1) / 2});
  TensorExpr swapped =
      bytes.apply("shift_left", {4}) | bytes.apply("shift_right", {4});
  TensorExpr weights = table.gather(0, unpackFields(swapped, 4, count))
                           .pad(0, 0, blocks * layout.block - count)
                           .reshape({blocks, layout.block}) *
                       readInput(node, 2).reshape({blocks, 1});
  weights = nn::flatten(weights)
                .slice(0, 0, count)
                .reshape({layout.columns, layout.depth});
  return node.setOutput(multiplyRows(node, layout.depth, [&](TensorExpr x) {
    return x.apply("matmul", {weights.transpose({1, 0})});
  }));
}

//===----------------------------------------------------------------------===//
// Tables
//===----------------------------------------------------------------------===//

/// `table.gather(axis, indices)`. A 4-bit element takes a byte of its own, so a
/// constant table of them is stored as pairs, and only what is read is split.
static TensorExpr gatherPacked(TensorExpr table, size_t axis,
                               TensorExpr indices) {
  GraphBuilder &graph = table.getGraph();
  ElementsAttr constant = nn::getConstant(table);
  std::optional<SmallVector<int64_t>> shape = nn::getStatic(table.shape());
  if (!constant || constant.empty() || !shape || !table.type().isInteger(4) ||
      axis + 1 == shape->size())
    return table.gather(axis, indices);
  int64_t width = shape->back(), rows = constant.getNumElements() / width;
  int64_t rowBytes = shape->back() = (width + 1) / 2;
  ArrayRef<char> elements = nn::getBytes(constant);
  AsmResourceBlob blob = HeapAsmResourceBlob::allocate(rows * rowBytes, 1);
  MutableArrayRef<char> pairs = blob.getMutableData();
  llvm::fill(pairs, 0);
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t i = 0; i < width; ++i) {
      char &pair = pairs[row * rowBytes + i / 2];
      pair = static_cast<char>(pair | (elements[row * width + i] & 15)
                                          << (i % 2 * 4));
    }
  Type byte = graph.getBuilder().getIntegerType(8, /*isSigned=*/false);
  TensorExpr packed(graph,
                    graph.constant(nn::makeElements(
                        RankedTensorType::get(*shape, byte), std::move(blob))));
  return unpackFields(packed.gather(axis, indices), 4, width).to(table.type());
}

static LogicalResult parseGatherBlockQuantized(Node &node) {
  TensorExpr table = readInput(node, 0), indices = readInput(node, 1);
  if (!table || !indices)
    return failure();
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("gather_axis", 0), getRank(table));
  FailureOr<int64_t> blockAxis =
      normalizeAxis(node, node.getInt("quantize_axis", 1), getRank(table));
  BlockWeights layout{1, 1, node.getInt("bits", 4),
                      node.getInt("block_size", 128)};
  if (failed(axis) || failed(blockAxis) || failed(layout.check(node)))
    return failure();

  // A table of bytes has several fields in each.
  bool hasBytes = table.type().isUnsignedInteger(8);
  if (!hasBytes && !table.type().isInteger(4))
    return node.error() << "the table must be uint8, uint4 or int4, but is "
                        << nn::getDTypeName(table.type());
  if (hasBytes && (*blockAxis != getRank(table) - 1 || *axis == *blockAxis))
    return node.error() << "a table of uint8 must be quantized along its last "
                           "axis, and gathered along another";
  int64_t fields = hasBytes ? 8 / layout.bits : 1;
  Shape shape = table.shape();
  Extent length = shape[*blockAxis] * fields;
  Extent blocks = shape[*blockAxis] = Extent::ceilDiv(length, layout.block);

  bool picksInBlocks = *axis == *blockAxis;
  TensorExpr places = indices;
  if (picksInBlocks)
    places =
        nn::normalizeIndices(indices, length, *axis) / Extent(layout.block);
  TensorExpr codes = gatherPacked(table, *axis, indices);
  TensorExpr scales = lookUp(getShapedInput(node, 2, shape), *axis, places);
  TensorExpr zeroPoints = table.like(hasBytes ? 1 << (layout.bits - 1) : 0);
  if (hasBytes)
    codes = unpackFields(codes, layout.bits, length);
  if (node.hasInput(3)) {
    shape[*blockAxis] = Extent::ceilDiv(blocks, fields);
    zeroPoints = getShapedInput(node, 3, shape).gather(*axis, places);
    if (zeroPoints && zeroPoints.type() != table.type())
      return node.error() << "the zero points must have the table's type";
    if (hasBytes)
      zeroPoints = unpackFields(zeroPoints, layout.bits, blocks);
  }
  if (picksInBlocks)
    return node.setOutput(dequantize(codes, scales, zeroPoints));
  return node.setOutput(
      OnnxOp(node, "DequantizeLinear", 21)
          .setInt("axis",
                  *blockAxis + (*blockAxis > *axis ? getRank(indices) - 1 : 0))
          .setInt("block_size", layout.block)
          .apply({codes, scales, zeroPoints}));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftWeightOnlyOps() {
  return inDomain(microsoftDomain,
                  {
                      {"GatherBlockQuantized", 1, parseGatherBlockQuantized,
                       "Tables of integers"},
                      {"MatMulBnb4", 1, parseMatMulBnb4, "`transB` is 1"},
                      {"MatMulNBits", 1, parseMatMulNBits, "2, 4 or 8 bits"},
                  });
}
