// Brings linalg on tensors, and the dialects around it, into a graph.

#ifndef TENON_TRANSFORMS_LINALG_PASSES_H
#define TENON_TRANSFORMS_LINALG_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tenon {

/// Does what `tenon-lower-linalg` does. It does not lower a function that is
/// not valid, which the caller's verifier is to report.
mlir::LogicalResult lowerLinalg(mlir::ModuleOp module);

std::unique_ptr<mlir::Pass> createLowerLinalgPass();

/// Adds the dialects that can be lowered, and the transform dialect with its
/// ops for them.
void registerLinalgDialects(mlir::DialectRegistry &dialects);

/// Registers `tenon-lower-linalg`, and upstream's passes that run a schedule.
void registerLinalgPasses();

} // namespace tenon

#endif // TENON_TRANSFORMS_LINALG_PASSES_H
