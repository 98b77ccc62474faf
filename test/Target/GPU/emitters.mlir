// What each emitter takes, and the mark of its code.
// RUN: tenon-opt %s --split-input-file --tenon-place-ops --tenon-form-kernels --tenon-insert-transfers \
// RUN:   --tenon-plan-memory --tenon-select-kernels=target=opencl --tenon-outline-kernels \
// RUN:   --tenon-emit-opencl-kernels | FileCheck %s

// Tiles pass through shared memory.
// CHECK-LABEL: by "gemm"
// CHECK: gpu.func @kernel0_matmul{{.*}} workgroup(
// CHECK: gpu.barrier
func.func @main(%x: tensor<64x64xf32>, %y: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %r = nn.matmul %x, %y : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
  return %r : tensor<64x64xf32>
}

// -----

// A quad of channels for each thread.
// CHECK-LABEL: by "window"
// CHECK: vector<4xf32>
func.func @main(%x: tensor<1x6x6x8xf32>) -> tensor<1x6x6x8xf32> {
  %r = nn.max_pool %x {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, window_shape = array<i64: 3, 3>} : (tensor<1x6x6x8xf32>) -> tensor<1x6x6x8xf32>
  return %r : tensor<1x6x6x8xf32>
}

// -----

// A team of threads shares a row.
// CHECK-LABEL: by "softmax"
// CHECK: gpu.barrier
// CHECK: math.exp
func.func @main(%x: tensor<2x512xf32>) -> tensor<2x512xf32> {
  %r = nn.softmax %x {axis = 1} : (tensor<2x512xf32>) -> tensor<2x512xf32>
  return %r : tensor<2x512xf32>
}

// -----

// No float64 is used.
// CHECK-LABEL: by "layer-norm"
// CHECK-NOT: f64
// CHECK: gpu.return
func.func @main(%x: tensor<2x512xf32>, %s: tensor<512xf32>, %b: tensor<512xf32>) -> tensor<2x512xf32> {
  %r = nn.layer_norm %x, %s, %b {axis = 1, epsilon = 1.0e-5 : f64} : (tensor<2x512xf32>, tensor<512xf32>, tensor<512xf32>) -> tensor<2x512xf32>
  return %r : tensor<2x512xf32>
}

// -----

// The axes need not be adjacent.
// CHECK-LABEL: by "reduce"
// CHECK: gpu.barrier
func.func @main(%x: tensor<64x3x64xf32>) -> tensor<3xf32> {
  %r = nn.reduce %x {kind = "sum", axes = array<i64: 0, 2>} : (tensor<64x3x64xf32>) -> tensor<3xf32>
  return %r : tensor<3xf32>
}

// -----

// Kahan's method carries two values.
// CHECK-LABEL: by "running-sum"
// CHECK: scf.for {{.*}} -> (f32, f32)
func.func @main(%x: tensor<2x32xf32>) -> tensor<2x32xf32> {
  %r = nn.cumulate %x {kind = "sum", axis = 1} : (tensor<2x32xf32>) -> tensor<2x32xf32>
  return %r : tensor<2x32xf32>
}

// -----

// Keys pass through shared memory.
// CHECK-LABEL: by "attention"
// CHECK: workgroup(
// CHECK: math.exp
func.func @main(%q: tensor<1x2x16x8xf32>, %k: tensor<1x2x16x8xf32>, %v: tensor<1x2x16x8xf32>) -> tensor<1x2x16x8xf32> {
  %r = nn.attention %q, %k, %v {scale = 0.5 : f64, heads_inner = array<i1: false, false, false, false>} : (tensor<1x2x16x8xf32>, tensor<1x2x16x8xf32>, tensor<1x2x16x8xf32>) -> tensor<1x2x16x8xf32>
  return %r : tensor<1x2x16x8xf32>
}

// -----

// A failed check raises the status.
// CHECK-LABEL: by "plain" {{.*}}checks = [{{.*}}#exec.status
// CHECK: llvm.atomicrmw umax
func.func @main(%x: tensor<5x16xf32>, %i: tensor<3xi64>) -> tensor<3x16xf32> {
  %r = nn.gather %x, %i {axis = 0} : (tensor<5x16xf32>, tensor<3xi64>) -> tensor<3x16xf32>
  return %r : tensor<3x16xf32>
}
