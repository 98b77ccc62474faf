// The fused activations, normalizations and products of the domain
// com.microsoft. No schema has checked their nodes.

#include "Attention.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Adds the list in input `index`, if the node has it, along the last axis.
static TensorExpr addBias(Node &node, TensorExpr x, size_t index) {
  if (!x || !node.hasInput(index))
    return x;
  Extent width = getRank(x) ? x.shape().back() : 1;
  return x + getShapedInput(node, index, {width});
}

static auto biasedActivation(StringRef op) {
  return [op](Node &node) {
    TensorExpr x(node.getGraph(), node.getInput(0));
    return node.setOutput(addBias(node, x, 1).apply(op));
  };
}

static LogicalResult parseQuickGelu(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  double alpha = node.getFloat("alpha", 1.702);
  return node.setOutput(x * (x * alpha).apply("sigmoid"));
}

static double getEpsilon(Node &node) { return node.getFloat("epsilon", 1e-12); }

/// Normalizes the last axis, with the scale and bias from input `index` on.
static TensorExpr normalizeLayer(Node &node, TensorExpr x, size_t index) {
  GraphBuilder &graph = node.getGraph();
  if (!x)
    return x;
  Extent width = x.shape().back();
  TensorExpr bias = node.hasInput(index + 1)
                        ? getShapedInput(node, index + 1, {width})
                        : x.like(0);
  return x.apply("layer_norm", {getShapedInput(node, index, {width}), bias},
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
    TensorExpr sum = addBias(node, (x + node.getInput(1)).reshape(x.shape()),
                             isSimplified ? 3 : 4);
    if (failed(node.setOutput(3, sum)))
      return failure();
    if (!isSimplified)
      return node.setOutput(normalizeLayer(node, sum, 2));
    return node.setOutput(sum *
                          getInverseRms(sum, getRank(x) - 1, getEpsilon(node)) *
                          getShapedInput(node, 2, {x.shape().back()}));
  };
}

static LogicalResult parseEmbedLayerNormalization(Node &node) {
  GraphBuilder &graph = node.getGraph();
  // It only helps shape inference.
  node.ignoreAttribute("mask_index_type");
  TensorExpr words = getShapedInput(node, 0, {anyExtent, anyExtent});
  TensorExpr table = getShapedInput(node, 2, {anyExtent, anyExtent});
  if (!words || !table)
    return failure();
  Shape shape = words.shape();
  Extent width = table.shape()[1];
  auto embed = [&](size_t index, TensorExpr ids) {
    return getShapedInput(node, index, {anyExtent, width}).gather(0, ids);
  };
  TensorExpr positions = node.hasInput(8)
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
  return success(succeeded(node.setOutput(normalizeLayer(node, sum, 5))) &&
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
      getFactor(node, 0, "A").apply("matmul", {getFactor(node, 1, "B")});
  double alpha = node.getFloat("alpha", 1);
  return node.setOutput(alpha == 1 ? product : product * alpha);
}

std::vector<OpEntry> onnx_frontend::getMicrosoftOps() {
  StringRef noStatistics = "No `mean` or `inv_std_var` output";
  return inDomain(
      "com.microsoft",
      {
          {"BiasGelu", 1, biasedActivation("gelu")},
          {"EmbedLayerNormalization", 1, parseEmbedLayerNormalization},
          {"FastGelu", 1, biasedActivation("gelu_tanh")},
          {"FusedMatMul", 1, parseFusedMatMul, "Factors of rank 2 or more"},
          {"Gelu", 1, biasedActivation("gelu")},
          {"QuickGelu", 1, parseQuickGelu},
          {"SkipLayerNormalization", 1, skipNormalization(false), noStatistics},
          {"SkipSimplifiedLayerNormalization", 1, skipNormalization(true),
           noStatistics},
      });
}
