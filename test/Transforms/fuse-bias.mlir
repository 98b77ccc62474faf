// RUN: tenon-opt %s --tenon-fuse | FileCheck %s
// RUN: tenon-opt %s --tenon-fuse=skip=ConvBiasaddFusion | FileCheck %s --check-prefix=NO-CONV
// RUN: tenon-opt %s --tenon-fuse=skip=MatMulAddFusion | FileCheck %s --check-prefix=NO-MATMUL
// RUN: tenon-opt %s --tenon-fuse --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --check-prefix=LOC

// CHECK: tenon.fusions = {ConvBiasaddFusion = 3 : i64, FullconnectedAddFusion = 1 : i64, MatMulAddFusion = 2 : i64}
// NO-CONV: tenon.fusions = {FullconnectedAddFusion = 1 : i64, MatMulAddFusion = 2 : i64}
// NO-MATMUL: tenon.fusions = {ConvBiasaddFusion = 3 : i64}

// Every axis has the same extent, so only the axis tells a match from a miss.
!t = tensor<2x2x2xf32>
!w = tensor<2x2x1xf32>
!c = tensor<2xf32>
!column = tensor<2x1xf32>
!m = tensor<2x2xf32>

// CHECK-LABEL: @conv(
// CHECK: %[[R:.*]] = nn.conv %arg0, %arg1, %
// CHECK-NEXT: return %[[R]]
// NO-CONV-LABEL: @conv(
// NO-CONV: nn.conv %arg0, %arg1 {
// NO-CONV-NEXT: nn.add
// LOC-LABEL: @conv(
// LOC: nn.conv {{.*}} loc(fused["conv", "add"])
func.func @conv(%x: !t, %w: !w) -> !t {
  %c = nn.constant dense<[[1.0], [2.0]]> : !column
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t loc("conv")
  %1 = nn.add %c, %0 : (!column, !t) -> !t loc("add")
  return %1 : !t
}

// CHECK-LABEL: @conv_with_bias(
// CHECK: %[[B:.*]] = nn.add %arg1, %{{.*}} -> tensor<2xf32>
// CHECK-NEXT: %[[R:.*]] = nn.conv %arg0, %{{.*}}, %[[B]]
// CHECK-NEXT: return %[[R]]
func.func @conv_with_bias(%x: !t, %b: !c) -> !t {
  %w = nn.constant dense<[[[0.1], [0.2]], [[0.3], [0.4]]]> : !w
  %c = nn.constant dense<[[1.0], [2.0]]> : !column
  %0 = nn.conv %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w, !c) -> !t
  %1 = nn.add %0, %c : (!t, !column) -> !t
  return %1 : !t
}

// CHECK-LABEL: @conv_channels_last(
// CHECK: %[[R:.*]] = nn.conv %arg0, %arg1, %{{.*}}channels_last
// CHECK-NEXT: return %[[R]]
func.func @conv_channels_last(%x: !t, %w: !w) -> !t {
  %c = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>, channels_last} : (!t, !w) -> !t
  %1 = nn.add %0, %c : (!t, !c) -> !t
  return %1 : !t
}

// CHECK-LABEL: @conv_along_width(
// CHECK: nn.conv %arg0, %arg1 {
// CHECK-NEXT: nn.add
func.func @conv_along_width(%x: !t, %w: !w) -> !t {
  %c = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.add %0, %c : (!t, !c) -> !t
  return %1 : !t
}

// CHECK-LABEL: @conv_other_user(
// CHECK: nn.conv %arg0, %arg1 {
// CHECK-NEXT: nn.add
func.func @conv_other_user(%x: !t, %w: !w) -> (!t, !t) {
  %c = nn.constant dense<[[1.0], [2.0]]> : !column
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.add %0, %c : (!t, !column) -> !t
  return %0, %1 : !t, !t
}

// CHECK-LABEL: @matmul(
// CHECK-NEXT: %[[R:.*]] = nn.matmul %arg0, %arg1, %arg2
// CHECK-NEXT: return %[[R]]
// NO-MATMUL-LABEL: @matmul(
// NO-MATMUL: nn.matmul %arg0, %arg1 :
// NO-MATMUL-NEXT: nn.add
func.func @matmul(%x: !t, %w: !m, %b: !c) -> !t {
  %0 = nn.matmul %x, %w : (!t, !m) -> !t
  %1 = nn.add %b, %0 : (!c, !t) -> !t
  return %1 : !t
}

// CHECK-LABEL: @matmul_with_bias(
// CHECK: %[[B:.*]] = nn.add %arg1
// CHECK-NEXT: %[[R:.*]] = nn.matmul %arg0, %{{.*}}, %[[B]]
// CHECK-NEXT: return %[[R]]
func.func @matmul_with_bias(%x: !t, %b: !c) -> !t {
  %w = nn.constant dense<[[0.1, 0.2], [0.3, 0.4]]> : !m
  %c = nn.constant dense<[[1.0, 2.0]]> : tensor<1x2xf32>
  %0 = nn.matmul %x, %w, %b : (!t, !m, !c) -> !t
  %1 = nn.add %0, %c : (!t, tensor<1x2xf32>) -> !t
  return %1 : !t
}

// These weights may select, and the first bias may subtract a large mean.
// CHECK-LABEL: @two_biases_apart(
// CHECK: nn.matmul %arg0, %arg1, %arg2
// CHECK-NEXT: nn.add
func.func @two_biases_apart(%x: !t, %w: !m, %b: !c) -> !t {
  %c = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.matmul %x, %w, %b : (!t, !m, !c) -> !t
  %1 = nn.add %0, %c : (!t, !c) -> !t
  return %1 : !t
}

// CHECK-LABEL: @matmul_along_rows(
// CHECK: nn.matmul %arg0, %arg1 :
// CHECK-NEXT: nn.add
func.func @matmul_along_rows(%x: !t, %w: !m) -> !t {
  %c = nn.constant dense<[[1.0], [2.0]]> : !column
  %0 = nn.matmul %x, %w : (!t, !m) -> !t
  %1 = nn.add %0, %c : (!t, !column) -> !t
  return %1 : !t
}

// CHECK-LABEL: @matmul_gains_an_axis(
// CHECK: nn.matmul %arg0, %arg1 :
// CHECK-NEXT: nn.add
func.func @matmul_gains_an_axis(%x: !m, %w: !m) -> tensor<1x2x2xf32> {
  %c = nn.constant dense<[[[1.0, 2.0]]]> : tensor<1x1x2xf32>
  %0 = nn.matmul %x, %w : (!m, !m) -> !m
  %1 = nn.add %0, %c : (!m, tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
  return %1 : tensor<1x2x2xf32>
}
