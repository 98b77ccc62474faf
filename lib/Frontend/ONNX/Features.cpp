// Builds tables, searches them, and turns scores into results.

#include "Features.h"

#include "Flow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

TensorExpr onnx_frontend::makeTable(GraphBuilder &graph,
                                    ArrayRef<int64_t> values) {
  return makeTable(graph, values, graph.getBuilder().getI64Type());
}

TensorExpr onnx_frontend::makeTable(GraphBuilder &graph,
                                    ArrayRef<double> values) {
  return makeTable(graph, values, graph.getBuilder().getF64Type());
}

/// The attribute in a form whose elements can be read, or null.
template <typename ElementType>
static DenseElementsAttr getDense(Node &node, StringRef name, StringRef kind) {
  ElementsAttr tensor = node.getTensor(name);
  if (!tensor)
    return {};
  Type element = tensor.getElementType();
  if (!isa<ElementType>(element) || element.getIntOrFloatBitWidth() < 8) {
    node.error() << "the attribute '" << name << "' must hold " << kind
                 << ", but is " << nn::describeType(tensor.getType());
    return {};
  }
  return DenseElementsAttr::getFromRawBuffer(tensor.getShapedType(),
                                             nn::getBytes(tensor));
}

SmallVector<int64_t> onnx_frontend::getIntTensor(Node &node, StringRef name) {
  SmallVector<int64_t> values;
  if (DenseElementsAttr dense = getDense<IntegerType>(node, name, "integers"))
    for (const APInt &value : dense.getValues<APInt>())
      values.push_back(dense.getElementType().isUnsignedInteger()
                           ? static_cast<int64_t>(value.getZExtValue())
                           : value.getSExtValue());
  return values;
}

SmallVector<double> onnx_frontend::getFloatTensor(Node &node, StringRef name) {
  SmallVector<double> values;
  if (DenseElementsAttr dense = getDense<FloatType>(node, name, "floats"))
    for (const APFloat &value : dense.getValues<APFloat>())
      values.push_back(FloatAttr::getValueAsDouble(value));
  return values;
}

TensorExpr onnx_frontend::getSamples(Node &node) {
  TensorExpr x(node.getGraph(), node.getInput(0));
  if (getRank(x) == 1)
    return x.reshape({1, x.shape()[0]});
  if (getRank(x) == 2)
    return x;
  node.error() << "the input must have rank 1 or 2, but is "
               << nn::formatShape(x.shape());
  return {node.getGraph(), {}};
}

/// The quantile function of the normal distribution. The standard's reference
/// and ONNX Runtime both use Winitzki's approximation of the inverse of erf.
static TensorExpr computeProbit(const TensorExpr &probabilities) {
  constexpr double a = 0.147;
  TensorExpr x = 2 * probabilities.toFloat64() - 1;
  TensorExpr log = (-x * x).apply("log1p");
  TensorExpr middle = 2 / (llvm::numbers::pi * a) + log / 2;
  TensorExpr square = (middle * middle - log / a).apply("sqrt") - middle;
  TensorExpr size = (2 * square.max(0)).apply("sqrt");
  return (x < 0).select(-size, size).to(probabilities.type());
}

TensorExpr onnx_frontend::transformScores(Node &node, TensorExpr scores,
                                          StringRef transform) {
  if (transform == "NONE")
    return scores;
  if (transform == "PROBIT")
    return computeProbit(scores);
  if (transform == "LOGISTIC")
    return scores.apply("sigmoid");
  // The standard's reference and ONNX Runtime both count so little as zero.
  if (transform == "SOFTMAX_ZERO")
    scores = (scores.apply("abs") <= 1e-7)
                 .select(-std::numeric_limits<double>::infinity(), scores);
  else if (transform != "SOFTMAX")
    node.error() << "there is no transform '" << transform << "'";
  return scores.apply("softmax", {}, node.getGraph().intAttr("axis", 1));
}

static SmallVector<StringRef> getLabelNames(Node &node) {
  return node.getStrings("classlabels_strings", ArrayRef<StringRef>());
}

FailureOr<SmallVector<int64_t>> onnx_frontend::getLabels(Node &node,
                                                         StringRef name) {
  SmallVector<int64_t> labels = node.getInts(name, ArrayRef<int64_t>());
  if (auto names = getLabelNames(node); !names.empty())
    labels = llvm::to_vector(llvm::seq<int64_t>(std::ssize(names)));
  if (labels.empty())
    return node.error() << "'" << name
                        << "' or 'classlabels_strings' must have a label";
  return labels;
}

LogicalResult onnx_frontend::pickLabels(Node &node, TensorExpr scores,
                                        ArrayRef<int64_t> labels) {
  GraphBuilder &graph = node.getGraph();
  Extent count = std::ssize(labels);
  TensorExpr best = (scores < scores.reduce("max", {1}, /*keepDims=*/true))
                        .select(count, TensorExpr::iota(graph, count))
                        .reduce("min", {1});
  SmallVector<StringRef> names = getLabelNames(node);
  return node.setOutput(names.empty() ? makeTable(graph, labels).gather(0, best)
                                      : pickStrings(names, best));
}

LogicalResult onnx_frontend::classify(Node &node, TensorExpr scores,
                                      ArrayRef<int64_t> labels) {
  if (failed(pickLabels(node, scores, labels)))
    return failure();
  return node.setOutput(
      1, transformScores(node, scores, node.getString("post_transform")));
}
