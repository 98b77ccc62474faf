// RUN: tenon-opt %s --tenon-fuse=skip=BatchNormToScaleFusion --tenon-fold-constants | FileCheck %s
// RUN: tenon-opt %s --tenon-fuse=skip=BatchNormToScaleFusion,ConvBatchNormFusion,MatMulBatchNormFusion,ConvScaleFusion,MatMulMulFusion,ScaleScaleFusion \
// RUN:   | FileCheck %s --check-prefix=SKIP --implicit-check-not=tenon.fusions

// CHECK: tenon.fusions = {ConvBatchNormFusion = 2 : i64, ConvScaleFusion = 2 : i64, MatMulBatchNormFusion = 1 : i64, MatMulMulFusion = 1 : i64}

// Every axis has the same extent, so only the axis tells a match from a miss.
// An added 2^-10 makes weights look learned.
!t = tensor<2x2x2xf32>
!w = tensor<2x2x1xf32>
!c = tensor<2xf32>
!column = tensor<2x1xf32>
!m = tensor<2x2xf32>

// The factors are 6 / sqrt(3 + 1) = 3 and 8 / sqrt(15 + 1) = 2. The second user
// of the weights keeps the old ones.
// CHECK-LABEL: @shared_weights(
// CHECK-DAG: %[[OLD:.*]] = nn.constant dense<{{.*}}1.00097656], [2.000000e+00]], {{.*}}3.000000e+00], [4.00097656]]]>
// CHECK-DAG: %[[W:.*]] = nn.constant dense<{{.*}}3.00292969], [6.000000e+00]], {{.*}}6.000000e+00], [8.0019531{{.}}]]]>
// CHECK-DAG: %[[B:.*]] = nn.constant dense<[7.000000e+00, 1.600000e+01]>
// CHECK: %[[R:.*]] = nn.conv %arg0, %[[W]], %[[B]]
// CHECK-NEXT: %[[S:.*]] = nn.conv %arg0, %[[OLD]] {
// CHECK-NEXT: return %[[R]], %[[S]]
// SKIP-LABEL: @shared_weights(
// SKIP: nn.batch_norm
func.func @shared_weights(%x: !t) -> (!t, !t) {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %scale = nn.constant dense<[6.0, 8.0]> : !c
  %shift = nn.constant dense<[10.0, 20.0]> : !c
  %mean = nn.constant dense<[1.0, 2.0]> : !c
  %variance = nn.constant dense<[3.0, 15.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.batch_norm %0, %scale, %shift, %mean, %variance {axis = 1, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  %2 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  return %1, %2 : !t, !t
}

// ((5 - 1) * 3 + 10) * 2 = 44 and ((7 - 2) * 2 + 20) * 2 = 60.
// CHECK-LABEL: @bias_norm_scale(
// CHECK-DAG: %[[W:.*]] = nn.constant dense<{{.*}}6.0058593{{.}}], [1.200000e+01]], {{.*}}1.200000e+01], [16.003906{{.}}]]]>
// CHECK-DAG: %[[B:.*]] = nn.constant dense<[4.400000e+01, 6.000000e+01]>
// CHECK: %[[R:.*]] = nn.conv %arg0, %[[W]], %[[B]]
// CHECK-NEXT: return %[[R]]
func.func @bias_norm_scale(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %b = nn.constant dense<[5.0, 7.0]> : !c
  %scale = nn.constant dense<[6.0, 8.0]> : !c
  %shift = nn.constant dense<[10.0, 20.0]> : !c
  %mean = nn.constant dense<[1.0, 2.0]> : !c
  %variance = nn.constant dense<[3.0, 15.0]> : !c
  %two = nn.constant dense<2.0> : tensor<f32>
  %0 = nn.conv %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w, !c) -> !t
  %1 = nn.batch_norm %0, %scale, %shift, %mean, %variance {axis = 1, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  %2 = nn.mul %two, %1 : (tensor<f32>, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @scale(
// CHECK-NEXT: %[[W:.*]] = nn.constant dense<{{.*}}2.0019531{{.}}], [4.000000e+00]], {{.*}}9.000000e+00], [12.0029297]]]>
// CHECK-NEXT: %[[R:.*]] = nn.conv %arg0, %[[W]] {
// CHECK-NEXT: return %[[R]]
// SKIP-LABEL: @scale(
// SKIP: nn.conv
// SKIP-NEXT: nn.mul
func.func @scale(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %s = nn.constant dense<[[2.0], [3.0]]> : !column
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.mul %0, %s : (!t, !column) -> !t
  return %1 : !t
}

// CHECK-LABEL: @matmul(
// CHECK-DAG: %[[W:.*]] = nn.constant dense<{{.*}}3.00292969, 4.000000e+00], [9.000000e+00, 8.0019531{{.}}]]>
// CHECK-DAG: %[[B:.*]] = nn.constant dense<[7.000000e+00, 1.600000e+01]>
// CHECK: %[[R:.*]] = nn.matmul %arg0, %[[W]], %[[B]]
// CHECK-NEXT: return %[[R]]
// SKIP-LABEL: @matmul(
// SKIP: nn.batch_norm
func.func @matmul(%x: !m) -> !m {
  %w = nn.constant dense<[[1.0009765625, 2.0], [3.0, 4.0009765625]]> : !m
  %scale = nn.constant dense<[6.0, 8.0]> : !c
  %shift = nn.constant dense<[10.0, 20.0]> : !c
  %mean = nn.constant dense<[1.0, 2.0]> : !c
  %variance = nn.constant dense<[3.0, 15.0]> : !c
  %0 = nn.matmul %x, %w : (!m, !m) -> !m
  %1 = nn.batch_norm %0, %scale, %shift, %mean, %variance {axis = 1, epsilon = 1.0} : (!m, !c, !c, !c, !c) -> !m
  return %1 : !m
}

// Axis 1 of a batch of matrices runs along the rows.
// CHECK-LABEL: @matmul_rows(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.batch_norm
func.func @matmul_rows(%x: !t) -> !t {
  %w = nn.constant dense<[[1.0009765625, 2.0], [3.0, 4.0009765625]]> : !m
  %p = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.matmul %x, %w : (!t, !m) -> !t
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 1, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  return %1 : !t
}

// The axis is not that of the channels.
// CHECK-LABEL: @norm_along_width(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.batch_norm
func.func @norm_along_width(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %p = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 2, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  return %1 : !t
}

// The result is needed as it is.
// CHECK-LABEL: @norm_other_user(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.batch_norm
func.func @norm_other_user(%x: !t) -> (!t, !t) {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %p = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 1, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  return %0, %1 : !t, !t
}

// The statistics are known only at run time.
// CHECK-LABEL: @norm_of_inputs(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.batch_norm
func.func @norm_of_inputs(%x: !t, %p: !c) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 1, epsilon = 1.0} : (!t, !c, !c, !c, !c) -> !t
  return %1 : !t
}

// Infinite weights would give NaN where the model gives infinity.
// CHECK-LABEL: @zero_variance(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.batch_norm
func.func @zero_variance(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %p = nn.constant dense<[1.0, 2.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.batch_norm %0, %p, %p, %p, %p {axis = 1, epsilon = -1.0} : (!t, !c, !c, !c, !c) -> !t
  return %1 : !t
}

// A list broadcasts along the last axis.
// CHECK-LABEL: @scale_along_width(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.mul
func.func @scale_along_width(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %s = nn.constant dense<[2.0, 3.0]> : !c
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.mul %0, %s : (!t, !c) -> !t
  return %1 : !t
}

// 4 * 1e38 is not a float32, though 4 * x * 1e38 may be.
// CHECK-LABEL: @scale_overflows(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.mul
func.func @scale_overflows(%x: !t) -> !t {
  %w = nn.constant dense<[[[1.0009765625], [2.0]], [[3.0], [4.0009765625]]]> : !w
  %s = nn.constant dense<[[1.0], [1.0e38]]> : !column
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.mul %0, %s : (!t, !column) -> !t
  return %1 : !t
}

// A difference of two inputs may be exact, so only a power of two joins it.
// CHECK-LABEL: @designed_weights(
// CHECK: nn.constant dense<{{.*}}4.000000e+00, -4.000000e+00]
// CHECK: nn.matmul
// CHECK-NEXT: nn.mul
// CHECK-NEXT: return
func.func @designed_weights(%x: !m) -> !m {
  %w = nn.constant dense<[[1.0, -1.0], [-1.0, 1.0]]> : !m
  %four = nn.constant dense<4.0> : tensor<f32>
  %third = nn.constant dense<0.33> : tensor<f32>
  %0 = nn.matmul %x, %w : (!m, !m) -> !m
  %1 = nn.mul %0, %four : (!m, tensor<f32>) -> !m
  %2 = nn.mul %1, %third : (!m, tensor<f32>) -> !m
  return %2 : !m
}

// Nothing is known of these weights.
// CHECK-LABEL: @weights_are_inputs(
// CHECK: nn.{{conv|matmul}}
// CHECK-NEXT: nn.mul
func.func @weights_are_inputs(%x: !t, %w: !w) -> !t {
  %s = nn.constant dense<[[2.0], [3.0]]> : !column
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>} : (!t, !w) -> !t
  %1 = nn.mul %0, %s : (!t, !column) -> !t
  return %1 : !t
}
