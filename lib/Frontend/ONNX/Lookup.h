// Finds items among constant keys, through a hash table that is built at
// compile time. Each function gives, for each item, the last position of its
// key, or else the number of keys.

#ifndef TENON_FRONTEND_ONNX_LOOKUP_H
#define TENON_FRONTEND_ONNX_LOOKUP_H

#include "Features.h"

namespace tenon::onnx_frontend {

/// For a tensor of integers.
TensorExpr findKeys(const TensorExpr &items, ArrayRef<int64_t> keys);
/// For a tensor of floats. The two zeros are one key, and so are all NaNs.
TensorExpr findKeys(const TensorExpr &items, ArrayRef<double> keys);
/// For the bytes of a tensor of strings.
TensorExpr findKeys(const TensorExpr &bytes, ArrayRef<StringRef> keys);

} // namespace tenon::onnx_frontend

#endif // TENON_FRONTEND_ONNX_LOOKUP_H
