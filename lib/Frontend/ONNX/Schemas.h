// The schemas of ONNX ops: libonnx's, and those that it lacks.

#ifndef TENON_FRONTEND_ONNX_SCHEMAS_H
#define TENON_FRONTEND_ONNX_SCHEMAS_H

#include "onnx/defs/schema.h"
#include "tenon/Support/LLVM.h"

namespace tenon::onnx_frontend {

/// The newest opset whose changes the schemas and parsers have been checked
/// against. A newer libonnx does not raise it.
constexpr int64_t newestOpset = 29;

/// The schema that holds in `version` of `domain`. Null if there is none, as
/// for the ops of com.microsoft.
const onnx::OpSchema *findSchema(StringRef domain, StringRef opType,
                                 int64_t version);

/// Every version of every op.
std::vector<onnx::OpSchema> getAllSchemas();

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_SCHEMAS_H
