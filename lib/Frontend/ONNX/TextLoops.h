// Lets Loop and Scan treat tensors of strings as they treat other tensors.

#ifndef TENON_FRONTEND_ONNX_TEXTLOOPS_H
#define TENON_FRONTEND_ONNX_TEXTLOOPS_H

#include "Flow.h"

namespace tenon::onnx_frontend {

/// Fails unless each of `values` is a tensor of numbers or of strings.
LogicalResult requireTensorsOrText(Node &node, ArrayRef<Value> values,
                                   const Twine &what);

/// The shape of a plain tensor, or of one of strings.
Shape getShapeOfAny(Value tensor);

/// Builds `move` on a tensor of numbers or of strings. It gets a plain tensor,
/// and the number of its axes that it may work on, which are the first.
Value moveElements(GraphBuilder &graph, Value tensor,
                   function_ref<Value(nn::TensorExpr, int64_t)> move);

/// As `buildBundleLoop`, but stacked values may be strings too. A stack has one
/// width, so such a loop runs twice, first to find that.
FailureOr<SmallVector<Value>> buildTextLoop(GraphBuilder &graph,
                                            Value tripCount, Value condition,
                                            ArrayRef<Value> initial,
                                            nn::LoopBody body);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_TEXTLOOPS_H
