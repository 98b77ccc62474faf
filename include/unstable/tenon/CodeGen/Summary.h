// What pictures and standalone libraries need to know of a model's graphs.

#ifndef TENON_CODEGEN_SUMMARY_H
#define TENON_CODEGEN_SUMMARY_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"

namespace tenon::codegen {

/// The ops or kernels of a module whose shapes are inferred, and the tensors
/// between them, as the JSON that docs/file-format.md describes.
std::string describeGraph(ModuleOp module);

/// Keeps that text and the use of slots in an attribute of a planned module,
/// where they outlive its graphs.
void writeSummary(ModuleOp module);

/// Fills in the model's `graph`, and the `slots` of its one executable.
void readSummary(ModuleOp module, CompiledModel &model);

} // namespace tenon::codegen

#endif // TENON_CODEGEN_SUMMARY_H
