// The passes that generate code.

include "mlir/Pass/PassBase.td"

def LowerToCPU : Pass<"tenon-lower-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Turn a plan into CPU code in the LLVM dialect";
  let description = [{
    Replaces the planned `@main` with one function for each distinct kernel and
    the host code that launches them. The signature, the list of kernels and the
    weights become the module's `tenon.manifest` attribute. For a target with an
    accelerator, that also holds the OpenCL C or PTX of the kernels placed there.
  }];
  let options = [
    Option<"target", "target", "std::string", "\"host\"",
           "A target of `tenon compile`, such as opencl, host, x86-64, x86-64-v3 or x86-64-v4">,
    Option<"tuned", "tuned", "bool", "true",
           "Use vector kernels where they exist, in place of each op's plain loops">,
    ListOption<"schedules", "schedules", "std::string",
               "PRODUCT:SCHEDULE, in place of the cost model's choice">,
    Option<"trial", "trial", "int64_t", "-1",
           "Take each product's candidate of this number, and list them in `tenon.schedules`">,
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect", "::mlir::cf::ControlFlowDialect", "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect", "::mlir::scf::SCFDialect", "::mlir::vector::VectorDialect",
    "::tenon::nn::NNDialect",
  ];
}
