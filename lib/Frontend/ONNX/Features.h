// What the ops of classical machine learning share: tables that attributes
// hold, and the way from scores to results.

#ifndef TENON_FRONTEND_ONNX_FEATURES_H
#define TENON_FRONTEND_ONNX_FEATURES_H

#include "Ops.h"
#include "tenon/Dialect/NN/TensorExpr.h"

namespace tenon::onnx_frontend {

using nn::TensorExpr;

constexpr StringLiteral mlDomain = "ai.onnx.ml";

/// A constant list, whose elements of `type` have the bits of `values`.
template <typename T>
TensorExpr makeTable(GraphBuilder &graph, ArrayRef<T> values, Type type) {
  ArrayRef bytes(reinterpret_cast<const char *>(values.data()),
                 values.size() * sizeof(T));
  auto list = RankedTensorType::get({std::ssize(values)}, type);
  return {graph, graph.constant(nn::makeElements(list, bytes))};
}
/// A constant list of int64 or float64.
TensorExpr makeTable(GraphBuilder &graph, ArrayRef<int64_t> values);
TensorExpr makeTable(GraphBuilder &graph, ArrayRef<double> values);

/// The elements of a tensor attribute, which must be of that kind.
SmallVector<int64_t> getIntTensor(Node &node, StringRef name);
SmallVector<double> getFloatTensor(Node &node, StringRef name);

/// The input as [samples, features]. A list is one sample.
TensorExpr getSamples(Node &node);

/// Applies a `post_transform` to scores of the shape [samples, targets].
TensorExpr transformScores(Node &node, TensorExpr scores, StringRef transform);

/// The labels of a classifier: the integers of the attribute
/// `name`, or the positions of its strings.
FailureOr<SmallVector<int64_t>> getLabels(Node &node, StringRef name);
/// Sets a classifier's first output: the label of each sample's first best
/// score.
LogicalResult pickLabels(Node &node, TensorExpr scores,
                         ArrayRef<int64_t> labels);
/// Sets a classifier's outputs: those labels, and the transformed scores.
LogicalResult classify(Node &node, TensorExpr scores, ArrayRef<int64_t> labels);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_FEATURES_H
