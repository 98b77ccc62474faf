// The parts of the CPU's back end.

#ifndef TENON_LIB_TARGET_CPU_STEPS_H
#define TENON_LIB_TARGET_CPU_STEPS_H

#include "mlir/Pass/Pass.h"
#include "tenon/Dialect/Exec/Exec.h"
#include "tenon/Registry/Backend.h"
#include "tenon/Target/CPU/Target.h"

namespace tenon::cpu {

#define GEN_PASS_DECL
#include "tenon/Target/CPU/Passes.h.inc"

/// The instruction set of a module whose kernels have been selected.
FailureOr<const Target *> getTarget(ModuleOp module);

/// Routes math functions through the runtime's table, and adds `tenon_init`,
/// which looks them up.
void emitImports(ModuleOp code);

FailureOr<std::string> emitMachineCode(exec::ExecutableOp executable,
                                       CodeForm form);

} // namespace tenon::cpu

#endif // TENON_LIB_TARGET_CPU_STEPS_H
