// The quantized ops of the domain com.microsoft, which ONNX Runtime's tools
// write. No schema has checked these nodes, so any input may be missing.

#include "Quantization.h"

#include "tenon/Dialect/NN/Algorithms.h"
#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;
using nn::TensorExpr;

//===----------------------------------------------------------------------===//
// Matrix products
//===----------------------------------------------------------------------===//

/// Adds input `index`, if it is there, which may not change the shape.
static TensorExpr addBias(Node &node, TensorExpr y, size_t index) {
  if (!y || !node.hasInput(index))
    return y;
  if (failed(requireBroadcastsTo(node, index, y.shape())))
    return y.like(Value());
  return y + node.getInput(index);
}

static LogicalResult parseMatMulIntegerToFloat(Node &node) {
  QuantizedProduct product(node, node.getInput(0), node.getInput(1));
  TensorExpr sums = toFloat32(product.multiply(4, 5));
  TensorExpr scale = getScale(node, 2, product.getRows()) *
                     getScale(node, 3, product.getColumns());
  return product.setOutput(addBias(node, sums * scale, 6));
}

static LogicalResult parseDynamicQuantizeMatMul(Node &node) {
  DynamicallyQuantized a(node, {node.getGraph(), node.getInput(0)});
  TensorExpr b(node.getGraph(), node.getInput(1));
  QuantizedProduct product(node, a.values, b);
  TensorExpr sums = toFloat32(product.multiply(
      a.zeroPoint, getZeroPoint(node, 3, b.type(), product.getColumns())));
  TensorExpr scale = a.scale * getScale(node, 2, product.getColumns());
  return product.setOutput(addBias(node, sums * scale, 4));
}

static LogicalResult parseQGemm(Node &node) {
  auto getMatrix = [&](size_t index, StringRef transposed) {
    TensorExpr matrix(node.getGraph(), node.getInput(index));
    // Transposing either way checks the rank.
    bool swaps = node.getInt(transposed, 0);
    return matrix.transpose({swaps, !swaps});
  };
  QuantizedProduct product(node, getMatrix(0, "transA"),
                           getMatrix(3, "transB"));
  TensorExpr sums = toFloat32(addBias(node, product.multiply(2, 5), 6));
  TensorExpr scale = node.getFloat("alpha", 1) * getScale(node, 1) *
                     getScale(node, 4, product.getColumns());
  if (!node.hasInput(7))
    return product.setOutput(sums * scale);
  return product.setOutput(
      quantize(node, sums * (scale / getScale(node, 7)), 1, getScale(node, 8)));
}

/// Splits each byte of a matrix into fields of `bits`, the lowest first, and
/// keeps `count` of them in each row.
static TensorExpr unpackRows(TensorExpr bytes, int64_t bits, int64_t count) {
  if (!bytes)
    return bytes;
  Shape shape = bytes.shape();
  TensorExpr column = bytes.appendAxes(1);
  auto getField = [&](int64_t shift) {
    return column.apply("shift_right", {static_cast<double>(shift)}) &
           (1 << bits) - 1;
  };
  SmallVector<TensorExpr::Operand> higher;
  for (int64_t shift = bits; shift < 8; shift += bits)
    higher.push_back(getField(shift));
  return getField(0)
      .concat(2, higher)
      .reshape({shape[0], shape[1] * (8 / bits)})
      .slice(1, 0, count);
}

static LogicalResult parseMatMulNBits(Node &node) {
  int64_t depth = node.getInt("K"), columns = node.getInt("N");
  int64_t bits = node.getInt("bits", 4), block = node.getInt("block_size");
  // It allows less precision, and does not demand it.
  node.ignoreAttribute("accuracy_level");
  if (bits != 2 && bits != 4 && bits != 8)
    return node.error() << "'bits' must be 2, 4 or 8, but is " << bits;
  if (block < 16 || block > INT32_MAX || !llvm::isPowerOf2_64(block))
    return node.error()
           << "'block_size' must be a power of two from 16 on, but is "
           << block;
  if (std::min(depth, columns) < 1 || std::max(depth, columns) > INT32_MAX)
    return node.error() << "'K' and 'N' must be between 1 and " << INT32_MAX;

  GraphBuilder &graph = node.getGraph();
  TensorExpr a(graph, node.getInput(0)), packed(graph, node.getInput(1));
  if (packed && !packed.type().isUnsignedInteger(8))
    return node.error() << "the weights must be uint8, but are "
                        << nn::getDTypeName(packed.type());
  int64_t blocks = llvm::divideCeilSigned(depth, block);
  TensorExpr codes = packed.reshape({columns, blocks * block * bits / 8});
  TensorExpr zeroPoints = packed.like(1 << (bits - 1));
  if (node.hasInput(3)) {
    zeroPoints = packed.like(node.getInput(3));
    if (zeroPoints.type().isUnsignedInteger(8))
      zeroPoints =
          unpackRows(zeroPoints.reshape(
                         {columns, llvm::divideCeilSigned(blocks * bits, 8)}),
                     bits, blocks);
    zeroPoints = zeroPoints.reshape({columns, blocks});
  }
  TensorExpr scales = packed.like(node.getInput(2)).reshape({columns, blocks});
  Shape rows = a.shape();
  if (!a || rows.empty())
    return a ? node.error() << "the input may not be a scalar" : failure();
  if (failed(nn::requireEqual(graph, rows.back(), depth,
                              "the input has {0} columns, but 'K' is {1}")))
    return failure();
  bool isRow = rows.size() == 1;
  rows.back() = depth;
  if (isRow)
    rows.insert(rows.begin(), 1);
  TensorExpr y = a.reshape(rows).apply(
      "qnn.block_matmul", {codes, scales, zeroPoints},
      {graph.intAttr("bits", bits), graph.intAttr("block_size", block)});
  return node.setOutput(addBias(node, isRow ? y.reshape({columns}) : y, 5));
}

//===----------------------------------------------------------------------===//
// Float ops between a dequantization and a quantization
//===----------------------------------------------------------------------===//

/// Input `index`, whose scale and zero point are the two after it.
static TensorExpr dequantizeInput(Node &node, size_t index) {
  TensorExpr x(node.getGraph(), node.getInput(index));
  TensorExpr zeroPoint = getZeroPoint(node, index + 2, x.type());
  return dequantize(x, getScale(node, index + 1), zeroPoint);
}

/// The output has the type of input `like`, and its scale and zero point are
/// the inputs from `index` on.
static LogicalResult quantizeOutput(Node &node, TensorExpr y, size_t index,
                                    size_t like = 0) {
  if (!y)
    return failure();
  Type type = getElementTypeOrSelf(node.getInput(like));
  TensorExpr scale = getScale(node, index);
  return node.setOutput(
      quantize(node, y, scale, getZeroPoint(node, index + 1, type)));
}

static auto binary(StringRef op) {
  return [op](Node &node) {
    return quantizeOutput(
        node, dequantizeInput(node, 0).apply(op, {dequantizeInput(node, 3)}),
        6);
  };
}

static LogicalResult parseQLinearSigmoid(Node &node) {
  return quantizeOutput(node, dequantizeInput(node, 0).apply("sigmoid"), 3);
}

static LogicalResult parseQLinearLeakyRelu(Node &node) {
  TensorExpr x = dequantizeInput(node, 0);
  return quantizeOutput(node,
                        (x < 0).select(x * node.getFloat("alpha", 0.01), x), 3);
}

static LogicalResult parseQLinearSoftmax(Node &node) {
  TensorExpr y = applyStandardOp(
      node, "Softmax", node.getInt("opset"), Value(dequantizeInput(node, 0)),
      node.getGraph().intAttr("axis", -1), {"opset"});
  return quantizeOutput(node, y, 3);
}

static LogicalResult parseQLinearWhere(Node &node) {
  TensorExpr condition(node.getGraph(), node.getInput(0));
  return quantizeOutput(
      node,
      condition.select(dequantizeInput(node, 1), dequantizeInput(node, 4)), 7,
      /*like=*/1);
}

static LogicalResult parseQLinearConcat(Node &node) {
  SmallVector<Value> parts{dequantizeInput(node, 2)};
  for (size_t index = 5; index < node.getNumInputs(); index += 3)
    parts.push_back(dequantizeInput(node, index));
  return quantizeOutput(node, applyStandardOp(node, "Concat", 13, parts, {}), 0,
                        /*like=*/2);
}

/// With `count_include_pad`, ONNX Runtime's quantized pool always divides by
/// the size of the kernel, also where `ceil_mode` takes a window beyond the
/// padding. So this pads as far as the windows of the standard op `y` reach.
static TensorExpr countOverhang(TensorExpr y) {
  auto op = y ? Value(y).getDefiningOp<nn::AveragePoolOp>() : nullptr;
  if (!op || !op.getCeilMode() || !op.getCountPadding())
    return y;
  TensorExpr x = y.like(op.getInput());
  Shape pads(op.getPads().getValues());
  size_t rank = pads.size() / 2;
  for (size_t i = 0; i < rank; ++i) {
    Extent reach = (y.shape()[i + 2] - 1) * op.getStrides()[i] +
                   (op.getWindowShape()[i] - 1) * op.getDilations()[i] + 1;
    pads[rank + i] = Extent::max(reach - pads[i] - x.shape()[i + 2], 0);
  }
  NamedAttrList attributes(op->getAttrDictionary());
  attributes.erase(op.getCeilModeAttrName());
  attributes.set(op.getPadsAttrName(),
                 nn::ExtentsAttr::get(op.getContext(), pads));
  return x.apply("average_pool", {}, attributes.getAttrs()).reshape(y.shape());
}

static auto pool(StringRef opType) {
  return [opType](Node &node) {
    TensorExpr x = dequantizeInput(node, 0);
    auto there = llvm::to_vector(llvm::seq<int64_t>(std::ssize(x.shape())));
    SmallVector<int64_t> back = there;
    if (node.getInt("channels_last", 0) && there.size() > 2) {
      std::rotate(there.begin() + 1, there.end() - 1, there.end());
      std::rotate(back.begin() + 1, back.begin() + 2, back.end());
    }
    TensorExpr y = applyStandardOp(
        node, opType, 11, Value(x.transpose(there)),
        node.getGraph().stringAttr("auto_pad", "NOTSET"), {"channels_last"});
    return quantizeOutput(node, countOverhang(y).transpose(back), 3);
  };
}

std::vector<OpEntry> onnx_frontend::getMicrosoftQuantizedOps() {
  return inDomain(
      "com.microsoft",
      {
          {"DequantizeLinear", 1, parseDequantizeLinear},
          {"DynamicQuantizeMatMul", 1, parseDynamicQuantizeMatMul},
          {"MatMulIntegerToFloat", 1, parseMatMulIntegerToFloat},
          {"MatMulNBits", 1, parseMatMulNBits,
           "2, 4 or 8 bits, and no `g_idx`"},
          {"QGemm", 1, parseQGemm},
          {"QLinearAdd", 1, binary("add")},
          {"QLinearAveragePool", 1, pool("AveragePool")},
          {"QLinearConcat", 1, parseQLinearConcat},
          {"QLinearGlobalAveragePool", 1, pool("GlobalAveragePool")},
          {"QLinearLeakyRelu", 1, parseQLinearLeakyRelu},
          {"QLinearMul", 1, binary("mul")},
          {"QLinearSigmoid", 1, parseQLinearSigmoid},
          {"QLinearSoftmax", 1, parseQLinearSoftmax},
          {"QLinearWhere", 1, parseQLinearWhere},
          {"QuantizeLinear", 1, parseQuantizeLinear},
      });
}
