// RUN: tenon-opt --tenon-lower-linalg --split-input-file --mlir-print-local-scope %s | FileCheck %s
// RUN: tenon-opt --tenon-lower-linalg --split-input-file %s | tenon-opt --split-input-file

// Nothing is left of the destination, and the ops after the nest learn their shapes.
// CHECK-LABEL: @sizes
// CHECK-SAME:  -> tensor<?xf32, #nn.extents<n>>
// CHECK-NEXT:  %[[ZERO:.*]] = nn.constant dense<0.0{{.*}}> : tensor<f32>
// CHECK-NEXT:  %[[SUM:.*]] = loops.nest %[[ZERO]], %arg0
// CHECK-SAME:    sizes = #nn.extents<n, m>
// CHECK:       nn.relu %[[SUM]] : {{.*}} -> tensor<?xf32, #nn.extents<n>>
func.func @sizes(%x: tensor<?x?xf32, #nn.extents<n, m>>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %n = tensor.dim %x, %c0 : tensor<?x?xf32, #nn.extents<n, m>>
  %0 = tensor.empty(%n) : tensor<?xf32>
  %1 = linalg.fill ins(%zero : f32) outs(%0 : tensor<?xf32>) -> tensor<?xf32>
  %2 = linalg.reduce { arith.addf } ins(%x : tensor<?x?xf32, #nn.extents<n, m>>) outs(%1 : tensor<?xf32>) dimensions = [1]
  %3 = nn.relu %2 : (tensor<?xf32>) -> tensor<?xf32>
  return %3 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @tuned_product
// CHECK-NEXT:  %[[PRODUCT:.*]] = nn.matmul %arg0, %arg1
// CHECK-NEXT:  nn.add %[[PRODUCT]], %arg2
func.func @tuned_product(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
  return %0 : tensor<2x4xf32>
}
