// The passes of the CPU's back end.

include "mlir/Pass/PassBase.td"

def EmitCPUKernels : Pass<"tenon-emit-cpu-kernels", "::mlir::ModuleOp"> {
  let summary = "Has each of the CPU's entries written by its emitter";
  let description = [{
    Arithmetic and loops are in `arith`, `vector` and `scf`. Memory is reached through
    LLVM pointers, as kernels pick between addresses in ways that memrefs cannot say.
  }];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
  ];
}

def ConvertToLLVM : Pass<"tenon-convert-to-llvm", "::mlir::ModuleOp"> {
  let summary = "Leaves the CPU's code in the LLVM dialect";
  let description = "Math functions become calls through pointers, which `tenon_init` looks up.";
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::ub::UBDialect",
  ];
}
