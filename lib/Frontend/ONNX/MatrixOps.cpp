// ONNX's matrix products.

#include "Arguments.h"
#include "Geometry.h"
#include "tenon/Dialect/NN/ControlFlow.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// A list acts as one row on the left and as one column on the right, and the
/// result then lacks that axis.
static Value multiply(GraphBuilder &graph, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return {};
  bool isRow = getRank(lhs) == 1, isColumn = getRank(rhs) == 1;
  if (isRow)
    lhs = graph.reshape(lhs, {1, getShape(lhs)[0]});
  if (isColumn)
    rhs = graph.reshape(rhs, {getShape(rhs)[0], 1});
  Value product = graph.create("matmul", {lhs, rhs});
  if (!product)
    return {};
  Shape shape = getShape(product);
  if (isRow)
    shape.erase(shape.end() - 2);
  if (isColumn)
    shape.pop_back();
  return graph.reshape(product, shape);
}

static LogicalResult parseMatMul(Node &node) {
  return node.setOutput(
      multiply(node.getGraph(), node.getInput(0), node.getInput(1)));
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
    TensorExpr factor = readInput(node, index);
    // ONNX Runtime takes a vector for a row, which PyTorch's exports rely on.
    if (index == 0 && node.getVersion() < 29 && getRank(factor) == 1)
      factor = factor.reshape({1, factor.shape()[0]});
    int64_t rank = getRank(factor);
    // From opset 29, A may have any rank but 0.
    if (index == 0 && node.getVersion() >= 29 ? rank == 0 : rank != 2)
      return node.error() << "'" << node.getInputName(index)
                          << "' must be a matrix, but is "
                          << nn::formatShape(factor.shape());
    factors.push_back(node.getInt(transposed) && rank > 1
                          ? moveAxis(factor, rank - 1, rank - 2)
                          : factor);
  }
  Value result = scale(node, multiply(graph, factors[0], factors[1]), "alpha");
  Value addend = node.getOptionalInput(2);
  // As in BLAS, a beta of 0 hides even a NaN in C.
  if (node.getFloat("beta") == 0 || !addend || !result)
    return node.setOutput(result);
  if (failed(requireBroadcastsTo(node, 2, getShape(result))))
    return failure();
  return node.setOutput(
      graph.create("add", {result, scale(node, addend, "beta")}));
}

/// One GEMM for each group that any row selects, on just those rows. So no
/// weights are copied for each row, and unused groups cost nothing.
static LogicalResult parseGroupedMatMul(Node &node) {
  GraphBuilder &graph = node.getGraph();
  Extent any = Extent::invalid();
  TensorExpr x = getShapedInput(node, 0, {any, any});
  if (!x)
    return failure();
  Extent tokens = x.shape()[0], features = x.shape()[1];
  bool isTransposed = node.getInt("transB");
  TensorExpr weights = getShapedInput(node, 1,
                                      isTransposed ? Shape{any, any, features}
                                                   : Shape{any, features, any});
  TensorExpr indices = getShapedInput(node, 2, {tokens, any}).toInt64();
  if (!weights || !indices)
    return failure();
  if (isTransposed)
    weights = weights.transpose({0, 2, 1});
  Extent groups = weights.shape()[0], width = weights.shape()[2];
  Extent choices = indices.shape()[1];
  indices = flatten(indices);
  if (failed(graph.require((indices >= 0) & (indices < groups),
                           "a group index is out of range")))
    return failure();
  TensorExpr used =
      findNonZero(scatter(indices.like(0).broadcast(groups), indices,
                          indices.like(1).broadcast(indices.shape())));
  if (!used)
    return failure();

  auto step = [&](GraphBuilder &body, Value iteration,
                  ArrayRef<Value> carried) -> FailureOr<nn::LoopStep> {
    TensorExpr group = TensorExpr(body, used).gather(0, iteration);
    TensorExpr rows = findNonZero(group.equals(indices));
    TensorExpr products =
        TensorExpr(body, x)
            .gather(0, rows / Extent::max(choices, 1))
            .apply("matmul", {TensorExpr(body, weights).gather(0, group)});
    TensorExpr next = scatter({body, carried[0]}, rows, products);
    if (!next)
      return failure();
    return nn::LoopStep{{}, {next}, {}};
  };
  Value zeros = x.like(0).broadcast({tokens * choices, width});
  FailureOr<SmallVector<Value>> results =
      nn::buildLoop(graph, graph.extents(used.shape()), {}, zeros, step);
  if (failed(results))
    return failure();
  TensorExpr y(graph, results->front());
  if (node.hasInput(3))
    y = y + getShapedInput(node, 3, {groups, width}).gather(0, indices);
  return node.setOutput(y.reshape({tokens, choices, width}));
}

std::vector<OpEntry> onnx_frontend::getMatrixOps() {
  return {
      {"Gemm", 1, parseGemm, "For integers, `alpha` and `beta` are whole"},
      {"GroupedMatMul", 29, requireFloats(parseGroupedMatMul)},
      {"MatMul", 1, parseMatMul},
  };
}
