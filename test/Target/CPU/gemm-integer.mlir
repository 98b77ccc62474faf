// The 8-bit emitter, and when its rows are staged.
// RUN: tenon-opt %s --split-input-file --tenon-form-kernels=skip=Winograd --tenon-plan-memory \
// RUN:   --tenon-select-kernels=target=x86-64-v4-vnni --tenon-outline-kernels --tenon-emit-cpu-kernels | FileCheck %s

// Unsigned by signed bytes are read in place. The last vector overlaps the one
// before it, and so needs no mask.
// CHECK-LABEL: by "integer-gemm"
// CHECK-NOT: scratch
// CHECK: #exec.interleaved<{{.*}}run = 4{{.*}}sums = true
// CHECK-NOT: scratch
// CHECK-COUNT-12: "llvm.x86.avx512.vpdpbusd.512"
// CHECK-NEXT: scf.yield
// CHECK-NOT: masked
// CHECK: exec.manifest
func.func @main(%x: tensor<6x64xui8>, %zero: tensor<ui8>, %bias: tensor<i32>) -> tensor<6x27xi32> {
  %w = nn.constant dense<3> : tensor<64x27xi8>
  %r = qnn.matmul %x, %w, %zero, %bias : (tensor<6x64xui8>, tensor<64x27xi8>, tensor<ui8>, tensor<i32>) -> tensor<6x27xi32>
  return %r : tensor<6x27xi32>
}

// -----

// Signed inputs are staged, with their top bits inverted.
// CHECK-LABEL: by "integer-gemm"
// CHECK-SAME: scratch = 384
// CHECK: arith.xori {{.*}} : vector<64xi8>
// CHECK-NOT: vector.reduction
// CHECK: vpdpbusd
func.func @main(%x: tensor<6x64xi8>, %zero: tensor<i8>, %bias: tensor<i32>) -> tensor<6x32xi32> {
  %w = nn.constant dense<3> : tensor<64x32xi8>
  %r = qnn.matmul %x, %w, %zero, %bias : (tensor<6x64xi8>, tensor<64x32xi8>, tensor<i8>, tensor<i32>) -> tensor<6x32xi32>
  return %r : tensor<6x32xi32>
}

// -----

// Unsigned weights get a zero point, which is taken off through the sum of each row.
// CHECK-LABEL: by "integer-gemm"
// CHECK-SAME: flip = 128
// CHECK: vector.reduction <add>
// CHECK: vpdpbusd
// CHECK: arith.subi {{.*}} : vector<16xi32>
func.func @main(%x: tensor<6x64xui8>, %zero: tensor<ui8>, %bias: tensor<i32>) -> tensor<6x32xi32> {
  %w = nn.constant dense<3> : tensor<64x32xui8>
  %r = qnn.matmul %x, %w, %zero, %bias : (tensor<6x64xui8>, tensor<64x32xui8>, tensor<ui8>, tensor<i32>) -> tensor<6x32xi32>
  return %r : tensor<6x32xi32>
}

// -----

// Patches are staged, with the input's zero point in the padding.
// CHECK-LABEL: by "integer-gemm"
// CHECK-SAME: scratch
// CHECK: vector.broadcast {{.*}} : i8 to vector<8xi8>
// CHECK: vpdpbusd
func.func @main(%x: tensor<1x6x6x8xui8>, %zero: tensor<ui8>, %bias: tensor<i32>) -> tensor<1x6x6x16xi32> {
  %w = nn.constant dense<3> : tensor<16x8x3x3xi8>
  %r = qnn.conv %x, %w, %zero, %bias
    {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>}
    : (tensor<1x6x6x8xui8>, tensor<16x8x3x3xi8>, tensor<ui8>, tensor<i32>) -> tensor<1x6x6x16xi32>
  return %r : tensor<1x6x6x16xi32>
}
