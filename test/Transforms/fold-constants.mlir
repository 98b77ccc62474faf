// RUN: tenon-opt %s --tenon-fold-constants --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

!m = tensor<2x2xf32>
!s = tensor<f32>

// Only what the rest of the graph uses is kept, under the weight's name.
// CHECK-LABEL: @chain(
// CHECK-NEXT: %[[T:.*]] = nn.constant dense<{{.*}}1.000000e+00, 3.000000e+00], [2.000000e+00, 4.000000e+00]]> {{.*}} loc("weight")
// CHECK-NEXT: %[[W:.*]] = nn.constant dense<{{.*}}-2.000000e+00, -6.000000e+00], [-4.000000e+00, -8.000000e+00]]> {{.*}} loc("weight")
// CHECK-NEXT: %[[R:.*]] = nn.matmul %arg0, %[[W]]
// CHECK-NEXT: return %[[R]], %[[T]]
func.func @chain(%x: !m) -> (!m, !m) {
  %two = nn.constant dense<2.0> : !s loc("two")
  %w = nn.constant dense_resource<weight> : !m loc("weight")
  %0 = nn.transpose %w {permutation = array<i64: 1, 0>} : (!m) -> !m
  %1 = nn.mul %two, %0 : (!s, !m) -> !m
  %2 = nn.neg %1 : (!m) -> !m
  %3 = nn.matmul %x, %2 : (!m, !m) -> !m
  return %3, %0 : !m, !m
}

// A reshaped weight is not copied.
// CHECK-LABEL: @reshape(
// CHECK-NEXT: nn.constant dense_resource<weight>
func.func @reshape() -> tensor<4xf32> {
  %w = nn.constant dense_resource<weight> : !m
  %0 = nn.reshape %w {shape = #nn.extents<4>} : (!m) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// CHECK-LABEL: @small(
// CHECK-NEXT: nn.constant dense<1.500000e+00> : tensor<8x8xf32>
// CHECK-NEXT: nn.constant dense<[0, 1, 2]> : tensor<3xi64>
// CHECK-NEXT: return
func.func @small() -> (tensor<8x8xf32>, tensor<3xi64>) {
  %c = nn.constant dense<1.5> : !s
  %0 = nn.broadcast %c {shape = #nn.extents<8, 8>} : (!s) -> tensor<8x8xf32>
  %1 = nn.iota {shape = #nn.extents<3>} : () -> tensor<3xi64>
  return %0, %1 : tensor<8x8xf32>, tensor<3xi64>
}

// CHECK-LABEL: @growth(
// CHECK: nn.broadcast
// CHECK-NEXT: nn.iota
// CHECK-NEXT: nn.pad
func.func @growth() -> (tensor<100000xf32>, tensor<100000xi64>, tensor<1002x1002xf32>) {
  %c = nn.constant dense<1.5> : !s
  %w = nn.constant dense_resource<weight> : !m
  %0 = nn.broadcast %c {shape = #nn.extents<100000>} : (!s) -> tensor<100000xf32>
  %1 = nn.iota {shape = #nn.extents<100000>} : () -> tensor<100000xi64>
  %2 = nn.pad %w, %c {pads = #nn.extents<0, 0, 1000, 1000>} : (!m, !s) -> tensor<1002x1002xf32>
  return %0, %1, %2 : tensor<100000xf32>, tensor<100000xi64>, tensor<1002x1002xf32>
}

// Growth counts from what is stored, however small each step is.
// CHECK-LABEL: @doubling(
// CHECK-NEXT: nn.constant {{.*}} : tensor<4096xf32>
// CHECK-NEXT: nn.concat {{.*}} -> tensor<8192xf32>
// CHECK-NEXT: return
func.func @doubling() -> tensor<8192xf32> {
  %c = nn.constant dense<1.5> : !s
  %0 = nn.broadcast %c {shape = #nn.extents<2048>} : (!s) -> tensor<2048xf32>
  %1 = nn.concat %0, %0 {axis = 0} : (tensor<2048xf32>, tensor<2048xf32>) -> tensor<4096xf32>
  %2 = nn.concat %1, %1 {axis = 0} : (tensor<4096xf32>, tensor<4096xf32>) -> tensor<8192xf32>
  return %2 : tensor<8192xf32>
}

// Static results may still depend on symbols.
// CHECK-LABEL: @symbols(
// CHECK: nn.cast
// CHECK-NEXT: nn.slice
func.func @symbols(%x: tensor<?xf32, #nn.extents<n>>) -> (!s, tensor<1x2xf32>) {
  %w = nn.constant dense_resource<weight> : !m
  %n = nn.extents #nn.extents<n> -> tensor<i64>
  %0 = nn.cast %n {to = f32} : (tensor<i64>) -> !s
  %1 = nn.slice %w {starts = #nn.extents<n, 0>, sizes = #nn.extents<1, 2>, steps = array<i64: 1, 1>} : (!m) -> tensor<1x2xf32>
  return %0, %1 : !s, tensor<1x2xf32>
}

// An alignment of 4, then 1, 2, 3 and 4.
{-# dialect_resources: {builtin: {weight: "0x040000000000803F000000400000404000008040"}} #-}
