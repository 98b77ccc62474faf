// Runs the parser of an ONNX op on a node that no file holds.

#include "Delegate.h"

#include "Ops.h"
#include "Schemas.h"

using namespace tenon;

static void addDefaults(Node::Description &node, Builder &builder) {
  const onnx::OpSchema *schema =
      onnx_frontend::findSchema("", node.opType, node.version);
  if (!schema)
    return;
  for (const auto &[name, attribute] : schema->attributes()) {
    const onnx::AttributeProto &value = attribute.default_value;
    if (value.has_i())
      node.defaults.set(name, builder.getI64IntegerAttr(value.i()));
    else if (value.has_f())
      node.defaults.set(name, builder.getF64FloatAttr(value.f()));
    else if (value.has_s())
      node.defaults.set(name, builder.getStringAttr(value.s()));
    else if (value.ints_size())
      node.defaults.set(name, builder.getDenseI64ArrayAttr(
                                  llvm::to_vector_of<int64_t>(value.ints())));
  }
}

FailureOr<SmallVector<Value>> OnnxOp::apply(Inputs inputs, size_t numOutputs) {
  Node::Description description{node.getName(), opType, "", opset};
  for (const std::optional<Value> &input : inputs) {
    if (input && !*input)
      return failure();
    description.inputs.push_back({"an operand", input.value_or(Value())});
  }
  description.outputs.assign(numOutputs, {"a result", /*isUsed=*/true});
  description.attributes = attributes;
  addDefaults(description, builder);

  // A plugin that replaces an ONNX op must not change the other formats.
  const NodeParser *best = nullptr;
  for (const auto &[parser, key, owner] :
       Registry::get(builder.getContext()).nodeParsers.getRows())
    if (parser.opType == opType && owner == builtinOwner &&
        parser.format == onnx_frontend::formatName && parser.domain.empty() &&
        parser.sinceVersion <= opset &&
        (!best || parser.sinceVersion >= best->sinceVersion))
      best = &parser;
  if (!best)
    return node.error() << "this op is defined by way of ONNX's " << opType
                        << ", which is not supported";

  nn::GraphBuilder &graph = node.getGraph();
  Node inner(std::move(description), graph.getBuilder(), graph.getLoc());
  if (failed(inner.parseWith(*best)))
    return failure();
  SmallVector<Value> results;
  for (const Node::Output &output : inner.getOutputs())
    results.push_back(output.value);
  return results;
}

nn::TensorExpr OnnxOp::apply(Inputs inputs) {
  FailureOr<SmallVector<Value>> results = apply(inputs, 1);
  return {node.getGraph(), failed(results) ? Value() : results->front()};
}
