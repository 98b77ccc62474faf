// Reads the inputs of nodes as formulas, and the axes that only a run knows.

#ifndef TENON_FRONTEND_ONNX_ARGUMENTS_H
#define TENON_FRONTEND_ONNX_ARGUMENTS_H

#include "Ops.h"
#include "tenon/Dialect/NN/Algorithms.h"

namespace tenon::onnx_frontend {

using nn::TensorExpr;

inline TensorExpr readInput(Node &node, size_t index) {
  return {node.getGraph(), node.getInput(index)};
}

/// The attribute `axis`, as an axis of the first input counted from the front.
FailureOr<int64_t> readAxis(Node &node);

/// The type that the attribute `name` gives, or else `fallback`. Null after an
/// error.
Type readElementType(Node &node, StringRef name, Type fallback = {});

/// Guards an op that is made of nn ops which would take integers too.
std::function<LogicalResult(Node &)>
requireFloats(std::function<LogicalResult(Node &)> parse);

/// The values of a list of int64 of fixed length, which may be of either sign.
FailureOr<Shape> toOffsets(TensorExpr list);

/// Distinct axes of a tensor, in a list that only a run knows. The rank is
/// known, so what an op does to each axis can be a list of fixed length.
class RunTimeAxes {
public:
  /// Makes each run check the axes.
  static FailureOr<RunTimeAxes> get(TensorExpr axes, int64_t rank);

  /// The axes, counted from the front.
  TensorExpr getListed() const { return axes; }
  /// The `count` other axes, rising.
  TensorExpr getUnlisted(int64_t count) const;
  /// A bool for each axis of the tensor.
  TensorExpr getMask() const { return mask; }
  /// A value for each axis of the tensor, from one for each listed axis.
  TensorExpr spread(TensorExpr values, const Extent &fallback) const;

private:
  RunTimeAxes(TensorExpr axes, TensorExpr mask) : axes(axes), mask(mask) {}

  TensorExpr axes, mask;
};

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_ARGUMENTS_H
