// RUN: tenon-opt %s --tenon-infer-shapes --split-input-file --verify-diagnostics | FileCheck %s

// Types flow from the arguments to the function's results.
// CHECK-LABEL: func @main(
// CHECK-SAME: -> tensor<?x5xf32, #nn.extents<batch>>
// CHECK: nn.matmul {{.*}} -> tensor<?x5xf32, #nn.extents<batch>>
// CHECK: nn.relu {{.*}} -> tensor<?x5xf32, #nn.extents<batch>>
!x = tensor<?x3xf32, #nn.extents<batch>>
func.func @main(%x: !x, %w: tensor<3x5xf32>) -> tensor<*xf32> {
  %0 = nn.matmul %x, %w : (!x, tensor<3x5xf32>) -> tensor<*xf32>
  %1 = nn.relu %0 : (tensor<*xf32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}

// -----

// A recorded type is only a hint.
// CHECK-LABEL: func @stale(
// CHECK-SAME: -> tensor<2xf32>
func.func @stale(%x: tensor<2xf32>) -> tensor<7xf32> {
  %0 = nn.relu %x : (tensor<2xf32>) -> tensor<7xf32>
  return %0 : tensor<7xf32>
}

// -----

// Shape arithmetic folds, and its steps leave nothing behind.
// CHECK-LABEL: func @arithmetic(
// CHECK-NEXT: nn.relu
// CHECK-NEXT: %[[R:.*]] = nn.extents #nn.extents<2*batch, 6>
// CHECK-NEXT: return %[[R]] : tensor<2xi64>
!x = tensor<?x3xf32, #nn.extents<batch>>
func.func @arithmetic(%x: !x) -> tensor<*xi64> {
  %0 = nn.relu %x : (!x) -> tensor<*xf32>
  %1 = nn.shape %0 : (tensor<*xf32>) -> tensor<*xi64>
  %2 = nn.add %1, %1 : (tensor<*xi64>, tensor<*xi64>) -> tensor<*xi64>
  return %2 : tensor<*xi64>
}

// -----

// Only the first error is reported.
func.func @mismatch(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<*xf32> {
  // expected-error @+2 {{op 'nn.add': }}
  // expected-note @+1 {{}}
  %0 = nn.add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<*xf32>
  %1 = nn.mul %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<*xf32>
  return %1 : tensor<*xf32>
}
