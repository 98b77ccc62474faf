// One GEMM of each kind, for the tests of the instruction sets.
func.func @main(%x: tensor<48x256xf32>, %q: tensor<48x256xui8>)
    -> (tensor<48x192xf32>, tensor<48x192xi32>, tensor<48x192xf32>) {
  %w = nn.constant dense<2.0> : tensor<256x192xf32>
  %floats = nn.matmul %x, %w : (tensor<48x256xf32>, tensor<256x192xf32>) -> tensor<48x192xf32>

  %bytes = nn.constant dense<127> : tensor<256x192xi8>
  %zero = nn.constant dense<8> : tensor<ui8>
  %bias = nn.constant dense<0> : tensor<i32>
  %sums = qnn.matmul %q, %bytes, %zero, %bias
    : (tensor<48x256xui8>, tensor<256x192xi8>, tensor<ui8>, tensor<i32>) -> tensor<48x192xi32>

  %nibbles = nn.constant dense<33> : tensor<192x128xui8>
  %scales = nn.constant dense<0.5> : tensor<192x8xf32>
  %mixed = qnn.block_matmul %x, %nibbles, %scales, %zero {bits = 4, block_size = 32}
    : (tensor<48x256xf32>, tensor<192x128xui8>, tensor<192x8xf32>, tensor<ui8>) -> tensor<48x192xf32>
  return %floats, %sums, %mixed : tensor<48x192xf32>, tensor<48x192xi32>, tensor<48x192xf32>
}
