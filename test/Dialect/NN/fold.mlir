// What each op folds to, and the look-alikes that must stay.
// RUN: tenon-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: @shape_static(
// CHECK-NEXT: nn.constant dense<[2, 3]> : tensor<2xi64>
// CHECK-NEXT: return
func.func @shape_static(%a: tensor<2x3xf32>) -> tensor<2xi64> {
  %0 = nn.shape %a : (tensor<2x3xf32>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @shape_symbolic(
// CHECK-NEXT: nn.extents #nn.extents<n, 3> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @shape_symbolic(%a: tensor<?x3xf32, #nn.extents<n>>) -> tensor<2xi64> {
  %0 = nn.shape %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @shape_unknown(
// CHECK: nn.shape %
func.func @shape_unknown(%a: tensor<?x3xf32>) -> tensor<2xi64> {
  %0 = nn.shape %a : (tensor<?x3xf32>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @add(
// CHECK-NEXT: nn.extents #nn.extents<n + 3, 5> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @add() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, 2> -> tensor<2xi64>
  %b = nn.constant dense<3> : tensor<i64>
  %0 = nn.add %a, %b : (tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @add_broadcast(
// CHECK-NEXT{LITERAL}: nn.constant dense<[[11, 12], [21, 22]]> : tensor<2x2xi32>
// CHECK-NEXT: return
func.func @add_broadcast() -> tensor<2x2xi32> {
  %a = nn.constant dense<[[10], [20]]> : tensor<2x1xi32>
  %b = nn.constant dense<[1, 2]> : tensor<2xi32>
  %0 = nn.add %a, %b : (tensor<2x1xi32>, tensor<2xi32>) -> tensor<2x2xi32>
  return %0 : tensor<2x2xi32>
}

// A result that wraps is left to generated code.
// CHECK-LABEL: @add_wraps(
// CHECK: nn.add %
func.func @add_wraps() -> tensor<i8> {
  %a = nn.constant dense<100> : tensor<i8>
  %b = nn.constant dense<100> : tensor<i8>
  %0 = nn.add %a, %b : (tensor<i8>, tensor<i8>) -> tensor<i8>
  return %0 : tensor<i8>
}

// CHECK-LABEL: @add_floats(
// CHECK: nn.add %
func.func @add_floats() -> tensor<f32> {
  %a = nn.constant dense<1.0> : tensor<f32>
  %b = nn.constant dense<2.0> : tensor<f32>
  %0 = nn.add %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

// CHECK-LABEL: @sub(
// CHECK-NEXT: nn.constant dense<[1, -3]> : tensor<2xi64>
// CHECK-NEXT: return
func.func @sub() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n + 1, 2> -> tensor<2xi64>
  %b = nn.extents #nn.extents<n, 5> -> tensor<2xi64>
  %0 = nn.sub %a, %b : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @sub_unsigned_wraps(
// CHECK: nn.sub %
func.func @sub_unsigned_wraps() -> tensor<ui8> {
  %a = nn.constant dense<1> : tensor<ui8>
  %b = nn.constant dense<2> : tensor<ui8>
  %0 = nn.sub %a, %b : (tensor<ui8>, tensor<ui8>) -> tensor<ui8>
  return %0 : tensor<ui8>
}

// CHECK-LABEL: @mul(
// CHECK-NEXT: nn.extents #nn.extents<m*n, 2*m> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @mul() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, 2> -> tensor<2xi64>
  %b = nn.extents #nn.extents<m, m> -> tensor<2xi64>
  %0 = nn.mul %a, %b : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @mul_overflows(
// CHECK: nn.mul %
func.func @mul_overflows() -> tensor<i64> {
  %a = nn.constant dense<4294967296> : tensor<i64>
  %b = nn.constant dense<4294967296> : tensor<i64>
  %0 = nn.mul %a, %b : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}

// CHECK-LABEL: @div(
// CHECK-NEXT: nn.extents #nn.extents<div(n, 2), 3> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @div() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, 7> -> tensor<2xi64>
  %b = nn.constant dense<2> : tensor<i64>
  %0 = nn.div %a, %b : (tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// nn.div rounds towards 0, and div() downwards.
// CHECK-LABEL: @div_maybe_negative(
// CHECK: nn.div %
func.func @div_maybe_negative() -> tensor<i64> {
  %a = nn.extents #nn.extents<n - 7> -> tensor<i64>
  %b = nn.constant dense<2> : tensor<i64>
  %0 = nn.div %a, %b : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}

// CHECK-LABEL: @div_maybe_by_zero(
// CHECK: nn.div %
func.func @div_maybe_by_zero() -> tensor<i64> {
  %a = nn.extents #nn.extents<2*n> -> tensor<i64>
  %b = nn.extents #nn.extents<n> -> tensor<i64>
  %0 = nn.div %a, %b : (tensor<i64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}

// CHECK-LABEL: @neg(
// CHECK-NEXT: nn.extents #nn.extents<-1*n, 2> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @neg() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, -2> -> tensor<2xi64>
  %0 = nn.neg %a : (tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @abs(
// CHECK-NEXT: nn.extents #nn.extents<n, 2> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @abs() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<0 - n, -2> -> tensor<2xi64>
  %0 = nn.abs %a : (tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @min(
// CHECK-NEXT: nn.extents #nn.extents<min(n, 4), 4> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @min() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, 7> -> tensor<2xi64>
  %b = nn.constant dense<4> : tensor<i64>
  %0 = nn.min %a, %b : (tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @max(
// CHECK-NEXT: nn.extents #nn.extents<n, 0> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @max() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<n, -7> -> tensor<2xi64>
  %b = nn.constant dense<0> : tensor<i64>
  %0 = nn.max %a, %b : (tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @and(
// CHECK-NEXT: nn.constant dense<[false, false, false, true]> : tensor<4xi1>
// CHECK-NEXT: return
func.func @and() -> tensor<4xi1> {
  %a = nn.constant dense<[false, false, true, true]> : tensor<4xi1>
  %b = nn.constant dense<[false, true, false, true]> : tensor<4xi1>
  %0 = nn.and %a, %b : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @or(
// CHECK-NEXT: nn.constant dense<[false, true, true, true]> : tensor<4xi1>
// CHECK-NEXT: return
func.func @or() -> tensor<4xi1> {
  %a = nn.constant dense<[false, false, true, true]> : tensor<4xi1>
  %b = nn.constant dense<[false, true, false, true]> : tensor<4xi1>
  %0 = nn.or %a, %b : (tensor<4xi1>, tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @not(
// CHECK-NEXT: nn.constant dense<[true, true, false, false]> : tensor<4xi1>
// CHECK-NEXT: return
func.func @not() -> tensor<4xi1> {
  %a = nn.constant dense<[false, false, true, true]> : tensor<4xi1>
  %0 = nn.not %a : (tensor<4xi1>) -> tensor<4xi1>
  return %0 : tensor<4xi1>
}

// CHECK-LABEL: @equal(
// CHECK-NEXT: nn.constant dense<[true, false, false]> : tensor<3xi1>
// CHECK-NEXT: return
func.func @equal() -> tensor<3xi1> {
  %a = nn.extents #nn.extents<n, n, n + 1> -> tensor<3xi64>
  %b = nn.extents #nn.extents<n, n + 1, -1> -> tensor<3xi64>
  %0 = nn.equal %a, %b : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi1>
  return %0 : tensor<3xi1>
}

// CHECK-LABEL: @less(
// CHECK-NEXT: nn.constant dense<[false, true, false]> : tensor<3xi1>
// CHECK-NEXT: return
func.func @less() -> tensor<3xi1> {
  %a = nn.extents #nn.extents<n, n, n + 1> -> tensor<3xi64>
  %b = nn.extents #nn.extents<n, n + 1, -1> -> tensor<3xi64>
  %0 = nn.less %a, %b : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi1>
  return %0 : tensor<3xi1>
}

// CHECK-LABEL: @less_equal(
// CHECK-NEXT: nn.constant dense<[true, true, false]> : tensor<3xi1>
// CHECK-NEXT: return
func.func @less_equal() -> tensor<3xi1> {
  %a = nn.extents #nn.extents<n, n, n + 1> -> tensor<3xi64>
  %b = nn.extents #nn.extents<n, n + 1, -1> -> tensor<3xi64>
  %0 = nn.less_equal %a, %b : (tensor<3xi64>, tensor<3xi64>) -> tensor<3xi1>
  return %0 : tensor<3xi1>
}

// CHECK-LABEL: @less_unsigned(
// CHECK-NEXT: nn.constant dense<[false, true]> : tensor<2xi1>
// CHECK-NEXT: return
func.func @less_unsigned() -> tensor<2xi1> {
  %a = nn.constant dense<[200, 1]> : tensor<2xui8>
  %b = nn.constant dense<100> : tensor<ui8>
  %0 = nn.less %a, %b : (tensor<2xui8>, tensor<ui8>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @equal_undecided(
// CHECK: nn.equal %
func.func @equal_undecided() -> tensor<i1> {
  %a = nn.extents #nn.extents<n> -> tensor<i64>
  %b = nn.constant dense<1> : tensor<i64>
  %0 = nn.equal %a, %b : (tensor<i64>, tensor<i64>) -> tensor<i1>
  return %0 : tensor<i1>
}

// CHECK-LABEL: @select(
// CHECK-NEXT: nn.extents #nn.extents<n, 1> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @select() -> tensor<2xi64> {
  %a = nn.constant dense<[true, false]> : tensor<2xi1>
  %b = nn.extents #nn.extents<n, m> -> tensor<2xi64>
  %c = nn.constant dense<1> : tensor<i64>
  %0 = nn.select %a, %b, %c : (tensor<2xi1>, tensor<2xi64>, tensor<i64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @cast_same(
// CHECK-NEXT: return %arg0 :
func.func @cast_same(%a: tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>> {
  %0 = nn.cast %a {to = f32} : (tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>>
  return %0 : tensor<?xf32, #nn.extents<n>>
}

// CHECK-LABEL: @cast_integers(
// CHECK-NEXT: nn.constant dense<[200, 1]> : tensor<2xi64>
// CHECK-NEXT: return
func.func @cast_integers() -> tensor<2xi64> {
  %a = nn.constant dense<[200, 1]> : tensor<2xui8>
  %0 = nn.cast %a {to = i64} : (tensor<2xui8>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @cast_to_bool(
// CHECK-NEXT: nn.constant dense<[true, false]> : tensor<2xi1>
// CHECK-NEXT: return
func.func @cast_to_bool() -> tensor<2xi1> {
  %a = nn.extents #nn.extents<n + 2, 0> -> tensor<2xi64>
  %0 = nn.cast %a {to = i1} : (tensor<2xi64>) -> tensor<2xi1>
  return %0 : tensor<2xi1>
}

// CHECK-LABEL: @cast_from_bool(
// CHECK-NEXT: nn.constant dense<[1, 0]> : tensor<2xi32>
// CHECK-NEXT: return
func.func @cast_from_bool() -> tensor<2xi32> {
  %a = nn.constant dense<[true, false]> : tensor<2xi1>
  %0 = nn.cast %a {to = i32} : (tensor<2xi1>) -> tensor<2xi32>
  return %0 : tensor<2xi32>
}

// CHECK-LABEL: @cast_narrows_symbol(
// CHECK: nn.cast %
func.func @cast_narrows_symbol() -> tensor<i32> {
  %a = nn.extents #nn.extents<n> -> tensor<i64>
  %0 = nn.cast %a {to = i32} : (tensor<i64>) -> tensor<i32>
  return %0 : tensor<i32>
}

// CHECK-LABEL: @reshape_same(
// CHECK-NEXT: return %arg0 :
func.func @reshape_same(%a: tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>> {
  %0 = nn.reshape %a {shape = #nn.extents<-1, 3>} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>>
  return %0 : tensor<?x3xf32, #nn.extents<n>>
}

// CHECK-LABEL: @reshape_values(
// CHECK-NEXT: nn.extents #nn.extents<n> -> tensor<1xi64>
// CHECK-NEXT: return
func.func @reshape_values() -> tensor<1xi64> {
  %a = nn.extents #nn.extents<n> -> tensor<i64>
  %0 = nn.reshape %a {shape = #nn.extents<1>} : (tensor<i64>) -> tensor<1xi64>
  return %0 : tensor<1xi64>
}

// CHECK-LABEL: @reshape_chain(
// CHECK-NEXT: nn.reshape %arg0 {shape = #nn.extents<3, 2>}
// CHECK-NEXT: return
func.func @reshape_chain(%a: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %0 = nn.reshape %a {shape = #nn.extents<6>} : (tensor<2x3xf32>) -> tensor<6xf32>
  %1 = nn.reshape %0 {shape = #nn.extents<3, 2>} : (tensor<6xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// The first reshape needs a check at run time, which must not be lost.
// CHECK-LABEL: @reshape_chain_undecided(
// CHECK-NEXT: nn.reshape %arg0 {shape = #nn.extents<6>}
func.func @reshape_chain_undecided(%a: tensor<?xf32, #nn.extents<n>>) -> tensor<3x2xf32> {
  %0 = nn.reshape %a {shape = #nn.extents<6>} : (tensor<?xf32, #nn.extents<n>>) -> tensor<6xf32>
  %1 = nn.reshape %0 {shape = #nn.extents<3, 2>} : (tensor<6xf32>) -> tensor<3x2xf32>
  return %1 : tensor<3x2xf32>
}

// CHECK-LABEL: @transpose_identity(
// CHECK-NEXT: return %arg0 :
func.func @transpose_identity(%a: tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>> {
  %0 = nn.transpose %a {permutation = array<i64: 0, 1>} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>>
  return %0 : tensor<?x3xf32, #nn.extents<n>>
}

// CHECK-LABEL: @transpose_square(
// CHECK: nn.transpose %
func.func @transpose_square(%a: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = nn.transpose %a {permutation = array<i64: 1, 0>} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  return %0 : tensor<3x3xf32>
}

// CHECK-LABEL: @transpose_values(
// CHECK-NEXT{LITERAL}: nn.constant dense<[[[1, 4], [2, 5], [3, 6]]]> : tensor<1x3x2xi64>
// CHECK-NEXT: return
func.func @transpose_values() -> tensor<1x3x2xi64> {
  %a = nn.constant dense<[[[1, 2, 3]], [[4, 5, 6]]]> : tensor<2x1x3xi64>
  %0 = nn.transpose %a {permutation = array<i64: 1, 2, 0>} : (tensor<2x1x3xi64>) -> tensor<1x3x2xi64>
  return %0 : tensor<1x3x2xi64>
}

// CHECK-LABEL: @broadcast_same(
// CHECK-NEXT: return %arg0 :
func.func @broadcast_same(%a: tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>> {
  %0 = nn.broadcast %a {shape = #nn.extents<1, 3>} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>>
  return %0 : tensor<?x3xf32, #nn.extents<n>>
}

// CHECK-LABEL: @broadcast_undecided(
// CHECK: nn.broadcast %
func.func @broadcast_undecided(%a: tensor<3xf32>) -> tensor<3xf32> {
  %0 = nn.broadcast %a {shape = #nn.extents<n>} : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @broadcast_values(
// CHECK-NEXT: nn.extents #nn.extents<n, 3, n, 3> -> tensor<2x2xi64>
// CHECK-NEXT: return
func.func @broadcast_values() -> tensor<2x2xi64> {
  %a = nn.extents #nn.extents<n, 3> -> tensor<2xi64>
  %0 = nn.broadcast %a {shape = #nn.extents<2, 1>} : (tensor<2xi64>) -> tensor<2x2xi64>
  return %0 : tensor<2x2xi64>
}

// CHECK-LABEL: @slice_whole(
// CHECK-NEXT: return %arg0 :
func.func @slice_whole(%a: tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>> {
  %0 = nn.slice %a {starts = #nn.extents<0>, sizes = #nn.extents<n>, steps = array<i64: 1>} : (tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>>
  return %0 : tensor<?xf32, #nn.extents<n>>
}

// CHECK-LABEL: @slice_reversed(
// CHECK: nn.slice %
func.func @slice_reversed(%a: tensor<3xf32>) -> tensor<3xf32> {
  %0 = nn.slice %a {starts = #nn.extents<2>, sizes = #nn.extents<3>, steps = array<i64: -1>} : (tensor<3xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @slice_values(
// CHECK-NEXT: nn.extents #nn.extents<n, m> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @slice_values() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<1, m, 3, n> -> tensor<4xi64>
  %0 = nn.slice %a {starts = #nn.extents<3>, sizes = #nn.extents<2>, steps = array<i64: -2>} : (tensor<4xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @slice_outside(
// CHECK: nn.slice %
func.func @slice_outside() -> tensor<2xi64> {
  %a = nn.constant dense<[1, 2]> : tensor<2xi64>
  %0 = nn.slice %a {starts = #nn.extents<1>, sizes = #nn.extents<2>, steps = array<i64: 1>} : (tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @pad_nothing(
// CHECK-NEXT: return %arg0 :
func.func @pad_nothing(%a: tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>> {
  %b = nn.constant dense<0.0> : tensor<f32>
  %0 = nn.pad %a, %b {pads = #nn.extents<0, 0>} : (tensor<?xf32, #nn.extents<n>>, tensor<f32>) -> tensor<?xf32, #nn.extents<n>>
  return %0 : tensor<?xf32, #nn.extents<n>>
}

// CHECK-LABEL: @pad_shifts(
// CHECK: nn.pad %
func.func @pad_shifts(%a: tensor<3xf32>) -> tensor<3xf32> {
  %b = nn.constant dense<0.0> : tensor<f32>
  %0 = nn.pad %a, %b {pads = #nn.extents<1, -1>} : (tensor<3xf32>, tensor<f32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// CHECK-LABEL: @concat_with_empty(
// CHECK-NEXT: return %arg0 :
func.func @concat_with_empty(%a: tensor<?xf32, #nn.extents<n>>, %b: tensor<0xf32>) -> tensor<?xf32, #nn.extents<n>> {
  %0 = nn.concat %a, %b {axis = 0} : (tensor<?xf32, #nn.extents<n>>, tensor<0xf32>) -> tensor<?xf32, #nn.extents<n>>
  return %0 : tensor<?xf32, #nn.extents<n>>
}

// CHECK-LABEL: @concat_values(
// CHECK-NEXT: nn.extents #nn.extents<m, 1, 2, n, 3, 4> -> tensor<2x3xi64>
// CHECK-NEXT: return
func.func @concat_values() -> tensor<2x3xi64> {
  %a = nn.extents #nn.extents<m, n> -> tensor<2x1xi64>
  %b = nn.constant dense<0> : tensor<2x0xi64>
  %c = nn.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi64>
  %0 = nn.concat %a, %b, %c {axis = 1} : (tensor<2x1xi64>, tensor<2x0xi64>, tensor<2x2xi64>) -> tensor<2x3xi64>
  return %0 : tensor<2x3xi64>
}

// CHECK-LABEL: @gather_values(
// CHECK-NEXT: nn.extents #nn.extents<n, m> -> tensor<2xi64>
// CHECK-NEXT: return
func.func @gather_values() -> tensor<2xi64> {
  %a = nn.extents #nn.extents<m, 2, n> -> tensor<3xi64>
  %b = nn.constant dense<[-1, 0]> : tensor<2xi64>
  %0 = nn.gather %a, %b {axis = 0} : (tensor<3xi64>, tensor<2xi64>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @gather_axis(
// CHECK-NEXT: nn.constant dense<[2, 4]> : tensor<2xi64>
// CHECK-NEXT: return
func.func @gather_axis() -> tensor<2xi64> {
  %a = nn.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi64>
  %b = nn.constant dense<1> : tensor<i32>
  %0 = nn.gather %a, %b {axis = 1} : (tensor<2x2xi64>, tensor<i32>) -> tensor<2xi64>
  return %0 : tensor<2xi64>
}

// CHECK-LABEL: @gather_outside(
// CHECK: nn.gather %
func.func @gather_outside() -> tensor<i64> {
  %a = nn.constant dense<[1, 2]> : tensor<2xi64>
  %b = nn.constant dense<2> : tensor<i64>
  %0 = nn.gather %a, %b {axis = 0} : (tensor<2xi64>, tensor<i64>) -> tensor<i64>
  return %0 : tensor<i64>
}
