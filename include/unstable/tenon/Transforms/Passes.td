// The passes that rewrite an nn graph.

#ifndef TENON_TRANSFORMS_PASSES_TD
#define TENON_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def InferShapesPass : Pass<"tenon-infer-shapes", "::mlir::ModuleOp"> {
  let summary = "Give every value the type that its op infers";
  let description = [{
    Runs each op's shape rule in order, folds shape arithmetic on the way, and
    updates the function's result types. It stops at the first error.
  }];
}

def FusePass : Pass<"tenon-fuse", "::mlir::ModuleOp"> {
  let summary = "Apply the registry's graph fusions";
  let description = [{
    Runs every registered fusion that has patterns until none matches, and adds
    the number of times that each fired to the module's `tenon.fusions`. If the
    module has the attribute `tenon.report_fusions`, remarks tell where each fired
    or nearly did.
  }];
  let options = [
    ListOption<"skip", "skip", "std::string", "The names of fusions to leave out">,
  ];
}

def SimplifyPass : Pass<"tenon-simplify", "::mlir::ModuleOp"> {
  let summary = "Apply clean-ups that change no result";
  let description = [{
    Turns `pow(x, 2)` into a product, and removes factors and divisors of 1 and
    broadcasts that their elementwise users would do anyway. Two `nn.bind` ops of
    one tensor become one.
  }];
}

def ChannelsLastPass : Pass<"tenon-channels-last", "::mlir::ModuleOp"> {
  let summary = "Keep images in channels-last layout through the graph";
  let description = [{
    Turns every float32 convolution and pooling op to `channels_last`, and
    carries that layout through elementwise ops, `concat`, pads, `slice`,
    `resample`, `batch_norm` and `reduce`. A value is transposed back, once, only if
    another op needs it so. Transposes that the graph already has cancel against
    these, and two that are left with only a reshape between them become one.
  }];
}

def AppendStatePass : Pass<"tenon-append-state", "::mlir::ModuleOp"> {
  let summary = "Let a growing state keep its old rows where they are";
  let description = [{
    Turns a concatenation into an `nn.append` if it makes the next value of a state
    from the first rows of the last, as the update of a KV cache does.
  }];
}

def CountOpsPass : Pass<"tenon-count-ops", "::mlir::ModuleOp"> {
  let summary = "Record how often each op occurs";
  let description = [{
    Leaves a count for each op name in the module's `tenon.ops`. Names of `nn`
    have no prefix, and constants and `return` are left out.
  }];
}

#endif // TENON_TRANSFORMS_PASSES_TD
