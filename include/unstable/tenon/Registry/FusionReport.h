// Tells the user, in remarks, where a fusion fired and where it nearly did.

#ifndef TENON_REGISTRY_FUSIONREPORT_H
#define TENON_REGISTRY_FUSIONREPORT_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Support/LLVM.h"

namespace tenon {

/// Counts and reports `times` uses of a fusion on the node at `loc`.
void recordFusion(ModuleOp module, Location loc, StringRef name,
                  int64_t times = 1);

/// Reports why a fusion leaves `op` alone, though its pattern is there.
void reportNearMiss(Operation *op, StringRef name, const Twine &reason);

} // namespace tenon

#endif // TENON_REGISTRY_FUSIONREPORT_H
