// The plan dialect.

#ifndef TENON_DIALECT_PLAN_PLAN_H
#define TENON_DIALECT_PLAN_PLAN_H

#include "tenon/Dialect/NN/NN.h"

namespace tenon::plan {
/// Every slot starts on a cache line, which is also the widest vector.
constexpr int64_t slotAlignment = 64;
} // namespace tenon::plan

#include "tenon/Dialect/Plan/PlanDialect.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Plan/PlanOps.h.inc"

#endif // TENON_DIALECT_PLAN_PLAN_H
