// ONNX ops that combine elements along axes: reductions, normalizations and
// matrix products.

#include "Ops.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

static auto reduction(StringRef kind) {
  return [kind](Node &node) {
    GraphBuilder &graph = node.getGraph();
    Value input = node.getInput(0);
    FailureOr<SmallVector<int64_t>> axes =
        ListArgument(node, "axes", 1).getAxes(getRank(input));
    if (failed(axes))
      return failure();
    if (!node.getInt("noop_with_empty_axes", 0) && axes->empty())
      axes = llvm::to_vector(llvm::seq(getRank(input)));
    llvm::sort(*axes);
    bool keepDims = node.getInt("keepdims");

    Type element = getElementTypeOrSelf(input);
    if (element.isInteger(1) && (kind == "max" || kind == "min"))
      input = graph.cast(input, graph.getBuilder().getIntegerType(8, false));
    return node.setOutput(
        graph.cast(reduce(graph, input, kind, *axes, keepDims), element));
  };
}

static auto globalPool(StringRef kind) {
  return [kind](Node &node) -> LogicalResult {
    Value input = node.getInput(0);
    if (getRank(input) < 2)
      return node.error() << "the input needs a batch and a channel axis, but "
                          << "is " << nn::formatShape(getShape(input));
    auto axes = llvm::to_vector(llvm::seq<int64_t>(2, getRank(input)));
    return node.setOutput(
        reduce(node.getGraph(), input, kind, axes, /*keepDims=*/true));
  };
}

static LogicalResult parseSoftmax(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value input = node.getInput(0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis"), getRank(input));
  if (failed(axis))
    return failure();
  Shape shape = getShape(input);
  if (node.getVersion() < 13) {
    // All the axes from `axis` on count as one.
    Shape joined(ArrayRef(shape).take_front(*axis));
    joined.push_back(nn::product(ArrayRef(shape).drop_front(*axis)));
    input = graph.reshape(input, joined);
  }
  return node.setOutput(graph.reshape(
      graph.create("softmax", {input}, {graph.intAttr("axis", *axis)}), shape));
}

static LogicalResult parseBatchNormalization(Node &node) {
  // Opsets 7 to 13 ask for training by naming more outputs.
  bool hasStatistics =
      llvm::any_of(node.getOutputs().drop_front(),
                   [](const Node::Output &out) { return !out.name.empty(); });
  if (node.getInt("training_mode", 0) || !node.getInt("is_test", 1) ||
      hasStatistics)
    return node.error() << "training mode is not supported";
  if (!node.getInt("spatial", 1))
    return node.error() << "spatial = 0 is not supported";
  node.ignoreAttribute("momentum");

  GraphBuilder &graph = node.getGraph();
  SmallVector<Value> operands = node.getInputs();
  Shape shape = getShape(operands[0]);
  Type element = getElementTypeOrSelf(operands[0]);
  // A list is a batch with one channel.
  if (shape.size() == 1)
    operands[0] = graph.reshape(operands[0], {shape[0], 1});
  for (Value &parameter : llvm::drop_begin(operands))
    parameter = graph.cast(parameter, element);
  Value result =
      graph.create("batch_norm", operands,
                   {graph.intAttr("axis", 1),
                    graph.floatAttr("epsilon", node.getFloat("epsilon"))});
  return node.setOutput(graph.reshape(result, shape));
}

static LogicalResult parseLayerNormalization(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value x = node.getInput(0);
  FailureOr<int64_t> axis =
      normalizeAxis(node, node.getInt("axis"), getRank(x));
  if (failed(axis))
    return failure();
  std::string stash = getDataTypeName(node.getInt("stash_type"));
  if (stash != "float32")
    return node.error() << "the stash type " << stash << " is not supported";
  double epsilon = node.getFloat("epsilon");
  Value bias = node.hasInput(2) ? node.getInput(2) : scalarLike(graph, 0, x);
  if (failed(
          node.setOutput(graph.create("layer_norm", {x, node.getInput(1), bias},
                                      {graph.intAttr("axis", *axis),
                                       graph.floatAttr("epsilon", epsilon)}))))
    return failure();
  if (!node.isOutputUsed(1) && !node.isOutputUsed(2))
    return success();

  auto axes = llvm::to_vector(llvm::seq(*axis, getRank(x)));
  Value mean = reduce(graph, x, "mean", axes, /*keepDims=*/true);
  Value centered = graph.create("sub", {x, mean});
  Value variance = reduce(graph, graph.create("mul", {centered, centered}),
                          "mean", axes, /*keepDims=*/true);
  Value deviation = graph.create(
      "sqrt", {graph.create("add", {variance, scalarLike(graph, epsilon, x)})});
  Value inverse = graph.create("div", {scalarLike(graph, 1, x), deviation});
  Type f32 = graph.getBuilder().getF32Type();
  if (failed(node.setOutput(1, graph.cast(mean, f32))))
    return failure();
  return node.setOutput(2, graph.cast(inverse, f32));
}

static LogicalResult parseMatMul(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Value lhs = node.getInput(0), rhs = node.getInput(1);
  // A list acts as one row on the left and as one column on the right, and the
  // result then lacks that axis.
  bool isRow = getRank(lhs) == 1, isColumn = getRank(rhs) == 1;
  if (isRow)
    lhs = graph.reshape(lhs, {1, getShape(lhs)[0]});
  if (isColumn)
    rhs = graph.reshape(rhs, {getShape(rhs)[0], 1});
  Value product = graph.create("matmul", {lhs, rhs});
  if (!product)
    return failure();
  Shape shape = getShape(product);
  if (isRow)
    shape.erase(shape.end() - 2);
  if (isColumn)
    shape.pop_back();
  return node.setOutput(graph.reshape(product, shape));
}

/// `value` times one of Gemm's two factors.
static Value scale(Node &node, Value value, StringRef attribute) {
  double factor = node.getFloat(attribute);
  if (factor == 1 || !value)
    return value;
  if (!isa<FloatType>(getElementTypeOrSelf(value)) &&
      !(factor == std::floor(factor) && std::abs(factor) <= INT32_MAX)) {
    node.error() << "for integers, '" << attribute
                 << "' is supported only as a whole number of 32 bits";
    return {};
  }
  GraphBuilder &graph = node.getGraph();
  return graph.create("mul", {value, scalarLike(graph, factor, value)});
}

static LogicalResult parseGemm(Node &node) {
  GraphBuilder &graph = node.getGraph();
  // Where it is off, C has the full shape, and broadcasting changes nothing.
  node.ignoreAttribute("broadcast");
  SmallVector<Value, 2> factors;
  for (StringRef transposed : {"transA", "transB"}) {
    size_t index = factors.size();
    Value matrix = node.getInput(index);
    if (getRank(matrix) != 2)
      return node.error() << "'" << node.getInputName(index)
                          << "' must be a matrix, but is "
                          << nn::formatShape(getShape(matrix));
    factors.push_back(node.getInt(transposed) ? graph.transpose(matrix, {1, 0})
                                              : matrix);
  }
  Value result = scale(node, graph.create("matmul", factors), "alpha");
  Value addend = node.getOptionalInput(2);
  // As in BLAS, a beta of 0 hides even a NaN in C.
  if (node.getFloat("beta") == 0 || !addend || !result)
    return node.setOutput(result);
  if (failed(requireBroadcastsTo(node, 2, getShape(result))))
    return failure();
  return node.setOutput(
      graph.create("add", {result, scale(node, addend, "beta")}));
}

std::vector<OpEntry> onnx_frontend::getReductionOps() {
  return {
      {"BatchNormalization", 1, parseBatchNormalization},
      {"Gemm", 1, parseGemm},
      {"GlobalAveragePool", 1, globalPool("mean")},
      {"GlobalMaxPool", 1, globalPool("max")},
      {"LayerNormalization", 17, parseLayerNormalization},
      {"MatMul", 1, parseMatMul},
      {"ReduceMax", 1, reduction("max")},
      {"ReduceMean", 1, reduction("mean")},
      {"ReduceMin", 1, reduction("min")},
      {"ReduceProd", 1, reduction("product")},
      {"ReduceSum", 1, reduction("sum")},
      {"Softmax", 1, parseSoftmax},
  };
}
