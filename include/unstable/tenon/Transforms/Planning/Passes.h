// The passes that turn an nn graph into a plan: checks, kernels, streams, waits
// and memory.

#ifndef TENON_TRANSFORMS_PLANNING_PASSES_H
#define TENON_TRANSFORMS_PLANNING_PASSES_H

#include "mlir/Pass/Pass.h"
#include "tenon/Support/LLVM.h"

namespace tenon {
class Registry;

namespace plan {
#define GEN_PASS_DECL
#include "tenon/Transforms/Planning/Passes.h.inc"
} // namespace plan

/// Registers the passes of Passes.td.
void registerPlanningPasses();

/// Registers the names of the fusions that `tenon-form-kernels` makes.
void registerKernelFusions(Registry &registry);

} // namespace tenon

#endif // TENON_TRANSFORMS_PLANNING_PASSES_H
