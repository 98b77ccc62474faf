// Each form of nn's syntax survives printing, in both forms, and parsing.
// RUN: tenon-opt %s | tenon-opt | FileCheck %s
// RUN: tenon-opt %s --mlir-print-op-generic | tenon-opt | FileCheck %s
// RUN: tenon-opt %s --emit-bytecode | tenon-opt | FileCheck %s

// CHECK-LABEL: @sources(
// CHECK-SAME: %[[X:.*]]: tensor<*xf32> {nn.name = "x"})
func.func @sources(%x: tensor<*xf32> {nn.name = "x"}) {
  // CHECK: nn.constant dense<[1, 2]> : tensor<2xui8>
  %small = nn.constant dense<[1, 2]> : tensor<2xui8>
  // CHECK: nn.constant dense_resource<weights> : tensor<2xf32>
  %large = nn.constant dense_resource<weights> : tensor<2xf32>
  // CHECK: %[[SHAPE:.*]] = nn.shape %[[X]] : (tensor<*xf32>) -> tensor<2xi64>
  %shape = nn.shape %x : (tensor<*xf32>) -> tensor<2xi64>
  // CHECK: nn.bind %[[SHAPE]] as ["rows", "columns"] : tensor<2xi64>
  nn.bind %shape as ["rows", "columns"] : tensor<2xi64>
  // CHECK: nn.extents #nn.extents<rows + 1> -> tensor<i64>
  %extents = nn.extents #nn.extents<rows + 1> -> tensor<i64>
  // CHECK: nn.iota {shape = #nn.extents<rows>} : () -> tensor<?xi64, #nn.extents<rows>>
  %iota = nn.iota {shape = #nn.extents<rows>} : () -> tensor<?xi64, #nn.extents<rows>>
  // CHECK: nn.custom %[[X]] {domain = "com.example", op_type = "Split", parameters = {parts = 2 : i64}}
  // CHECK-SAME: -> (tensor<*xf32>, tensor<*xi1>)
  %custom:2 = nn.custom %x {domain = "com.example", op_type = "Split", parameters = {parts = 2}}
      : (tensor<*xf32>) -> (tensor<*xf32>, tensor<*xi1>)
  return
}

!t = tensor<*xf32>

// CHECK-LABEL: @operands(
// CHECK-SAME: %[[A:.*]]: tensor<*xf32>, %[[B:.*]]: tensor<*xf32>)
func.func @operands(%a: !t, %b: !t) {
  // CHECK: %[[LESS:.*]] = nn.less %[[A]], %[[B]] : (tensor<*xf32>, tensor<*xf32>) -> tensor<*xi1>
  %less = nn.less %a, %b : (!t, !t) -> tensor<*xi1>
  // CHECK: nn.select %[[LESS]], %[[A]], %[[B]] :
  %select = nn.select %less, %a, %b : (tensor<*xi1>, !t, !t) -> !t
  // CHECK: nn.cast %[[A]] {to = ui16} :
  %cast = nn.cast %a {to = ui16} : (!t) -> tensor<*xui16>
  // CHECK: nn.concat %[[A]], %[[B]], %[[A]] {axis = 1 : i64} :
  %concat = nn.concat %a, %b, %a {axis = 1} : (!t, !t, !t) -> !t
  // CHECK: nn.matmul %[[A]], %[[B]] :
  %matmul = nn.matmul %a, %b : (!t, !t) -> !t
  // CHECK: nn.matmul %[[A]], %[[B]], %[[B]] :
  %biased = nn.matmul %a, %b, %b : (!t, !t, !t) -> !t
  // CHECK: nn.reduce %[[A]] {axes = array<i64: 0, 2>, keep_dims, kind = "product"} :
  %reduce = nn.reduce %a {kind = "product", axes = array<i64: 0, 2>, keep_dims} : (!t) -> !t
  // CHECK: nn.conv %[[A]], %[[B]] {channels_last, dilations = array<i64: 1>, groups = 2 : i64,
  // CHECK-SAME: pads = #nn.extents<0, n>, strides = array<i64: 2>} :
  %conv = nn.conv %a, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
      pads = #nn.extents<0, n>, groups = 2, channels_last} : (!t, !t) -> !t
  return
}

// CHECK: weights: "0x040000000000803F00000040"
{-# dialect_resources: {builtin: {weights: "0x040000000000803F00000040"}} #-}
