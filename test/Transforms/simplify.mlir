// RUN: tenon-opt %s --tenon-simplify | FileCheck %s

!t = tensor<2x3xf32>
!s = tensor<f32>
!list = tensor<3xf32>

// CHECK-LABEL: @powers(
// CHECK: nn.mul %arg0, %arg0
// CHECK-NEXT: nn.pow
// CHECK-NEXT: nn.pow %arg1
func.func @powers(%x: !t, %y: !s) -> (!t, !t, !list) {
  %two = nn.constant dense<2.0> : !s
  %half = nn.constant dense<0.5> : !s
  %twos = nn.constant dense<2.0> : !list
  %0 = nn.pow %x, %two : (!t, !s) -> !t
  // The root of -infinity is NaN, but its power is infinity.
  %1 = nn.pow %x, %half : (!t, !s) -> !t
  %2 = nn.pow %y, %twos : (!s, !list) -> !list
  return %0, %1, %2 : !t, !t, !list
}

// CHECK-LABEL: @ones(
// CHECK-NEXT: return %arg0, %arg1
func.func @ones(%x: !t, %i: tensor<3xi32>) -> (!t, tensor<3xi32>) {
  %one = nn.constant dense<1.0> : !list
  %integer = nn.constant dense<1> : tensor<i32>
  %0 = nn.mul %one, %x : (!list, !t) -> !t
  %1 = nn.div %0, %one : (!t, !list) -> !t
  %2 = nn.mul %i, %integer : (tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  return %1, %2 : !t, tensor<3xi32>
}

// CHECK-LABEL: @not_identities(
// CHECK: nn.div
// CHECK-NEXT: nn.mul
// CHECK-NEXT: nn.mul
// CHECK-NEXT: nn.cast
// CHECK-NEXT: nn.cast
func.func @not_identities(%x: !s) -> (!s, !list, !s, !s) {
  %zero = nn.constant dense<0.0> : !s
  %one = nn.constant dense<1.0> : !s
  %ones = nn.constant dense<1.0> : !list
  %0 = nn.div %one, %x : (!s, !s) -> !s
  %1 = nn.mul %x, %ones : (!s, !list) -> !list
  %2 = nn.mul %x, %zero : (!s, !s) -> !s
  %3 = nn.cast %x {to = i32} : (!s) -> tensor<i32>
  %4 = nn.cast %3 {to = f32} : (tensor<i32>) -> !s
  return %0, %1, %2, %4 : !s, !list, !s, !s
}

// CHECK-LABEL: @broadcast(
// CHECK-NEXT: nn.add %arg0, %arg1
// CHECK-NEXT: nn.mul %arg1, %arg0
func.func @broadcast(%x: !t, %y: !list) -> (!t, !t) {
  %0 = nn.broadcast %y {shape = #nn.extents<2, 3>} : (!list) -> !t
  %1 = nn.add %x, %0 : (!t, !t) -> !t
  %2 = nn.mul %0, %x : (!t, !t) -> !t
  return %1, %2 : !t, !t
}

// CHECK-LABEL: @one_of_two_broadcasts(
// CHECK-NEXT: nn.broadcast
// CHECK-NEXT: nn.add
func.func @one_of_two_broadcasts(%x: !list, %y: !list) -> !t {
  %0 = nn.broadcast %x {shape = #nn.extents<2, 3>} : (!list) -> !t
  %1 = nn.broadcast %y {shape = #nn.extents<2, 3>} : (!list) -> !t
  %2 = nn.add %0, %1 : (!t, !t) -> !t
  return %2 : !t
}

// CHECK-LABEL: @broadcast_is_needed(
// CHECK-NEXT: nn.broadcast
func.func @broadcast_is_needed(%x: !t, %y: !list) -> (!t, !t) {
  %0 = nn.broadcast %y {shape = #nn.extents<2, 3>} : (!list) -> !t
  %1 = nn.add %x, %0 : (!t, !t) -> !t
  %2 = nn.mul %0, %0 : (!t, !t) -> !t
  return %1, %2 : !t, !t
}

// The run must still fail unless n is 1 or 3.
// CHECK-LABEL: @broadcast_may_fail(
// CHECK-NEXT: nn.broadcast
!n = tensor<?xf32, #nn.extents<n>>
func.func @broadcast_may_fail(%x: !list, %y: !s, %sized: !n) -> !list {
  %0 = nn.broadcast %y {shape = #nn.extents<n>} : (!s) -> !n
  %1 = nn.add %x, %0 : (!list, !n) -> !list
  return %1 : !list
}
