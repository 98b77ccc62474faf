// The pass that brings linalg into a graph.

#ifndef TENON_TRANSFORMS_LINALG_PASSES_TD
#define TENON_TRANSFORMS_LINALG_PASSES_TD

include "mlir/Pass/PassBase.td"

def LowerLinalg : Pass<"tenon-lower-linalg", "::mlir::ModuleOp"> {
  let summary = "Restates linalg on tensors as ops that Tenon compiles";
  let description = [{
    Raises linalg and TOSA, and the `tensor`, `arith`, `math`, `affine`, `scf` and
    `vector` ops around them, to `nn` ops and symbolic extents. A structured op that
    no `nn` ops can express becomes a `loops.nest`. Each stage does this on entry and
    after each of its passes.
  }];
  let dependentDialects = ["::tenon::loops::LoopsDialect"];
}

#endif // TENON_TRANSFORMS_LINALG_PASSES_TD
