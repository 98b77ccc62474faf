// ONNX ops that compute each element from the matching elements of the inputs.

#include "Arguments.h"
#include "tenon/Dialect/NN/NarrowFloats.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static auto unary(StringRef op) {
  return [op](Node &node) {
    return node.setOutput(node.getGraph().create(op, {node.getInput(0)}));
  };
}

/// Lines `value` up with the axes from `axis` on of a tensor of `rank`.
static Value alignAt(GraphBuilder &graph, Value value, int64_t axis,
                     int64_t rank) {
  Shape shape = getShape(value);
  shape.resize(rank - axis, 1);
  return graph.reshape(value, shape);
}

/// The second operand. Before opset 7, `axis` may say where its axes belong.
static Value getRightOperand(Node &node) {
  Value rhs = node.getInput(1);
  if (!node.getInt("broadcast", 0) || !node.hasAttribute("axis")) {
    node.ignoreAttribute("axis");
    return rhs;
  }
  int64_t rank = getRank(node.getInput(0));
  FailureOr<int64_t> axis = normalizeAxis(node, node.getInt("axis"), rank);
  if (failed(axis))
    return {};
  if (*axis + getRank(rhs) > rank) {
    node.error() << "an operand of rank " << getRank(rhs)
                 << " cannot start at axis " << *axis << " of one of rank "
                 << rank;
    return {};
  }
  return alignAt(node.getGraph(), rhs, *axis, rank);
}

static auto binary(StringRef op) {
  return [op](Node &node) {
    return node.setOutput(
        node.getGraph().create(op, {node.getInput(0), getRightOperand(node)}));
  };
}

static auto swapped(StringRef op) {
  return [op](Node &node) {
    return node.setOutput(
        node.getGraph().create(op, {getRightOperand(node), node.getInput(0)}));
  };
}

static Value combine(GraphBuilder &graph, StringRef op,
                     ArrayRef<Value> values) {
  Value result = values.empty() ? Value() : values.front();
  for (size_t i = 1; i < values.size(); ++i)
    result = graph.create(op, {result, values[i]});
  return result;
}

static auto variadic(StringRef op) {
  return [op](Node &node) {
    return node.setOutput(combine(node.getGraph(), op, node.getInputs()));
  };
}

static LogicalResult parseMean(Node &node) {
  GraphBuilder &graph = node.getGraph();
  SmallVector<Value> terms = node.getInputs();
  // Dividing first keeps the sum from overflowing where the mean does not.
  auto count = static_cast<double>(terms.size());
  for (Value &term : terms)
    term = graph.create("div", {term, scalarLike(graph, count, term)});
  return node.setOutput(combine(graph, "add", terms));
}

static LogicalResult parseReciprocal(Node &node) {
  return node.setOutput(1 / readInput(node, 0));
}

/// Squares and multiplies, which shape arithmetic can follow.
static TensorExpr raiseToConstant(TensorExpr base, uint64_t power) {
  TensorExpr result = power ? base : base.like(1).broadcast(base.shape());
  for (int bit = llvm::bit_width(power) - 2; bit >= 0; --bit) {
    result = result * result;
    if (power >> bit & 1)
      result = result * base;
  }
  return result;
}

/// A float power is not exact for wide integers, so it serves only exponents
/// that are not whole.
static TensorExpr raiseInteger(TensorExpr base, TensorExpr exponent) {
  std::optional<Extent> known = getKnownScalar(exponent);
  if (known && known->isStatic() && Extent(0).isAtMost(*known))
    return raiseToConstant(base, known->getConstantTerm())
        .broadcast(exponent.shape());
  Type type = exponent.type();
  if (type.isInteger()) {
    // The low bits of a power depend only on the low bits of its base.
    if (type != base.type() && !type.isUnsignedInteger(64))
      exponent = exponent.toInt64();
    return base.to(exponent.type()).apply("pow", {exponent}).to(base.type());
  }
  exponent = exponent.toFloat64();
  TensorExpr whole = exponent.toInt64();
  TensorExpr isWhole = whole.toFloat64().equals(exponent) & (whole >= 0);
  TensorExpr exact = base.toInt64().apply("pow", {whole.max(0)});
  TensorExpr real = base.toFloat64().apply("pow", {exponent});
  return isWhole.select(exact, real.toInt64()).to(base.type());
}

static LogicalResult parsePow(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value base = node.getInput(0), exponent = getRightOperand(node);
  if (!exponent)
    return failure();
  Type element = getElementTypeOrSelf(base);
  if (!isa<FloatType>(element))
    return node.setOutput(raiseInteger({graph, base}, {graph, exponent}));

  // float32 rounds a wide exponent, which can even change the result's sign.
  std::optional<Extent> known = getKnownScalar(exponent);
  constexpr int64_t exactInFloat = 1 << 24;
  bool fits = getElementTypeOrSelf(exponent) == element ||
              (known && known->isAtMost(exactInFloat) &&
               Extent(-exactInFloat).isAtMost(*known));
  Type wide = fits ? element : graph.getBuilder().getF64Type();
  Value power =
      graph.create("pow", {graph.cast(base, wide), graph.cast(exponent, wide)});
  return node.setOutput(graph.cast(power, element));
}

static LogicalResult parseMod(Node &node) {
  TensorExpr x = readInput(node, 0), y = readInput(node, 1);
  if (node.getInt("fmod"))
    return node.setOutput(x.apply("rem", {y}));
  TensorExpr rest = floorMod(x, y);
  // A zero has the divisor's sign too.
  if (rest && isa<FloatType>(rest.type()))
    rest = rest.equals(0).select((y < 0).select(y.like(-0.0), 0), rest);
  return node.setOutput(rest);
}

static LogicalResult parseErf(Node &node) {
  TensorExpr x = readInput(node, 0);
  TensorExpr real = isa<FloatType>(x.type()) ? x : x.toFloat64();
  return node.setOutput(real.apply("erf").to(x.type()));
}

static LogicalResult parseSign(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (x.type().isUnsignedInteger())
    return node.setOutput(x.min(1));
  // What is neither above nor below 0 is 0 or NaN, and stays.
  TensorExpr atMostZero = (x < 0).select(-1, x);
  return node.setOutput((x > 0).select(1, atMostZero));
}

/// The first input, in a type that nn can compare.
static TensorExpr readComparable(Node &node) {
  TensorExpr x = readInput(node, 0);
  return nn::isNarrowFloat(x.type())
             ? x.to(node.getGraph().getBuilder().getF32Type())
             : x;
}

static LogicalResult parseIsNaN(Node &node) {
  return node.setOutput(isNaN(readComparable(node)));
}

static LogicalResult parseIsInf(Node &node) {
  TensorExpr x = readComparable(node);
  bool positive = node.getInt("detect_positive");
  bool negative = node.getInt("detect_negative");
  if (positive && negative)
    x = x.apply("abs");
  // Nothing equals NaN.
  return node.setOutput(x.equals(positive   ? HUGE_VAL
                                 : negative ? -HUGE_VAL
                                            : NAN));
}

static LogicalResult parseBitShift(Node &node) {
  StringRef direction = node.getString("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    return node.error() << "'direction' must be LEFT or RIGHT, but is '"
                        << direction << "'";
  return binary(direction == "LEFT" ? "shift_left" : "shift_right")(node);
}

static LogicalResult parseWhere(Node &node) {
  return node.setOutput(node.getGraph().create("select", node.getInputs()));
}

static LogicalResult parseClip(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value result = node.getInput(0);
  auto bound = [&](StringRef op, StringRef attribute, size_t index) {
    // Opsets 6 to 10 give both attributes a default.
    bool hasDefault = node.getVersion() >= 6 && node.getVersion() < 11;
    if (node.hasInput(index))
      result = graph.create(op, {result, getScalarInput(node, index)});
    else if (hasDefault || node.hasAttribute(attribute))
      result = graph.create(
          op, {result, scalarLike(graph, node.getFloat(attribute), result)});
  };
  // In this order, `max` wins where it is below `min`.
  bound("max", "min", 1);
  bound("min", "max", 2);
  return node.setOutput(result);
}

static LogicalResult parseIdentity(Node &node) {
  return node.setOutput(node.getInput(0));
}

std::vector<OpEntry> onnx_frontend::getElementwiseOps() {
  return {
      {"Abs", 1, unary("abs")},
      {"Acos", 7, unary("acos")},
      {"Acosh", 9, unary("acosh")},
      {"Add", 1, binary("add")},
      {"And", 1, binary("and")},
      {"Asin", 7, unary("asin")},
      {"Asinh", 9, unary("asinh")},
      {"Atan", 7, unary("atan")},
      {"Atanh", 9, unary("atanh")},
      {"BitShift", 11, parseBitShift},
      {"BitwiseAnd", 18, binary("and")},
      {"BitwiseNot", 18, unary("not")},
      {"BitwiseOr", 18, binary("or")},
      {"BitwiseXor", 18, binary("xor")},
      {"Ceil", 1, unary("ceil")},
      {"Clip", 1, parseClip},
      {"Cos", 7, unary("cos")},
      {"Cosh", 9, unary("cosh")},
      {"Div", 1, binary("div")},
      {"Equal", 1, binary("equal")},
      {"Erf", 9, parseErf},
      {"Exp", 1, unary("exp")},
      {"Expm1", 29, unary("expm1")},
      {"Floor", 1, unary("floor")},
      {"Greater", 1, swapped("less")},
      {"GreaterOrEqual", 12, swapped("less_equal")},
      {"Identity", 1, parseIdentity},
      {"IsInf", 10, requireFloats(parseIsInf)},
      {"IsNaN", 9, parseIsNaN},
      {"Less", 1, binary("less")},
      {"LessOrEqual", 12, binary("less_equal")},
      {"Log", 1, unary("log")},
      {"Log1p", 29, unary("log1p")},
      {"Max", 1, variadic("max")},
      {"Mean", 1, requireFloats(parseMean)},
      {"MemcpyFromHost", 1, parseIdentity},
      {"MemcpyToHost", 1, parseIdentity},
      {"Min", 1, variadic("min")},
      {"Mod", 10, parseMod},
      {"Mul", 1, binary("mul")},
      {"Neg", 1, unary("neg")},
      {"Not", 1, unary("not")},
      {"Or", 1, binary("or")},
      {"Pow", 1, parsePow},
      {"Reciprocal", 1, requireFloats(parseReciprocal)},
      {"Relu", 1, unary("relu")},
      {"Round", 11, unary("round")},
      {"Sigmoid", 1, unary("sigmoid")},
      {"Sign", 9, parseSign},
      {"Sin", 7, unary("sin")},
      {"Sinh", 9, unary("sinh")},
      {"Sqrt", 1, unary("sqrt")},
      {"Sub", 1, binary("sub")},
      {"Sum", 1, variadic("add")},
      {"Tan", 7, unary("tan")},
      {"Tanh", 1, unary("tanh")},
      {"Where", 9, parseWhere},
      {"Xor", 1, binary("xor")},
  };
}
