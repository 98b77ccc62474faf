// Makes the graph that a call of an ONNX function stands for.

#ifndef TENON_FRONTEND_ONNX_FUNCTIONS_H
#define TENON_FRONTEND_ONNX_FUNCTIONS_H

#include "mlir/IR/Types.h"
#include "onnx/defs/schema.h"
#include "tenon/Support/LLVM.h"
#include "tenon/Support/Limits.h"
#include "tenon/Support/Result.h"

namespace tenon::onnx_frontend {

/// The standard's definition of `call` by other ops, for inputs of `types`.
Result<onnx::FunctionProto> buildStandardFunction(const onnx::OpSchema &schema,
                                                  int version,
                                                  const onnx::NodeProto &call,
                                                  ArrayRef<Type> types);

/// Copies the function's nodes into `graph`, with the attributes of `call` in
/// the place of references, and without the inputs that it leaves out. The
/// copies count towards `expansion`.
Result<> instantiate(const onnx::FunctionProto &function,
                     const onnx::NodeProto &call, onnx::GraphProto &graph,
                     limits::Expansion &expansion);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_FUNCTIONS_H
