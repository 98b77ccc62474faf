// Reads from a module what a .tenon file holds.

#ifndef TENON_CODEGEN_READMODEL_H
#define TENON_CODEGEN_READMODEL_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"

namespace tenon::codegen {

/// For a serialized module: the signature, the graph and one executable, whose
/// weights stay in the module's context.
FailureOr<CompiledModel> readModel(ModuleOp module);

/// For an outlined module: for each kernel, its GEMM's key in tuning files and
/// its schedule, or two empty strings.
std::vector<std::pair<std::string, std::string>> readSchedules(ModuleOp module);

/// For a module whose shapes are inferred: the signature and the graph.
CompiledModel describeModel(ModuleOp module);

} // namespace tenon::codegen

#endif // TENON_CODEGEN_READMODEL_H
