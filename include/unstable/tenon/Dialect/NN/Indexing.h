// What the lowerings of gather and scatter share.

#ifndef TENON_DIALECT_NN_INDEXING_H
#define TENON_DIALECT_NN_INDEXING_H

#include "tenon/Dialect/NN/LoopBuilder.h"

namespace tenon::nn {

/// Reads an element of `indices` as a position on an axis of extent `limit`. A
/// negative one counts from the end, and one out of range ends the run.
Expr loadIndex(LoopBuilder &b, Value indices, ArrayRef<Expr> at,
               const Extent &limit, size_t axis);

} // namespace tenon::nn

#endif // TENON_DIALECT_NN_INDEXING_H
