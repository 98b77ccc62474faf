// RUN: tenon-opt %s --tenon-channels-last | FileCheck %s --implicit-check-not=nn.transpose

!nchw = tensor<2x3x4x5xf32>
!nhwc = tensor<2x4x5x3xf32>
!w = tensor<3x3x1x1xf32>
!c = tensor<3xf32>

// CHECK-LABEL: @residual(
// CHECK: %[[X:.*]] = nn.transpose %arg0 {permutation = array<i64: 0, 2, 3, 1>}
// CHECK-NEXT: nn.conv %[[X]], %arg1 {channels_last
// CHECK-NEXT: nn.batch_norm {{.*}}axis = 3
// CHECK-NEXT: nn.add %{{.*}}, %[[X]]
// CHECK-NEXT: nn.relu
// CHECK-NEXT: nn.max_pool {{.*}}channels_last
// CHECK-NEXT: nn.average_pool {{.*}}channels_last
// CHECK-NEXT: nn.reduce {{.*}}axes = array<i64: 1, 2>
// CHECK-NEXT: nn.reshape {{.*}} -> tensor<2x3x1x1xf32>
// CHECK-NEXT: return
func.func @residual(%x: !nchw, %w: !w, %p: !c) -> tensor<2x3x1x1xf32> {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 1, epsilon = 0.5} : (!nchw, !c, !c, !c, !c) -> !nchw
  %2 = nn.add %1, %x : (!nchw, !nchw) -> !nchw
  %3 = nn.relu %2 : (!nchw) -> !nchw
  %4 = nn.max_pool %3 {window_shape = array<i64: 1, 1>, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw) -> !nchw
  %5 = nn.average_pool %4 {window_shape = array<i64: 1, 1>, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw) -> !nchw
  %6 = nn.reduce %5 {kind = "mean", axes = array<i64: 2, 3>, keep_dims} : (!nchw) -> tensor<2x3x1x1xf32>
  return %6 : tensor<2x3x1x1xf32>
}

// CHECK-LABEL: @wrapped(
// CHECK-NEXT: nn.relu %arg0
// CHECK-NEXT: nn.conv
// CHECK-NEXT: nn.tanh
// CHECK-NEXT: nn.conv
// CHECK-NEXT: return
func.func @wrapped(%x: !nhwc, %w: !w) -> !nhwc {
  %0 = nn.transpose %x {permutation = array<i64: 0, 3, 1, 2>} : (!nhwc) -> !nchw
  %1 = nn.relu %0 : (!nchw) -> !nchw
  %2 = nn.conv %1, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %3 = nn.transpose %2 {permutation = array<i64: 0, 2, 3, 1>} : (!nchw) -> !nhwc
  %4 = nn.tanh %3 : (!nhwc) -> !nhwc
  %5 = nn.transpose %4 {permutation = array<i64: 0, 3, 1, 2>} : (!nhwc) -> !nchw
  %6 = nn.conv %5, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %7 = nn.transpose %6 {permutation = array<i64: 0, 2, 3, 1>} : (!nchw) -> !nhwc
  return %7 : !nhwc
}

// CHECK-LABEL: @back_once(
// CHECK: nn.transpose %arg0
// CHECK: %[[BACK:.*]] = nn.transpose %{{.*}} {permutation = array<i64: 0, 3, 1, 2>}
// CHECK-NEXT: nn.softmax %[[BACK]]
// CHECK-NEXT: return %[[BACK]]
func.func @back_once(%x: !nchw, %w: !w) -> (!nchw, !nchw) {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.softmax %0 {axis = 3} : (!nchw) -> !nchw
  return %0, %1 : !nchw, !nchw
}

// CHECK-LABEL: @movement(
// CHECK: nn.transpose %arg0
// CHECK: nn.concat {{.*}}axis = 3
// CHECK-NEXT: nn.pad {{.*}}pads = #nn.extents<0, 2, 3, 1, 0, 5, 6, 4>
// CHECK-NEXT: nn.slice {{.*}}sizes = #nn.extents<2, 4, 5, 3>, starts = #nn.extents<0, 2, 9, 1>, steps = array<i64: 1, 2, -1, 3>
// CHECK-NEXT: %[[R:.*]] = nn.reduce {{.*}}axes = array<i64: 1, 2>
// CHECK-NEXT: return %[[R]]
func.func @movement(%x: !nchw, %w: !w, %fill: tensor<f32>) -> tensor<2x3xf32> {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.concat %x, %0 {axis = 1} : (!nchw, !nchw) -> tensor<2x6x4x5xf32>
  %2 = nn.pad %1, %fill {pads = #nn.extents<0, 1, 2, 3, 0, 4, 5, 6>} : (tensor<2x6x4x5xf32>, tensor<f32>) -> tensor<2x11x11x14xf32>
  %3 = nn.slice %2 {starts = #nn.extents<0, 1, 2, 9>, sizes = #nn.extents<2, 3, 4, 5>, steps = array<i64: 1, 3, 2, -1>} : (tensor<2x11x11x14xf32>) -> !nchw
  %4 = nn.reduce %3 {kind = "max", axes = array<i64: 2, 3>} : (!nchw) -> tensor<2x3xf32>
  return %4 : tensor<2x3xf32>
}

// A gather by a list along a spatial axis is how an image is resized.
// CHECK-LABEL: @resize(
// CHECK: nn.transpose %arg0
// CHECK: nn.conv
// CHECK-NEXT: nn.gather {{.*}}axis = 2 {{.*}} -> tensor<2x4x9x3xf32>
// CHECK-NEXT: nn.transpose
func.func @resize(%x: !nchw, %w: !w, %columns: tensor<9xi64>) -> tensor<2x3x4x9xf32> {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.gather %0, %columns {axis = 3} : (!nchw, tensor<9xi64>) -> tensor<2x3x4x9xf32>
  return %1 : tensor<2x3x4x9xf32>
}

// The width and the channels are left, in the wrong order.
// CHECK-LABEL: @reduce_height(
// CHECK: nn.transpose %arg0
// CHECK: nn.reduce {{.*}}axes = array<i64: 1>
// CHECK-NEXT: nn.transpose {{.*}}array<i64: 0, 2, 1>
func.func @reduce_height(%x: !nchw, %w: !w) -> tensor<2x3x5xf32> {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.reduce %0 {kind = "sum", axes = array<i64: 2>} : (!nchw) -> tensor<2x3x5xf32>
  return %1 : tensor<2x3x5xf32>
}

// A constant is reordered now, and a list only reshaped.
// CHECK-LABEL: @other_operands(
// CHECK: nn.transpose %arg0
// CHECK: nn.constant dense<{{.*}}1.000000e+00, 5.000000e+00, 9.000000e+00]], {{.*}}2.000000e+00, 6.000000e+00, 1.000000e+01]], {{.*}} : tensor<1x4x1x3xf32>
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.reshape %arg2 {shape = #nn.extents<1, 1, 5, 1>}
// CHECK-NEXT: nn.mul
// CHECK-NEXT: nn.reshape %arg3
// CHECK-NEXT: nn.transpose {{.*}} -> tensor<1x4x5x3xf32>
// CHECK-NEXT: nn.less
// CHECK-NEXT: nn.transpose {{.*}} -> tensor<2x3x4x5xi1>
func.func @other_operands(%x: !nchw, %w: !w, %row: tensor<5xf32>, %image: tensor<3x4x5xf32>) -> tensor<2x3x4x5xi1> {
  %c = nn.constant dense<[[[1.0], [2.0], [3.0], [4.0]], [[5.0], [6.0], [7.0], [8.0]], [[9.0], [10.0], [11.0], [12.0]]]> : tensor<3x4x1xf32>
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.add %0, %c : (!nchw, tensor<3x4x1xf32>) -> !nchw
  %2 = nn.mul %1, %row : (!nchw, tensor<5xf32>) -> !nchw
  %3 = nn.less %2, %image : (!nchw, tensor<3x4x5xf32>) -> tensor<2x3x4x5xi1>
  return %3 : tensor<2x3x4x5xi1>
}

// CHECK-LABEL: @gains_an_axis(
// CHECK: nn.transpose %arg0
// CHECK: nn.transpose %{{.*}} {permutation = array<i64: 0, 3, 1, 2>}
// CHECK-NEXT: nn.add
func.func @gains_an_axis(%x: !nchw, %w: !w, %y: tensor<7x1x1x1x1xf32>) -> tensor<7x2x3x4x5xf32> {
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!nchw, !w) -> !nchw
  %1 = nn.add %0, %y : (!nchw, tensor<7x1x1x1x1xf32>) -> tensor<7x2x3x4x5xf32>
  return %1 : tensor<7x2x3x4x5xf32>
}

// CHECK-LABEL: @keeps_order(
// CHECK-NEXT: plan.check
// CHECK-NEXT: nn.transpose %arg0
// CHECK-NEXT: nn.conv
// CHECK-NEXT: nn.bind
// CHECK-NEXT: nn.relu
// CHECK-NEXT: nn.transpose
!batch = tensor<?x3x4x5xf32, #nn.extents<n>>
func.func @keeps_order(%x: !batch, %w: !w, %size: tensor<1xi64>) -> !batch {
  plan.check "at_most" #nn.extents<n, 8> else "too many"
  %0 = nn.conv %x, %w {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!batch, !w) -> !batch
  nn.bind %size as ["m"] : tensor<1xi64>
  %1 = nn.relu %0 : (!batch) -> !batch
  return %1 : !batch
}

// CHECK-LABEL: @no_image(
// CHECK-NEXT: nn.transpose %arg0
// CHECK-NEXT: nn.add
// CHECK-NEXT: return
func.func @no_image(%x: !nhwc, %y: !nchw) -> !nchw {
  %0 = nn.transpose %x {permutation = array<i64: 0, 3, 1, 2>} : (!nhwc) -> !nchw
  %1 = nn.add %0, %y : (!nchw, !nchw) -> !nchw
  return %1 : !nchw
}

// CHECK-LABEL: @float64(
// CHECK-NOT: channels_last
!double = tensor<2x3x4x5xf64>
func.func @float64(%x: !double) -> !double {
  %0 = nn.max_pool %x {window_shape = array<i64: 1, 1>, strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (!double) -> !double
  return %0 : !double
}
