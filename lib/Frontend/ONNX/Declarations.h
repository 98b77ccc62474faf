// The types that an ONNX model states for its values.

#ifndef TENON_FRONTEND_ONNX_DECLARATIONS_H
#define TENON_FRONTEND_ONNX_DECLARATIONS_H

#include "SourceGraph.h"
#include "onnx/onnx_pb.h"

namespace tenon::onnx_frontend {

DeclaredTensor readDeclaration(const onnx::ValueInfoProto &info);

/// A tensor type, or for a sequence a tuple of its members' type.
Result<Attribute> readTypeAttribute(MLIRContext *context,
                                    const onnx::TypeProto &proto);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_DECLARATIONS_H
