// The arithmetic that ONNX's quantized ops and ONNX Runtime's have in common.

#ifndef TENON_FRONTEND_ONNX_QUANTIZATION_H
#define TENON_FRONTEND_ONNX_QUANTIZATION_H

#include "Casts.h"
#include "Delegate.h"

namespace tenon::onnx_frontend {

/// Where a node's scales or zero points lie against a tensor: the extents that
/// they may have, and the axis along which a plain list of them runs.
struct Granularity {
  Shape shape;
  size_t listAxis = 0;

  /// One for each position on `axis` of `tensor`.
  static Granularity along(ArrayRef<Extent> tensor, size_t axis);
  /// One for each row, or each column, of each matrix.
  static Granularity rowsOf(ArrayRef<Extent> matrices);
  static Granularity columnsOf(ArrayRef<Extent> matrices);
};

/// Input `index`, shaped to broadcast against the tensor that it describes. The
/// default granularity allows only one value. Null after an error.
nn::TensorExpr getScale(Node &node, size_t index,
                        const Granularity &where = {});
/// The same for an input of `type`, which is 0 if it is left out.
nn::TensorExpr getZeroPoint(Node &node, size_t index, Type type,
                            const Granularity &where = {});

/// `(x - zeroPoint) * scale`, in float32.
nn::TensorExpr dequantize(nn::TensorExpr x, nn::TensorExpr scale,
                          nn::TensorExpr zeroPoint);
/// Rounds `x / scale`, adds the zero point, and saturates to that one's type.
nn::TensorExpr quantize(Node &node, nn::TensorExpr x,
                        const nn::TensorExpr::Operand &scale,
                        nn::TensorExpr zeroPoint);

/// A float32 tensor as uint8, over a range that holds it and 0.
struct DynamicallyQuantized {
  DynamicallyQuantized(Node &node, nn::TensorExpr x);
  nn::TensorExpr scale, zeroPoint, values;
};

/// The product of two quantized tensors, as `numpy.matmul` defines it.
class QuantizedProduct {
public:
  QuantizedProduct(Node &node, Value lhs, Value rhs);

  Granularity getRows() const { return Granularity::rowsOf(lhs.shape()); }
  Granularity getColumns() const { return Granularity::columnsOf(rhs.shape()); }
  /// The sums, as matrices: exact int32 for integers, else float32.
  nn::TensorExpr multiply(nn::TensorExpr lhsZero, nn::TensorExpr rhsZero) const;
  /// The same, with the zero points that these inputs give.
  nn::TensorExpr multiply(size_t lhsZeroIndex, size_t rhsZeroIndex) const;
  /// Sets the node's output, without the axes that an operand of rank 1 lacks.
  LogicalResult setOutput(nn::TensorExpr matrices) const;

private:
  Node &node;
  nn::TensorExpr lhs, rhs;
  bool isRow, isColumn;
};

/// The standard op `opType`, as of `opset`, with the node's attributes apart
/// from `ownAttributes`.
OnnxOp asStandardOp(Node &node, StringRef opType, int64_t opset,
                    ArrayRef<StringRef> ownAttributes = {});

LogicalResult parseQuantizeLinear(Node &node);
LogicalResult parseDequantizeLinear(Node &node);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_QUANTIZATION_H
