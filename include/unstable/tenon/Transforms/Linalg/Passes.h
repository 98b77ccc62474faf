// Brings linalg on tensors into a graph.

#ifndef TENON_TRANSFORMS_LINALG_PASSES_H
#define TENON_TRANSFORMS_LINALG_PASSES_H

#include "mlir/IR/BuiltinOps.h"

namespace tenon {

/// Does what `tenon-lower-linalg` does. It does not lower a function that is
/// not valid, which the caller's verifier is to report.
mlir::LogicalResult lowerLinalg(mlir::ModuleOp module);

void registerLinalgPasses();

} // namespace tenon

#endif // TENON_TRANSFORMS_LINALG_PASSES_H
