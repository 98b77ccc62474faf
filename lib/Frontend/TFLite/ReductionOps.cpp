// TFLite ops that combine, normalize or sort the elements along axes.

#include "Kernels.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

/// Rising. TFLite lets an axis come twice.
static FailureOr<SmallVector<int64_t>> readAxes(Node &node) {
  auto axes = readList(node, 1, "axes").getConstants();
  if (failed(axes))
    return failure();
  for (int64_t &given : *axes) {
    FailureOr<int64_t> axis =
        normalizeAxis(node, given, getRank(node.getInput(0)));
    if (failed(axis))
      return failure();
    given = *axis;
  }
  llvm::sort(*axes);
  axes->erase(llvm::unique(*axes), axes->end());
  return axes;
}

static Parser reduceWith(StringRef kind) {
  return [kind](Node &node) {
    auto axes = readAxes(node);
    if (failed(axes))
      return failure();
    TensorExpr x = readInput(node, 0);
    Type type = x.type();
    if (type.isInteger(1))
      x = x.to(node.getGraph().getBuilder().getI8Type());
    TensorExpr y = x.reduce(kind, *axes, node.getInt("keep_dims", 0));
    // The largest of no int8 is negative, where a bool must be false.
    return node.setOutput(type.isInteger(1) ? y > 0 : y);
  };
}

/// A quantized sum or mean.
static Parser addUp(StringRef kind) {
  auto quantized = [kind](Node &node) {
    auto axes = readAxes(node);
    auto to = Quantization::readUniform(node, "output", 0);
    FailureOr<Centered> x = Centered::read(node, 0);
    if (failed(axes) || failed(to) || failed(x))
      return failure();
    Extent count = 1;
    if (kind == "mean")
      for (int64_t axis : *axes)
        count = count * x->values.shape()[axis];
    // The factor takes in the division, with as many bits as it can hold.
    Multiplier scale(x->scale / to->scales[0]);
    TensorExpr divisor = x->values.like(count).max(1);
    TensorExpr bits = findTopBit(divisor).min(
        Extent(std::min<int64_t>(32, 31 + scale.exponent)));
    RunTimeMultiplier factor{(divisor.like(Extent(scale.mantissa)) << bits) /
                                 divisor,
                             Extent(scale.exponent) - bits};
    TensorExpr sum =
        x->values.reduce("sum", *axes, node.getInt("keep_dims", 0));
    return setQuantized(node, rescale(sum, factor), readInput(node, 0).type(),
                        "NONE");
  };
  return byInputType(quantized, reduceWith(kind));
}

static KernelResult multiplyUp(const Call &call) {
  auto axes = readAxes(call.node);
  return failed(axes) ? call.x.like(Value()) : quantizedProduct(call, *axes);
}

static Parser locate(StringRef opType) {
  return [opType](Node &node) {
    node.ignoreAttribute("output_type");
    TensorExpr x = readInput(node, 0);
    FailureOr<int64_t> axis = readAxisInput(node, 1, getRank(x));
    if (failed(axis))
      return failure();
    return node.setOutput(OnnxOp(node, opType)
                              .setInt("axis", *axis)
                              .setInt("keepdims", 0)
                              .apply({x.type().isInteger(1) ? x.toInt64() : x})
                              .to(getOutputType(node)));
  };
}

static LogicalResult parseCumsum(Node &node) {
  return node.setOutput(OnnxOp(node, "CumSum")
                            .setInt("exclusive", node.getInt("exclusive", 0))
                            .setInt("reverse", node.getInt("reverse", 0))
                            .apply({node.getInput(0), readScalar(node, 1)}));
}

static LogicalResult parseTopK(Node &node) {
  auto results =
      OnnxOp(node, "TopK")
          .apply({node.getInput(0), readScalar(node, 1).toInt64().reshape({1})},
                 2);
  if (succeeded(results))
    results->back() =
        TensorExpr(node.getGraph(), results->back()).to(getOutputType(node, 1));
  return setOutputs(node, results);
}

static LogicalResult parseUnique(Node &node) {
  node.ignoreAttribute("idx_out_type");
  return setOutputs(node,
                    tf_frontend::findUnique(node, getOutputType(node, 1)));
}

static LogicalResult parseSoftmax(Node &node) {
  TensorExpr x = readInput(node, 0);
  double beta = node.getFloat("beta", 0);
  return node.setOutput(
      OnnxOp(node, "Softmax").apply({beta == 1 ? x : x * beta}));
}

static LogicalResult parseL2Normalization(Node &node) {
  TensorExpr x = readInput(node, 0);
  FailureOr<int64_t> axis = normalizeAxis(node, -1, getRank(x));
  if (failed(axis))
    return failure();
  TensorExpr norm =
      (x * x).reduce("sum", *axis, /*keepDims=*/true).apply("sqrt");
  return node.setOutput(x / norm.max(1e-6));
}

static LogicalResult parseLocalResponseNormalization(Node &node) {
  TensorExpr x = readRanked(node, 0, 4);
  int64_t radius = node.getInt("radius", 0), size = 2 * radius + 1;
  if (radius < 0)
    return node.error() << "the radius may not be negative";
  // ONNX takes the mean of the squares where TFLite takes their sum.
  return node.setOutput(OnnxOp(node, "LRN")
                            .setInt("size", size)
                            .setFloat("alpha", node.getFloat("alpha", 0) *
                                                   static_cast<double>(size))
                            .setFloat("beta", node.getFloat("beta", 0))
                            .setFloat("bias", node.getFloat("bias", 0))
                            .apply({x.transpose({0, 3, 1, 2})})
                            .transpose({0, 2, 3, 1}));
}

std::vector<OpEntry> tflite_frontend::getReductionOps() {
  StringRef axes = "The axes must be constant.";
  return {
      {"ARG_MAX", 2, locate("ArgMax"), axes},
      {"ARG_MIN", 2, locate("ArgMin"), axes},
      {"CUMSUM", 2, inFloat(parseCumsum)},
      {"L2_NORMALIZATION", 1,
       withKernel(quantizedL2Normalization, parseL2Normalization)},
      {"LOCAL_RESPONSE_NORMALIZATION", 1,
       inFloat(parseLocalResponseNormalization)},
      {"LOG_SOFTMAX", 1, withKernel(quantizedLogSoftmax, asOnnx("LogSoftmax"))},
      {"MEAN", 2, addUp("mean"), axes},
      {"REDUCE_ALL", 2, reduceWith("min"), axes},
      {"REDUCE_ANY", 2, reduceWith("max"), axes},
      {"REDUCE_MAX", 2, inFloat(reduceWith("max")), axes},
      {"REDUCE_MIN", 2, inFloat(reduceWith("min")), axes},
      {"REDUCE_PROD", 2, withKernel(multiplyUp, reduceWith("product")), axes},
      {"SOFTMAX", 1, withKernel(quantizedSoftmax, parseSoftmax)},
      {"SUM", 2, addUp("sum"), axes},
      {"TOPK_V2", 2, parseTopK},
      {"UNIQUE", 1, parseUnique},
  };
}
