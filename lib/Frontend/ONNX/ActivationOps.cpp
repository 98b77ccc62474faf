// ONNX's activation functions.

#include "Arguments.h"
#include "Geometry.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// The parser of a function of one tensor of floats.
static auto activation(TensorExpr (*compute)(Node &, TensorExpr)) {
  return requireFloats([compute](Node &node) {
    return node.setOutput(compute(node, readInput(node, 0)));
  });
}

/// The parser of a gated linear unit, whose first input is the gate.
static auto gated(TensorExpr (*compute)(Node &, TensorExpr)) {
  return requireFloats([compute](Node &node) {
    TensorExpr gate = readInput(node, 0);
    return node.setOutput(compute(node, gate) *
                          getShapedInput(node, 1, gate.shape()));
  });
}

static TensorExpr scaleNegatives(TensorExpr x,
                                 const TensorExpr::Operand &slope) {
  TensorExpr isNegative = x < 0;
  return isNegative.select(x * slope, x);
}

static TensorExpr leakyRelu(Node &node, TensorExpr x) {
  return scaleNegatives(x, node.getFloat("alpha"));
}

static LogicalResult parsePRelu(Node &node) {
  TensorExpr x = readInput(node, 0), slope = readInput(node, 1);
  // Before opset 7, a list has one slope for each channel.
  if (node.getVersion() < 7 && getRank(slope) == 1 && getRank(x) > 2)
    slope = slope.appendAxes(getRank(x) - 2);
  else if (failed(requireBroadcastsTo(node, 1, x.shape())))
    return failure();
  return node.setOutput(scaleNegatives(x, slope));
}

static TensorExpr thresholdedRelu(Node &node, TensorExpr x) {
  return (x > node.getFloat("alpha")).select(x, 0);
}

static TensorExpr elu(Node &node, TensorExpr x) {
  return (x < 0).select(x.apply("expm1") * node.getFloat("alpha"), x);
}

static TensorExpr selu(Node &node, TensorExpr x) {
  return elu(node, x) * node.getFloat("gamma");
}

static TensorExpr celu(Node &node, TensorExpr x) {
  double alpha = node.getFloat("alpha");
  return (x < 0).select((x / alpha).apply("expm1") * alpha, x);
}

static TensorExpr affine(Node &node, TensorExpr x) {
  return x * node.getFloat("alpha") + node.getFloat("beta");
}

static TensorExpr hardSigmoid(Node &node, TensorExpr x) {
  return affine(node, x).clamp(0, 1);
}

static TensorExpr hardSwish(Node &, TensorExpr x) {
  return x * (x * (1.0 / 6) + 0.5).clamp(0, 1);
}

static TensorExpr swish(Node &node, TensorExpr x) {
  return x * (x * node.getFloat("alpha")).apply("sigmoid");
}

/// exp never sees a positive number here, so nothing overflows.
static TensorExpr softplus(Node &, TensorExpr x) {
  return x.apply("relu") + (-x.apply("abs")).apply("exp").apply("log1p");
}

static TensorExpr parametricSoftplus(Node &node, TensorExpr x) {
  return softplus(node, x * node.getFloat("beta")) * node.getFloat("alpha");
}

static TensorExpr scaledTanh(Node &node, TensorExpr x) {
  return (x * node.getFloat("beta")).apply("tanh") * node.getFloat("alpha");
}

static TensorExpr scale(Node &node, TensorExpr x) {
  return x * node.getFloat("scale");
}

static TensorExpr mish(Node &node, TensorExpr x) {
  return x * softplus(node, x).apply("tanh");
}

static TensorExpr softsign(Node &, TensorExpr x) {
  // The result has rounded to 1 long before this, and infinity would give NaN.
  constexpr double saturated = 0x1p60;
  x = x.clamp(-saturated, saturated);
  return x / (x.apply("abs") + 1);
}

static TensorExpr gelu(Node &node, TensorExpr x) {
  StringRef approximate = node.getString("approximate");
  if (approximate != "none" && approximate != "tanh")
    node.error() << "'approximate' must be 'none' or 'tanh', but is '"
                 << approximate << "'";
  return x.apply(approximate == "tanh" ? "gelu_tanh" : "gelu");
}

static LogicalResult parseShrink(Node &node) {
  TensorExpr x = readInput(node, 0);
  double limit = node.getFloat("lambd"), bias = node.getFloat("bias");
  TensorExpr real = isa<FloatType>(x.type()) ? x : x.toFloat64();
  // Integers stay exact where the bias is one too.
  bool isWhole = bias == std::floor(bias) && bias >= 0 && bias <= INT8_MAX;
  TensorExpr term = isWhole ? x : real;
  TensorExpr upper = (real > limit).select(term - bias, 0);
  return node.setOutput(
      (real < -limit).select(term + bias, upper).to(x.type()));
}

std::vector<OpEntry> onnx_frontend::getActivationOps() {
  return {
      {"Affine", 1, activation(affine)},
      {"Celu", 12, activation(celu)},
      {"Elu", 1, activation(elu)},
      {"GeGLU", 29, gated(gelu)},
      {"Gelu", 20, activation(gelu)},
      {"HardSigmoid", 1, activation(hardSigmoid)},
      {"HardSwish", 14, activation(hardSwish)},
      {"LeakyRelu", 1, activation(leakyRelu)},
      {"Mish", 18, activation(mish)},
      {"PRelu", 1, parsePRelu},
      {"ParametricSoftplus", 1, activation(parametricSoftplus)},
      {"Scale", 1, activation(scale)},
      {"ScaledTanh", 1, activation(scaledTanh)},
      {"Selu", 1, activation(selu)},
      {"Shrink", 9, parseShrink},
      {"Softplus", 1, activation(softplus)},
      {"Softsign", 1, activation(softsign)},
      {"SwiGLU", 28, gated(swish)},
      {"Swish", 24, activation(swish)},
      {"ThresholdedRelu", 1, activation(thresholdedRelu)},
  };
}
