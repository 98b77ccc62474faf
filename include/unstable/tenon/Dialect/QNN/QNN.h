// The qnn dialect.

#ifndef TENON_DIALECT_QNN_QNN_H
#define TENON_DIALECT_QNN_QNN_H

#include "tenon/Dialect/NN/NN.h"

#include "tenon/Dialect/QNN/QNNDialect.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/QNN/QNNOps.h.inc"

namespace tenon::nn {
class GraphBuilder;
} // namespace tenon::nn

namespace tenon::qnn {

/// Whether `qnn.quantize` and `qnn.dequantize` take elements of this type.
bool isCodeType(Type element);

/// Whether `value` is a constant, perhaps with its axes in another order.
bool isWeight(Value value);

/// The operands of `qnn.matmul` or `qnn.conv`. A zero point or bias may have
/// any shape with the right number of elements.
struct IntegerProduct {
  Value input, weights, inputZero, weightsZero;
  /// Null for none.
  Value bias;

  Value buildMatMul(nn::GraphBuilder &graph) const;
  /// `attributes` are those of an `nn.conv`.
  Value buildConv(nn::GraphBuilder &graph,
                  ArrayRef<NamedAttribute> attributes) const;
};

} // namespace tenon::qnn

#endif // TENON_DIALECT_QNN_QNN_H
