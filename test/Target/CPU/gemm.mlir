// The float32 emitter, and through it the GEMM driver.
// RUN: tenon-opt %s --split-input-file --tenon-form-kernels=skip=Winograd --tenon-plan-memory \
// RUN:   --tenon-select-kernels=target=x86-64-v3 --tenon-outline-kernels --tenon-emit-cpu-kernels | FileCheck %s

// Constant weights are packed. A tile of 6x2 takes four steps of K in each pass
// of its loop, and goes through the epilogue to its stores.
// CHECK-LABEL: by "gemm"
// CHECK-SAME: #exec.panels<
// CHECK-COUNT-48: vector.fma {{.*}} : vector<8xf32>
// CHECK-NEXT: scf.yield
// CHECK-COUNT-12: arith.negf
// CHECK-NOT: masked
// CHECK: exec.manifest
func.func @main(%x: tensor<6x8xf32>) -> tensor<6x16xf32> {
  %w = nn.constant dense<2.0> : tensor<8x16xf32>
  %r = nn.matmul %x, %w : (tensor<6x8xf32>, tensor<8x16xf32>) -> tensor<6x16xf32>
  %s = nn.neg %r : (tensor<6x16xf32>) -> tensor<6x16xf32>
  return %s : tensor<6x16xf32>
}

// -----

// Other weights are read where they are, so the edge masks loads and stores.
// CHECK-LABEL: by "gemm"
// CHECK-NOT: #exec.panels
// CHECK: llvm.intr.masked.load
// CHECK: vector.fma
// CHECK: llvm.intr.masked.store
func.func @main(%x: tensor<6x8xf32>, %w: tensor<8x13xf32>) -> tensor<6x13xf32> {
  %r = nn.matmul %x, %w : (tensor<6x8xf32>, tensor<8x13xf32>) -> tensor<6x13xf32>
  return %r : tensor<6x13xf32>
}

// -----

// K is cut into two slabs, between which a block's sums wait in scratch memory.
// CHECK-LABEL: by "gemm"
// CHECK-SAME: scratch = 1536
// CHECK: scf.for {{.*}} to %c2000 step %c1000
func.func @main(%x: tensor<24x2000xf32>) -> tensor<24x16xf32> {
  %w = nn.constant dense<2.0> : tensor<2000x16xf32>
  %r = nn.matmul %x, %w : (tensor<24x2000xf32>, tensor<2000x16xf32>) -> tensor<24x16xf32>
  return %r : tensor<24x16xf32>
}

// -----

// An indirect convolution: a row in the padding points at zeros, and nothing is copied.
// CHECK-LABEL: by "gemm"
// CHECK-NOT: scratch
// CHECK: llvm.mlir.addressof @repeated8_0
// CHECK: arith.select {{.*}} : !llvm.ptr
// CHECK: vector.fma
func.func @main(%x: tensor<1x6x6x8xf32>) -> tensor<1x6x6x16xf32> {
  %w = nn.constant dense<2.0> : tensor<16x8x3x3xf32>
  %r = nn.conv %x, %w {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>}
    : (tensor<1x6x6x8xf32>, tensor<16x8x3x3xf32>) -> tensor<1x6x6x16xf32>
  return %r : tensor<1x6x6x16xf32>
}
