// Computes a node on float16 or bfloat16 in float32, so that no parser needs to
// know these types.

#include "Casts.h"
#include "Schemas.h"
#include "StorageTypes.h"
#include "llvm/ADT/StringMap.h"

using namespace tenon;
using namespace tenon::onnx_frontend;

/// Whether the op only moves elements, or sees to their types itself.
static bool takesHalves(StringRef opType) {
  // clang-format off
  static constexpr StringLiteral ops[] = {
      "BitCast", "Cast", "CastLike", "Concat", "ConcatFromSequence",
      "DepthToSpace", "DequantizeLinear", "DynamicSlice", "Expand", "Flatten",
      "Gather", "GatherElements", "GatherND", "Identity", "If", "Loop",
      "MemcpyFromHost", "MemcpyToHost", "QLinearMatMul", "QuantizeLinear",
      "Reshape", "Scan", "Shape", "Size", "Slice", "SpaceToDepth", "Split",
      "SplitToSequence", "Squeeze", "Tile", "Transpose", "Unsqueeze", "Where"};
  // clang-format on
  return llvm::is_contained(ops, opType) || opType.starts_with("Sequence") ||
         opType.starts_with("Optional");
}

/// The type variable of an input or output. The last may stand for many.
static StringRef
getVariable(const std::vector<onnx::OpSchema::FormalParameter> &parameters,
            size_t index) {
  return parameters[std::min(index, parameters.size() - 1)].GetTypeStr();
}

namespace {
/// Finds the types of a node's outputs from those of its inputs.
class Typing {
public:
  explicit Typing(Node &node)
      : node(node), schema(findSchema(node.getDomain(), node.getOpType(),
                                      node.getVersion())) {}

  void addInput(size_t index, Type type) {
    if (!firstFloat && isa<FloatType>(type))
      firstFloat = type;
    if (!schema || !schema->inputs().back().GetIsHomogeneous())
      return;
    Type bound =
        variables.try_emplace(getVariable(schema->inputs(), index), type)
            .first->second;
    // Once both are float32, nothing else would notice.
    if (bound != type && (nn::isHalf(bound) || nn::isHalf(type)) &&
        !mismatch.first)
      mismatch = {bound, type};
  }

  LogicalResult checkInputs() const {
    if (!mismatch.first)
      return success();
    return node.error() << "the inputs must have one element type, but are "
                        << nn::getDTypeName(mismatch.first) << " and "
                        << nn::getDTypeName(mismatch.second);
  }

  /// Null where the parser's own type stands.
  Type getOutputType(size_t index) const {
    if (!schema) {
      // These also give their statistics, in float32.
      bool isStatistic = node.getOpType().ends_with("LayerNormalization") &&
                         !node.getOpType().starts_with("Embed") &&
                         (index == 1 || index == 2);
      return isStatistic ? Type() : firstFloat;
    }
    if (Type bound = variables.lookup(getVariable(schema->outputs(), index)))
      return bound;
    // With no past state, LinearAttention's new one has the query's type.
    bool isLikeInput =
        node.getOpType() == "LinearAttention" ||
        (schema->attributes().contains("dtype") && !node.hasAttribute("dtype"));
    return isLikeInput ? firstFloat : Type();
  }

private:
  Node &node;
  const onnx::OpSchema *schema;
  llvm::StringMap<Type> variables;
  Type firstFloat;
  std::pair<Type, Type> mismatch;
};
} // namespace

static LogicalResult parseInFloat32(Node &node,
                                    function_ref<LogicalResult(Node &)> parse) {
  GraphBuilder &graph = node.getGraph();
  Type f32 = graph.getBuilder().getF32Type();
  SmallVector<std::pair<size_t, Type>> inputs;
  bool hasHalves = false;
  node.convertInputs([&](size_t index, Value input) {
    Type type = getElementTypeOrSelf(input);
    inputs.emplace_back(index, type);
    if (!nn::isHalf(type))
      return input;
    hasHalves = true;
    return node.getOpType() == "IsInf" ? widenAsStored(graph, input)
                                       : castImplicitly(graph, input, f32);
  });
  if (!hasHalves)
    return parse(node);

  Typing typing(node);
  for (auto [index, type] : inputs)
    typing.addInput(index, type);
  if (failed(typing.checkInputs()) || failed(parse(node)))
    return failure();
  for (auto [index, output] : llvm::enumerate(node.getOutputs())) {
    if (!output.value || getElementTypeOrSelf(output.value) != f32)
      continue;
    Type type = typing.getOutputType(index);
    if (type && nn::isHalf(type) &&
        failed(
            node.setOutput(index, castImplicitly(graph, output.value, type))))
      return failure();
  }
  return success();
}

std::function<LogicalResult(Node &)>
onnx_frontend::withHalvesInFloat32(const OpEntry &op) {
  if (takesHalves(op.opType))
    return op.parse;
  return [parse = op.parse](Node &node) { return parseInFloat32(node, parse); };
}
