// Cuts a language model's logits down to those of the last token.

#ifndef TENON_FRONTEND_LASTTOKEN_H
#define TENON_FRONTEND_LASTTOKEN_H

#include "mlir/IR/BuiltinOps.h"

namespace tenon {

/// The logits are the output of that name, or else the first. The ops that
/// serve only them, and treat each token alone, then compute just the last.
mlir::LogicalResult keepLastToken(mlir::ModuleOp module);

} // namespace tenon

#endif // TENON_FRONTEND_LASTTOKEN_H
