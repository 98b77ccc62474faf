// Complex arithmetic, and the ops that treat both parts of a number alike.

#include "Complex.h"

#include "RankChoice.h"

using namespace tenon;
using namespace tenon::tf_frontend;

std::string tf_frontend::explainComplexOutput(StringRef name) {
  return ("the output '" + name +
          "' is complex, which only inner tensors can be; export its real and "
          "imaginary parts")
      .str();
}

Complex Complex::read(Node &node, size_t index) {
  TensorExpr x = readInput(node, index);
  if (x &&
      (!isa<FloatType>(x.type()) || getRank(x) == 0 || x.shape().back() != 2))
    x = refuse(node, "'" + node.getInputName(index) + "' must be complex");
  if (!x)
    return {x, x};
  // Between two ops on parts, the packed tensor is then never made.
  size_t axis = getRank(x) - 1;
  Operation *op = Value(x).getDefiningOp();
  if (op && op->getName().stripDialect() == "concat" &&
      op->getNumOperands() == 2 && nn::getShape(op->getOperand(0)).back() == 1)
    return {x.like(op->getOperand(0)).at(axis, 0),
            x.like(op->getOperand(1)).at(axis, 0)};
  return {x.at(axis, 0), x.at(axis, 1)};
}

TensorExpr Complex::pack() const {
  if (!real)
    return real;
  return real.appendAxes(1).concat(getRank(real), {imaginary.appendAxes(1)});
}

TensorExpr Complex::getMagnitude() const {
  // No square is taken of a part itself, which could overflow or vanish.
  TensorExpr a = real.apply("abs"), b = imaginary.apply("abs");
  TensorExpr large = a.max(b), ratio = a.equals(b).select(1, a.min(b) / large);
  return large * (1 + ratio * ratio).apply("sqrt");
}

TensorExpr tf_frontend::castComplex(Node &node, StringRef from, StringRef to) {
  Type type = nn::getElementType(node.getGraph().getLoc().getContext(),
                                 getPartType(to));
  if (!type)
    return refuse(node, "the type " + to + " is not supported");
  if (!isComplex(to))
    return Complex::read(node, 0).real.to(type);
  TensorExpr x = readInput(node, 0).to(type);
  if (isComplex(from) || !x)
    return x;
  return Complex{x, x.like(0).broadcast(x.shape())}.pack();
}

static Complex multiply(const Complex &a, const Complex &b) {
  return {a.real * b.real - a.imaginary * b.imaginary,
          a.real * b.imaginary + a.imaginary * b.real};
}

static Complex divide(const Complex &a, const Complex &b) {
  TensorExpr size = b.getMagnitude();
  Complex turned = multiply(a, {b.real / size, -b.imaginary / size});
  return {turned.real / size, turned.imaginary / size};
}

static Complex exponentiate(const Complex &z) {
  TensorExpr size = z.real.apply("exp");
  return {size * z.imaginary.apply("cos"), size * z.imaginary.apply("sin")};
}

/// Runs `parse` on the real parts, and then on the imaginary ones. All of the
/// node's float inputs and outputs are complex.
static LogicalResult parseByParts(Node &node,
                                  function_ref<LogicalResult(Node &)> parse) {
  auto holdsFloats = [](Value value) {
    return value && isa<FloatType>(getElementTypeOrSelf(value));
  };
  SmallVector<std::optional<Complex>> inputs(node.getNumInputs());
  for (auto [index, input] : llvm::enumerate(inputs))
    if (holdsFloats(node.getOptionalInput(index)) &&
        !input.emplace(Complex::read(node, index)).imaginary)
      return failure();
  auto parsePart = [&](TensorExpr Complex::*part) {
    node.convertInputs([&](size_t index, Value input) {
      const std::optional<Complex> &parts = inputs[index];
      return parts ? Value((*parts).*part) : input;
    });
    return parse(node);
  };
  if (failed(parsePart(&Complex::real)))
    return failure();
  SmallVector<Node::Output> reals(node.getOutputs());
  if (!reals.empty() && isRankChoice(reals.front().value))
    return node.error() << "a complex tensor whose rank a run decides is not "
                           "supported; --input-shape can fix the rank";
  if (failed(parsePart(&Complex::imaginary)))
    return failure();
  GraphBuilder &graph = node.getGraph();
  for (auto [index, real, imaginary] :
       llvm::enumerate(reals, node.getOutputs()))
    if (holdsFloats(real.value) &&
        failed(node.setOutput(
            index,
            Complex{{graph, real.value}, {graph, imaginary.value}}.pack())))
      return failure();
  return success();
}

LogicalResult
tf_frontend::parseComplex(Node &node, StringRef opType,
                          function_ref<LogicalResult(Node &)> parseReal) {
  static constexpr std::array linearOps{
      "Add",          "AddN",        "AddV2",      "BroadcastTo", "Concat",
      "ConcatV2",     "EnsureShape", "ExpandDims", "Fill",        "Gather",
      "GatherNd",     "GatherV2",    "Mean",       "MirrorPad",   "Neg",
      "Pack",         "Pad",         "PadV2",      "Rank",        "Reshape",
      "ReverseV2",    "Roll",        "Select",     "SelectV2",    "Shape",
      "Size",         "Slice",       "Split",      "SplitV",      "Squeeze",
      "StridedSlice", "Sub",         "Sum",        "Tile",        "Transpose",
      "Unpack",       "ZerosLike"};
  if (llvm::is_contained(linearOps, opType))
    return parseByParts(node, parseReal);
  auto read = [&](size_t index) { return Complex::read(node, index); };
  if (opType == "Mul" || opType == "Square")
    return node.setOutput(multiply(read(0), read(opType == "Mul")).pack());
  if (opType == "Div" || opType == "RealDiv")
    return node.setOutput(divide(read(0), read(1)).pack());
  if (opType == "Exp")
    return node.setOutput(exponentiate(read(0)).pack());
  return node.error() << "this op is not supported on complex numbers";
}

Parser tf_frontend::onRealsOrComplex(Parser parse) {
  return [parse = std::move(parse)](Node &node) {
    for (StringRef name : {"T", "Ta", "Tparams"})
      if (isComplex(node.getString(name, "")))
        return parseComplex(node, node.getOpType(), parse);
    return parse(node);
  };
}
