// Each op of plan survives printing, in both forms, and parsing.
// RUN: tenon-opt %s | tenon-opt | FileCheck %s
// RUN: tenon-opt %s --mlir-print-op-generic | tenon-opt | FileCheck %s
// The kernel's shape rule gives the types that it yields.
// RUN: tenon-opt %s --tenon-infer-shapes | FileCheck %s

!n = tensor<?xf32, #nn.extents<n>>
!m = tensor<?xi64, #nn.extents<m>>

// CHECK-LABEL: @main(
// CHECK-SAME: %[[X:.*]]: tensor<?xf32, #nn.extents<n>>,
func.func @main(%x: !n, %count: tensor<i64>) -> !n {
  // CHECK: plan.arena #nn.extents<64*div(n + 15, 16) + 128>
  plan.arena #nn.extents<64*div(n + 15, 16) + 128>
  // CHECK: plan.check "at_most" #nn.extents<1, n> else "{1} is less than {0}"
  plan.check "at_most" #nn.extents<1, n> else "{1} is less than {0}"
  // CHECK: %[[SLOT:.*]] = plan.slot at #nn.extents<128> -> tensor<?xf32, #nn.extents<n>>
  %slot = plan.slot at #nn.extents<128> -> !n
  // CHECK: %[[A:.*]] = plan.kernel "a" on "cpu" stream 1 ins(%[[X]] : tensor<?xf32, #nn.extents<n>>)
  // CHECK-SAME: into(%[[SLOT]] : tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>> {
  // CHECK: nn.constant
  // CHECK: nn.softmax
  // CHECK: %[[MUL:.*]] = nn.mul
  // CHECK: plan.yield %[[MUL]] : tensor<?xf32, #nn.extents<n>>
  %a = plan.kernel "a" on "cpu" stream 1 ins(%x : !n) into(%slot : !n) -> !n {
  ^bb0(%in: !n):
    %two = nn.constant dense<2.0> : tensor<f32>
    %0 = nn.softmax %in {axis = 0} : (!n) -> !n
    %1 = nn.mul %0, %two : (!n, tensor<f32>) -> !n
    plan.yield %1 : !n
  }
  // CHECK: plan.wait stream 0 for %[[A]] : tensor<?xf32, #nn.extents<n>>
  plan.wait stream 0 for %a : !n
  // CHECK: plan.output 0 -> tensor<?xf32, #nn.extents<n>>
  %output = plan.output 0 -> !n
  %b = plan.kernel "b" on "cpu" stream 0 ins(%a : !n) into(%output : !n) -> !n {
  ^bb0(%in: !n):
    %0 = nn.neg %in : (!n) -> !n
    plan.yield %0 : !n
  }
  nn.bind %count as ["m"] : tensor<i64>
  // CHECK: plan.alloc in 0 -> tensor<?xi64, #nn.extents<m>>
  %alloc = plan.alloc in 0 -> !m
  // CHECK: plan.kernel "c" on "cpu" stream 0 -> tensor<?xi64, #nn.extents<m>> {
  %c = plan.kernel "c" on "cpu" stream 0 -> !m {
    %0 = nn.iota {shape = #nn.extents<m>} : () -> !m
    plan.yield %0 : !m
  }
  return %b : !n
}
