// Which ops share a kernel. Every kernel and every op in one is listed.
// RUN: tenon-opt %s --tenon-form-kernels | FileCheck %s --implicit-check-not='= nn.' --implicit-check-not=plan.kernel

!t = tensor<4x4xf32>
!b = tensor<4x4xi1>
!i = tensor<4xi32>
!s = tensor<f32>

// CHECK-LABEL: @swish(
// CHECK: plan.kernel "nn.matmul" {{.*}} ins(%arg0 : tensor<4x4xf32>)
// CHECK:   = nn.matmul
// CHECK:   = nn.sigmoid
// CHECK:   = nn.mul
func.func @swish(%x: !t) -> !t {
  %0 = nn.matmul %x, %x : (!t, !t) -> !t
  %1 = nn.sigmoid %0 : (!t) -> !t
  %2 = nn.mul %0, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @leaky(
// CHECK: plan.kernel "nn.matmul" {{.*}} ins(%arg0 : tensor<4x4xf32>)
// CHECK-COUNT-2: = nn.constant
// CHECK:   = nn.matmul
// CHECK:   = nn.less_equal
// CHECK-COUNT-2: = nn.mul
// CHECK:   = nn.select
func.func @leaky(%x: !t) -> !t {
  %zero = nn.constant dense<0.0> : !s
  %slope = nn.constant dense<0.1> : !s
  %0 = nn.matmul %x, %x : (!t, !t) -> !t
  %1 = nn.less_equal %zero, %0 : (!s, !t) -> !b
  %2 = nn.mul %0, %0 : (!t, !t) -> !t
  %3 = nn.mul %0, %slope : (!t, !s) -> !t
  %4 = nn.select %1, %2, %3 : (!b, !t, !t) -> !t
  return %4 : !t
}

// One product takes the sum, and moves after the other.
// CHECK-LABEL: @late_residual(
// CHECK: %[[R:.*]] = plan.kernel "second"
// CHECK:   = nn.matmul
// CHECK: plan.kernel "first" {{.*}} ins(%arg0, %[[R]] :
// CHECK:   = nn.matmul
// CHECK:   = nn.add
// CHECK:   = nn.relu
func.func @late_residual(%x: !t, %y: !t) -> !t {
  %0 = nn.matmul %x, %x : (!t, !t) -> !t loc(fused<["MatMul", "a"]>["first"])
  %1 = nn.matmul %y, %y : (!t, !t) -> !t loc(fused<["MatMul", "b"]>["second"])
  %2 = nn.add %0, %1 : (!t, !t) -> !t
  %3 = nn.relu %2 : (!t) -> !t
  return %3 : !t
}

// The sum also needs the relu by way of a softmax, so it cannot join the relu.
// CHECK-LABEL: @escapes(
// CHECK: plan.kernel
// CHECK:   = nn.matmul
// CHECK:   = nn.relu
// CHECK: plan.kernel
// CHECK:   = nn.softmax
// CHECK: plan.kernel
// CHECK:   = nn.exp
// CHECK:   = nn.add
func.func @escapes(%x: !t) -> !t {
  %0 = nn.matmul %x, %x : (!t, !t) -> !t
  %1 = nn.relu %0 : (!t) -> !t
  %2 = nn.exp %1 : (!t) -> !t
  %3 = nn.softmax %1 {axis = 1} : (!t) -> !t
  %4 = nn.add %2, %3 : (!t, !t) -> !t
  return %4 : !t
}

// CHECK-LABEL: @also_an_output(
// CHECK: plan.kernel
// CHECK:   = nn.matmul
// CHECK: plan.kernel
// CHECK:   = nn.relu
// CHECK: plan.kernel
// CHECK:   = nn.exp
func.func @also_an_output(%x: !t) -> (!t, !t, !t) {
  %0 = nn.matmul %x, %x : (!t, !t) -> !t
  %1 = nn.relu %0 : (!t) -> !t
  %2 = nn.exp %1 : (!t) -> !t
  return %0, %1, %2 : !t, !t, !t
}

// An operand from outside may broadcast, but a result inside may not.
// CHECK-LABEL: @shapes(
// CHECK: plan.kernel
// CHECK:   = nn.matmul
// CHECK:   = nn.mul
// CHECK: plan.kernel
// CHECK:   = nn.add
func.func @shapes(%x: !t, %row: tensor<4xf32>, %stack: tensor<2x4x4xf32>) -> tensor<2x4x4xf32> {
  %0 = nn.matmul %x, %x : (!t, !t) -> !t
  %1 = nn.mul %0, %row : (!t, tensor<4xf32>) -> !t
  %2 = nn.add %1, %stack : (!t, tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
  return %2 : tensor<2x4x4xf32>
}

// The product takes the sum, though an elementwise op comes first.
// CHECK-LABEL: @prefers_product(
// CHECK: plan.kernel
// CHECK:   = nn.exp
// CHECK: plan.kernel
// CHECK:   = nn.matmul
// CHECK:   = nn.add
func.func @prefers_product(%x: !t) -> !t {
  %0 = nn.exp %x : (!t) -> !t
  %1 = nn.matmul %x, %x : (!t, !t) -> !t
  %2 = nn.add %0, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @branches(
// CHECK: plan.kernel "nn.exp" {{.*}} ins(%arg0, %arg1 :
// CHECK:   = nn.exp
// CHECK:   = nn.neg
// CHECK:   = nn.div
func.func @branches(%x: !t, %y: !t) -> !t {
  %0 = nn.exp %x : (!t) -> !t
  %1 = nn.neg %y : (!t) -> !t
  %2 = nn.div %0, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @integer_division(
// CHECK: plan.kernel "nn.neg"
// CHECK:   = nn.neg
// CHECK: plan.kernel "nn.div"
// CHECK:   = nn.div
// CHECK:   = nn.abs
func.func @integer_division(%x: !i, %y: !i) -> !i {
  %0 = nn.neg %x : (!i) -> !i
  %1 = nn.div %0, %y : (!i, !i) -> !i
  %2 = nn.abs %1 : (!i) -> !i
  return %2 : !i
}

// The anchor reads the constant as an input, and the epilogue from a copy.
// CHECK-LABEL: @shared_constant(
// CHECK: %[[C:.*]] = nn.constant
// CHECK: plan.kernel {{.*}} ins(%arg0, %[[C]] :
// CHECK: ^bb0(%[[X:.*]]: tensor<4x1xf32>, %[[W:.*]]: tensor<1x1xf32>):
// CHECK:   %[[COPY:.*]] = nn.constant
// CHECK:   %[[P:.*]] = nn.matmul %[[X]], %[[W]]
// CHECK:   = nn.add %[[P]], %[[COPY]]
func.func @shared_constant(%x: tensor<4x1xf32>) -> tensor<4x1xf32> {
  %c = nn.constant dense<2.0> : tensor<1x1xf32>
  %0 = nn.matmul %x, %c : (tensor<4x1xf32>, tensor<1x1xf32>) -> tensor<4x1xf32>
  %1 = nn.add %0, %c : (tensor<4x1xf32>, tensor<1x1xf32>) -> tensor<4x1xf32>
  return %1 : tensor<4x1xf32>
}
