// Branches, loops, checks, casts, and the ops that pass their inputs on.

#include "Complex.h"
#include "Loops.h"

using namespace tenon;
using namespace tenon::tf_frontend;

/// A scalar is true unless it is 0, and any other tensor unless it is empty.
static TensorExpr toCondition(TensorExpr x) {
  GraphBuilder &graph = x.getGraph();
  Type flag = graph.getBuilder().getI1Type();
  return x.shape().empty() ? x.to(flag)
                           : TensorExpr::of(graph, product(x.shape()), flag);
}

static LogicalResult parseIf(Node &node) {
  SmallVector<Value> inputs = node.getInputs();
  const Node::Subgraph *onTrue = node.getSubgraph("then_branch");
  const Node::Subgraph *onFalse = node.getSubgraph("else_branch");
  TensorExpr condition = toCondition(readInput(node, 0));
  if (!onTrue || !onFalse || !condition)
    return failure();
  ArrayRef<Value> operands = ArrayRef(inputs).drop_front();
  if (std::optional<Extent> known = onnx_frontend::getKnownScalar(condition))
    return node.setOutputs(
        (*known == 0 ? onFalse : onTrue)->build(node.getGraph(), operands));
  return node.setOutputs(buildListIf(
      node.getGraph(), condition,
      [&](GraphBuilder &graph) { return onTrue->build(graph, operands); },
      [&](GraphBuilder &graph) { return onFalse->build(graph, operands); }));
}

static LogicalResult parseWhile(Node &node) {
  return node.setOutputs(buildWhile(node, toCondition));
}

static LogicalResult parseSwitch(Node &node) {
  TensorExpr x = readInput(node, 0), condition = readScalar(node, 1);
  if (!condition)
    return failure();
  if (!condition.type().isInteger(1))
    return node.error() << "the condition must be a bool";
  for (size_t side : {0, 1})
    if (node.isOutputUsed(side) &&
        failed(node.getGraph().require(
            side ? condition : ~condition,
            "an output is needed that the condition switches off")))
      return failure();
  return node.setOutputs(SmallVector<Value>{x, x});
}

/// The reader has given each Merge that it understands the form of an If.
static LogicalResult parseMerge(Node &node) {
  if (node.getNumInputs() != 1)
    return node.error()
           << "its inputs are not the two branches of one condition";
  return parseIf(node);
}

static TensorExpr parseCast(Node &node) {
  bool truncates = node.getInt("Truncate", 0);
  if (StringRef from = node.getString("SrcT", ""), to = node.getString("DstT");
      isComplex(from) || isComplex(to))
    return truncates ? refuse(node, "'Truncate' is not supported")
                     : castComplex(node, from, to);
  TensorExpr x = readInput(node, 0);
  Type to = readType(node, "DstT");
  if (truncates && isa_and_nonnull<FloatType>(to) && isa<FloatType>(x.type()) &&
      to.getIntOrFloatBitWidth() < x.type().getIntOrFloatBitWidth())
    return refuse(node, "'Truncate' is not supported");
  return x.to(to);
}

static LogicalResult parseBitcast(Node &node) {
  Type to = readType(node, "type");
  if (!to)
    return failure();
  return node.setOutput(readInput(node, 0).apply(
      "bitcast", {},
      node.getGraph().getBuilder().getNamedAttr("to", TypeAttr::get(to))));
}

static LogicalResult parseEnsureShape(Node &node) {
  TensorExpr x = readInput(node, 0);
  if (!node.hasAttribute("shape"))
    return node.setOutput(x);
  auto shape = llvm::to_vector_of<Extent>(node.getInts("shape"));
  for (auto [stated, found] : llvm::zip(shape, x.shape()))
    if (stated == -1)
      stated = found;
  return failed(requireShape(x, shape, "the input")) ? failure()
                                                     : node.setOutput(x);
}

/// The reader has turned the node's data into the attribute `message`.
static LogicalResult parseAssert(Node &node) {
  node.ignoreAttribute("summarize");
  TensorExpr condition = readScalar(node, 0);
  if (condition && !condition.type().isInteger(1))
    return node.error() << "the condition must be a bool";
  StringRef message = node.getString("message", "");
  return node.getGraph().require(condition, Twine("the assertion failed") +
                                                (message.empty() ? "" : ": ") +
                                                message);
}

std::vector<OpEntry> tf_frontend::getControlOps() {
  std::vector<OpEntry> ops{
      {"Assert", 1, parseAssert},
      {"Bitcast", 1, onRealsOrComplex(parseBitcast),
       "Both types have one width."},
      {"Cast", 1, parseCast, "No `Truncate` to a narrower float."},
      {"EnsureShape", 1, onRealsOrComplex(parseEnsureShape)},
      {"IdentityN", 1,
       [](Node &node) { return node.setOutputs(node.getInputs()); }},
      {"If", 1, parseIf},
      {"Merge", 1, parseMerge,
       "Joins the two branches of one condition. No `value_index`."},
      {"NoOp", 0, [](Node &) { return success(); }},
      {"StatelessIf", 1, parseIf, "As `If`."},
      {"StatelessWhile", 1, parseWhile, "As `While`."},
      {"Switch", 2, parseSwitch},
      {"While", 1, parseWhile, "A carried tensor takes at most 9 ranks."}};
  for (StringRef name :
       {"Identity", "PlaceholderWithDefault", "PreventGradient",
        "ReadVariableOp", "Snapshot", "StopGradient"})
    ops.emplace_back(name, 1, [](Node &node) {
      for (StringRef idle : {"Truncate", "dtype", "message", "shape"})
        node.ignoreAttribute(idle);
      return node.getInput(0);
    });
  return ops;
}
