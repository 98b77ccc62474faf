// RUN: tenon-opt %s --tenon-fuse | FileCheck %s

// CHECK-LABEL: @transposes(
// CHECK-NEXT: %[[R:.*]] = nn.transpose %arg0 {permutation = array<i64: 1, 0, 2>}
// CHECK-NEXT: return %[[R]], %arg0
func.func @transposes(%x: tensor<2x3x4xf32>) -> (tensor<3x2x4xf32>, tensor<2x3x4xf32>) {
  %0 = nn.transpose %x {permutation = array<i64: 1, 2, 0>} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = nn.transpose %0 {permutation = array<i64: 0, 2, 1>} : (tensor<3x4x2xf32>) -> tensor<3x2x4xf32>
  %2 = nn.transpose %0 {permutation = array<i64: 2, 0, 1>} : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  return %1, %2 : tensor<3x2x4xf32>, tensor<2x3x4xf32>
}

// CHECK-LABEL: @extents_of_one(
// CHECK-NEXT: nn.reshape %arg0 {shape = #nn.extents<n, 3, 1>}
// CHECK-NEXT: nn.transpose %arg0
!in = tensor<?x1x3xf32, #nn.extents<n>>
!same = tensor<?x3x1xf32, #nn.extents<n>>
!swapped = tensor<3x1x?xf32, #nn.extents<n>>
func.func @extents_of_one(%x: !in) -> (!same, !swapped) {
  %0 = nn.transpose %x {permutation = array<i64: 0, 2, 1>} : (!in) -> !same
  %1 = nn.transpose %x {permutation = array<i64: 2, 1, 0>} : (!in) -> !swapped
  return %0, %1 : !same, !swapped
}
