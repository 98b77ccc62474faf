// What the parsers of TFLite ops share. They see a Node, and nothing of the
// file.

#ifndef TENON_FRONTEND_TFLITE_OPS_H
#define TENON_FRONTEND_TFLITE_OPS_H

#include "TensorFlow/Ops.h"

namespace tenon::tflite_frontend {

using nn::Extent;
using nn::GraphBuilder;
using nn::Shape;
using nn::TensorExpr;
using onnx_frontend::getRank;
using onnx_frontend::normalizeAxis;
using onnx_frontend::readInput;
using tf_frontend::insertAxis;
using tf_frontend::readIndices;
using tf_frontend::readList;
using tf_frontend::readRanked;

constexpr StringLiteral formatName = "tflite";
constexpr StringLiteral customDomain = "custom";

using Parser = std::function<LogicalResult(Node &)>;

struct OpEntry {
  StringRef opType;
  /// The parser runs only if this many leading inputs are there.
  size_t numInputs;
  Parser parse;
  /// What the parser refuses, in Markdown, for the generated page of ops.
  StringRef limits = "";
  StringRef domain = "";
};

std::vector<OpEntry> getDetectionOps();
std::vector<OpEntry> getElementwiseOps();
std::vector<OpEntry> getIndexingOps();
std::vector<OpEntry> getLayerOps();
std::vector<OpEntry> getMediaPipeOps();
std::vector<OpEntry> getRecurrentOps();
std::vector<OpEntry> getReductionOps();
std::vector<OpEntry> getShapeOps();
std::vector<OpEntry> getSignalOps();
std::vector<OpEntry> getAllOps();

/// Adds a parser for each of TensorFlow's ops, as the custom op `FlexNAME`.
void registerFlexOps(Registry &registry);
/// Runs the parser of `op`, or its form for the node's complex tensors.
LogicalResult parseRealOrComplex(Node &node, const OpEntry &op);

/// The ONNX op `opType` on all of the node's inputs.
Parser asOnnx(StringRef opType);
/// The parser of a TensorFlow op that has the same inputs and options.
Parser asTensorFlow(StringRef opType);

/// Input `index`, which must have one element, as a tensor of rank 0.
TensorExpr readScalar(Node &node, size_t index);
/// The axis that the constant input `index` names, counted from the front.
FailureOr<int64_t> readAxisInput(Node &node, size_t index, int64_t rank);
/// The `count` sizes that input `index` lists.
FailureOr<Shape> readSizes(Node &node, size_t index, size_t count);

/// The element type that the file gives an output. Null after an error.
Type getOutputType(Node &node, size_t index = 0);
/// Sets the outputs to `values`, of which there must be as many.
LogicalResult setOutputs(Node &node,
                         const FailureOr<SmallVector<Value>> &values);

StringRef getActivation(Node &node);
/// The bounds of an activation that only clamps.
std::optional<std::pair<double, double>> getBounds(StringRef activation);
TensorExpr activate(Node &node, TensorExpr x, StringRef activation);
/// Sets the output to `x` after the node's fused activation.
LogicalResult setActivated(Node &node, TensorExpr x);

inline Type getFloat32(Node &node) {
  return node.getGraph().getBuilder().getF32Type();
}

} // namespace tenon::tflite_frontend

#endif // TENON_FRONTEND_TFLITE_OPS_H
