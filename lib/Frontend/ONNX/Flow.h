// What the parsers of control flow, sequences and strings share.

#ifndef TENON_FRONTEND_ONNX_FLOW_H
#define TENON_FRONTEND_ONNX_FLOW_H

#include "Branch.h"
#include "Ops.h"
#include "tenon/Dialect/NN/TensorExpr.h"

namespace tenon::onnx_frontend {

/// Adds the parsers for nodes that have a bundle among their inputs.
void registerBundleOps(Registry &registry);

/// What ops on tensors do when they are given strings.
std::vector<OpEntry> getStringVariants();

/// The tensor of the strings at `positions`. Null after an error.
Value pickStrings(ArrayRef<StringRef> strings, const nn::TensorExpr &positions);

constexpr StringLiteral emptySequenceMessage = "the sequence is empty";

/// Fails unless each of `values` is a tensor of numbers, or null.
LogicalResult requireTensors(Node &node, ArrayRef<Value> values,
                             const Twine &what);

/// Fails, or ends a run, unless the two lists are equal.
LogicalResult requireSameExtents(Node &node, ArrayRef<Extent> first,
                                 ArrayRef<Extent> second, const Twine &message);

/// The subgraph `name`, which must have `numOutputs`. Null after an error.
const Node::Subgraph *getSubgraph(Node &node, StringRef name,
                                  size_t numOutputs);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_FLOW_H
