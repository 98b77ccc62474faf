// The steps of code generation that every target shares. Passes.td describes
// each.

#ifndef TENON_CODEGEN_PASSES_H
#define TENON_CODEGEN_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Registry/Backend.h"

namespace tenon::codegen {

#define GEN_PASS_DECL
#include "tenon/CodeGen/Passes.h.inc"

/// Makes the passes known to textual pipelines.
void registerPasses();

/// Adds the passes that take a plan to code that can be serialized.
void addSteps(OpPassManager &manager, const SelectKernelsOptions &options,
              const TargetName &target, const Registry &registry);

/// Does what `tenon-serialize` does.
LogicalResult serialize(ModuleOp module, CodeForm form);

} // namespace tenon::codegen

#endif // TENON_CODEGEN_PASSES_H
