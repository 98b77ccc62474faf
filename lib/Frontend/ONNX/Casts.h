// What the parsers share of ONNX's element types.

#ifndef TENON_FRONTEND_ONNX_CASTS_H
#define TENON_FRONTEND_ONNX_CASTS_H

#include "Ops.h"
#include "tenon/Dialect/NN/NarrowFloats.h"
#include "tenon/Dialect/NN/TensorExpr.h"

namespace tenon::onnx_frontend {

/// The element type of a `TensorProto.DataType`. Null after an error.
Type getSupportedType(Node &node, int64_t code);

inline nn::TensorExpr toFloat32(nn::TensorExpr x) {
  return x.to(x.getGraph().getBuilder().getF32Type());
}

/// Reads the bits of `x` as another type of the same width.
nn::TensorExpr bitcast(const nn::TensorExpr &x, Type to);

/// Casts as the node's `saturate` and `round_mode` say, and as its opset does.
nn::TensorExpr castAsNodeSays(Node &node, nn::TensorExpr x, Type to);

/// The op's parser, made to see float16 and bfloat16 inputs as float32, with
/// each output that the op gives in their type cast back to it. An op that does
/// no arithmetic keeps its parser as it is.
std::function<LogicalResult(Node &)> withHalvesInFloat32(const OpEntry &op);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_CASTS_H
