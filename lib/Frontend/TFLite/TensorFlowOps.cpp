// What TFLite leaves to the parsers of TensorFlow: Flex ops, and complex
// numbers.

#include "File.h"
#include "Ops.h"
#include "TensorFlow/Complex.h"

using namespace tenon;
using namespace tenon::tflite_frontend;

Parser tflite_frontend::asTensorFlow(StringRef opType) {
  return std::cref(llvm::find_if(tf_frontend::getAllOps(), [&](const auto &op) {
                     return op.opType == opType;
                   })->parse);
}

//===----------------------------------------------------------------------===//
// Flex ops
//===----------------------------------------------------------------------===//

static LogicalResult parseFlex(Node &node, const tf_frontend::OpEntry &op) {
  GraphBuilder &graph = node.getGraph();
  Node::Description description{node.getName(), op.opType};
  std::optional<std::string> stored =
      readFlexNode(node.getString("custom_options"));
  if (!stored)
    return node.error() << "its options are not those of a Flex op";
  if (Result<> read = tf_frontend::readNodeAttributes(
          *graph.getLoc().getContext(), *stored, description.attributes);
      !read)
    return node.error() << read.message();
  for (size_t index = 0; index < node.getNumInputs(); ++index) {
    if (!node.getInput(index))
      return failure();
    description.inputs.push_back(
        {node.getInputName(index), node.getInput(index)});
  }
  llvm::append_range(description.outputs, node.getOutputs());

  Node inner(std::move(description), graph.getBuilder(), graph.getLoc());
  if (failed(inner.parseWith({.parse = op.parse})))
    return failure();
  for (auto [index, output] : llvm::enumerate(inner.getOutputs()))
    if (output.value && failed(node.setOutput(index, output.value)))
      return failure();
  return success();
}

void tflite_frontend::registerFlexOps(Registry &registry) {
  for (const tf_frontend::OpEntry &op : tf_frontend::getAllOps())
    registry.nodeParsers.add(
        {formatName.str(), customDomain.str(), "Flex" + op.opType.str(), 1,
         [&op](Node &node) { return parseFlex(node, op); }});
}

//===----------------------------------------------------------------------===//
// Complex numbers
//===----------------------------------------------------------------------===//

std::vector<OpEntry> tflite_frontend::getSignalOps() {
  return {{"COMPLEX_ABS", 1, asTensorFlow("ComplexAbs")},
          {"IMAG", 1, asTensorFlow("Imag")},
          {"REAL", 1, asTensorFlow("Real")},
          {"RFFT2D", 2, asTensorFlow("RFFT2D")}};
}

LogicalResult tflite_frontend::parseRealOrComplex(Node &node,
                                                  const OpEntry &op) {
  auto getType = [&](StringRef role, size_t index) {
    return node.getString(joinText(role.str(), index, ".dtype"), "");
  };
  bool hasComplex = tf_frontend::isComplex(getType("output", 0));
  for (size_t index = 0; index < node.getNumInputs(); ++index)
    hasComplex |= tf_frontend::isComplex(getType("input", index));
  if (!hasComplex ||
      llvm::is_contained(
          {"COMPLEX_ABS", "IF", "IMAG", "REAL", "RFFT2D", "WHILE"}, op.opType))
    return op.parse(node);
  if (op.opType == "CAST") {
    node.ignoreAttribute("in_data_type");
    node.ignoreAttribute("out_data_type");
    return node.setOutput(tf_frontend::castComplex(node, getType("input", 0),
                                                   getType("output", 0)));
  }
  if (getActivation(node) != "NONE")
    return node.error() << "complex numbers have no activation";
  // STRIDED_SLICE is TensorFlow's StridedSlice, and so on.
  std::string name =
      op.opType == "CONCATENATION"
          ? "Concat"
          : llvm::convertToCamelFromSnakeCase(op.opType.lower(), true);
  return tf_frontend::parseComplex(node, name, op.parse);
}
