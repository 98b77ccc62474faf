// What the fusions of quantized graphs share.

#ifndef TENON_LIB_TRANSFORMS_QUANTIZED_H
#define TENON_LIB_TRANSFORMS_QUANTIZED_H

#include "Weights.h"
#include "tenon/Dialect/QNN/QNN.h"
#include "tenon/Transforms/MakeConstant.h"

namespace tenon {

/// The shape of `value`, with axes of extent 1 in front up to `rank`.
nn::Shape extendShape(Value value, size_t rank);

/// The scale of a `qnn.quantize` or `qnn.dequantize`, if the whole tensor has
/// one zero point and one constant scale, which is positive and far from
/// float32's limits.
std::optional<float> getUniformScale(Operation *op);

/// The op that dequantizes a constant to `value`, with constant parameters.
qnn::DequantizeOp matchQuantizedConstant(Value value);

// The patterns.
LogicalResult fuseQuantizedConv(nn::ConvOp conv, PatternRewriter &rewriter);
LogicalResult fuseQuantizedMatMul(nn::MatMulOp op, PatternRewriter &rewriter);
LogicalResult fuseWeightOnlyMatMul(nn::MatMulOp op, PatternRewriter &rewriter);

} // namespace tenon

#endif // TENON_LIB_TRANSFORMS_QUANTIZED_H
