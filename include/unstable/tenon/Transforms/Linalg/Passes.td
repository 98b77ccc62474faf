// The pass that brings linalg into a graph.

#ifndef TENON_TRANSFORMS_LINALG_PASSES_TD
#define TENON_TRANSFORMS_LINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerLinalg : Pass<"tenon-lower-linalg", "::mlir::ModuleOp"> {
  let summary = "Restates linalg on tensors as ops that Tenon compiles";
  let description = [{
    Structured linalg ops become `loops.nest`, or `nn.matmul` where that fits. The
    `tensor` and `arith` ops around them become `nn` ops and symbolic extents. Each
    stage does this on entry and after each of its passes.
  }];
  let dependentDialects = ["::tenon::loops::LoopsDialect"];
}

#endif // TENON_TRANSFORMS_LINALG_PASSES_TD
