// The choices that `tenon compile --tune` measures.

#ifndef TENON_LIB_TARGET_CPU_TUNING_H
#define TENON_LIB_TARGET_CPU_TUNING_H

#include "tenon/Dialect/Plan/Plan.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Registry/Emitter.h"
#include "tenon/Target/CPU/Target.h"

namespace tenon::cpu {

/// The schedule that `selection` asks for, or else the cost model's, for an
/// emitter that has `getGemm`.
plan::ScheduleAttr pickSchedule(const plan::KernelOps &kernel,
                                const CPUEmitter &emitter, const Target &target,
                                const Selection &selection);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_TUNING_H
