// The library's own passes, which registerTenon registers.

#ifndef TENON_LIB_PIPELINE_PASSES_H
#define TENON_LIB_PIPELINE_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "tenon/Format/CompiledModel.h"

namespace tenon {

#define GEN_PASS_DECL
#include "tenon/Pipeline/Passes.h.inc"

/// The passes that `skip` may name, and that -O0 leaves out.
constexpr llvm::StringLiteral optionalPasses[] = {
    "canonicalize",         "cse",
    "tenon-fold-constants", "tenon-fuse",
    "tenon-simplify",       "tenon-channels-last",
    "tenon-append-state"};

/// Spells any text, such as a node's name, as the value of a pass's option.
std::string encodeOption(llvm::StringRef text);
std::string decodeOption(llvm::StringRef encoded);

/// A pipeline that is an option's value is in braces until it has been printed
/// and parsed. This takes them off.
llvm::StringRef stripBraces(llvm::StringRef pipeline);

/// The pipeline of -O0 for this machine. With `tunedKernels` it still changes
/// nothing in the graph, but each op gets its tuned kernel.
std::string getPlainPipeline(bool tunedKernels = false);

/// The passes after those on the graph, for tuned code on this machine.
std::string getPlanningPipeline();

/// What the kernels of ops with `nn.precision` may be off by, as a share of the
/// largest output.
double getRoundingTolerance(mlir::ModuleOp module);

/// Runs a textual pipeline that starts with "builtin.module(".
mlir::LogicalResult runPipelineText(mlir::ModuleOp module,
                                    llvm::StringRef text);

/// Serializes a module that a pipeline has lowered, for the runtime to load.
mlir::FailureOr<CompiledModel> emitModel(mlir::ModuleOp module);

} // namespace tenon

#endif // TENON_LIB_PIPELINE_PASSES_H
