// Computes at compile time what depends only on constants.

#ifndef TENON_TRANSFORMS_CONSTANTFOLDING_H
#define TENON_TRANSFORMS_CONSTANTFOLDING_H

#include "mlir/IR/BuiltinAttributeInterfaces.h"
#include "mlir/IR/BuiltinOps.h"
#include "tenon/Support/LLVM.h"

namespace tenon {

/// Runs `@main` of a scratch module, which it may change, and gives one
/// constant for each result. All types are static, and each of `arguments` has
/// the type of the argument that it stands for. It emits an error if it fails.
using ConstantEvaluator = function_ref<FailureOr<SmallVector<ElementsAttr>>(
    ModuleOp module, ArrayRef<ElementsAttr> arguments)>;

/// The name under which folding a whole node counts as a fusion.
constexpr StringLiteral constantFoldingName = "ConstFoldPass";

/// What becomes of a source node that reads only constants. The constant steps
/// within other nodes, which lay out their weights, are always folded.
enum class ConstantNodes : uint8_t { Keep, Fold, FoldAndCount };

/// Replaces the ops that depend only on constants by their values, unless those
/// are much larger than what they are made from. Calls `evaluate` more than
/// once only for many megabytes of results.
/// `keepQuantized` leaves the weights that a fusion may keep quantized.
LogicalResult foldConstants(ModuleOp module, ConstantEvaluator evaluate,
                            ConstantNodes nodes, bool keepQuantized = false);

} // namespace tenon

#endif // TENON_TRANSFORMS_CONSTANTFOLDING_H
