// The emitter for float32 by quantized weights.
// RUN: tenon-opt %s --split-input-file --tenon-form-kernels=skip=Winograd --tenon-plan-memory \
// RUN:   --tenon-select-kernels=target=x86-64-v3 --tenon-outline-kernels --tenon-emit-cpu-kernels | FileCheck %s

// One row takes four vectors, with eight nibbles in each word, and scales the sums of a block.
// CHECK-LABEL: by "weight-only-gemm"
// CHECK-NOT: arith.mulf
// CHECK-COUNT-32: vector.fma
// CHECK-NEXT: scf.yield
// CHECK-COUNT-4: vector.fma
// CHECK-NEXT: scf.yield
func.func @main(%x: tensor<1x64xf32>) -> tensor<1x32xf32> {
  %w = nn.constant dense<33> : tensor<32x32xui8>
  %scales = nn.constant dense<0.5> : tensor<32x2xf32>
  %zero = nn.constant dense<8> : tensor<ui8>
  %r = qnn.block_matmul %x, %w, %scales, %zero {bits = 4, block_size = 32}
    : (tensor<1x64xf32>, tensor<32x32xui8>, tensor<32x2xf32>, tensor<ui8>) -> tensor<1x32xf32>
  return %r : tensor<1x32xf32>
}

// -----

// Four rows share two vectors, with four bytes in each word, and scale the weights.
// CHECK-LABEL: by "weight-only-gemm"
// CHECK: arith.mulf
// CHECK-COUNT-32: vector.fma
// CHECK-NEXT: scf.yield
// CHECK-NOT: vector.fma
// CHECK: exec.manifest
func.func @main(%x: tensor<8x64xf32>) -> tensor<8x32xf32> {
  %w = nn.constant dense<33> : tensor<32x64xui8>
  %scales = nn.constant dense<0.5> : tensor<32x2xf32>
  %zero = nn.constant dense<8> : tensor<ui8>
  %r = qnn.block_matmul %x, %w, %scales, %zero {bits = 8, block_size = 32}
    : (tensor<8x64xf32>, tensor<32x64xui8>, tensor<32x2xf32>, tensor<ui8>) -> tensor<8x32xf32>
  return %r : tensor<8x32xf32>
}

// -----

// A dynamic number of rows gets both tiles.
// CHECK-LABEL: by "weight-only-gemm"
// CHECK: scf.if
// CHECK-COUNT-20: vector.fma
// CHECK-NOT: vector.fma
// CHECK: } else {
// CHECK-COUNT-32: vector.fma
// CHECK-NEXT: scf.yield
func.func @main(%x: tensor<?x64xf32, #nn.extents<n>>) -> tensor<?x32xf32, #nn.extents<n>> {
  %w = nn.constant dense<33> : tensor<32x64xui8>
  %scales = nn.constant dense<0.5> : tensor<32x2xf32>
  %zero = nn.constant dense<8> : tensor<ui8>
  %r = qnn.block_matmul %x, %w, %scales, %zero {bits = 8, block_size = 32}
    : (tensor<?x64xf32, #nn.extents<n>>, tensor<32x64xui8>, tensor<32x2xf32>, tensor<ui8>) -> tensor<?x32xf32, #nn.extents<n>>
  return %r : tensor<?x32xf32, #nn.extents<n>>
}
