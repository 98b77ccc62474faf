// After stream assignment, a pass may change stream numbers and nothing else.

// DEFINE: %{pass} =
// DEFINE: %{opt} = tenon-opt %s --tenon-form-kernels=fuse=false --tenon-assign-streams \
// DEFINE:   --tenon-stage='name=after-stream-assignment passes={cse,%{pass}}'
// DEFINE: %{stopped} = not %{opt} 2>&1 | FileCheck %s --implicit-check-not=error: --check-prefix

// REDEFINE: %{pass} = test-next-stream{node=right}
// RUN: %{opt} --tenon-derive-waits | FileCheck %s --check-prefix=LEGAL
// LEGAL: stream 0
// LEGAL: nn.sub
// LEGAL: %[[RIGHT:[0-9]+]] = plan.kernel {{.*}} stream 1
// LEGAL: plan.wait stream 0 for %[[RIGHT]]

// REDEFINE: %{pass} = test-erase{node=right}
// RUN: %{stopped}=ERASED
// ERASED: error: {{.*}}stage 'after-stream-assignment': after pass 'test-erase': node 'right' (Neg): only stream numbers may change, but it was erased

// REDEFINE: %{pass} = test-duplicate{node=right}
// RUN: %{stopped}=ADDED
// ADDED: error: {{.*}} after pass 'test-duplicate': node 'right' (Neg): only stream numbers may change, but it was added

// REDEFINE: %{pass} = test-move{node=right}
// RUN: %{stopped}=MOVED
// MOVED: error: {{.*}} after pass 'test-move': node 'right' (Neg): only stream numbers may change, but it was moved before node 'left' (Sub)

// REDEFINE: %{pass} = test-swap-operands{node=join}
// RUN: %{stopped}=OPERANDS
// REDEFINE: %{pass} = test-edit-body{node=join}
// RUN: %{stopped}=OPERANDS
// OPERANDS: error: {{.*}} after pass 'test-{{swap-operands|edit-body}}': node 'join' (Div): only stream numbers may change, but its operands changed

// REDEFINE: %{pass} = test-rename-kernel{node=left}
// RUN: %{stopped}=ATTRIBUTE
// ATTRIBUTE: error: {{.*}} node 'left' (Sub): only stream numbers may change, but its attribute 'name' changed from "{{.+}}" to "renamed"

// REDEFINE: %{pass} = test-edit-data{node=left}
// RUN: %{stopped}=DATA
// DATA: error: {{.*}} after pass 'test-edit-data': constant 'w': only stream numbers may change, but its data changed

!t = tensor<2xf32>
func.func @main(%x: !t {nn.name = "x"}) -> (!t {nn.name = "y"}) {
  %w = nn.constant dense_resource<w> : tensor<2xf32> loc("w")
  %0 = nn.sub %w, %x : (!t, !t) -> !t loc(fused<["Sub", "l"]>["left"])
  %1 = nn.neg %x : (!t) -> !t loc(fused<["Neg", "r"]>["right"])
  %2 = nn.div %0, %1 : (!t, !t) -> !t loc(fused<["Div", "y"]>["join"])
  return %2 : !t
}

{-#
  dialect_resources: {builtin: {w: "0x040000000000803F00000040"}}
#-}
