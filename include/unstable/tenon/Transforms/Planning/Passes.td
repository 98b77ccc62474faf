// The passes that turn an nn graph into a plan, in the order that they run.

#ifndef TENON_TRANSFORMS_PLANNING_PASSES_TD
#define TENON_TRANSFORMS_PLANNING_PASSES_TD

include "mlir/Pass/PassBase.td"

class PlanningPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::tenon::plan::PlanDialect"];
}

def InsertChecks : PlanningPass<"tenon-insert-checks"> {
  let summary = "Checks at run time what shape rules could not decide";
  let description = [{
    Each condition that a shape rule defers becomes a `plan.check`, before the
    first op that needs it and at that op's location.
  }];
}

class PlacementPass<string name> : PlanningPass<name> {
  let options = [
    Option<"device", "device", "std::string", "", "The accelerator's back end; by default the first">,
    Option<"fallback", "fallback", "bool", "true",
           "Put on the CPU what the accelerator cannot run, where otherwise it is an error">,
  ];
}

def PlaceOps : PlacementPass<"tenon-place-ops"> {
  let summary = "Chooses the CPU or the accelerator for each op";
  let description = [{
    Each op that needs a kernel gets `plan.reason`, and `plan.device` unless it stays
    on the CPU. An op that already has `plan.device` counts as pinned.
  }];
}

def FormPartitions : PlanningPass<"tenon-form-partitions"> {
  let summary = "Groups a back end's ops into partitions";
  let description = [{
    For a back end that takes partitions. An op joins the partition that has all its
    users, so each has one last op and none can be part of a cycle. Constants are
    copied in. The CPU converts tensors to and from the back end's layouts, except
    between two partitions that agree.
  }];
  let options = [Option<"fuse", "fuse", "bool", "true", "Let a partition hold more than one op">];
}

def FormKernels : PlanningPass<"tenon-form-kernels"> {
  let summary = "Groups ops into kernels";
  let description = [{
    Drops unused ops, and moves the rest, apart from `nn.constant`, `nn.bind` and
    `nn.reshape`, into `plan.kernel` ops on stream 0 of their device.

    With `fuse`, an op with the interface `TakesEpilogue` first takes the elementwise ops
    that follow it, and the elementwise ops that are left then join each other. A
    kernel holds up to 32 ops of one shape, and only the last one's result is used
    outside it. An integer division, which can fail, is always its kernel's anchor.
  }];
  let options = [
    Option<"fuse", "fuse", "bool", "true", "Let a kernel hold more than one op">,
    ListOption<"skip", "skip", "std::string", "The fusions to leave out, by name">,
  ];
}

def PlaceKernels : PlacementPass<"tenon-place-kernels"> {
  let summary = "Moves to the CPU each kernel that its device cannot run as a whole";
  let description = "A fused kernel can have more arguments than the device takes.";
}

def InsertTransfers : PlanningPass<"tenon-insert-transfers"> {
  let summary = "Copies tensors between the CPU and the accelerator";
  let description = [{
    A transfer is a kernel marked `transfer`, on the device that it copies to.
    There is at most one for each tensor: an upload right after the tensor is made,
    or a download right before it is first read. Inputs, outputs and the values
    that a loop carries are on the CPU. A body takes each capture on the devices
    that read it.
  }];
}

def AssignStreams : PlanningPass<"tenon-assign-streams"> {
  let summary = "Gives independent branches different streams";
  let description = [{
    A kernel continues the stream that ends with one of its producers. Failing
    that, it takes a stream whose work it must wait for anyway, then a new stream,
    and then the one that has gone longest without a kernel.
  }];
  let options = [
    Option<"streams", "streams", "unsigned", "1", "The most streams to use">,
    Option<"seed", "seed", "unsigned", "0", "If not 0, pick streams at random, for testing">,
  ];
}

def DeriveWaits : PlanningPass<"tenon-derive-waits"> {
  let summary = "Orders kernels after their producers on other streams";
  let description = "Adds each `plan.wait` that is needed and that earlier waits do not imply.";
}

def PlanMemory : PlanningPass<"tenon-plan-memory"> {
  let summary = "Gives each result of each kernel a buffer";
  let description = [{
    A result of the model is a `plan.output`, a buffer whose size depends on data
    is a `plan.alloc`, and any other is a `plan.slot` in its device's arena. Two
    buffers share memory only where streams and waits order all their uses. An
    `nn.append` works in place if nothing reads the old state after it.

    The kernel that computes an output writes it in place. A copy is added for an
    input, a constant or a repeated output, and for an output whose shape is not
    yet known, or not yet checked, when that kernel runs.
  }];
}

def VerifyPlan : PlanningPass<"tenon-verify-plan"> {
  let summary = "Proves that a plan has no race";
  let description = [{
    Fails unless streams and waits order every two kernels that may touch the same
    bytes, where either writes. It also demands that each tensor is intact when it
    is read, is on its reader's device, and lies inside its arena. What it cannot
    prove of symbolic offsets, it takes to be an overlap.
  }];
}

#endif // TENON_TRANSFORMS_PLANNING_PASSES_TD
