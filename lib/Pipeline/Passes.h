// The library's own passes, which registerTenon registers.

#ifndef TENON_LIB_PIPELINE_PASSES_H
#define TENON_LIB_PIPELINE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace tenon {

#define GEN_PASS_DECL
#include "tenon/Pipeline/Passes.h.inc"

/// Spells any text, such as a node's name, as the value of a pass's option.
std::string encodeOption(llvm::StringRef text);
std::string decodeOption(llvm::StringRef encoded);

/// The pipeline of -O0 for this machine. With `tunedKernels` it still changes
/// nothing in the graph, but each op gets its tuned kernel.
std::string getPlainPipeline(bool tunedKernels = false);

/// Runs a textual pipeline that starts with "builtin.module(".
mlir::LogicalResult runPipelineText(mlir::ModuleOp module,
                                    llvm::StringRef text);

} // namespace tenon

#endif // TENON_LIB_PIPELINE_PASSES_H
