// Builds tables, searches them, and turns scores into results.

#include "Features.h"

#include "Flow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

template <typename T>
static TensorExpr makeList(GraphBuilder &graph, ArrayRef<T> values, Type type) {
  ArrayRef bytes(reinterpret_cast<const char *>(values.data()),
                 values.size() * sizeof(T));
  auto list = RankedTensorType::get({std::ssize(values)}, type);
  return {graph, graph.constant(nn::makeElements(list, bytes))};
}

TensorExpr onnx_frontend::makeTable(GraphBuilder &graph,
                                    ArrayRef<int64_t> values) {
  return makeList(graph, values, graph.getBuilder().getI64Type());
}

TensorExpr onnx_frontend::makeTable(GraphBuilder &graph,
                                    ArrayRef<double> values) {
  return makeList(graph, values, graph.getBuilder().getF64Type());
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

TensorExpr onnx_frontend::findKeys(TensorExpr keys, TensorExpr x) {
  if (!keys || !x)
    return {x.getGraph(), {}};
  int64_t count = keys.shape()[0].getConstantTerm();
  TensorExpr low = x.like(0).toInt64().broadcast(x.shape());
  if (count == 0)
    return low;
  // A binary search. The key, if it is there, is one of `span` from `low` on.
  for (int64_t span = count; span > 1; span -= span / 2) {
    TensorExpr middle = low + Extent(span / 2);
    low = (keys.gather(0, middle) <= x).select(middle, low);
  }
  return keys.gather(0, low).equals(x).select(low, Extent(count));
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

TensorExpr onnx_frontend::transformScores(Node &node, TensorExpr scores,
                                          StringRef transform) {
  if (transform == "NONE")
    return scores;
  if (transform == "LOGISTIC")
    return scores.apply("sigmoid");
  // The standard's reference and ONNX Runtime both count so little as zero.
  if (transform == "SOFTMAX_ZERO")
    scores = (scores.apply("abs") <= 1e-7)
                 .select(-std::numeric_limits<double>::infinity(), scores);
  else if (transform != "SOFTMAX")
    node.error() << "the transform '" << transform << "' is not supported";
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
  if (labels.size() < 2)
    return node.error() << "'" << name << "' must have at least 2 labels, but "
                        << "has " << labels.size();
  return labels;
}

LogicalResult onnx_frontend::classify(Node &node, TensorExpr scores,
                                      ArrayRef<int64_t> labels) {
  GraphBuilder &graph = node.getGraph();
  Extent count = std::ssize(labels);
  TensorExpr best = (scores < scores.reduce("max", {1}, /*keepDims=*/true))
                        .select(count, TensorExpr::iota(graph, count))
                        .reduce("min", {1});
  SmallVector<StringRef> names = getLabelNames(node);
  if (failed(node.setOutput(names.empty()
                                ? makeTable(graph, labels).gather(0, best)
                                : pickStrings(names, best))))
    return failure();
  return node.setOutput(
      1, transformScores(node, scores, node.getString("post_transform")));
}
