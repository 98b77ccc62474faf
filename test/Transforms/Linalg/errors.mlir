// RUN: tenon-opt --tenon-lower-linalg --split-input-file --verify-diagnostics %s

func.func @size_from_data(%n: tensor<i64>) -> tensor<?xf32> {
  %0 = tensor.extract %n[] : tensor<i64>
  %1 = arith.index_cast %0 : i64 to index
  // expected-error @below {{a size of 'tensor.empty' must be made of constants and tensor.dim}}
  %2 = tensor.empty(%1) : tensor<?xf32>
  return %2 : tensor<?xf32>
}

// -----

func.func @unknown_shape(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{the shape of an input of 'linalg.exp' is not known}}
  %0 = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @narrow_floats(%x: tensor<2xf16>) -> tensor<2xf16> {
  // expected-error @below {{its loops hold 'math.exp', but may hold only}}
  %0 = linalg.exp ins(%x : tensor<2xf16>) outs(%x : tensor<2xf16>) -> tensor<2xf16>
  return %0 : tensor<2xf16>
}

// -----

func.func @strided_result(%x: tensor<2xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @below {{each axis of a result must be one loop}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<2xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----

func.func @partial_result(%x: tensor<2xf32>, %y: tensor<2x3xf32>) -> tensor<2x3xf32> {
  // expected-error @below {{it writes only a part of its destination}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i, 0)>], iterator_types = ["parallel"]}
      ins(%x : tensor<2xf32>) outs(%y : tensor<2x3xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}

// -----

func.func @outside(%x: tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>> {
  // expected-error @below {{it reads n + 1 elements along an axis that has n}}
  // expected-note @below {{input}}
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i + 1)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<?xf32, #nn.extents<n>>) outs(%x : tensor<?xf32, #nn.extents<n>>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<?xf32, #nn.extents<n>>
  return %0 : tensor<?xf32, #nn.extents<n>>
}
