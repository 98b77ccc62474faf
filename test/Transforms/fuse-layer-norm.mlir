// RUN: tenon-opt %s --tenon-fuse | FileCheck %s
// RUN: tenon-opt %s --tenon-fuse=skip=OnnxLayerNormFusion \
// RUN:   | FileCheck %s --check-prefix=SKIP --implicit-check-not=nn.layer_norm

// CHECK: tenon.fusions = {OnnxLayerNormFusion = 5 : i64, OnnxLayerNormFusion2 = 1 : i64}
// SKIP: nn.div

!t = tensor<4x4xf32>
!column = tensor<4x1xf32>
!row = tensor<1x4xf32>
!list = tensor<4xf32>
!s = tensor<f32>

// CHECK-LABEL: @whole(
// CHECK-NEXT: %[[R:.*]] = nn.layer_norm %arg0, %arg1, %arg2 {axis = 1 : i64, epsilon = 2.500000e-01 : f64}
// CHECK-NEXT: return %[[R]]
func.func @whole(%x: !t, %scale: !list, %bias: !list) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  %7 = nn.mul %scale, %6 : (!list, !t) -> !t
  %8 = nn.add %7, %bias : (!t, !list) -> !t
  return %8 : !t
}

// Two axes, two subtractions, a product for the square, and no parameters.
// CHECK-LABEL: @bare(
// CHECK-NEXT: %[[ONE:.*]] = nn.constant dense<1.0
// CHECK-NEXT: %[[ZERO:.*]] = nn.constant dense<-0.0
// CHECK-NEXT: %[[R:.*]] = nn.layer_norm %arg0, %[[ONE]], %[[ZERO]] {axis = 0
// CHECK-NEXT: return %[[R]]
func.func @bare(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 0, 1>, keep_dims} : (!t) -> tensor<1x1xf32>
  %1 = nn.sub %x, %0 : (!t, tensor<1x1xf32>) -> !t
  %again = nn.sub %x, %0 : (!t, tensor<1x1xf32>) -> !t
  %2 = nn.mul %again, %1 : (!t, !t) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 0, 1>, keep_dims} : (!t) -> tensor<1x1xf32>
  %4 = nn.add %3, %epsilon : (tensor<1x1xf32>, !s) -> tensor<1x1xf32>
  %5 = nn.sqrt %4 : (tensor<1x1xf32>) -> tensor<1x1xf32>
  %6 = nn.div %1, %5 : (!t, tensor<1x1xf32>) -> !t
  return %6 : !t
}

// CHECK-LABEL: @scale_enlarges(
// CHECK: nn.layer_norm
// CHECK-NEXT: nn.mul
func.func @scale_enlarges(%x: !t, %scale: tensor<1x1x4xf32>) -> tensor<1x4x4xf32> {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  %7 = nn.mul %6, %scale : (!t, tensor<1x1x4xf32>) -> tensor<1x4x4xf32>
  return %7 : tensor<1x4x4xf32>
}

// CHECK-LABEL: @residual(
// CHECK: nn.layer_norm
// CHECK-NEXT: nn.add
func.func @residual(%x: !t, %y: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  %7 = nn.add %6, %y : (!t, !t) -> !t
  return %7 : !t
}

// CHECK-LABEL: @mean_is_an_output(
// CHECK: %[[MEAN:.*]] = nn.reduce %arg0
// CHECK: %[[R:.*]] = nn.layer_norm %arg0
// CHECK-NEXT: return %[[R]], %[[MEAN]]
func.func @mean_is_an_output(%x: !t) -> (!t, !column) {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  return %6, %0 : !t, !column
}

// The means of the rows are subtracted from the columns.
// CHECK-LABEL: @no_keep_dims(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @no_keep_dims(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>} : (!t) -> !list
  %1 = nn.sub %x, %0 : (!t, !list) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>} : (!t) -> !list
  %4 = nn.add %3, %epsilon : (!list, !s) -> !list
  %5 = nn.sqrt %4 : (!list) -> !list
  %6 = nn.div %1, %5 : (!t, !list) -> !t
  return %6 : !t
}

// CHECK-LABEL: @leading_axis(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @leading_axis(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 0>, keep_dims} : (!t) -> !row
  %1 = nn.sub %x, %0 : (!t, !row) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 0>, keep_dims} : (!t) -> !row
  %4 = nn.add %3, %epsilon : (!row, !s) -> !row
  %5 = nn.sqrt %4 : (!row) -> !row
  %6 = nn.div %1, %5 : (!t, !row) -> !t
  return %6 : !t
}

// CHECK-LABEL: @axes_differ(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @axes_differ(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 0, 1>, keep_dims} : (!t) -> tensor<1x1xf32>
  %4 = nn.add %3, %epsilon : (tensor<1x1xf32>, !s) -> tensor<1x1xf32>
  %5 = nn.sqrt %4 : (tensor<1x1xf32>) -> tensor<1x1xf32>
  %6 = nn.div %1, %5 : (!t, tensor<1x1xf32>) -> !t
  return %6 : !t
}

// CHECK-LABEL: @fourth_power(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @fourth_power(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<4.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  return %6 : !t
}

// CHECK-LABEL: @sum(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @sum(%x: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %2 = nn.pow %1, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "sum", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  return %6 : !t
}

// CHECK-LABEL: @other_tensor(
// CHECK-NOT: nn.layer_norm
// CHECK: nn.div
func.func @other_tensor(%x: !t, %y: !t) -> !t {
  %epsilon = nn.constant dense<0.25> : !s
  %power = nn.constant dense<2.0> : !s
  %0 = nn.reduce %x {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %1 = nn.sub %x, %0 : (!t, !column) -> !t
  %again = nn.sub %y, %0 : (!t, !column) -> !t
  %2 = nn.pow %again, %power : (!t, !s) -> !t
  %3 = nn.reduce %2 {kind = "mean", axes = array<i64: 1>, keep_dims} : (!t) -> !column
  %4 = nn.add %3, %epsilon : (!column, !s) -> !column
  %5 = nn.sqrt %4 : (!column) -> !column
  %6 = nn.div %1, %5 : (!t, !column) -> !t
  return %6 : !t
}
