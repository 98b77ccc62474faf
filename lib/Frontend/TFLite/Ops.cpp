// The arguments that many TFLite ops have, and the ops that run subgraphs.

#include "Ops.h"

#include "TensorFlow/Loops.h"

#include <cmath>

using namespace tenon;
using namespace tenon::tflite_frontend;

Parser tflite_frontend::asOnnx(StringRef opType) {
  return [opType](Node &node) {
    auto inputs = llvm::to_vector_of<std::optional<Value>>(node.getInputs());
    if (inputs.empty())
      return failure();
    return node.setOutput(OnnxOp(node, opType).apply(inputs));
  };
}

TensorExpr tflite_frontend::readScalar(Node &node, size_t index) {
  return {node.getGraph(), node.getInput(index)
                               ? onnx_frontend::getScalarInput(node, index)
                               : Value()};
}

FailureOr<int64_t> tflite_frontend::readAxisInput(Node &node, size_t index,
                                                  int64_t rank) {
  auto axes = readList(node, index, "axis").getAxes(rank);
  if (failed(axes))
    return failure();
  if (axes->size() != 1)
    return node.error() << "there must be one axis, but there are "
                        << axes->size();
  return axes->front();
}

FailureOr<Shape> tflite_frontend::readSizes(Node &node, size_t index,
                                            size_t count) {
  FailureOr<Shape> sizes =
      node.getGraph().toExtents(tf_frontend::readIntegers(node, index));
  if (failed(sizes))
    return failure();
  if (sizes->size() != count)
    return node.error() << "'" << node.getInputName(index) << "' must have "
                        << countOf(count, "element") << ", but has "
                        << sizes->size();
  for (const Extent &size : *sizes)
    if (failed(nn::requireAtMost(node.getGraph(), 0, size,
                                 "a size may not be negative, but one is {1}")))
      return failure();
  return sizes;
}

Type tflite_frontend::getOutputType(Node &node, size_t index) {
  StringRef dtype = node.getString(joinText("output", index, ".dtype"), "");
  Type type = nn::getElementType(node.getGraph().getLoc().getContext(), dtype);
  if (dtype.empty())
    node.error() << "output " << index << " is missing";
  else if (!type)
    node.error() << "the type " << dtype << " is not supported";
  return type;
}

LogicalResult
tflite_frontend::setOutputs(Node &node,
                            const FailureOr<SmallVector<Value>> &values) {
  if (failed(values))
    return failure();
  if (values->size() != node.getNumOutputs())
    return node.error() << "the op gives " << countOf(values->size(), "output")
                        << ", but the node has " << node.getNumOutputs();
  return node.setOutputs(values);
}

StringRef tflite_frontend::getActivation(Node &node) {
  return node.getString("fused_activation_function", "NONE");
}

std::optional<std::pair<double, double>>
tflite_frontend::getBounds(StringRef activation) {
  return llvm::StringSwitch<std::optional<std::pair<double, double>>>(
             activation)
      .Case("NONE", std::pair(-HUGE_VAL, HUGE_VAL))
      .Case("RELU", std::pair(0.0, HUGE_VAL))
      .Case("RELU6", std::pair(0.0, 6.0))
      .Case("RELU_N1_TO_1", std::pair(-1.0, 1.0))
      .Case("RELU_0_TO_1", std::pair(0.0, 1.0))
      .Default(std::nullopt);
}

TensorExpr tflite_frontend::activate(Node &node, TensorExpr x,
                                     StringRef activation) {
  if (activation == "NONE")
    return x;
  if (activation == "RELU")
    return x.apply("relu");
  if (auto bounds = getBounds(activation))
    return x.clamp(bounds->first, bounds->second);
  node.error() << "the activation " << activation << " is not supported";
  return x.like(Value());
}

LogicalResult tflite_frontend::setActivated(Node &node, TensorExpr x) {
  return node.setOutput(activate(node, x, getActivation(node)));
}

static LogicalResult parseIf(Node &node) {
  node.ignoreAttribute("then_subgraph_index");
  node.ignoreAttribute("else_subgraph_index");
  SmallVector<Value> inputs = node.getInputs();
  const Node::Subgraph *onTrue = node.getSubgraph("then_branch");
  const Node::Subgraph *onFalse = node.getSubgraph("else_branch");
  TensorExpr condition = readScalar(node, 0);
  if (inputs.empty() || !onTrue || !onFalse || !condition)
    return failure();
  ArrayRef<Value> arguments = ArrayRef(inputs).drop_front();
  return setOutputs(node, tf_frontend::buildListIf(
                              node.getGraph(), condition,
                              [&](GraphBuilder &graph) {
                                return onTrue->build(graph, arguments);
                              },
                              [&](GraphBuilder &graph) {
                                return onFalse->build(graph, arguments);
                              }));
}

static LogicalResult parseWhile(Node &node) {
  node.ignoreAttribute("cond_subgraph_index");
  node.ignoreAttribute("body_subgraph_index");
  return setOutputs(node, tf_frontend::buildWhile(node, std::identity()));
}

/// TensorFlow's Assert. Its options only shape its message.
static LogicalResult parseAssert(Node &node) {
  node.ignoreAttribute("custom_options");
  TensorExpr condition = readScalar(node, 0);
  if (condition && !condition.type().isInteger(1))
    return node.error() << "the condition must be a bool";
  return node.getGraph().require(condition, "the assertion failed");
}

/// The reader has left the variable's value as the only input.
static LogicalResult parseVariableAccess(Node &node) {
  // TFLite stores the integers of a quantized value as they are.
  node.ignoreAttribute("input1.scale");
  return node.setOutput(node.getInput(0));
}

std::vector<OpEntry> tflite_frontend::getAllOps() {
  StringRef variable = "Not in a branch or a loop. `CALL_ONCE` may give the "
                       "variable of a `VAR_HANDLE` a constant first value.";
  std::vector<OpEntry> ops{
      {"ASSIGN_VARIABLE", 1, parseVariableAccess, variable},
      {"READ_VARIABLE", 1, parseVariableAccess, variable},
      {"FlexAssert", 1, parseAssert, "", customDomain},
      {"IF", 1, parseIf},
      {"WHILE", 1, parseWhile}};
  for (auto getOps : {getDetectionOps, getElementwiseOps, getIndexingOps,
                      getLayerOps, getMediaPipeOps, getRecurrentOps,
                      getReductionOps, getShapeOps, getSignalOps})
    llvm::append_range(ops, getOps());
  return ops;
}
