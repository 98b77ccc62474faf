// Converts between numbers and decimal strings, as ONNX Runtime's Cast does.

#ifndef TENON_FRONTEND_ONNX_DECIMAL_H
#define TENON_FRONTEND_ONNX_DECIMAL_H

#include "Features.h"

namespace tenon::onnx_frontend {

/// The bytes of each number's string. A float is written as by "%.8g", or as
/// "NaN", "INF" or "-INF".
TensorExpr formatNumbers(const TensorExpr &x);

// These read the number at the start of each string, as C's `strtod`, `strtoll`
// and `strtoull` do. A string that has none ends the run, and so does an
// integer that is out of range.

/// Gives float64.
TensorExpr parseFloats(const TensorExpr &bytes);
/// Gives uint64, in two's complement.
TensorExpr parseIntegers(const TensorExpr &bytes, bool isSigned);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_DECIMAL_H
