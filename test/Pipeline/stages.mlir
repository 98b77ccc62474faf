// The spellings of the stages, and the ways to write their passes.

// DEFINE: %{fail} = not tenon-opt %s 2>&1 --tenon-stage='passes=test-fail{node=n}'

// RUN: %{fail} | grep "stage 'before-infer-shape'"
// RUN: %{fail}' name=kBeforeInferShape' | grep "stage 'before-infer-shape'"
// RUN: %{fail}' name=0' | grep "stage 'before-infer-shape'"
// RUN: %{fail}' name=POSITION_BEGIN' | grep "stage 'before-infer-shape'"
// RUN: %{fail}' name=kAfterInferShape' | grep "stage 'after-infer-shape'"
// RUN: %{fail}' name=1' | grep "stage 'after-infer-shape'"
// RUN: %{fail}' name=kAfterBuiltinFusionPass' | grep "stage 'after-fusion'"
// RUN: %{fail}' name=3' | grep "stage 'after-fusion'"
// RUN: %{fail}' name=kAfterOriginGraphOptimize' | grep "stage 'after-optimize'"
// RUN: %{fail}' name=4' | grep "stage 'after-optimize'"
// RUN: %{fail}' name=POSITION_END' | grep "stage 'after-optimize'"
// RUN: %{fail}' name=kAfterAssignLogicStream' | grep "stage 'after-stream-assignment'"
// RUN: %{fail}' name=2' | grep "stage 'after-stream-assignment'"

// RUN: tenon-opt %s --tenon-stage='name=kCompatibleInherited passes=test-fail{node=n}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IDLE -DNAME=kCompatibleInherited
// RUN: tenon-opt %s --tenon-stage='name=kInvalid passes=test-fail{node=n}' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=IDLE -DNAME=kInvalid
// IDLE: warning: stage '[[NAME]]' has no effect: its passes do not run

// RUN: %{fail}' name=later' | FileCheck %s --check-prefix=STAGE
// STAGE: error: unknown stage 'later'; the stages are before-infer-shape, after-infer-shape,

// RUN: not tenon-opt %s --tenon-stage=passes=cse,nonesuch 2>&1 | FileCheck %s --check-prefix=PASS
// PASS: error: stage 'before-infer-shape': cannot use the pass 'nonesuch': 'nonesuch' does not refer to a registered pass

// RUN: tenon-opt %s --tenon-stage='passes={func.func(cse)}' | FileCheck %s --check-prefix=RAN
// RUN: tenon-opt %s --tenon-stage='passes={builtin.module(symbol-dce, cse)}' | FileCheck %s --check-prefix=RAN
// RAN:     nn.relu
// RAN-NOT: nn.relu

!t = tensor<2xf32>
func.func @main(%x: !t) -> (!t, !t) {
  %0 = nn.relu %x : (!t) -> !t loc(fused<["Relu", "y"]>["n"])
  %1 = nn.relu %x : (!t) -> !t
  return %0, %1 : !t, !t
}
