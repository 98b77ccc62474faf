!x = tensor<?x4xf32, #nn.extents<n>>
#all = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i, 0)>

func.func @main(%x: !x, %w: tensor<4x3xf32>) -> (
    tensor<?x4xf32>, tensor<?x4xf32>, tensor<4x?xf32>, tensor<?xf32>, tensor<?x3xf32>, tensor<?x3xf32>,
    tensor<?x1xf32>, tensor<?x1xi64>, tensor<?x2xf32>, tensor<?x4xf32>, tensor<?xf32>, tensor<?x4xf32>,
    tensor<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %n = tensor.dim %x, %c0 : !x
  %same = tensor.empty(%n) : tensor<?x4xf32>

  // These two differ only in their bodies, so they must not share a function.
  %plus = linalg.map ins(%x : !x) outs(%same : tensor<?x4xf32>) (%a: f32) {
    %r = arith.addf %a, %one : f32
    linalg.yield %r : f32
  }
  %times = linalg.map ins(%x : !x) outs(%same : tensor<?x4xf32>) (%a: f32) {
    %r = arith.mulf %a, %two : f32
    linalg.yield %r : f32
  }

  %turned = tensor.empty(%n) : tensor<4x?xf32>
  %transposed = linalg.transpose ins(%x : !x) outs(%turned : tensor<4x?xf32>) permutation = [1, 0]

  %width = tensor.dim %x, %c1 : !x
  %width64 = arith.index_cast %width : index to i64
  %count = arith.sitofp %width64 : i64 to f32
  %list = tensor.empty(%n) : tensor<?xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%list : tensor<?xf32>) -> tensor<?xf32>
  %mean = linalg.reduce ins(%x : !x) outs(%zeros : tensor<?xf32>) dimensions = [1] (%a: f32, %sum: f32) {
    %share = arith.divf %a, %count : f32
    %r = arith.addf %share, %sum : f32
    linalg.yield %r : f32
  }

  %wide = tensor.empty(%n) : tensor<?x3xf32>
  %wideZeros = linalg.fill ins(%zero : f32) outs(%wide : tensor<?x3xf32>) -> tensor<?x3xf32>
  %wideTwos = linalg.fill ins(%two : f32) outs(%wide : tensor<?x3xf32>) -> tensor<?x3xf32>
  %product = linalg.matmul ins(%x, %w : !x, tensor<4x3xf32>) outs(%wideZeros : tensor<?x3xf32>) -> tensor<?x3xf32>
  %biased = linalg.matmul ins(%x, %w : !x, tensor<4x3xf32>) outs(%wideTwos : tensor<?x3xf32>) -> tensor<?x3xf32>

  %least = arith.constant 0xFF800000 : f32
  %column = tensor.empty(%n) : tensor<?x1xf32>
  %floor = linalg.fill ins(%least : f32) outs(%column : tensor<?x1xf32>) -> tensor<?x1xf32>
  %places = tensor.empty(%n) : tensor<?x1xi64>
  %best:2 = linalg.generic {indexing_maps = [#all, #row, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x : !x) outs(%floor, %places : tensor<?x1xf32>, tensor<?x1xi64>) {
  ^bb0(%a: f32, %most: f32, %place: i64):
    %j = linalg.index 1 : index
    %here = arith.index_cast %j : index to i64
    %wins = arith.cmpf ogt, %a, %most : f32
    %r:2 = scf.if %wins -> (f32, i64) {
      scf.yield %a, %here : f32, i64
    } else {
      scf.yield %most, %place : f32, i64
    }
    linalg.yield %r#0, %r#1 : f32, i64
  } -> (tensor<?x1xf32>, tensor<?x1xi64>)

  %image = tensor.expand_shape %x [[0], [1, 2]] output_shape [%n, 4, 1] : !x into tensor<?x4x1xf32>
  %window = tensor.empty() : tensor<2xf32>
  %half = tensor.empty(%n) : tensor<?x2x1xf32>
  %halfZeros = linalg.fill ins(%zero : f32) outs(%half : tensor<?x2x1xf32>) -> tensor<?x2x1xf32>
  %sums = linalg.pooling_nwc_sum {strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}
      ins(%image, %window : tensor<?x4x1xf32>, tensor<2xf32>) outs(%halfZeros : tensor<?x2x1xf32>) -> tensor<?x2x1xf32>
  %pooled = tensor.collapse_shape %sums [[0], [1, 2]] : tensor<?x2x1xf32> into tensor<?x2xf32>

  %reversed = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, 3 - j)>, #all],
                              iterator_types = ["parallel", "parallel"]}
      ins(%x : !x) outs(%same : tensor<?x4xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<?x4xf32>

  %plain = tensor.cast %x : !x to tensor<?x4xf32>
  %odd = tensor.extract_slice %plain[0, 1] [%n, 2] [1, 2] : tensor<?x4xf32> to tensor<?x2xf32>
  %flat = tensor.collapse_shape %odd [[0, 1]] : tensor<?x2xf32> into tensor<?xf32>

  %double = arith.muli %n, %c2 : index
  %tall = tensor.empty(%double) : tensor<?x4xf32>
  %repeated = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i floordiv 2, j)>, #all],
                              iterator_types = ["parallel", "parallel"]}
      ins(%x : !x) outs(%tall : tensor<?x4xf32>) {
  ^bb0(%a: f32, %old: f32):
    linalg.yield %a : f32
  } -> tensor<?x4xf32>

  %ramp = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %weighted = linalg.matvec ins(%x, %ramp : !x, tensor<4xf32>) outs(%zeros : tensor<?xf32>) -> tensor<?xf32>

  return %plus, %times, %transposed, %mean, %product, %biased, %best#0, %best#1, %pooled, %reversed, %flat,
         %repeated, %weighted
      : tensor<?x4xf32>, tensor<?x4xf32>, tensor<4x?xf32>, tensor<?xf32>, tensor<?x3xf32>, tensor<?x3xf32>,
        tensor<?x1xf32>, tensor<?x1xi64>, tensor<?x2xf32>, tensor<?x4xf32>, tensor<?xf32>, tensor<?x4xf32>,
        tensor<?xf32>
}
