// The fused activations, normalizations and products of com.microsoft.

#include "Microsoft.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static auto biasedActivation(StringRef op) {
  return [op](Node &node) {
    TensorExpr x(node.getGraph(), node.getInput(0));
    return node.setOutput(addBiasList(node, x, 1).apply(op));
  };
}

static LogicalResult parseQuickGelu(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  double alpha = node.getFloat("alpha", 1.702);
  return node.setOutput(x * (x * alpha).apply("sigmoid"));
}

static LogicalResult parseGatedAdd(Node &node) {
  TensorExpr x = readInput(node, 0);
  Shape rows = x.shape();
  if (!rows.empty())
    rows.back() = 1;
  return node.setOutput(x + getShapedInput(node, 1, x.shape()) *
                                getShapedInput(node, 2, rows));
}

/// Each run of as many features as the scale has is normalized on its own.
static LogicalResult parseGatedRmsNorm(Node &node) {
  TensorExpr x = readInput(node, 0);
  TensorExpr scale = getShapedInput(node, 1, {anyExtent});
  FailureOr<size_t> activation =
      getChoice(node, "activation", {"silu", "swish", "sigmoid"});
  if (!x || !scale || failed(activation))
    return failure();
  Shape shape = x.shape(), groups = shape;
  if (shape.empty() || scale.shape()[0] == 0)
    return node.error() << "the input may not be a scalar, nor the scale empty";
  groups.back() = Extent::floorDiv(shape.back(), scale.shape()[0]);
  groups.push_back(scale.shape()[0]);
  TensorExpr gate = getShapedInput(node, 2, shape).reshape(groups);
  gate =
      *activation == 2 ? gate.apply("sigmoid") : gate * gate.apply("sigmoid");
  x = x.reshape(groups);
  TensorExpr inverse =
      getInverseRms(x, std::ssize(shape), node.getFloat("epsilon", 1e-5));
  return node.setOutput((x * inverse * scale * gate).reshape(shape));
}

static double getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-12); }

/// Normalizes the last axis, with the scale and bias from input `index` on.
/// `decode` turns such an input into floats.
static TensorExpr
normalizeLayer(Node &node, TensorExpr x, size_t index,
               function_ref<TensorExpr(TensorExpr, size_t)> decode = {}) {
  GraphBuilder &graph = node.getGraph();
  if (!x)
    return x;
  auto read = [&](size_t which) {
    TensorExpr list = getShapedInput(node, which, {x.shape().back()});
    return decode ? decode(list, which) : list;
  };
  TensorExpr bias = node.hasInput(index + 1) ? read(index + 1) : x.like(0);
  return x.apply("layer_norm", {read(index), bias},
                 {graph.intAttr("axis", getRank(x) - 1),
                  graph.floatAttr("epsilon", getEpsilon(node))});
}

static auto skipNormalization(bool isSimplified) {
  return [isSimplified](Node &node) -> LogicalResult {
    TensorExpr x(node.getGraph(), node.getInput(0));
    if (!x || !node.getInput(1) ||
        failed(requireBroadcastsTo(node, 1, x.shape())))
      return failure();
    if (getRank(x) == 0)
      return node.error() << "the input may not be a scalar";
    TensorExpr sum = addBiasList(
        node, (x + node.getInput(1)).reshape(x.shape()), isSimplified ? 3 : 4);
    if (failed(node.setOutput(3, sum)))
      return failure();
    if (!isSimplified)
      return node.setOutput(normalizeLayer(node, sum, 2));
    return node.setOutput(sum *
                          getInverseRms(sum, getRank(x) - 1, getEpsilon(node)) *
                          getShapedInput(node, 2, {x.shape().back()}));
  };
}

static LogicalResult parseEmbeddings(Node &node, bool isQuantized) {
  GraphBuilder &graph = node.getGraph();
  // It only helps shape inference.
  node.ignoreAttribute("mask_index_type");
  TensorExpr words = getShapedInput(node, 0, {anyExtent, anyExtent});
  TensorExpr table = getShapedInput(node, 2, {anyExtent, anyExtent});
  if (!words || !table)
    return failure();
  Shape shape = words.shape();
  Extent width = table.shape()[1];
  // The scales of inputs 2 to 6 are inputs 8 to 12, and the zero points follow.
  auto decode = [&](TensorExpr x, size_t index) {
    return isQuantized ? dequantize(x, getScale(node, index + 6),
                                    getZeroPoint(node, index + 11, x.type()))
                       : x;
  };
  auto embed = [&](size_t index, TensorExpr ids) {
    return decode(
        lookUp(getShapedInput(node, index, {anyExtent, width}), 0, ids), index);
  };
  TensorExpr positions = !isQuantized && node.hasInput(8)
                             ? getShapedInput(node, 8, {anyExtent, shape[1]})
                             : TensorExpr::iota(graph, shape[1]);
  TensorExpr sum = embed(2, words) + embed(3, positions);
  if (node.hasInput(1))
    sum = sum + embed(4, getShapedInput(node, 1, shape));
  sum = sum.reshape({shape[0], shape[1], width});

  Type i32 = graph.getBuilder().getI32Type();
  TensorExpr lengths =
      node.hasInput(7)
          ? getShapedInput(node, 7, shape).equals(1).to(i32).reduce("sum", {1})
          : TensorExpr::of(graph, 0, i32).broadcast({shape[0]});
  return success(
      succeeded(node.setOutput(normalizeLayer(node, sum, 5, decode))) &&
      succeeded(node.setOutput(1, lengths)) &&
      succeeded(node.setOutput(2, sum)));
}

/// A factor of FusedMatMul, whose attributes end in `side`.
static TensorExpr getFactor(Node &node, size_t index, StringRef side) {
  TensorExpr factor(node.getGraph(), node.getInput(index));
  bool rowsComeFirst = node.getInt(("transBatch" + side).str(), 0);
  bool isTransposed = node.getInt(("trans" + side).str(), 0);
  if (!factor)
    return factor;
  auto order = llvm::to_vector(llvm::seq(getRank(factor)));
  if (order.size() < 2)
    return factor;
  if (rowsComeFirst)
    std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
  if (isTransposed)
    std::swap(order.back(), order[order.size() - 2]);
  return factor.transpose(order);
}

static LogicalResult parseFusedMatMul(Node &node) {
  TensorExpr product =
      OnnxOp(node, "MatMul")
          .apply({getFactor(node, 0, "A"), getFactor(node, 1, "B")});
  double alpha = node.getFloat("alpha", 1);
  return node.setOutput(alpha == 1 ? product : product * alpha);
}

static LogicalResult parseFusedGemm(Node &node) {
  static constexpr std::array<StringRef, 12> names{"Relu",
                                                   "Elu",
                                                   "HardSigmoid",
                                                   "LeakyRelu",
                                                   "ParametricSoftplus",
                                                   "ScaledTanh",
                                                   "Selu",
                                                   "Sigmoid",
                                                   "Softplus",
                                                   "Softsign",
                                                   "Tanh",
                                                   "ThresholdedRelu"};
  static constexpr std::array<StringRef, 4> own{
      "activation", "activation_alpha", "activation_beta", "activation_gamma"};
  FailureOr<size_t> choice = getChoice(node, "activation", names);
  if (failed(choice))
    return failure();
  TensorExpr y = asStandardOp(node, "Gemm", 13, own)
                     .apply({node.getInput(0), node.getInput(1),
                             nn::ifPresent(node.getOptionalInput(2))});
  if (!node.hasAttribute("activation"))
    return node.setOutput(y);
  OnnxOp activation(node, names[*choice]);
  for (StringRef name : llvm::drop_begin(own))
    if (node.hasAttribute(name))
      activation.setFloat(name.split('_').second, node.getFloat(name));
  return node.setOutput(activation.apply({y}));
}

static LogicalResult parseFusedConv(Node &node) {
  TensorExpr y = convolveFused(node, readInput(node, 0), readInput(node, 1));
  return node.setOutput(
      finishFused(node, y, nn::ifPresent(node.getOptionalInput(3))));
}

std::vector<OpEntry> onnx_frontend::getMicrosoftOps() {
  StringRef noStatistics = "No `mean` or `inv_std_var` output";
  auto embeddings = [](bool isQuantized) {
    return [=](Node &node) { return parseEmbeddings(node, isQuantized); };
  };
  return inDomain(
      microsoftDomain,
      {
          {"BiasGelu", 1, biasedActivation("gelu")},
          {"EmbedLayerNormalization", 1, embeddings(false)},
          {"FastGelu", 1, biasedActivation("gelu_tanh")},
          {"FusedConv", 1, parseFusedConv},
          {"FusedGemm", 1, parseFusedGemm},
          {"FusedMatMul", 1, parseFusedMatMul},
          {"GatedAdd", 1, parseGatedAdd, "No `gate_weight`"},
          {"GatedRMSNorm", 1, parseGatedRmsNorm},
          {"Gelu", 1, biasedActivation("gelu")},
          {"QEmbedLayerNormalization", 1, embeddings(true)},
          {"QuickGelu", 1, parseQuickGelu},
          {"SkipLayerNormalization", 1, skipNormalization(false), noStatistics},
          {"SkipSimplifiedLayerNormalization", 1, skipNormalization(true),
           noStatistics},
          {"TransposeMatMul", 1, parseFusedMatMul},
      });
}
