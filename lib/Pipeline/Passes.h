// The library's own passes, which registerTenon registers.

#ifndef TENON_LIB_PIPELINE_PASSES_H
#define TENON_LIB_PIPELINE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tenon {

#define GEN_PASS_DECL
#include "tenon/Pipeline/Passes.h.inc"

/// Spells a node's name for an option of `tenon-pin-nodes`.
std::string encodeNodeName(llvm::StringRef name);

/// Runs a textual pipeline that starts with "builtin.module(".
mlir::LogicalResult runPipelineText(mlir::ModuleOp module,
                                    llvm::StringRef text);

} // namespace tenon

#endif // TENON_LIB_PIPELINE_PASSES_H
