// Kernels of one op each.
// RUN: tenon-opt %s --tenon-form-kernels=fuse=false | FileCheck %s --implicit-check-not=tenon.fusions

!t = tensor<4xf32>

// CHECK-LABEL: @wraps(
// CHECK-NEXT: %[[A:.*]] = plan.kernel "nn.mul" on "cpu" stream 0 ins(%arg0 : tensor<4xf32>) -> tensor<4xf32> {
// CHECK-NEXT: ^bb0(%[[X:.*]]: tensor<4xf32>):
// CHECK-NEXT:   %[[MUL:.*]] = nn.mul %[[X]], %[[X]]
// CHECK-NEXT:   plan.yield %[[MUL]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[B:.*]] = plan.kernel "nn.neg" {{.*}} ins(%[[A]] :
// CHECK:      }
// CHECK-NEXT: %[[R:.*]] = nn.reshape %[[B]]
// CHECK-NEXT: return %[[R]]
func.func @wraps(%x: !t) -> tensor<2x2xf32> {
  %unused = nn.exp %x : (!t) -> !t
  %also_unused = nn.log %unused : (!t) -> !t
  %0 = nn.mul %x, %x : (!t, !t) -> !t
  %1 = nn.neg %0 : (!t) -> !t
  %2 = nn.reshape %1 {shape = #nn.extents<2, 2>} : (!t) -> tensor<2x2xf32>
  return %2 : tensor<2x2xf32>
}

// CHECK-LABEL: @names(
// CHECK: plan.kernel "norm" on
// CHECK: plan.kernel "norm#2" on
// CHECK: plan.kernel "norm#3" on
// CHECK: plan.kernel "norm#3#2" on
func.func @names(%x: !t) -> !t {
  %0 = nn.neg %x : (!t) -> !t loc(fused<["Norm", "y"]>["norm"])
  %1 = nn.neg %0 : (!t) -> !t loc(fused<["Neg", "z"]>["norm#2"])
  %2 = nn.neg %1 : (!t) -> !t loc(fused<["Norm", "y"]>["norm"])
  %3 = nn.neg %2 : (!t) -> !t loc(fused<["Neg", "w"]>["norm#3"])
  return %3 : !t
}

// Only a dense constant of one element, used by an elementwise op, moves in.
// CHECK-LABEL: @constants(
// CHECK-NEXT: %[[ZERO:.*]] = nn.constant dense<0.000000e+00>
// CHECK-NEXT: %[[LIST:.*]] = nn.constant dense<3.000000e+00>
// CHECK-NEXT: %[[BLOB:.*]] = nn.constant dense_resource<one>
// CHECK-NEXT: %[[A:.*]] = plan.kernel "nn.mul" {{.*}} ins(%arg0 : tensor<4xf32>)
// CHECK-NEXT: ^bb0
// CHECK-NEXT:   nn.constant dense<2.000000e+00> : tensor<1xf32>
// CHECK:      %[[B:.*]] = plan.kernel "nn.add" {{.*}} ins(%[[A]], %[[LIST]] :
// CHECK:      %[[C:.*]] = plan.kernel "nn.sub" {{.*}} ins(%[[B]], %[[BLOB]] :
// CHECK:      plan.kernel "nn.pad" {{.*}} ins(%[[C]], %[[ZERO]] :
func.func @constants(%x: !t) -> tensor<6xf32> {
  %two = nn.constant dense<2.0> : tensor<1xf32>
  %zero = nn.constant dense<0.0> : tensor<f32>
  %list = nn.constant dense<3.0> : !t
  %blob = nn.constant dense_resource<one> : tensor<f32>
  %0 = nn.mul %x, %two : (!t, tensor<1xf32>) -> !t
  %1 = nn.add %0, %list : (!t, !t) -> !t
  %2 = nn.sub %1, %blob : (!t, tensor<f32>) -> !t
  %3 = nn.pad %2, %zero {pads = #nn.extents<1, 1>} : (!t, tensor<f32>) -> tensor<6xf32>
  return %3 : tensor<6xf32>
}

// CHECK-LABEL: @extents(
// CHECK-NEXT: nn.bind
// CHECK-NEXT: %[[E:.*]] = plan.kernel "nn.extents" on "cpu" stream 0 -> tensor<i64> {
// CHECK-NEXT:   nn.extents #nn.extents<2*m>
// CHECK-NEXT:   plan.yield
// CHECK-NEXT: }
// CHECK-NEXT: plan.kernel "nn.add" {{.*}} ins(%[[E]], %arg0 :
func.func @extents(%count: tensor<i64>) -> (tensor<i64>, tensor<i64>) {
  %e = nn.extents #nn.extents<2*m> -> tensor<i64>
  nn.bind %count as ["m"] : tensor<i64>
  %0 = nn.add %e, %count : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return %0, %e : tensor<i64>, tensor<i64>
}

{-# dialect_resources: {builtin: {one: "0x040000000000803F"}} #-}
