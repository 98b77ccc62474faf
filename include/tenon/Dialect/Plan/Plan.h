// The plan dialect.

#ifndef TENON_DIALECT_PLAN_PLAN_H
#define TENON_DIALECT_PLAN_PLAN_H

#include "tenon/Dialect/NN/NN.h"

#include "tenon/Dialect/Plan/PlanDialect.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Plan/PlanOps.h.inc"

#endif // TENON_DIALECT_PLAN_PLAN_H
