// RUN: split-file %s %t
// RUN: not tenon-opt %t/rule.mlir --tenon-insert-checks 2>&1 | FileCheck %t/rule.mlir
// RUN: not tenon-opt %t/unranked.mlir --tenon-insert-checks 2>&1 | FileCheck %t/unranked.mlir
// RUN: not tenon-opt %t/unranked.mlir --tenon-form-kernels 2>&1 | FileCheck %t/unranked.mlir
// RUN: not tenon-opt %t/body.mlir --tenon-insert-checks 2>&1 | FileCheck %t/body.mlir
// RUN: not tenon-opt %t/foreign.mlir --tenon-form-kernels 2>&1 | FileCheck %t/foreign.mlir
// RUN: not tenon-opt %t/foreign.mlir --tenon-plan-memory 2>&1 | FileCheck %t/foreign.mlir --check-prefix=MEMORY
// RUN: not tenon-opt %t/blocks.mlir --tenon-derive-waits 2>&1 | FileCheck %t/blocks.mlir
// RUN: not tenon-opt %t/twice.mlir --tenon-plan-memory --tenon-plan-memory 2>&1 | FileCheck %t/twice.mlir
// RUN: not tenon-opt %t/buffer.mlir --tenon-form-kernels --tenon-plan-memory 2>&1 | FileCheck %t/buffer.mlir
// RUN: not tenon-opt %t/arena.mlir --tenon-form-kernels=fuse=false --tenon-plan-memory 2>&1 | FileCheck %t/arena.mlir

//--- rule.mlir
// CHECK: error: {{.*}}node 'sum' (Add): extents 2 and 3 do not broadcast
func.func @main(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  %0 = nn.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32> loc(fused<["Add", "z"]>["sum"])
  return
}

//--- unranked.mlir
// CHECK: error: op 'nn.neg': the shape of an input or a result is not known
func.func @main(%x: tensor<2xf32>) -> tensor<*xf32> {
  %0 = nn.neg %x : (tensor<2xf32>) -> tensor<*xf32>
  return %0 : tensor<*xf32>
}

//--- body.mlir
// CHECK: error: op 'plan.kernel': the shape of the kernel's result is not known
func.func @main() {
  %k = plan.kernel "k" on "cpu" stream 0 -> tensor<2xi64> {
    %0 = nn.iota {shape = #nn.extents<2>} : () -> tensor<*xi64>
    plan.yield %0 : tensor<*xi64>
  }
  return
}

//--- foreign.mlir
// CHECK: error: op 'tensor.empty': no kernel can be generated for it
// MEMORY: error: op 'tensor.empty': it needs a kernel before memory is planned
func.func @main() -> tensor<2xf32> {
  %0 = tensor.empty() : tensor<2xf32>
  return %0 : tensor<2xf32>
}

//--- blocks.mlir
// CHECK: error: 'func.func' op needs a body of one block to be planned
func.func @main() {
  return
^other:
  return
}

//--- twice.mlir
// CHECK: error: the model's memory is already planned
func.func @main() {
  return
}

//--- buffer.mlir
// CHECK: error: {{.*}}node 'big' (Neg): the size of its result, float32 4611686018427387904, overflows 64 bits
!t = tensor<4611686018427387904xf32>
func.func @main(%x: !t) -> !t {
  %0 = nn.neg %x : (!t) -> !t loc(fused<["Neg", "y"]>["big"])
  return %0 : !t
}

//--- arena.mlir
// CHECK: error: {{.*}}node 'second' (Neg): the memory that the model needs overflows 64 bits
!t = tensor<4611686018427387904xi8>
func.func @main(%x: !t) -> !t {
  %0 = nn.neg %x : (!t) -> !t
  %1 = nn.neg %0 : (!t) -> !t loc(fused<["Neg", "y"]>["second"])
  %2 = nn.neg %1 : (!t) -> !t
  return %2 : !t
}
