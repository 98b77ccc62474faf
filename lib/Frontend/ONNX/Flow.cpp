// Says which ops take bundles, and checks what their parsers are given.

#include "Flow.h"

#include "tenon/Support/Result.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

void onnx_frontend::registerBundleOps(Registry &registry) {
  static constexpr StringLiteral takers[] = {
      "ConcatFromSequence", "Identity",           "Loop",
      "Optional",           "OptionalGetElement", "OptionalHasElement",
      "RegexFullMatch",     "SequenceAt",         "SequenceErase",
      "SequenceInsert",     "SequenceLength",     "SequenceMap",
      "StringConcat",       "StringNormalizer",   "StringSplit"};
  std::vector<OpEntry> ops = getStringVariants();
  for (OpEntry &op : getAllOps())
    if (op.domain.empty() && llvm::is_contained(takers, op.opType))
      ops.push_back(std::move(op));
    else if (op.opType == "CastMap" || op.opType == "DictVectorizer")
      ops.push_back(std::move(op));
  for (OpEntry &op : ops)
    registry.nodeParsers.add({getBundleFormat(formatName), op.domain.str(),
                              op.opType.str(), op.sinceOpset,
                              std::move(op.parse)});
}

LogicalResult onnx_frontend::requireTensors(Node &node, ArrayRef<Value> values,
                                            const Twine &what) {
  for (Value value : values)
    if (!isTensor(value))
      return node.error() << what.str() << " cannot be "
                          << Bundle::of(value).kind.describe();
  return success();
}

LogicalResult onnx_frontend::requireSameExtents(Node &node,
                                                ArrayRef<Extent> first,
                                                ArrayRef<Extent> second,
                                                const Twine &message) {
  if (first == second)
    return success();
  if (!llvm::all_of_zip(first, second, [](const Extent &a, const Extent &b) {
        return !a.isStatic() || !b.isStatic() || a == b;
      }))
    return node.error() << message.str() << ": found " << nn::formatShape(first)
                        << ", expected " << nn::formatShape(second);
  GraphBuilder &graph = node.getGraph();
  return graph.require(
      graph.create("equal", {graph.extents(first), graph.extents(second)}),
      message);
}

const Node::Subgraph *onnx_frontend::getSubgraph(Node &node, StringRef name,
                                                 size_t numOutputs) {
  const Node::Subgraph *subgraph = node.getSubgraph(name);
  if (!subgraph || subgraph->numOutputs == numOutputs)
    return subgraph;
  node.error() << "'" << name << "' must have " << countOf(numOutputs, "output")
               << ", but has " << subgraph->numOutputs;
  return nullptr;
}
