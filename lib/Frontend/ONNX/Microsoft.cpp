// Attributes, layouts and packed weights of ONNX Runtime's own ops.

#include "Microsoft.h"

#include "tenon/Dialect/NN/NN.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

void onnx_frontend::requireOff(Node &node, ArrayRef<StringRef> attributes) {
  for (StringRef attribute : attributes)
    requireDefault(node, attribute, 0);
}

void onnx_frontend::requireDefault(Node &node, StringRef attribute,
                                   int64_t value) {
  if (int64_t given = node.getInt(attribute, value); given != value)
    node.error() << "'" << attribute << "' is supported only as " << value
                 << ", but is " << given;
}

void onnx_frontend::requireDefault(Node &node, StringRef attribute,
                                   StringRef value) {
  if (StringRef given = node.getString(attribute, value); given != value)
    node.error() << "'" << attribute << "' is supported only as '" << value
                 << "', but is '" << given << "'";
}

TensorExpr onnx_frontend::addBiasList(Node &node, TensorExpr x, size_t index) {
  if (!x || !node.hasInput(index))
    return x;
  Extent width = getRank(x) ? x.shape().back() : 1;
  return x + getShapedInput(node, index, {width});
}

//===----------------------------------------------------------------------===//
// Images
//===----------------------------------------------------------------------===//

TensorExpr onnx_frontend::convolveFused(Node &node, TensorExpr x,
                                        TensorExpr weights) {
  return asStandardOp(node, "Conv", 11, {"activation", "activation_params"})
      .apply({x, weights, nn::ifPresent(node.getOptionalInput(2))});
}

TensorExpr onnx_frontend::finishFused(Node &node, TensorExpr y,
                                      std::optional<Value> sum) {
  if (y && sum && *sum) {
    if (failed(nn::requireShape(y.like(*sum), y.shape(), "input 3")))
      return y.like(Value());
    y = y + y.like(*sum).reshape(y.shape());
  } else if (sum) {
    return y.like(Value());
  }
  if (!node.hasAttribute("activation"))
    return y;
  static constexpr std::array<StringRef, 7> names{
      "Relu",      "Sigmoid",     "Tanh", "HardSwish",
      "LeakyRelu", "HardSigmoid", "Clip"};
  FailureOr<size_t> choice = getChoice(node, "activation", names);
  if (failed(choice))
    return y.like(Value());
  StringRef name = names[*choice];
  SmallVector<StringRef, 2> parameters;
  if (name == "LeakyRelu")
    parameters = {"alpha"};
  else if (name == "HardSigmoid")
    parameters = {"alpha", "beta"};
  else if (name == "Clip")
    parameters = {"min", "max"};
  SmallVector<double> values =
      node.getFloats("activation_params", ArrayRef<double>());
  if (!parameters.empty() && values.size() != parameters.size()) {
    node.error() << "'activation_params' must have " << parameters.size()
                 << " values for " << name << ", but has " << values.size();
    return y.like(Value());
  }
  // Clip's bounds are attributes up to opset 10.
  OnnxOp activation(node, name, name == "Clip" ? 10 : 14);
  for (auto [parameter, value] : llvm::zip(parameters, values))
    activation.setFloat(parameter, value);
  return activation.apply({y});
}

TensorExpr onnx_frontend::countOverhang(TensorExpr y) {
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

TensorExpr onnx_frontend::fromChannelsLast(TensorExpr x, bool isLast) {
  return isLast && x.shape().size() > 2 ? moveAxis(x, getRank(x) - 1, 1) : x;
}

TensorExpr onnx_frontend::toChannelsLast(TensorExpr x, bool isLast) {
  return isLast && x.shape().size() > 2 ? moveAxis(x, 1, getRank(x) - 1) : x;
}

//===----------------------------------------------------------------------===//
// Weights
//===----------------------------------------------------------------------===//

TensorExpr onnx_frontend::takeWeights(TensorExpr x, int64_t index) {
  ElementsAttr constant = x ? nn::getConstant(x) : ElementsAttr();
  if (!constant || !nn::getStatic(x.shape()))
    return x.at(0, index);
  Shape shape = x.shape();
  ArrayRef<char> bytes = nn::getBytes(constant);
  size_t size = bytes.size() / shape[0].getConstantTerm();
  return x.like(x.getGraph().constant(nn::makeElements(
      nn::getTensorType(ArrayRef(shape).drop_front(), x.type()),
      bytes.slice(index * size, size))));
}

TensorExpr onnx_frontend::lookUp(TensorExpr table, size_t axis, Value indices) {
  auto widening = table ? Value(table).getDefiningOp<nn::CastOp>() : nullptr;
  Value narrow = widening ? widening->getOperand(0) : Value();
  if (!narrow || !nn::getConstant(narrow) ||
      !nn::isHalf(getElementTypeOrSelf(narrow)))
    return table.gather(axis, indices);
  return table.like(narrow).gather(axis, indices).to(table.type());
}

TensorExpr onnx_frontend::unpackFields(TensorExpr bytes, int64_t bits,
                                       const Extent &count) {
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
  shape.back() = shape.back() * (8 / bits);
  if (!higher.empty())
    bytes = getField(0).concat(shape.size(), higher).reshape(shape);
  return bytes.slice(shape.size() - 1, 0, count);
}

LogicalResult BlockWeights::check(Node &node) const {
  if (bits != 2 && bits != 4 && bits != 8)
    return node.error() << "'bits' must be 2, 4 or 8, but is " << bits;
  if (block != depth &&
      (block < 16 || block > INT32_MAX || !llvm::isPowerOf2_64(block)))
    return node.error()
           << "'block_size' must be a power of two from 16 on, but is "
           << block;
  if (std::min(depth, columns) < 1 || std::max(depth, columns) > INT32_MAX)
    return node.error() << "'K' and 'N' must be between 1 and " << INT32_MAX;
  return success();
}

TensorExpr BlockWeights::getZeroPoints(GraphBuilder &graph,
                                       std::optional<Value> given) const {
  Type byte = graph.getBuilder().getIntegerType(8, /*isSigned=*/false);
  if (!given)
    return TensorExpr::of(graph, 1 << (bits - 1), byte);
  TensorExpr zeroPoints(graph, *given);
  int64_t blocks = countBlocks();
  if (zeroPoints.type() == byte)
    zeroPoints = unpackFields(
        zeroPoints.reshape({columns, llvm::divideCeilSigned(blocks * bits, 8)}),
        bits, blocks);
  return zeroPoints.reshape({columns, blocks});
}

TensorExpr BlockWeights::multiply(TensorExpr x, Value codes, Value scales,
                                  Value zeroPoints) const {
  GraphBuilder &graph = x.getGraph();
  int64_t blocks = countBlocks();
  int64_t bytes = llvm::divideCeilSigned(blocks * block * bits, 8);
  return x.apply("qnn.block_matmul",
                 {graph.reshape(codes, {columns, bytes}),
                  graph.reshape(scales, {columns, blocks}), zeroPoints},
                 {graph.intAttr("bits", bits),
                  graph.intAttr("block_size", block),
                  graph.flagAttr("rounds_input", roundsInput)});
}
