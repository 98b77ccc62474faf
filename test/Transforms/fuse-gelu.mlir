// RUN: tenon-opt %s --tenon-fuse | FileCheck %s
// RUN: tenon-opt %s --tenon-fuse=skip=OnnxGeLUFusion | FileCheck %s --check-prefix=NO-ERF --implicit-check-not='nn.gelu %'
// RUN: tenon-opt %s --tenon-fuse=skip=TfGeLUFusion | FileCheck %s --check-prefix=NO-TANH --implicit-check-not=nn.gelu_tanh

// CHECK: tenon.fusions = {OnnxGeLUFusion = 4 : i64, TfGeLUFusion = 2 : i64}
// NO-ERF: tenon.fusions = {TfGeLUFusion = 2 : i64}
// NO-TANH: tenon.fusions = {OnnxGeLUFusion = 4 : i64}

!t = tensor<4xf32>
!double = tensor<4xf64>
!s = tensor<f32>

// CHECK-LABEL: @half_last(
// CHECK-NEXT: %[[R:.*]] = nn.gelu %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @half_last(%x: !t) -> !t {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %x, %2 : (!t, !t) -> !t
  %4 = nn.mul %3, %half : (!t, !s) -> !t
  return %4 : !t
}

// CHECK-LABEL: @half_of_x(
// CHECK-NEXT: %[[R:.*]] = nn.gelu %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @half_of_x(%x: !t) -> !t {
  %inverse = nn.constant dense<0.707106769> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.mul %inverse, %x : (!s, !t) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %one, %1 : (!s, !t) -> !t
  %3 = nn.mul %half, %x : (!s, !t) -> !t
  %4 = nn.mul %2, %3 : (!t, !t) -> !t
  return %4 : !t
}

// CHECK-LABEL: @half_of_gate(
// CHECK-NEXT: %[[R:.*]] = nn.gelu %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @half_of_gate(%x: !t) -> !t {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %2, %half : (!t, !s) -> !t
  %4 = nn.mul %x, %3 : (!t, !t) -> !t
  return %4 : !t
}

// CHECK-LABEL: @divided_by_two(
// CHECK-NEXT: %[[R:.*]] = nn.gelu %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @divided_by_two(%x: !t) -> !t {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %two = nn.constant dense<2.0> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %2, %x : (!t, !t) -> !t
  %4 = nn.div %3, %two : (!t, !s) -> !t
  return %4 : !t
}

// CHECK-LABEL: @tanh_with_pow(
// CHECK-NEXT: %[[R:.*]] = nn.gelu_tanh %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @tanh_with_pow(%x: !t) -> !t {
  %k = nn.constant dense<0.797884583> : !s
  %a = nn.constant dense<0.044715> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %three = nn.constant dense<3.0> : !s
  %0 = nn.pow %x, %three : (!t, !s) -> !t
  %1 = nn.mul %a, %0 : (!s, !t) -> !t
  %2 = nn.add %x, %1 : (!t, !t) -> !t
  %3 = nn.mul %2, %k : (!t, !s) -> !t
  %4 = nn.tanh %3 : (!t) -> !t
  %5 = nn.add %4, %one : (!t, !s) -> !t
  %6 = nn.mul %x, %half : (!t, !s) -> !t
  %7 = nn.mul %6, %5 : (!t, !t) -> !t
  return %7 : !t
}

// CHECK-LABEL: @tanh_factored(
// CHECK-NEXT: %[[R:.*]] = nn.gelu_tanh %arg0 :
// CHECK-NEXT: return %[[R]]
func.func @tanh_factored(%x: !t) -> !t {
  %k = nn.constant dense<0.797884583> : !s
  %a = nn.constant dense<0.044715> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.mul %x, %a : (!t, !s) -> !t
  %1 = nn.mul %0, %x : (!t, !t) -> !t
  %2 = nn.add %one, %1 : (!s, !t) -> !t
  %3 = nn.mul %x, %k : (!t, !s) -> !t
  %4 = nn.mul %3, %2 : (!t, !t) -> !t
  %5 = nn.tanh %4 : (!t) -> !t
  %6 = nn.add %one, %5 : (!s, !t) -> !t
  %7 = nn.mul %6, %half : (!t, !s) -> !t
  %8 = nn.mul %x, %7 : (!t, !t) -> !t
  return %8 : !t
}

// CHECK-LABEL: @rough_root(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @rough_root(%x: !t) -> !t {
  %root = nn.constant dense<1.41421> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %x, %2 : (!t, !t) -> !t
  %4 = nn.mul %3, %half : (!t, !s) -> !t
  return %4 : !t
}

// CHECK-LABEL: @float_root_in_double(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @float_root_in_double(%x: !double) -> !double {
  %root = nn.constant dense<1.41421354> : tensor<f64>
  %one = nn.constant dense<1.0> : tensor<f64>
  %half = nn.constant dense<0.5> : tensor<f64>
  %0 = nn.div %x, %root : (!double, tensor<f64>) -> !double
  %1 = nn.erf %0 : (!double) -> !double
  %2 = nn.add %1, %one : (!double, tensor<f64>) -> !double
  %3 = nn.mul %x, %2 : (!double, !double) -> !double
  %4 = nn.mul %3, %half : (!double, tensor<f64>) -> !double
  return %4 : !double
}

// CHECK-LABEL: @inverted_quotient(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @inverted_quotient(%x: !t) -> !t {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %root, %x : (!s, !t) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %x, %2 : (!t, !t) -> !t
  %4 = nn.mul %3, %half : (!t, !s) -> !t
  return %4 : !t
}

// CHECK-LABEL: @other_tensor(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @other_tensor(%x: !t, %y: !t) -> !t {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %y, %2 : (!t, !t) -> !t
  %4 = nn.mul %3, %half : (!t, !s) -> !t
  return %4 : !t
}

// CHECK-LABEL: @constant_adds_an_axis(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @constant_adds_an_axis(%x: !t) -> tensor<1x4xf32> {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : tensor<1x4xf32>
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, tensor<1x4xf32>) -> tensor<1x4xf32>
  %3 = nn.mul %x, %2 : (!t, tensor<1x4xf32>) -> tensor<1x4xf32>
  %4 = nn.mul %3, %half : (tensor<1x4xf32>, !s) -> tensor<1x4xf32>
  return %4 : tensor<1x4xf32>
}

// CHECK-LABEL: @erf_is_an_output(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @erf_is_an_output(%x: !t) -> (!t, !t) {
  %root = nn.constant dense<1.41421354> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.div %x, %root : (!t, !s) -> !t
  %1 = nn.erf %0 : (!t) -> !t
  %2 = nn.add %1, %one : (!t, !s) -> !t
  %3 = nn.mul %x, %2 : (!t, !t) -> !t
  %4 = nn.mul %3, %half : (!t, !s) -> !t
  return %4, %1 : !t, !t
}

// CHECK-LABEL: @tanh_of_a_square(
// CHECK-NOT: nn.gelu
// CHECK: return
func.func @tanh_of_a_square(%x: !t) -> !t {
  %k = nn.constant dense<0.797884583> : !s
  %a = nn.constant dense<0.044715> : !s
  %one = nn.constant dense<1.0> : !s
  %half = nn.constant dense<0.5> : !s
  %two = nn.constant dense<2.0> : !s
  %0 = nn.pow %x, %two : (!t, !s) -> !t
  %1 = nn.mul %a, %0 : (!s, !t) -> !t
  %2 = nn.add %x, %1 : (!t, !t) -> !t
  %3 = nn.mul %2, %k : (!t, !s) -> !t
  %4 = nn.tanh %3 : (!t) -> !t
  %5 = nn.add %4, %one : (!t, !s) -> !t
  %6 = nn.mul %x, %half : (!t, !s) -> !t
  %7 = nn.mul %6, %5 : (!t, !t) -> !t
  return %7 : !t
}
