// The passes of the GPU back ends.

include "mlir/Pass/PassBase.td"

class EmitGPUKernels<string name> : Pass<name, "::mlir::ModuleOp"> {
  let description = "Each becomes a `gpu.func`, with `scf`, `arith` and `vector` ops.";
}

def EmitOpenCLKernels : EmitGPUKernels<"tenon-emit-opencl-kernels"> {
  let summary = "Has each of OpenCL's entries written by its emitter";
}

def EmitCUDAKernels : EmitGPUKernels<"tenon-emit-cuda-kernels"> {
  let summary = "Has each of CUDA's entries written by its emitter, with no math library";
}

def ConvertToNVVM : Pass<"tenon-convert-to-nvvm", "::mlir::ModuleOp"> {
  let summary = "Leaves CUDA's code in the LLVM and NVVM dialects";
}
