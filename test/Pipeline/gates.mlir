// The gates of the first four stages, against passes that damage the graph.

// DEFINE: %{stage} = after-infer-shape
// DEFINE: %{passes} =
// DEFINE: %{opt} = tenon-opt %s --tenon-stage='name=%{stage} passes={%{passes}}'

// A sound pass is let through, and its work is kept.
// REDEFINE: %{passes} = test-duplicate{node=first},test-erase{node=second},cse
// RUN: %{opt} | FileCheck %s --check-prefix=SOUND
// SOUND:      %[[RELU:.*]] = nn.relu
// SOUND-NEXT: nn.add %[[RELU]], %arg1

// The gate runs after each pass, so the one between two sound ones is named.
// REDEFINE: %{passes} = cse,test-break-shape{node=second},test-erase{node=second}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=SHAPE --implicit-check-not=error: -DSTAGE=%{stage}
// REDEFINE: %{stage} = after-fusion
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=SHAPE --implicit-check-not=error: -DSTAGE=%{stage}
// REDEFINE: %{stage} = after-optimize
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=SHAPE --implicit-check-not=error: -DSTAGE=%{stage}
// SHAPE: error: {{.*}}stage '[[STAGE]]': after pass 'test-break-shape': node 'second' (Neg): its result must be float32 2x3, as its operands imply, but it is float32 2x4

// Before inference, shapes are only hints.
// REDEFINE: %{stage} = before-infer-shape
// REDEFINE: %{passes} = test-break-shape{node=last}
// RUN: %{opt} | FileCheck %s --check-prefix=HINT
// HINT: nn.transpose {{.*}} -> tensor<3x3xf32>

// REDEFINE: %{passes} = test-drop-output{node=sum}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=DROP --implicit-check-not=error:
// DROP: error: {{.*}}stage 'before-infer-shape': after pass 'test-drop-output': output 'y' of node 'sum' (Add) is gone: the model must have 2 outputs, but it has 1

// REDEFINE: %{passes} = test-rename-input{node=sum}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=RENAME --implicit-check-not=error:
// RENAME: error: {{.*}}stage 'before-infer-shape': after pass 'test-rename-input': input 'a' must keep its name and place, but 'renamed' is there

// REDEFINE: %{passes} = test-invalid-ir{node=second}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=INVALID --implicit-check-not=error:
// INVALID: error: {{.*}}stage 'before-infer-shape': after pass 'test-invalid-ir': node 'second' (Neg): operand #0 does not dominate this use (the IR is not valid)

// REDEFINE: %{passes} = test-fail{node=sum}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=FAILS --implicit-check-not=error:
// FAILS: error: {{.*}}stage 'before-infer-shape': pass 'test-fail' failed: node 'sum' (Add): the pass does not like it

// Every op here agrees with its rule, but an output has changed its shape.
// REDEFINE: %{stage} = after-fusion
// REDEFINE: %{passes} = test-erase{node=last}
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=OUTPUT --implicit-check-not=error:
// OUTPUT: error: {{.*}}stage 'after-fusion': after pass 'test-erase': output 'z' of node 'last' (Transpose) must stay float32 3x2, but it is float32 2x3

// An op with no lowering may come and go, but may not leave the fourth stage.
// REDEFINE: %{passes} = cse,test-add-cast{node=sum},symbol-dce
// RUN: %{opt} | grep unrealized_conversion_cast
// REDEFINE: %{stage} = after-optimize
// RUN: not %{opt} 2>&1 | FileCheck %s --check-prefix=LOWER --implicit-check-not=error:
// LOWER: error: {{.*}}stage 'after-optimize': after pass 'test-add-cast': node 'sum' (Add): every op must have a lowering or a kernel, but 'builtin.unrealized_conversion_cast' has neither
// REDEFINE: %{passes} = test-add-cast{node=sum},canonicalize
// RUN: %{opt} | FileCheck %s --check-prefix=LOWERED --implicit-check-not=unrealized
// LOWERED: nn.add

// What happens between two stages is not blamed on a pass of the second.
// RUN: not tenon-opt %s --tenon-stage --test-drop-output=node=sum --tenon-stage='name=after-infer-shape passes=cse' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=BETWEEN --implicit-check-not=error:
// BETWEEN: error: {{.*}}stage 'after-infer-shape': after the built-in passes: output 'y' is gone: the model must have 2 outputs, but it has 1

!t = tensor<2x3xf32>
func.func @main(%a: !t {nn.name = "a"}, %b: !t {nn.name = "b"})
    -> (!t {nn.name = "y"}, tensor<3x2xf32> {nn.name = "z"}) {
  %0 = nn.relu %a : (!t) -> !t loc(fused<["Relu", "r"]>["first"])
  %1 = nn.neg %0 : (!t) -> !t loc(fused<["Neg", "n"]>["second"])
  %2 = nn.add %1, %b : (!t, !t) -> !t loc(fused<["Add", "y"]>["sum"])
  %3 = nn.transpose %b {permutation = array<i64: 1, 0>} : (!t) -> tensor<3x2xf32>
      loc(fused<["Transpose", "z"]>["last"])
  return %2, %3 : !t, tensor<3x2xf32>
}
