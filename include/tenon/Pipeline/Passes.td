// The passes that need the pipeline itself.

include "mlir/Pass/PassBase.td"

def StagePass : Pass<"tenon-stage", "::mlir::ModuleOp"> {
  let summary = "Runs a stage's passes, with its gate after each";
  let description = [{
    The gate first checks what the built-in passes left, so that a fault of theirs
    is never blamed on a pass of the stage. Its error names the stage, the pass and
    the node. From one stage to the next, the module attribute `tenon.kept` holds
    the inputs and outputs that the model must keep.
  }];
  let options = [
    Option<"stageName", "name", "std::string", [{"before-infer-shape"}],
           "The stage, in any of its spellings">,
    Option<"passes", "passes", "std::string", "",
           "A textual pipeline, such as {canonicalize,cse}">,
  ];
}

def FoldConstantsPass : Pass<"tenon-fold-constants", "::mlir::ModuleOp"> {
  let summary = "Computes the ops whose operands are all constants";
  let description = [{
    They are compiled together at `-O0` for this machine and run, so a folded op
    gives exactly what it would give at run time. What would fail at run time, such
    as an index out of range, is a compile error.
  }];
}
