// RUN: tenon-opt --plugin %plugin --acme-lower %s | FileCheck %s

// CHECK: linalg.map
// CHECK: %[[DIFFERENCE:.*]] = arith.subf
// CHECK: arith.mulf %[[DIFFERENCE]], %[[DIFFERENCE]]
func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = acme.squared_difference %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
