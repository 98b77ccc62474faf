// Turns a planned model into machine code.

#ifndef TENON_CODEGEN_CODEGEN_H
#define TENON_CODEGEN_CODEGEN_H

#include "mlir/IR/BuiltinOps.h"
#include "tenon/Format/CompiledModel.h"
#include "tenon/Support/LLVM.h"
#include "llvm/Support/Error.h"

namespace tenon {

/// After a trial of schedules: for each kernel, a list of "PRODUCT:SCHEDULE".
constexpr StringLiteral schedulesAttrName = "tenon.schedules";

/// Registers `tenon-lower-to-cpu{target=NAME tuned=BOOL}`, the last pass of the
/// pipeline. It replaces the planned `@main` with functions in the LLVM dialect
/// and records the signature, the kernels and the weights as attributes of the
/// module.
void registerCodeGenPasses();

/// The parts of a target such as "cuda+x86-64-v4", "opencl" or "host".
struct TargetName {
  /// "" for a CPU alone.
  StringRef device;
  StringRef cpu;
};
TargetName splitTarget(StringRef name);

/// Says why code cannot be generated for the target `name`, if it cannot.
llvm::Error checkTarget(StringRef name);

/// The target that a name such as "host" stands for here, or "" for none.
std::string resolveTarget(StringRef name);

/// Compiles and links a module that `tenon-lower-to-cpu` produced. Fills in the
/// signature and one executable, whose weights stay in the module's context.
FailureOr<CompiledModel> emitModel(ModuleOp module);

/// The same, but the code is left as an object file.
FailureOr<CompiledModel> emitObject(ModuleOp module);

/// The assembly for such a module, or the code of its target's accelerator.
FailureOr<std::string> emitAssembly(ModuleOp module);

} // namespace tenon

#endif // TENON_CODEGEN_CODEGEN_H
