// Orders rows, which may be slices of a tensor or the bytes of strings.

#ifndef TENON_FRONTEND_ONNX_SORTING_H
#define TENON_FRONTEND_ONNX_SORTING_H

#include "Arguments.h"

namespace tenon::onnx_frontend {

/// The stable order of the rows of a matrix, in which the first column counts
/// most.
TensorExpr sortRows(TensorExpr rows);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_SORTING_H
