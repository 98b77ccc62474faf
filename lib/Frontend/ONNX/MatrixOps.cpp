// ONNX's matrix products.

#include "Ops.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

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

std::vector<OpEntry> onnx_frontend::getMatrixOps() {
  return {
      {"Gemm", 1, parseGemm, "For integers, `alpha` and `beta` are whole"},
      {"MatMul", 1, parseMatMul},
  };
}
