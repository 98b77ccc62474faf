// ONNX ops that compute each element from the matching elements of the inputs.

#include "Ops.h"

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

/// Guards an op that is made of nn ops which would take integers too.
static auto floatOnly(LogicalResult (*parse)(Node &)) {
  return [parse](Node &node) -> LogicalResult {
    Value input = node.getInput(0);
    if (!input)
      return failure();
    Type element = getElementTypeOrSelf(input);
    if (!isa<FloatType>(element))
      return node.error() << "the input must hold floats, but is "
                          << nn::getDTypeName(element);
    return parse(node);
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
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0);
  return node.setOutput(graph.create("div", {scalarLike(graph, 1, x), x}));
}

/// Squares and multiplies, since a float power is not exact for wide integers.
static LogicalResult parseIntegerPow(Node &node, Value base, Value exponent) {
  std::optional<int64_t> power;
  if (std::optional<Extent> known = getKnownScalar(exponent))
    power = known->getStatic();
  else if (std::optional<double> real = nn::getFloatSplat(exponent))
    if (*real == std::floor(*real) && std::abs(*real) < hugeOffset)
      power = static_cast<int64_t>(*real);
  if (!power || *power < 0)
    return node.error() << "the power of an integer is supported only for one "
                           "constant exponent that is whole and not negative";

  GraphBuilder &graph = node.getGraph();
  Value result = *power ? base : scalarLike(graph, 1, base);
  for (int bit = llvm::bit_width<uint64_t>(*power) - 2; bit >= 0; --bit) {
    result = graph.create("mul", {result, result});
    if (*power >> bit & 1)
      result = graph.create("mul", {result, base});
  }
  for (Value operand : {base, exponent})
    result = graph.create("broadcast", {result},
                          {graph.extentsAttr("shape", getShape(operand))});
  return node.setOutput(result);
}

static LogicalResult parsePow(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value base = node.getInput(0), exponent = getRightOperand(node);
  if (!exponent)
    return failure();
  Type element = getElementTypeOrSelf(base);
  if (!isa<FloatType>(element))
    return parseIntegerPow(node, base, exponent);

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

static Value scaleNegatives(GraphBuilder &graph, Value x, Value slope) {
  Value isNegative = graph.create("less", {x, scalarLike(graph, 0, x)});
  return graph.create("select",
                      {isNegative, graph.create("mul", {x, slope}), x});
}

static LogicalResult parseLeakyRelu(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0);
  return node.setOutput(
      scaleNegatives(graph, x, scalarLike(graph, node.getFloat("alpha"), x)));
}

static LogicalResult parsePRelu(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0), slope = node.getInput(1);
  // Before opset 7, a list has one slope for each channel.
  if (node.getVersion() < 7 && getRank(slope) == 1 && getRank(x) > 2)
    slope = alignAt(graph, slope, 1, getRank(x));
  else if (failed(requireBroadcastsTo(node, 1, getShape(x))))
    return failure();
  return node.setOutput(scaleNegatives(graph, x, slope));
}

static Value hardSigmoid(GraphBuilder &graph, Value x, double alpha,
                         double beta) {
  Value y = graph.create("mul", {x, scalarLike(graph, alpha, x)});
  y = graph.create("add", {y, scalarLike(graph, beta, x)});
  y = graph.create("max", {y, scalarLike(graph, 0, x)});
  return graph.create("min", {y, scalarLike(graph, 1, x)});
}

static LogicalResult parseHardSigmoid(Node &node) {
  return node.setOutput(hardSigmoid(node.getGraph(), node.getInput(0),
                                    node.getFloat("alpha"),
                                    node.getFloat("beta")));
}

static LogicalResult parseHardSwish(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0);
  return node.setOutput(
      graph.create("mul", {x, hardSigmoid(graph, x, 1.0 / 6, 0.5)}));
}

static LogicalResult parseGelu(Node &node) {
  StringRef approximate = node.getString("approximate");
  if (approximate != "none" && approximate != "tanh")
    return node.error() << "'approximate' must be 'none' or 'tanh', but is '"
                        << approximate << "'";
  return unary(approximate == "tanh" ? "gelu_tanh" : "gelu")(node);
}

static LogicalResult parseIdentity(Node &node) {
  return node.setOutput(node.getInput(0));
}

static LogicalResult parseDropout(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0), ratio = node.getOptionalInput(1);
  node.ignoreAttribute("seed");
  bool dropsNone = node.getFloat("ratio", 0.5) == 0 ||
                   (ratio && nn::getFloatSplat(ratio) == 0.0);
  Value training = node.getOptionalInput(2);
  bool isInference = node.getInt("is_test", 1) &&
                     (!training || getKnownScalar(training) == Extent(0));
  if (!isInference && !dropsNone)
    return node.error() << "training mode is not supported; it must be turned "
                           "off by a constant";
  if (node.isOutputUsed(1)) {
    Type element = node.getVersion() >= 10 ? graph.getBuilder().getI1Type()
                                           : getElementTypeOrSelf(x);
    Value mask = graph.create("broadcast", {graph.scalar(1, element)},
                              {graph.extentsAttr("shape", getShape(x))});
    if (failed(node.setOutput(1, mask)))
      return failure();
  }
  return node.setOutput(x);
}

std::vector<OpEntry> onnx_frontend::getElementwiseOps() {
  return {
      {"Abs", 1, unary("abs")},
      {"Add", 1, binary("add")},
      {"And", 1, binary("and")},
      {"Ceil", 1, unary("ceil")},
      {"Clip", 1, parseClip},
      {"Cos", 7, unary("cos")},
      {"Div", 1, binary("div")},
      {"Dropout", 1, parseDropout},
      {"Equal", 1, binary("equal")},
      {"Erf", 9, unary("erf")},
      {"Exp", 1, unary("exp")},
      {"Floor", 1, unary("floor")},
      {"Gelu", 20, parseGelu},
      {"Greater", 1, swapped("less")},
      {"GreaterOrEqual", 12, swapped("less_equal")},
      {"HardSigmoid", 1, floatOnly(parseHardSigmoid)},
      {"HardSwish", 14, floatOnly(parseHardSwish)},
      {"Identity", 1, parseIdentity},
      {"LeakyRelu", 1, floatOnly(parseLeakyRelu)},
      {"Less", 1, binary("less")},
      {"LessOrEqual", 12, binary("less_equal")},
      {"Log", 1, unary("log")},
      {"Max", 1, variadic("max")},
      {"Mean", 1, floatOnly(parseMean)},
      {"Min", 1, variadic("min")},
      {"Mul", 1, binary("mul")},
      {"Neg", 1, unary("neg")},
      {"Not", 1, unary("not")},
      {"Or", 1, binary("or")},
      {"PRelu", 1, parsePRelu},
      {"Pow", 1, parsePow},
      {"Reciprocal", 1, floatOnly(parseReciprocal)},
      {"Relu", 1, unary("relu")},
      {"Sigmoid", 1, unary("sigmoid")},
      {"Sin", 7, unary("sin")},
      {"Sqrt", 1, unary("sqrt")},
      {"Sub", 1, binary("sub")},
      {"Sum", 1, variadic("add")},
      {"Tanh", 1, unary("tanh")},
      {"Where", 9, parseWhere},
      {"Xor", 1, binary("xor")},
  };
}
