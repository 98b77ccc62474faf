// How a pass or a fusion says that it is meant to change a model's numbers.

#ifndef TENON_REGISTRY_TOLERANCE_H
#define TENON_REGISTRY_TOLERANCE_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Support/LLVM.h"

namespace tenon {

/// Lets `--verify` accept that the running pass moves each output by up to
/// `share` of its largest value. Infinity accepts any change. `op` is the
/// module or an op in it.
void declareTolerance(Operation *op, double share);

/// Gives the largest share that was declared since the last call, or 0.
double takeTolerance(ModuleOp module);

} // namespace tenon

#endif // TENON_REGISTRY_TOLERANCE_H
