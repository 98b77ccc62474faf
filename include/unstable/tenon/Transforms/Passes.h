// The passes that rewrite an nn graph. Passes.td describes each.

#ifndef TENON_TRANSFORMS_PASSES_H
#define TENON_TRANSFORMS_PASSES_H

#include "mlir/Pass/Pass.h"
#include "tenon/Support/LLVM.h"

namespace tenon {
class Registry;

#define GEN_PASS_DECL
#include "tenon/Transforms/Passes.h.inc"

/// Makes the passes known to textual pipelines.
void registerTransformPasses();

/// Adds the built-in fusions that `tenon-fuse` runs.
void registerGraphFusions(Registry &registry);

/// The name under which `tenon-count-ops` counts an op, or "" if it does not.
StringRef getCountedName(Operation *op);

} // namespace tenon

#endif // TENON_TRANSFORMS_PASSES_H
