// ONNX ops that change the element type.

#include "Casts.h"
#include "Decimal.h"
#include "Text.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

Type onnx_frontend::getSupportedType(Node &node, int64_t code) {
  std::string dtype = getDataTypeName(code);
  Type element =
      nn::getElementType(node.getGraph().getLoc().getContext(), dtype);
  if (!element)
    node.error() << "the type " << dtype << " is not supported";
  return element;
}

TensorExpr onnx_frontend::bitcast(const TensorExpr &x, Type to) {
  return x.apply(
      "bitcast", {},
      x.getGraph().getBuilder().getNamedAttr("to", TypeAttr::get(to)));
}

/// To float8e8m0, whose numbers are the powers of two from 2^-127 to 2^127.
static TensorExpr castToPowerOfTwo(Node &node, TensorExpr x, Type to,
                                   bool saturate, StringRef mode) {
  if (saturate)
    x = x.clamp(0x1p-127, 0x1p127);
  if (mode == "nearest")
    return x.to(to);
  TensorExpr nearest = x.to(to).to(x.type());
  if (mode == "up")
    return (nearest < x).select(nearest * 2, nearest).to(to);
  if (mode == "down")
    return (nearest > x).select(nearest / 2, nearest).to(to);
  node.error() << "'round_mode' must be 'up', 'down' or 'nearest', but is '"
               << mode << "'";
  return {node.getGraph(), Value()};
}

TensorExpr onnx_frontend::castAsNodeSays(Node &node, TensorExpr x, Type to) {
  // These concern only the 8-bit floats.
  bool saturate = node.getInt("saturate", 1);
  StringRef mode = node.getString("round_mode", "up");
  if (!x || !to || !isa<FloatType>(to) || to.getIntOrFloatBitWidth() != 8)
    return x.to(to);

  bool isPowerOfTwo = isa<Float8E8M0FNUType>(to);
  if (!saturate && !isPowerOfTwo)
    return x.to(to);
  // float32 rounds an integer only far beyond the other types' largest number.
  if (x.type().isF64() || (isPowerOfTwo && x.type().isInteger()))
    x = x.toFloat64();
  else
    x = toFloat32(x);
  if (isPowerOfTwo)
    return castToPowerOfTwo(node, x, to, saturate, mode);

  double largest = APFloat::getLargest(cast<FloatType>(to).getFloatSemantics())
                       .convertToDouble();
  TensorExpr clamped = x.clamp(-largest, largest);
  // Until opset 24, these types saturate only finite numbers.
  if (node.getVersion() < 24 && isa<Float8E4M3FNUZType, Float8E5M2FNUZType>(to))
    clamped = x.apply("abs").equals(HUGE_VAL).select(x, clamped);
  return clamped.to(to);
}

static LogicalResult castInput(Node &node, Type to) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  if (to && isBundle(x)) {
    TensorExpr bytes = getText(node, 0);
    x = isa<FloatType>(to)
            ? parseFloats(bytes)
            : parseIntegers(bytes, !to.isUnsignedInteger() && !to.isInteger(1));
  }
  return node.setOutput(to ? castAsNodeSays(node, x, to) : Value());
}

static LogicalResult castInputToStrings(Node &node) {
  node.ignoreAttribute("saturate");
  node.ignoreAttribute("round_mode");
  TensorExpr x(node.getGraph(), node.getInput(0));
  return node.setOutput(
      toText(isBundle(x) ? getText(node, 0) : formatNumbers(x)));
}

static LogicalResult parseCast(Node &node) {
  int64_t code = node.getInt("to");
  return getDataTypeName(code) == "string"
             ? castInputToStrings(node)
             : castInput(node, getSupportedType(node, code));
}

static LogicalResult parseCastLike(Node &node) {
  Value model = node.getInput(1);
  if (!isBundle(model))
    return castInput(node, getElementTypeOrSelf(model));
  return getText(node, 1) ? castInputToStrings(node) : failure();
}

static LogicalResult parseBitCast(Node &node) {
  Builder &builder = node.getGraph().getBuilder();
  TensorExpr x(node.getGraph(), node.getInput(0));
  Type to = getSupportedType(node, node.getInt("to"));
  if (!to)
    return failure();
  // A bool is a byte here.
  auto stored = [&](Type type) -> Type {
    return type.isInteger(1) ? builder.getI8Type() : type;
  };
  if (stored(x.type()).getIntOrFloatBitWidth() !=
      stored(to).getIntOrFloatBitWidth())
    return node.error() << nn::getDTypeName(x.type()) << " and "
                        << nn::getDTypeName(to) << " differ in width";
  return node.setOutput(bitcast(x.to(stored(x.type())), stored(to)).to(to));
}

std::vector<OpEntry> onnx_frontend::getCastOps() {
  return {
      {"BitCast", 26, parseBitCast},
      {"Cast", 6, parseCast},
      {"CastLike", 15, parseCastLike},
  };
}
