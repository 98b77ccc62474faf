// What each emitter takes, and the mark of its code. The GEMMs have files of their own.
// RUN: tenon-opt %s --split-input-file --tenon-form-kernels=skip=Winograd --tenon-plan-memory \
// RUN:   --tenon-select-kernels=target=x86-64-v3 --tenon-outline-kernels --tenon-emit-cpu-kernels | FileCheck %s

// The last vector overlaps the one before it.
// CHECK-LABEL: by "map"
// CHECK: arith.addf {{.*}} : vector<8xf32>
// CHECK-NOT: llvm.intr.masked.store
// CHECK: exec.manifest
func.func @main(%x: tensor<3x7xf32>, %y: tensor<3x7xf32>) -> tensor<3x7xf32> {
  %r = nn.add %x, %y : (tensor<3x7xf32>, tensor<3x7xf32>) -> tensor<3x7xf32>
  return %r : tensor<3x7xf32>
}

// -----

// A transpose that keeps rows whole is a copy.
// CHECK-LABEL: by "map"
// CHECK-NOT: vector.shuffle
// CHECK: llvm.store {{.*}} : vector<8xf32>
func.func @main(%x: tensor<2x3x8xf32>) -> tensor<3x2x8xf32> {
  %r = nn.transpose %x {permutation = array<i64: 1, 0, 2>} : (tensor<2x3x8xf32>) -> tensor<3x2x8xf32>
  return %r : tensor<3x2x8xf32>
}

// -----

// A square of 8 takes three rounds of 8 shuffles.
// CHECK-LABEL: by "transpose"
// CHECK-COUNT-24: vector.shuffle
// CHECK-NOT: vector.shuffle
// CHECK: exec.manifest
func.func @main(%x: tensor<16x24xf32>) -> tensor<24x16xf32> {
  %r = nn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<16x24xf32>) -> tensor<24x16xf32>
  return %r : tensor<24x16xf32>
}

// -----

// Two planes are interleaved, and stored at once.
// CHECK-LABEL: by "transpose"
// CHECK: llvm.store {{.*}} : vector<16xf32>
func.func @main(%x: tensor<2x24xf32>) -> tensor<24x2xf32> {
  %r = nn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x24xf32>) -> tensor<24x2xf32>
  return %r : tensor<24x2xf32>
}

// -----

// Each index is checked.
// CHECK-LABEL: by "gather" {{.*}}checks = [
// CHECK: cf.assert
// CHECK: vector<8xf32>
func.func @main(%x: tensor<5x16xf32>, %i: tensor<3xi64>) -> tensor<3x16xf32> {
  %r = nn.gather %x, %i {axis = 0} : (tensor<5x16xf32>, tensor<3xi64>) -> tensor<3x16xf32>
  return %r : tensor<3x16xf32>
}

// -----

// A row is a copy, or the value repeated.
// CHECK-LABEL: by "pad"
// CHECK: scf.if
// CHECK: vector.broadcast
func.func @main(%x: tensor<2x16xf32>, %v: tensor<f32>) -> tensor<4x16xf32> {
  %r = nn.pad %x, %v {pads = #nn.extents<1, 0, 1, 0>} : (tensor<2x16xf32>, tensor<f32>) -> tensor<4x16xf32>
  return %r : tensor<4x16xf32>
}

// -----

// Any element type is copied in vectors.
// CHECK-LABEL: by "concat"
// CHECK: llvm.store {{.*}} : vector<8xi32>
func.func @main(%x: tensor<2x8xi32>, %y: tensor<2x16xi32>) -> tensor<2x24xi32> {
  %r = nn.concat %x, %y {axis = 1} : (tensor<2x8xi32>, tensor<2x16xi32>) -> tensor<2x24xi32>
  return %r : tensor<2x24xi32>
}

// -----

// The maximum, and then a sum in float64.
// CHECK-LABEL: by "softmax"
// CHECK: arith.cmpf olt, {{.*}} : vector<8xf32>
// CHECK: arith.addf {{.*}} : vector<8xf64>
func.func @main(%x: tensor<2x32xf32>) -> tensor<2x32xf32> {
  %r = nn.softmax %x {axis = 1} : (tensor<2x32xf32>) -> tensor<2x32xf32>
  return %r : tensor<2x32xf32>
}

// -----

// The mean and the variance are float64.
// CHECK-LABEL: by "layer-norm"
// CHECK: vector.fma {{.*}} : vector<8xf64>
// CHECK: math.sqrt
func.func @main(%x: tensor<2x32xf32>, %s: tensor<32xf32>, %b: tensor<32xf32>) -> tensor<2x32xf32> {
  %r = nn.layer_norm %x, %s, %b {axis = 1, epsilon = 1.0e-5 : f64} : (tensor<2x32xf32>, tensor<32xf32>, tensor<32xf32>) -> tensor<2x32xf32>
  return %r : tensor<2x32xf32>
}

// -----

// NaN wins a maximum.
// CHECK-LABEL: by "reduce"
// CHECK: arith.cmpf oeq
// CHECK: arith.ori
func.func @main(%x: tensor<2x32xf32>) -> tensor<2xf32> {
  %r = nn.reduce %x {kind = "max", axes = array<i64: 1>} : (tensor<2x32xf32>) -> tensor<2xf32>
  return %r : tensor<2xf32>
}

// -----

// The scores exist only in blocks, in scratch memory.
// CHECK-LABEL: by "attention" {{.*}} scratch =
// CHECK: vector.fma
func.func @main(%q: tensor<1x2x16x8xf32>, %k: tensor<1x2x16x8xf32>, %v: tensor<1x2x16x8xf32>) -> tensor<1x2x16x8xf32> {
  %r = nn.attention %q, %k, %v {scale = 0.5 : f64, heads_inner = array<i1: false, false, false, false>} : (tensor<1x2x16x8xf32>, tensor<1x2x16x8xf32>, tensor<1x2x16x8xf32>) -> tensor<1x2x16x8xf32>
  return %r : tensor<1x2x16x8xf32>
}

// -----

// A vector of channels for one pixel at a time.
// CHECK-LABEL: by "window"
// CHECK: arith.divf {{.*}} : vector<8xf32>
func.func @main(%x: tensor<1x6x6x8xf32>) -> tensor<1x6x2x8xf32> {
  %r = nn.average_pool %x {channels_last, strides = array<i64: 1, 3>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, window_shape = array<i64: 3, 3>} : (tensor<1x6x6x8xf32>) -> tensor<1x6x2x8xf32>
  return %r : tensor<1x6x2x8xf32>
}

// -----

// Each tap has a row of channels.
// CHECK-LABEL: by "separable" {{.*}}#exec.panels<taps = 9, columns = 8, width = 8, filter = true>
// CHECK: vector.fma
func.func @main(%x: tensor<1x6x6x8xf32>) -> tensor<1x6x6x8xf32> {
  %w = nn.constant dense<1.0> : tensor<8x1x3x3xf32>
  %r = nn.conv %x, %w {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, groups = 8} : (tensor<1x6x6x8xf32>, tensor<8x1x3x3xf32>) -> tensor<1x6x6x8xf32>
  return %r : tensor<1x6x6x8xf32>
}

// -----

// The filter is there transformed, plain for the guard's fallback, and as its profile.
// CHECK-LABEL: by "winograd" {{.*}} #exec.winograd<side = 4, depth = 16, columns = 16, {{.*}} #exec.panels<taps = 9, {{.*}} #exec.profile<depth = 16
func.func @main(%x: tensor<1x8x8x16xf32>) -> tensor<1x8x8x16xf32> {
  %w = nn.constant dense<1.0> : tensor<16x16x3x3xf32>
  %r = nn.conv %x, %w {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, plan.winograd = 4} : (tensor<1x8x8x16xf32>, tensor<16x16x3x3xf32>) -> tensor<1x8x8x16xf32>
  return %r : tensor<1x8x8x16xf32>
}

// -----

// Bytes are compared as they are.
// CHECK-LABEL: by "integer-window"
// CHECK: arith.maxui
func.func @main(%x: tensor<1x6x6x32xui8>) -> tensor<1x6x6x32xui8> {
  %r = nn.max_pool %x {channels_last, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, window_shape = array<i64: 3, 3>} : (tensor<1x6x6x32xui8>) -> tensor<1x6x6x32xui8>
  return %r : tensor<1x6x6x32xui8>
}

// -----

// Two integer maxima of the bits.
// CHECK-LABEL: by "bounds"
// CHECK: vector.reduction <maxui>
// CHECK: vector.reduction <maxsi>
func.func @main(%x: tensor<2x32xf32>) -> tensor<2x2xf32> {
  %r = qnn.bounds %x : (tensor<2x32xf32>) -> tensor<2x2xf32>
  return %r : tensor<2x2xf32>
}
