// RUN: tenon-opt %s --tenon-count-ops | FileCheck %s

// CHECK: module attributes {tenon.ops = {add = 2 : i64, arith.addf = 1 : i64, reshape = 1 : i64}}
!t = tensor<1x2xf32>
func.func @main(%x: tensor<2xf32>) -> (!t, tensor<1xi64>) {
  %c = nn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %n = nn.extents #nn.extents<n> -> tensor<1xi64>
  %weight = nn.reshape %c {shape = #nn.extents<1, 2>} : (tensor<2xf32>) -> !t
  %0 = nn.reshape %x {shape = #nn.extents<1, 2>} : (tensor<2xf32>) -> !t
  %1 = nn.add %0, %weight : (!t, !t) -> !t
  %2 = nn.add %1, %1 : (!t, !t) -> !t
  %3 = arith.addf %2, %2 : !t
  return %3, %n : !t, tensor<1xi64>
}
