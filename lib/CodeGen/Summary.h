// What the manifest keeps of a model's graphs.

#ifndef TENON_LIB_CODEGEN_SUMMARY_H
#define TENON_LIB_CODEGEN_SUMMARY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "tenon/Dialect/Exec/Exec.h"

namespace tenon::codegen {

/// The `#exec.port`s of the model's inputs, and of its outputs.
std::pair<ArrayAttr, ArrayAttr> describePorts(func::FuncOp main);

/// Adds the record of a kernel, but for its entry.
exec::RecordOp addRecord(OpBuilder &b, plan::KernelOp kernel);

/// The ops or kernels of a module whose shapes are inferred, and the tensors
/// between them, as the JSON that docs/file-format.md describes.
std::string describeGraph(ModuleOp module);

/// The `slots` of `exec.manifest`. They cover each call of `allocate` that the
/// host code makes, and err upwards.
std::optional<SmallVector<int64_t>> findSlots(ModuleOp module);

/// The kernels of all functions, in the order of their numbers.
SmallVector<plan::KernelOp> getKernels(ModuleOp module);

/// The names of the ops that a kernel computes, without their dialects.
SmallVector<std::string> listOps(plan::KernelOp kernel);

} // namespace tenon::codegen

#endif // TENON_LIB_CODEGEN_SUMMARY_H
