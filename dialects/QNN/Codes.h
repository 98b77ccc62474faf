// What the lowerings of qnn share.

#ifndef TENON_DIALECTS_QNN_CODES_H
#define TENON_DIALECTS_QNN_CODES_H

#include "tenon/Dialect/NN/LoopBuilder.h"
#include "tenon/Dialect/QNN/QNN.h"

namespace tenon::qnn {

/// An element of the integer tensor `tensor`, or a vector of them, as int32.
nn::Expr widen(nn::ScalarBuilder &b, Value code, Value tensor);

/// Requires `value`, which messages call `role`, to have elements of `type`.
void requireType(nn::ShapeContext &context, Value value, Type type,
                 StringRef role);

} // namespace tenon::qnn

#endif // TENON_DIALECTS_QNN_CODES_H
