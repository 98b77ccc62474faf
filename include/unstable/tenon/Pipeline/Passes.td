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
           "The stage, in any of its spellings, or STAGE/NAME for a further one with its gate">,
    Option<"passes", "passes", "std::string", "",
           "A textual pipeline, such as {canonicalize,cse}">,
  ];
}

def VerifyPass : Pass<"tenon-verify", "::mlir::ModuleOp"> {
  let summary = "Runs passes, and checks that they keep the model's numbers";
  let description = [{
    Each gate among the passes runs the graph on sample inputs, and so does their
    end. Code that they generate is compared with `-O0`. A mismatch is an error that
    names the pass or kernel and the tensor, and leaves a reproducer, whose module
    attribute `tenon.sample` holds its inputs.
  }];
  let options = [
    ListOption<"inputs", "inputs", "std::string",
               "Each is [NAME=]FILE, in which % and two hex digits stand for a byte">,
    Option<"folder", "folder", "std::string", "", "For the reproducer, spelt in the same way">,
    Option<"passes", "passes", "std::string", "", "A textual pipeline">,
  ];
}

def FoldConstantsPass : Pass<"tenon-fold-constants", "::mlir::ModuleOp"> {
  let summary = "Computes the ops whose operands are all constants";
  let description = [{
    They are compiled together at `-O0` for this machine and run, so a folded op
    gives exactly what it would give at run time. What would fail at run time, such
    as an index out of range, is a compile error.
  }];
  let options = [
    Option<"keepNodes", "keep-nodes", "bool", "false",
           "Leave the source nodes that read only constants, and fold only within others">,
    Option<"count", "count", "bool", "true", "Count each such node as a use of ConstFoldPass">,
    Option<"keepQuantized", "keep-quantized", "bool", "false",
           "Leave quantized weights for the fusions that keep them quantized">,
  ];
}

def LowerPrecisionPass : Pass<"tenon-lower-precision", "::mlir::ModuleOp"> {
  let summary = "Lowers the precision of matmuls and convolutions with constant weights";
  let description = [{
    A layer in int8 becomes ops of `qnn`, and one in 16 bits gets `nn.precision`.
    The options are those of `tenon compile`. In a path, % and two hex digits stand
    for a byte.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"host"}], "The target whose speed counts">,
    Option<"precision", "precision", "std::string", [{"float32"}], "int16, bfloat16 or int8">,
    Option<"weightType", "weight-type", "std::string", [{"float32"}], "float16, int8 or int4">,
    Option<"maxError", "max-error", "double", "0", "The bound on the outputs' relative error">,
    ListOption<"calibration", "calibration", "std::string", "Each is [NAME=]FILE">,
    Option<"stored", "layer-precisions", "std::string", "", "A file with each layer's precision">,
    Option<"save", "save-layer-precisions", "std::string", "", "Where to write such a file">,
  ];
}

def PinNodesPass : Pass<"tenon-pin-nodes", "::mlir::ModuleOp"> {
  let summary = "Asks for source nodes to run on a device";
  let description = [{
    Adds them to the module attribute `plan.pins`, which `tenon-place-ops` reads.
  }];
  let options = [
    Option<"device", "device", "std::string", [{"cpu"}], "cpu, or the name of a back end">,
    ListOption<"nodes", "nodes", "std::string",
               "Their names, in which % and two hex digits stand for a byte">,
  ];
}

def LowerToCPUPass : Pass<"tenon-lower-to-cpu", "::mlir::ModuleOp"> {
  let summary = "Runs the steps of code generation for one target";
  let description = [{
    They are those from `tenon-select-kernels`, whose options it takes, to
    `tenon-convert-to-llvm`, with the passes of the target's back ends between.
  }];
  let options = [
    Option<"target", "target", "std::string", [{"host"}], "A target of `tenon compile`">,
    Option<"tuned", "tuned", "bool", "true", "Use the registry's emitters">,
    ListOption<"schedules", "schedules", "std::string", "GEMM:SCHEDULE, from a tuning file">,
    Option<"trial", "trial", "int64_t", "-1", "Take each GEMM's candidate of this number">,
  ];
}
