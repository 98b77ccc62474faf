// Reads the kinds of argument that many ops have.

#include "Arguments.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

std::string onnx_frontend::getDataTypeName(int64_t code) {
  static constexpr std::array names = {
      "undefined",      "float32",      "uint8",          "int8",
      "uint16",         "int16",        "int32",          "int64",
      "string",         "bool",         "float16",        "float64",
      "uint32",         "uint64",       "complex64",      "complex128",
      "bfloat16",       "float8e4m3fn", "float8e4m3fnuz", "float8e5m2",
      "float8e5m2fnuz", "uint4",        "int4",           "float4e2m1",
      "float8e8m0",     "uint2",        "int2",           "float6e2m3",
      "float6e3m2"};
  if (code < 0 || code >= std::ssize(names))
    return "number " + std::to_string(code);
  return names[code];
}

FailureOr<int64_t> onnx_frontend::normalizeAxis(Node &node, int64_t axis,
                                                int64_t rank) {
  if (axis < -rank || axis >= rank)
    return node.error() << "axis " << axis << " is out of range for rank "
                        << rank;
  return axis < 0 ? axis + rank : axis;
}

FailureOr<SmallVector<int64_t>>
onnx_frontend::normalizeAxes(Node &node, ArrayRef<int64_t> axes, int64_t rank) {
  SmallVector<int64_t> result;
  for (int64_t given : axes) {
    FailureOr<int64_t> axis = normalizeAxis(node, given, rank);
    if (failed(axis))
      return failure();
    if (llvm::is_contained(result, *axis))
      return node.error() << "axis " << *axis << " is given twice";
    result.push_back(*axis);
  }
  return result;
}

/// A list has an entry or two for each axis, or one for each output of a Split.
constexpr int64_t maxListLength = 1 << 16;

Value ListArgument::getAnyList() {
  TensorExpr list = readInput(node, index);
  if (!list)
    return {};
  // Exporters write a scalar for a list of one, and runtimes accept it.
  if (!list.type().isInteger() || list.type().isInteger(1) ||
      getRank(list) > 1) {
    node.error() << "'" << name << "' must be a list of integers, but '"
                 << node.getInputName(index) << "' is "
                 << nn::describeType(Value(list).getType());
    return {};
  }
  return flatten(list).toInt64();
}

Value ListArgument::getValue() {
  Value list = getAnyList();
  if (!list || (getShape(list)[0].isStatic() &&
                getShape(list)[0].isAtMost(maxListLength)))
    return list;
  node.error() << "'" << name
               << "' must be a short list of integers of fixed length, but '"
               << node.getInputName(index) << "' is "
               << nn::describeType(node.getInput(index).getType());
  return {};
}

bool ListArgument::isConstant() {
  std::optional<Shape> known = getKnown();
  return known && nn::getStatic(*known);
}

std::optional<Shape> ListArgument::getKnown() {
  if (!node.hasInput(index))
    return llvm::to_vector_of<Extent>(node.getInts(name, ArrayRef<int64_t>()));
  Value list = node.getInput(index);
  Type element = getElementTypeOrSelf(list);
  if (getRank(list) > 1 ||
      !(element.isSignlessInteger(64) || element.isSignlessInteger(32)))
    return std::nullopt;
  if (nn::product(getShape(list)) == 0)
    return Shape();
  // A Split into many parts has a longer list than symbolic values cover.
  if (ElementsAttr constant = nn::getConstant(list);
      constant && element.isInteger(64)) {
    ArrayRef<char> bytes = nn::getBytes(constant);
    SmallVector<int64_t> values(bytes.size() / sizeof(int64_t));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return llvm::to_vector_of<Extent>(values);
  }
  return nn::getSymbolicValues(list);
}

FailureOr<SmallVector<int64_t>> ListArgument::getConstants() {
  if (std::optional<Shape> known = getKnown())
    if (std::optional<SmallVector<int64_t>> values = nn::getStatic(*known))
      return *values;
  if (!getValue())
    return failure();
  InFlightDiagnostic error = node.error();
  error << "'" << name << "' must be a constant, but '"
        << node.getInputName(index) << "' is known only at run time";
  error.attachNote() << "--freeze turns an input of the model into a constant";
  return error;
}

FailureOr<SmallVector<int64_t>> ListArgument::getAxes(int64_t rank) {
  FailureOr<SmallVector<int64_t>> axes = getConstants();
  return failed(axes) ? axes : normalizeAxes(node, *axes, rank);
}

FailureOr<Shape> ListArgument::getSizes() {
  std::optional<Shape> known = getKnown();
  if (!known)
    return node.getGraph().toExtents(getValue());
  for (const Extent &size : *known)
    if (size.isAtMost(-1))
      return node.error() << "'" << name << "' may not be negative, but has "
                          << size.str();
  return *known;
}

FailureOr<Shape> ListArgument::getOffsets() {
  if (std::optional<Shape> known = getKnown())
    return *known;
  return toOffsets({node.getGraph(), getValue()});
}

Value onnx_frontend::getScalarInput(Node &node, size_t index) {
  Value input = node.getInput(index);
  Extent count = nn::product(getShape(input));
  if (count.isStatic() && count != 1) {
    node.error() << "'" << node.getInputName(index)
                 << "' must have one element, but is "
                 << nn::describeType(input.getType());
    return {};
  }
  return node.getGraph().reshape(input, {});
}

std::optional<Extent> onnx_frontend::getKnownScalar(Value value) {
  std::optional<Shape> values = nn::getSymbolicValues(value);
  if (!values || values->size() != 1)
    return std::nullopt;
  return values->front();
}

LogicalResult onnx_frontend::requireBroadcastsTo(Node &node, size_t index,
                                                 ArrayRef<Extent> shape) {
  Shape given = getShape(node.getInput(index));
  bool fits = given.size() <= shape.size();
  for (auto [from, to] : llvm::zip(llvm::reverse(given), llvm::reverse(shape)))
    fits &= !from.isStatic() || !to.isStatic() || from == 1 || from == to;
  if (fits)
    return success();
  return node.error() << "'" << node.getInputName(index) << "' is "
                      << nn::formatShape(given)
                      << ", which does not broadcast to "
                      << nn::formatShape(shape);
}

Value onnx_frontend::reduce(GraphBuilder &graph, Value input, StringRef kind,
                            ArrayRef<int64_t> axes, bool keepDims) {
  if (axes.empty())
    return input;
  return graph.create("reduce", {input},
                      {graph.stringAttr("kind", kind),
                       graph.intsAttr("axes", axes),
                       graph.flagAttr("keep_dims", keepDims)});
}
