// The choices that `tenon compile --tune` measures.

#ifndef TENON_LIB_TARGET_CPU_TUNING_H
#define TENON_LIB_TARGET_CPU_TUNING_H

#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Emitter.h"
#include "tenon/Target/CPU/Target.h"

namespace tenon::cpu {

/// The schedule that `selection` asks for, or else the cost model's. A warning
/// goes to `loc`.
plan::ScheduleAttr pickSchedule(Location loc, const Target &target,
                                const GemmShape &gemm,
                                const Selection &selection);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_TUNING_H
