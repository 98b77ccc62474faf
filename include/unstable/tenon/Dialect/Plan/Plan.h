// The plan dialect.

#ifndef TENON_DIALECT_PLAN_PLAN_H
#define TENON_DIALECT_PLAN_PLAN_H

#include "tenon/Dialect/NN/NN.h"

namespace tenon::nn {
class GraphBuilder;
} // namespace tenon::nn

namespace tenon::plan {
/// Every slot starts on a cache line, which is also the widest vector.
constexpr int64_t slotAlignment = 64;
} // namespace tenon::plan

#include "tenon/Dialect/Plan/PlanDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "tenon/Dialect/Plan/PlanAttributes.h.inc"

#define GET_OP_CLASSES
#include "tenon/Dialect/Plan/PlanOps.h.inc"

namespace tenon::plan {
// The attributes that the dialect puts on other ops. PlanOps.td describes each.
constexpr StringLiteral
    deviceAttrName = PlanDialect::DeviceAttrHelper::getNameStr(),
    reasonAttrName = PlanDialect::ReasonAttrHelper::getNameStr(),
    pinsAttrName = PlanDialect::PinsAttrHelper::getNameStr(),
    pairedAttrName = PlanDialect::PairedAttrHelper::getNameStr(),
    storageAttrName = PlanDialect::StorageAttrHelper::getNameStr(),
    boundedAttrName = PlanDialect::BoundedAttrHelper::getNameStr(),
    winogradAttrName = PlanDialect::WinogradAttrHelper::getNameStr(),
    tiedAttrName = PlanDialect::TiedAttrHelper::getNameStr(),
    plainAttrName = PlanDialect::PlainAttrHelper::getNameStr(),
    layoutsAttrName = PlanDialect::LayoutsAttrHelper::getNameStr();
} // namespace tenon::plan

#endif // TENON_DIALECT_PLAN_PLAN_H
