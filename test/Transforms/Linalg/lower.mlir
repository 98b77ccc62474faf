// RUN: tenon-opt --tenon-lower-linalg --split-input-file --mlir-print-local-scope %s | FileCheck %s
// RUN: tenon-opt --tenon-lower-linalg --split-input-file %s | tenon-opt --split-input-file

// Nothing is left of the destination, and the ops after the sum learn their shapes.
// CHECK-LABEL: @sizes
// CHECK-SAME:  -> tensor<?xf32, #nn.extents<n>>
// CHECK-NEXT:  %[[SUM:.*]] = nn.reduce %arg0 {axes = array<i64: 1>, kind = "sum"}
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

// -----

// No folding follows the last stage, so the weights are transposed here.
// CHECK-LABEL: @weights_and_bias
// CHECK-NEXT:  %[[WEIGHTS:.*]] = nn.constant dense<{{\[\[}}1, 4], [2, 5], [3, 6]]>
// CHECK-NEXT:  %[[PRODUCT:.*]] = nn.matmul %arg0, %[[WEIGHTS]], %arg1
// CHECK-NEXT:  return %[[PRODUCT]]
func.func @weights_and_bias(%x: tensor<4x3xi32>, %bias: tensor<2xi32>) -> tensor<4x2xi32> {
  %w = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %0 = tensor.empty() : tensor<4x2xi32>
  %1 = linalg.broadcast ins(%bias : tensor<2xi32>) outs(%0 : tensor<4x2xi32>) dimensions = [0]
  %2 = linalg.matmul_transpose_b ins(%x, %w : tensor<4x3xi32>, tensor<2x3xi32>) outs(%1 : tensor<4x2xi32>) -> tensor<4x2xi32>
  return %2 : tensor<4x2xi32>
}

// -----

// CHECK-LABEL: @padded_groups
// CHECK-NEXT:  %[[CONV:.*]] = nn.conv %arg0, %arg1, %arg2 {{.*}}groups = 2 {{.*}}pads = #nn.extents<1, 0, 1, 2>
// CHECK-NEXT:  return %[[CONV]]
func.func @padded_groups(%x: tensor<1x4x5x5xf32>, %w: tensor<6x2x3x3xf32>, %bias: tensor<6xf32>) -> tensor<1x6x5x5xf32> {
  %zero = arith.constant 0.0 : f32
  %0 = tensor.pad %x low[0, 0, 1, 0] high[0, 0, 1, 2] {
  ^bb0(%n: index, %c: index, %i: index, %j: index):
    tensor.yield %zero : f32
  } : tensor<1x4x5x5xf32> to tensor<1x4x7x7xf32>
  %1 = tensor.empty() : tensor<1x6x5x5xf32>
  %2 = linalg.broadcast ins(%bias : tensor<6xf32>) outs(%1 : tensor<1x6x5x5xf32>) dimensions = [0, 2, 3]
  %3 = tensor.expand_shape %0 [[0], [1, 2], [3], [4]] output_shape [1, 2, 2, 7, 7] : tensor<1x4x7x7xf32> into tensor<1x2x2x7x7xf32>
  %4 = tensor.expand_shape %w [[0, 1], [2], [3], [4]] output_shape [2, 3, 2, 3, 3] : tensor<6x2x3x3xf32> into tensor<2x3x2x3x3xf32>
  %5 = tensor.expand_shape %2 [[0], [1, 2], [3], [4]] output_shape [1, 2, 3, 5, 5] : tensor<1x6x5x5xf32> into tensor<1x2x3x5x5xf32>
  %6 = linalg.conv_2d_ngchw_gfchw ins(%3, %4 : tensor<1x2x2x7x7xf32>, tensor<2x3x2x3x3xf32>)
      outs(%5 : tensor<1x2x3x5x5xf32>) -> tensor<1x2x3x5x5xf32>
  %7 = tensor.collapse_shape %6 [[0], [1, 2], [3], [4]] : tensor<1x2x3x5x5xf32> into tensor<1x6x5x5xf32>
  return %7 : tensor<1x6x5x5xf32>
}

// -----

// CHECK-LABEL: @size_from_data
// CHECK:       nn.bind %{{.*}} as ["[[N:.*]]"]
// CHECK:       nn.broadcast {{.*}} -> tensor<?xf32, #nn.extents<[[N]]>>
func.func @size_from_data(%n: tensor<i64>) -> tensor<?xf32> {
  %0 = tensor.extract %n[] : tensor<i64>
  %1 = arith.index_cast %0 : i64 to index
  %2 = tensor.empty(%1) : tensor<?xf32>
  return %2 : tensor<?xf32>
}

// -----

// CHECK-LABEL: @no_twin
// CHECK-NEXT:  loops.apply "math.atan2"(%arg0, %arg1)
func.func @no_twin(%y: tensor<4xf32>, %x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.map { math.atan2 } ins(%y, %x : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>)
  return %0 : tensor<4xf32>
}
