// Caffe layers with no weights that compute: activations and reductions.

#include "Layer.h"

#include <cmath>

using namespace tenon;
using namespace tenon::caffe_frontend;

static Value buildReLU(Layer &layer) {
  float slope = layer.getFloat("negative_slope", 0);
  if (slope == 0)
    return layer.getBottom().apply("relu");
  return OnnxOp(layer.node, "LeakyRelu")
      .setFloat("alpha", slope)
      .apply({layer.getBottom()});
}

static Value buildELU(Layer &layer) {
  return OnnxOp(layer.node, "Elu")
      .setFloat("alpha", layer.getFloat("alpha", 1))
      .apply({layer.getBottom()});
}

static Value buildBNLL(Layer &layer) {
  return OnnxOp(layer.node, "Softplus").apply({layer.getBottom()});
}

static Value buildSwish(Layer &layer) {
  TensorExpr x = layer.getBottom();
  return x * (x * layer.getFloat("beta", 1)).apply("sigmoid");
}

static Value buildThreshold(Layer &layer) {
  TensorExpr x = layer.getBottom();
  return (x > layer.getFloat("threshold", 0)).to(x.type());
}

static Value buildClip(Layer &layer) {
  float low = layer.getFloat("min"), high = layer.getFloat("max");
  return layer.getBottom().min(high).max(low);
}

static Value buildDropout(Layer &layer) {
  layer.ignore("dropout_ratio");
  return layer.getBottom();
}

static TensorExpr scaleAndShift(Layer &layer) {
  return layer.getBottom() * layer.getFloat("scale", 1) +
         layer.getFloat("shift", 0);
}

static double getLogOfBase(Layer &layer) {
  float base = layer.getFloat("base", -1);
  if (base != -1 && !(base > 0))
    layer.fail("'base' must be positive, or -1 for e");
  return base > 0 ? std::log(base) : 1;
}

static Value buildExp(Layer &layer) {
  return (scaleAndShift(layer) * getLogOfBase(layer)).apply("exp");
}

static Value buildLog(Layer &layer) {
  return scaleAndShift(layer).apply("log") / getLogOfBase(layer);
}

static Value buildPower(Layer &layer) {
  TensorExpr x = scaleAndShift(layer);
  float power = layer.getFloat("power", 1);
  return power == 1 ? x : x.apply("pow", {power});
}

static Value buildEltwise(Layer &layer) {
  layer.ignore("stable_prod_grad");
  StringRef kind = layer.getChoice("operation", {"PROD", "SUM", "MAX"}, "SUM");
  SmallVector<float> factors = layer.getFloats("coeff");
  if (!factors.empty() &&
      (kind == "PROD" || factors.size() != layer.getNumBottoms()))
    return layer.fail("'coeff' is for SUM, and needs a value for each bottom");
  TensorExpr result = layer.getBottom();
  Shape shape = result.shape();
  for (size_t i = 0; i < layer.getNumBottoms(); ++i) {
    TensorExpr x = layer.getBottom(i);
    if (failed(nn::requireShape(x, shape, "bottom " + Twine(i))))
      return {};
    if (kind == "SUM" && !factors.empty() && factors[i] != 1)
      x = x * factors[i];
    result = i == 0           ? x
             : kind == "SUM"  ? result + x
             : kind == "PROD" ? result * x
                              : result.max(x);
  }
  return result;
}

static Value buildSoftmax(Layer &layer) {
  auto axis = static_cast<int64_t>(layer.getAxis(1));
  return layer.getBottom().apply("softmax", {},
                                 layer.graph.intAttr("axis", axis));
}

static Value buildReduction(Layer &layer) {
  StringRef kind = layer.getChoice(
      "operation", {"SUM", "ASUM", "SUMSQ", "MEAN"}, "SUM", /*first=*/1);
  TensorExpr x = layer.getBottom();
  x = kind == "ASUM" ? x.apply("abs") : kind == "SUMSQ" ? x * x : x;
  return x.reduce(kind == "MEAN" ? "mean" : "sum",
                  getAxesFrom(layer.getAxis(0), x)) *
         layer.getFloat("coeff", 1);
}

static Value buildMVN(Layer &layer) {
  TensorExpr x = layer.getBottom();
  // The fourth axis may be missing, and even the third.
  Shape shape = x.shape();
  size_t kept = layer.getFlag("across_channels", false) ? 1 : 2;
  x = x.reshape({nn::product(ArrayRef(shape).take_front(kept)),
                 nn::product(ArrayRef(shape).drop_front(kept))});
  x = x - x.reduce("mean", {1}, /*keepDims=*/true);
  float epsilon = layer.getFloat("eps", 1e-9F);
  if (layer.getFlag("normalize_variance", true))
    x = x / ((x * x).reduce("mean", {1}, /*keepDims=*/true).apply("sqrt") +
             epsilon);
  if (shape.size() < 4)
    shape.resize(4, Extent(1));
  return x.reshape(shape);
}

static Value buildArgMax(Layer &layer) {
  TensorExpr x = layer.getBottom();
  Shape shape = x.shape();
  bool hasAxis = layer.has("axis"),
       givesValues = layer.getFlag("out_max_val", false);
  int64_t count = layer.getInt("top_k", 1, 1);
  size_t axis = hasAxis ? layer.getAxis(0) : 2;
  if (!hasAxis)
    x = x.reshape({shape[0], 1, nn::product(ArrayRef(shape).drop_front())});
  if (!x || failed(nn::requireAtMost(
                layer.graph, count, x.shape()[axis],
                "'top_k' is {0}, but there are only {1} values")))
    return {};
  // Of equal values, Caffe puts the last one first.
  TensorExpr indices =
      count == 1 ? nn::findExtreme(x, "max", axis, /*last=*/true)
                 : nn::flip(nn::argsort(x, axis), axis).slice(axis, 0, count);
  TensorExpr result = indices.to(x.type());
  if (givesValues) {
    TensorExpr values = nn::gatherElements(x, indices, axis);
    result = hasAxis ? values : result.concat(1, {values});
  }
  return hasAxis || shape.size() < 3 ? result
                                     : result.appendAxes(shape.size() - 3);
}

static Value buildAbsVal(Layer &layer) {
  return layer.getBottom().apply("abs");
}

static Value buildSigmoid(Layer &layer) {
  return layer.getBottom().apply("sigmoid");
}

static Value buildTanH(Layer &layer) { return layer.getBottom().apply("tanh"); }

std::vector<LayerEntry> caffe_frontend::getMathLayers() {
  return {
      {"AbsVal", "", buildAbsVal},
      {"ArgMax", "argmax", buildArgMax, 1},
      {"BNLL", "", buildBNLL},
      {"Clip", "clip", buildClip},
      {"Dropout", "dropout", buildDropout},
      {"ELU", "elu", buildELU},
      {"Eltwise", "eltwise", buildEltwise, 0, 2},
      {"Exp", "exp", buildExp},
      {"Log", "log", buildLog},
      {"MVN", "mvn", buildMVN, 2},
      {"Power", "power", buildPower},
      {"ReLU", "relu", buildReLU},
      {"Reduction", "reduction", buildReduction, 1},
      {"Sigmoid", "", buildSigmoid},
      {"Softmax", "softmax", buildSoftmax, 1},
      {"Swish", "swish", buildSwish},
      {"TanH", "", buildTanH},
      {"Threshold", "threshold", buildThreshold},
  };
}
