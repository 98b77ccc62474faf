// RUN: tenon-opt --plugin %plugin --tenon-fuse %s | FileCheck %s

// CHECK-LABEL: @same_shapes
// CHECK-NEXT:  acme.squared_difference %arg0, %arg1
// CHECK-NEXT:  return
func.func @same_shapes(%a: tensor<4xf32>, %b: tensor<4xf32>) -> tensor<4xf32> {
  %0 = nn.sub %a, %b : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  %1 = nn.mul %0, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// CHECK-LABEL: @broadcast
// CHECK-NEXT:  nn.sub
// CHECK-NEXT:  nn.mul
func.func @broadcast(%a: tensor<4xf32>, %b: tensor<1xf32>) -> tensor<4xf32> {
  %0 = nn.sub %a, %b : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
  %1 = nn.mul %0, %0 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}
