// RUN: tenon-opt --tenon-lower-linalg --split-input-file --verify-diagnostics %s

func.func @strides_from_data(%x: tensor<8xf32>, %n: tensor<i64>) -> tensor<2xf32> {
  %0 = tensor.extract %n[] : tensor<i64>
  %1 = arith.index_cast %0 : i64 to index
  // expected-error @below {{the strides of a slice must be constants (in 'tensor.extract_slice' at}}
  %2 = tensor.extract_slice %x[0] [2] [%1] : tensor<8xf32> to tensor<2xf32>
  return %2 : tensor<2xf32>
}

// -----

func.func @unknown_shape(%x: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{the shape of an input is not known (in 'linalg.exp'}}
  %0 = linalg.exp ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) -> tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----

func.func @unknown_in_body(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{its loops hold 'vector.broadcast', but may hold only}}
  %0 = linalg.map ins(%x : tensor<2xf32>) outs(%x : tensor<2xf32>) (%a: f32) {
    %1 = vector.broadcast %a : f32 to vector<4xf32>
    %2 = vector.reduction <add>, %1 : vector<4xf32> into f32
    linalg.yield %2 : f32
  }
  return %0 : tensor<2xf32>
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
