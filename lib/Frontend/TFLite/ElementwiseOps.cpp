// TFLite ops that compute each element by itself.

#include "Kernels.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

using Unary = std::function<TensorExpr(TensorExpr)>;
using Binary = std::function<TensorExpr(TensorExpr, TensorExpr)>;

static Parser unary(Unary compute) {
  return [compute = std::move(compute)](Node &node) {
    return node.setOutput(compute(readInput(node, 0)));
  };
}

static Parser unary(StringRef op) {
  return unary([op](TensorExpr x) { return x.apply(op); });
}

static Parser binary(Binary compute) {
  return [compute = std::move(compute)](Node &node) {
    return setActivated(node, compute(readInput(node, 0), readInput(node, 1)));
  };
}

static Parser binary(StringRef op) {
  return binary([op](TensorExpr a, TensorExpr b) { return a.apply(op, {b}); });
}

static TensorExpr square(TensorExpr x) { return x * x; }

//===----------------------------------------------------------------------===//
// Quantized arithmetic
//===----------------------------------------------------------------------===//

/// `compute` gives steps of the output's scale, from the node's first `count`
/// inputs. The output has the type of the first, whatever the file declares.
static Parser quantized(
    size_t count,
    const std::function<TensorExpr(Node &, ArrayRef<Centered>, float)> &compute,
    StringRef activation = "") {
  return [=](Node &node) {
    SmallVector<Centered, 2> inputs;
    for (size_t index = 0; index < count; ++index) {
      FailureOr<Centered> input = Centered::read(node, index);
      if (failed(input))
        return failure();
      inputs.push_back(*input);
    }
    auto to = Quantization::readUniform(node, "output", 0);
    if (failed(to))
      return failure();
    return setQuantized(node, compute(node, inputs, to->scale()),
                        readInput(node, 0).type(),
                        activation.empty() ? getActivation(node) : activation);
  };
}

/// Adds or subtracts two inputs on a common scale that is finer by `bits`, and
/// gives the result with that scale.
static std::pair<TensorExpr, double> combine(StringRef op, ArrayRef<Centered> x,
                                             int bits) {
  double common = 2 * std::max(x[0].scale, x[1].scale), gain = 1 << bits;
  auto align = [&](const Centered &input) {
    return rescale(input.values * gain, input.scale / common);
  };
  return {align(x[0]).apply(op, {align(x[1])}), common / gain};
}

static bool is16Bit(Node &node) {
  return readInput(node, 0).type().isInteger(16);
}

/// The exponent of a scale that TFLite takes for a power of two.
static std::optional<int64_t> findExponent(float scale) {
  constexpr float tolerance = 1e-3F;
  float exact = std::log2(scale), whole = std::round(exact);
  return std::abs(exact - whole) < tolerance
             ? std::optional(static_cast<int64_t>(whole))
             : std::nullopt;
}

/// The kernel of `pot_scale_int16`, which shifts the finer input to the scale
/// of the other and of the output, and so rounds before it adds. It needs
/// scales that are powers of two.
static KernelResult combineByShift(StringRef op, ArrayRef<Centered> x,
                                   float to) {
  std::optional<int64_t> first = findExponent(x[0].scale),
                         second = findExponent(x[1].scale),
                         result = findExponent(to);
  if (!first || !second || std::max(first, second) != result)
    return std::nullopt;
  auto align = [&](TensorExpr values, int64_t exponent) {
    // Any longer shift leaves 0 of 16 bits too.
    constexpr int64_t maxBits = 17;
    int64_t bits = std::min(*result - exponent, maxBits);
    return bits ? shiftRounded(values, bits) : values;
  };
  return align(x[0].values, *first).apply(op, {align(x[1].values, *second)});
}

static Parser addOrSubtract(StringRef op) {
  auto compute = [op](Node &node, ArrayRef<Centered> x, float to) {
    if (is16Bit(node) && node.getInt("pot_scale_int16", 0))
      if (KernelResult steps = combineByShift(op, x, to))
        return *steps;
    auto [sum, scale] = combine(op, x, is16Bit(node) ? 15 : 20);
    return rescale(sum, scale / to);
  };
  return [parse = byInputType(quantized(2, compute), binary(op))](Node &node) {
    // It has no effect on other types than int16.
    node.ignoreAttribute("pot_scale_int16");
    return parse(node);
  };
}

static TensorExpr multiply(Node &, ArrayRef<Centered> x, float to) {
  return rescale(x[0].values * x[1].values, x[0].scale * x[1].scale / to);
}

static TensorExpr divide(Node &node, ArrayRef<Centered> x, float to) {
  TensorExpr a = x[0].values, b = x[1].values;
  if (failed(node.getGraph().require(~b.equals(0), "a divisor is 0")))
    return a.like(Value());
  a = (b < 0).select(-a, a);
  RunTimeMultiplier inverse = fixedReciprocal(b.apply("abs"));
  // The dividend moves left as far as 32 bits allow.
  TensorExpr room = 31 - findTopBit((a * 2 + 1).apply("abs"));
  Multiplier factor(x[0].scale / (x[1].scale * to));
  return rescale(word32.multiply(a << room, inverse.mantissa),
                 {a.like(Extent(factor.mantissa)),
                  inverse.exponent - room + Extent(factor.exponent)});
}

/// TFLite compares quantized values in units of 1/256.
static Parser compare(const Binary &test) {
  auto quantized = [test](Node &node) {
    FailureOr<Centered> a = Centered::read(node, 0),
                        b = Centered::read(node, 1);
    if (failed(a) || failed(b))
      return failure();
    return node.setOutput(test(rescale(a->values * 256, a->scale),
                               rescale(b->values * 256, b->scale)));
  };
  Parser real = binary(test);
  return byInputType(byInputType(quantized, real, 1), real);
}

static TensorExpr squareDifference(Node &node, ArrayRef<Centered> x, float to) {
  auto [difference, scale] = combine("sub", x, is16Bit(node) ? 0 : 7);
  return rescale(square(difference), scale * scale / to);
}

static TensorExpr changeScale(Node &, ArrayRef<Centered> x, float to) {
  return rescale(x[0].values, x[0].scale / to);
}

static TensorExpr takeMagnitude(Node &, ArrayRef<Centered> x, float to) {
  return rescale(x[0].values.apply("abs"), x[0].scale / to);
}

static TensorExpr leak(Node &node, ArrayRef<Centered> x, float to) {
  auto alpha = static_cast<float>(node.getFloat("alpha", 0));
  TensorExpr below = x.size() == 2
                         ? multiply(node, x, to)
                         : rescale(x[0].values, x[0].scale * alpha / to);
  return (x[0].values < 0).select(below, changeScale(node, x, to));
}

static Parser clampTo(StringRef activation) {
  return byInputType(
      quantized(1, changeScale, activation), [activation](Node &node) {
        return node.setOutput(activate(node, readInput(node, 0), activation));
      });
}

//===----------------------------------------------------------------------===//
// Conversions
//===----------------------------------------------------------------------===//

static LogicalResult parseQuantize(Node &node) {
  TensorExpr x = readInput(node, 0);
  Type type = getOutputType(node);
  Quantization to = Quantization::read(node, "output", 0);
  if (!type)
    return failure();
  if (!type.isInteger() || type.isInteger(1) || type.isInteger(64) ||
      to.scales.empty())
    return node.error() << "the output must be quantized";
  if (isa<FloatType>(x.type()))
    return node.setOutput(quantize(node, x.to(getFloat32(node)), to, type));
  auto from = Quantization::readUniform(node, "input", 0);
  if (failed(from))
    return failure();
  TensorExpr steps = x.toInt64() - from->zeroPoint();
  return setQuantized(node, rescale(steps, from->scales[0] / to.scales[0]),
                      type, "NONE");
}

static LogicalResult parseDequantize(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (isa<FloatType>(x.type()))
    return node.setOutput(x.to(getFloat32(node)));
  Quantization from = Quantization::read(node, "input", 0);
  if (from.scales.empty())
    return node.error() << "the input has no scale";
  return node.setOutput(dequantize(node, x, from));
}

static LogicalResult parseFakeQuant(Node &node) {
  auto low = static_cast<float>(node.getFloat("min"));
  auto high = static_cast<float>(node.getFloat("max"));
  int64_t bits = node.getInt("num_bits");
  if (bits < 2 || bits > 16 || !(low < high))
    return node.error() << "there must be 2 to 16 bits, and 'min' must be "
                           "below 'max'";
  // The range moves so that 0 is one of its steps.
  auto steps = static_cast<float>((1 << bits) - 1);
  float scale = (high - low) / steps;
  float zero = std::round(std::clamp(-low / scale, 0.0F, steps));
  low = -zero * scale;
  TensorExpr x = readInput(node, 0).clamp(low, (steps - zero) * scale);
  return node.setOutput(roundAway((x - low) / scale) * scale + low);
}

static LogicalResult parseCast(Node &node) {
  node.ignoreAttribute("in_data_type");
  node.ignoreAttribute("out_data_type");
  return node.setOutput(readInput(node, 0).to(getOutputType(node)));
}

static LogicalResult parseBitcast(Node &node) {
  Type type = getOutputType(node);
  if (!type)
    return failure();
  Builder &builder = node.getGraph().getBuilder();
  return node.setOutput(readInput(node, 0).apply(
      "bitcast", {}, builder.getNamedAttr("to", TypeAttr::get(type))));
}

//===----------------------------------------------------------------------===//
// Formulas
//===----------------------------------------------------------------------===//

static TensorExpr floorDivide(TensorExpr a, TensorExpr b) {
  if (isa<FloatType>(a.type()))
    return (a / b).apply("floor");
  TensorExpr rest = a.apply("rem", {b});
  TensorExpr isRoundedUp = ~rest.equals(0) & (rest < 0).apply("xor", {b < 0});
  return a / b - isRoundedUp.to(a.type());
}

/// The first operand of SELECT may pick whole slices of the first axis.
static LogicalResult parseSelect(Node &node) {
  TensorExpr condition = readInput(node, 0), onTrue = readInput(node, 1);
  if (node.getOpType() == "SELECT" && getRank(condition) == 1 &&
      getRank(onTrue) > 1)
    condition = condition.appendAxes(getRank(onTrue) - 1);
  return node.setOutput(condition.select(onTrue, readInput(node, 2)));
}

static LogicalResult parseLeakyRelu(Node &node) {
  return node.setOutput(OnnxOp(node, "LeakyRelu")
                            .setFloat("alpha", node.getFloat("alpha", 0))
                            .apply({node.getInput(0)}));
}

static LogicalResult parseGelu(Node &node) {
  return node.setOutput(readInput(node, 0).apply(
      node.getInt("approximate", 0) ? "gelu_tanh" : "gelu"));
}

std::vector<OpEntry> tflite_frontend::getElementwiseOps() {
  using X = TensorExpr;
  auto real = [](auto compute) { return inFloat(unary(compute)); };
  auto real2 = [](auto compute) { return inFloat(binary(compute)); };
  return {
      {"ABS", 1, byInputType(quantized(1, takeMagnitude), unary("abs"))},
      {"ADD", 2, addOrSubtract("add")},
      {"ADD_N", 1, inFloat(asOnnx("Sum"))},
      {"ATAN2", 2, real2(tf_frontend::arcTangent)},
      {"BITCAST", 1, parseBitcast, "The two types must have one width."},
      {"BITWISE_XOR", 2, binary("xor")},
      {"BUCKETIZE", 1, asTensorFlow("Bucketize")},
      {"CAST", 1, parseCast},
      {"CEIL", 1, real("ceil")},
      {"COS", 1, real("cos")},
      {"DEQUANTIZE", 1, parseDequantize},
      {"DIV", 2, byInputType(quantized(2, divide), binary("div"))},
      {"ELU", 1, withKernel(quantizedElu, asOnnx("Elu"))},
      {"EQUAL", 2, compare([](X a, X b) { return a.equals(b); })},
      {"EXP", 1, withKernel(quantizedExp, unary("exp"))},
      {"FAKE_QUANT", 1, parseFakeQuant, "No `narrow_range`."},
      {"FLOOR", 1, real("floor")},
      {"FLOOR_DIV", 2, real2(floorDivide)},
      {"FLOOR_MOD", 2, real2([](X a, X b) { return nn::floorMod(a, b); })},
      {"GELU", 1, withKernel(quantizedGelu, parseGelu)},
      {"GREATER", 2, compare([](X a, X b) { return a > b; })},
      {"GREATER_EQUAL", 2, compare([](X a, X b) { return a >= b; })},
      {"HARD_SWISH", 1, withKernel(quantizedHardSwish, asOnnx("HardSwish"))},
      {"LEAKY_RELU", 1, byInputType(quantized(1, leak), parseLeakyRelu)},
      {"LESS", 2, compare([](X a, X b) { return a < b; })},
      {"LESS_EQUAL", 2, compare([](X a, X b) { return a <= b; })},
      {"LOG", 1, withKernel(quantizedLog, unary("log"))},
      {"LOGICAL_AND", 2, binary("and")},
      {"LOGICAL_NOT", 1, unary("not")},
      {"LOGICAL_OR", 2, binary("or")},
      {"LOGISTIC", 1, withKernel(quantizedLogistic, unary("sigmoid"))},
      {"MAXIMUM", 2, real2("max")},
      {"MINIMUM", 2, real2("min")},
      {"MUL", 2, byInputType(quantized(2, multiply), binary("mul"))},
      {"NEG", 1, real("neg")},
      {"NOT_EQUAL", 2, compare([](X a, X b) { return ~a.equals(b); })},
      {"POW", 2, real2("pow")},
      {"PRELU", 2, byInputType(quantized(2, leak), binary([](X x, X slope) {
                                 return (x < 0).select(x * slope, x);
                               }))},
      {"QUANTIZE", 1, parseQuantize},
      {"RELU", 1, clampTo("RELU")},
      {"RELU6", 1, clampTo("RELU6")},
      {"RELU_0_TO_1", 1, clampTo("RELU_0_TO_1")},
      {"RELU_N1_TO_1", 1, clampTo("RELU_N1_TO_1")},
      {"RIGHT_SHIFT", 2, binary([](X a, X b) {
         return a.apply("shift_right",
                        {b.clamp(0, a.type().getIntOrFloatBitWidth() - 1)});
       })},
      {"ROUND", 1, real("round")},
      {"RSQRT", 1, withKernel(quantizedRsqrt, unary([](X x) {
                                return 1 / x.apply("sqrt");
                              }))},
      {"SELECT", 3, parseSelect},
      {"SELECT_V2", 3, parseSelect},
      {"SIGN", 1,
       real([](X x) { return (x > 0).to(x.type()) - (x < 0).to(x.type()); })},
      {"SIN", 1, real("sin")},
      {"SQRT", 1, withKernel(quantizedSqrt, unary("sqrt"))},
      {"SQUARE", 1, real(square)},
      {"SQUARED_DIFFERENCE", 2,
       byInputType(quantized(2, squareDifference),
                   binary([](X a, X b) { return square(a - b); }))},
      {"SUB", 2, addOrSubtract("sub")},
      {"TANH", 1, withKernel(quantizedTanh, unary("tanh"))},
  };
}
