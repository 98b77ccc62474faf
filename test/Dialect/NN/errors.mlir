// The diagnostics of nn's parser, verifiers and shape rules, in that order.
// RUN: tenon-opt %s --split-input-file --tenon-infer-shapes --verify-diagnostics=only-expected

func.func @main() {
  // expected-error @+1 {{expected div, min, max or broadcast, but found 'mod'}}
  %0 = nn.extents #nn.extents<mod(n, 2)> -> tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{div needs at least two operands}}
  %0 = nn.extents #nn.extents<div(n)> -> tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{the extent overflows, or its divisor is not positive}}
  %0 = nn.extents #nn.extents<div(n, 0)> -> tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{the extent overflows, or its divisor is not positive}}
  %0 = nn.extents #nn.extents<4611686018427387904*n*2> -> tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{expected a number, a symbol or the alias of one extent}}
  %0 = nn.extents #nn.extents<n +> -> tensor<1xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{must give a static tensor of 2 i64 values, but gives 'tensor<3xi64>'}}
  %0 = nn.extents #nn.extents<n, m> -> tensor<3xi64>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{must give a static tensor of 1 i64 values, but gives 'tensor<1xi32>'}}
  %0 = nn.extents #nn.extents<n> -> tensor<1xi32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{must have a static shape of a size that fits in memory}}
  %0 = nn.constant dense<0.0> : tensor<4611686018427387904xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{must hold a dense value or a dense resource}}
  %0 = nn.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs 8 bytes, but its resource holds 4}}
  %0 = nn.constant dense_resource<short> : tensor<2xf32>
  return
}
{-# dialect_resources: {builtin: {short: "0x040000000000803F"}} #-}

// -----

func.func @main(%a: tensor<2xi5>) {
  // expected-error @+1 {{must be tensor of floats, integers or bools}}
  %0 = nn.neg %a : (tensor<2xi5>) -> tensor<*xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{needs one extent, but has 2}}
  %0 = nn.iota {shape = #nn.extents<2, 3>} : () -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{at most one extent may be -1}}
  %0 = nn.reshape %a {shape = #nn.extents<-1, -1>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the permutation must name each axis once, but is [0, 0]}}
  %0 = nn.transpose %a {permutation = array<i64: 0, 0>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{starts, sizes and steps must have one length}}
  %0 = nn.slice %a {starts = #nn.extents<0, 0>, sizes = #nn.extents<1>, steps = array<i64: 1>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{a step must not be 0}}
  %0 = nn.slice %a {starts = #nn.extents<0>, sizes = #nn.extents<1>, steps = array<i64: 0>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the axes must rise, but are [1, 1]}}
  %0 = nn.reduce %a {kind = "sum", axes = array<i64: 1, 1>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @+1 {{one of sum, mean, product, max, min}}
  %0 = nn.reduce %a {kind = "median", axes = array<i64: 0>} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{each spatial axis needs a stride, a dilation and two pads, but there are 2, 2 and 2}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{strides, dilations and window extents must be positive, but one is 0}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 0>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>) {
  // expected-error @+1 {{strides, dilations and window extents must be positive, but one is -2}}
  %0 = nn.max_pool %a {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: -2, 2>} : (tensor<1x3x8x8xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{the number of groups must be positive, but is 0}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, groups = 0} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>) {
  // expected-error @+1 {{the window has rank 1, but there are 2 strides}}
  %0 = nn.average_pool %a {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: 2>} : (tensor<1x3x8x8xf32>) -> tensor<*xf32>
  return
}

// -----

// A shape rule's error names the node, and a note describes its inputs.
func.func @main(%a: tensor<1x64x56x56xf32> loc("pool1"), %b: tensor<128x32x3x3xf32>) {
  // expected-error @+2 {{op 'nn.conv': the input has 64 channels, but the weights expect 32}}
  // expected-note @+1 {{input 'pool1' is float32 1x64x56x56; input 1 is float32 128x32x3x3}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x64x56x56xf32>, tensor<128x32x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xi32>) {
  // expected-error @+1 {{the inputs must have one element type, but are float32 and int32}}
  %0 = nn.add %a, %b : (tensor<2xf32>, tensor<2xi32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi1>, %b: tensor<2xi1>) {
  // expected-error @+1 {{expected numbers, but the element type is bool}}
  %0 = nn.add %a, %b : (tensor<2xi1>, tensor<2xi1>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi32>) {
  // expected-error @+1 {{expected floats, but the element type is int32}}
  %0 = nn.sqrt %a : (tensor<2xi32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @+1 {{expected integers or bools, but the element type is float32}}
  %0 = nn.not %a : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>, %c: tensor<2xf32>) {
  // expected-error @+1 {{expected bools, but the element type is float32}}
  %0 = nn.select %a, %b, %c : (tensor<2xf32>, tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi1>, %b: tensor<2xf32>, %c: tensor<2xf64>) {
  // expected-error @+1 {{the inputs must have one element type, but are float32 and float64}}
  %0 = nn.select %a, %b, %c : (tensor<2xi1>, tensor<2xf32>, tensor<2xf64>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf16>) {
  // expected-error @+1 {{float16 must be cast to a wider type first}}
  %0 = nn.equal %a, %a : (tensor<2xf16>, tensor<2xf16>) -> tensor<*xi1>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @+1 {{i5 is not a supported element type}}
  %0 = nn.cast %a {to = i5} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{extents 2 and 3 do not broadcast}}
  %0 = nn.add %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<?xf32, #nn.extents<n + 2>>, %b: tensor<?xf32, #nn.extents<n + 3>>) {
  // expected-error @+1 {{extents n + 2 and n + 3 do not broadcast}}
  %0 = nn.add %a, %b : (tensor<?xf32, #nn.extents<n + 2>>, tensor<?xf32, #nn.extents<n + 3>>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<3xf32>) {
  // expected-error @+1 {{extents 3 and 0 do not broadcast}}
  %0 = nn.broadcast %a {shape = #nn.extents<0>} : (tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{the result would have an extent of -2}}
  %0 = nn.iota {shape = #nn.extents<-2>} : () -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1xf32>) {
  // expected-error @+1 {{an extent or size is too large to represent}}
  %0 = nn.broadcast %a {shape = #nn.extents<4294967296, 4294967296, 0>} : (tensor<1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1xf32>) {
  // expected-error @+1 {{an extent or size is too large to represent}}
  %0 = nn.reshape %a {shape = #nn.extents<4294967296, 4294967296>} : (tensor<1xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<3xi64>) {
  // expected-error @+1 {{expected 2 int64 values, but found int64 3}}
  nn.bind %a as ["n", "m"] : tensor<3xi64>
  return
}

// -----

func.func @main(%a: tensor<1xi32>) {
  // expected-error @+1 {{expected 1 int64 values, but found int32 1}}
  nn.bind %a as ["n"] : tensor<1xi32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @+1 {{no shape rule is registered for the custom op 'com.example::Mystery'}}
  %0 = nn.custom %a {domain = "com.example", op_type = "Mystery"} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<0xf32>) {
  // expected-error @+1 {{the extent -1 is undefined in the shape 0x-1}}
  %0 = nn.reshape %a {shape = #nn.extents<0, -1>} : (tensor<0xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the input has 6 elements, but the new shape has 8}}
  %0 = nn.reshape %a {shape = #nn.extents<2, 4>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the input has 6 elements, but the new shape has 4}}
  %0 = nn.reshape %a {shape = #nn.extents<-1, 4>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{the result would have an extent of -2}}
  %0 = nn.reshape %a {shape = #nn.extents<-2, -3>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @+1 {{'permutation' is for rank 2, but the input has rank 1}}
  %0 = nn.transpose %a {permutation = array<i64: 1, 0>} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{'steps' is for rank 1, but the input has rank 2}}
  %0 = nn.slice %a {starts = #nn.extents<0>, sizes = #nn.extents<1>, steps = array<i64: 1>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{the slice reaches position -1, before the input starts}}
  %0 = nn.slice %a {starts = #nn.extents<1>, sizes = #nn.extents<3>, steps = array<i64: -1>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<4xf32>) {
  // expected-error @+1 {{the slice needs an extent of 5, but the input has 4}}
  %0 = nn.slice %a {starts = #nn.extents<0>, sizes = #nn.extents<3>, steps = array<i64: 2>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{an input of rank 2 needs 4 pads, but there are 2}}
  %0 = nn.pad %a, %b {pads = #nn.extents<1, 1>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{the padding value has 2 elements, but needs 1}}
  %0 = nn.pad %a, %b {pads = #nn.extents<1, 1>} : (tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<i64>) {
  // expected-error @+1 {{the inputs must have one element type, but are float32 and int64}}
  %0 = nn.pad %a, %b {pads = #nn.extents<1, 1>} : (tensor<2xf32>, tensor<i64>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<f32>) {
  // expected-error @+1 {{the result would have an extent of -1}}
  %0 = nn.pad %a, %b {pads = #nn.extents<-2, -1>} : (tensor<2xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{axis -1 is out of range for rank 1}}
  %0 = nn.concat %a, %b {axis = -1} : (tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2x3xf32>) {
  // expected-error @+1 {{the inputs must have one rank, but have ranks 1 and 2}}
  %0 = nn.concat %a, %b {axis = 0} : (tensor<2xf32>, tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<2x4xf32>) {
  // expected-error @+1 {{the inputs must agree on axis 1, but have 3 and 4}}
  %0 = nn.concat %a, %b {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xi64>) {
  // expected-error @+1 {{axis 1 is out of range for rank 1}}
  %0 = nn.gather %a, %b {axis = 1} : (tensor<2xf32>, tensor<2xi64>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>, %b: tensor<2xf32>) {
  // expected-error @+1 {{expected integers, but the element type is float32}}
  %0 = nn.gather %a, %b {axis = 0} : (tensor<2xf32>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>) {
  // expected-error @+1 {{axis 2 is out of range for rank 2}}
  %0 = nn.reduce %a {kind = "sum", axes = array<i64: 0, 2>} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi1>) {
  // expected-error @+1 {{expected numbers, but the element type is bool}}
  %0 = nn.reduce %a {kind = "sum", axes = array<i64: 0>} : (tensor<2xi1>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<f32>) {
  // expected-error @+1 {{axis 0 is out of range for rank 0}}
  %0 = nn.softmax %a {axis = 0} : (tensor<f32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xi64>) {
  // expected-error @+1 {{expected floats, but the element type is int64}}
  %0 = nn.softmax %a {axis = 0} : (tensor<2xi64>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<1x2x3xf32>, %c: tensor<3xf32>) {
  // expected-error @+1 {{the scale and bias must not have a higher rank than the input}}
  %0 = nn.layer_norm %a, %b, %c {axis = 1, epsilon = 1.0e-5} : (tensor<2x3xf32>, tensor<1x2x3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x1xf32>, %b: tensor<1xf32>, %c: tensor<3xf32>) {
  // expected-error @+1 {{the input has an extent of 1 where the scale or bias has 3}}
  %0 = nn.layer_norm %a, %b, %c {axis = 1, epsilon = 1.0e-5} : (tensor<2x1xf32>, tensor<1xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<1x3xf32>, %c: tensor<3xf32>, %d: tensor<3xf32>, %e: tensor<3xf32>) {
  // expected-error @+1 {{the scale must have rank 1, but has rank 2}}
  %0 = nn.batch_norm %a, %b, %c, %d, %e {axis = 1, epsilon = 1.0e-5} : (tensor<2x3xf32>, tensor<1x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<3xf32>, %c: tensor<3xf32>, %d: tensor<3xf32>, %e: tensor<4xf32>) {
  // expected-error @+1 {{the variance has 4 values, but needs 3}}
  %0 = nn.batch_norm %a, %b, %c, %d, %e {axis = 1, epsilon = 1.0e-5} : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<3xf32>, %b: tensor<3x4xf32>) {
  // expected-error @+1 {{both sides need at least rank 2, but have ranks 1 and 2}}
  %0 = nn.matmul %a, %b : (tensor<3xf32>, tensor<3x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<5x4xf32>) {
  // expected-error @+1 {{the left side has 3 columns, but the right side has 5 rows}}
  %0 = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<5x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2xf32>) {
  // expected-error @+1 {{the bias has 2 values, but needs 4}}
  %0 = nn.matmul %a, %b, %c : (tensor<2x3xf32>, tensor<3x4xf32>, tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<5x2x3xf32>, %b: tensor<6x3x4xf32>) {
  // expected-error @+1 {{extents 5 and 6 do not broadcast}}
  %0 = nn.matmul %a, %b : (tensor<5x2x3xf32>, tensor<6x3x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3xf32>) {
  // expected-error @+1 {{the weights must have rank 4, but have rank 3}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{the input must have rank 4, but has rank 3}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{a pad must not be negative, but is -1}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, -1, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x0x3xf32>) {
  // expected-error @+1 {{the window has an extent of 0}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x0x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>) {
  // expected-error @+1 {{the window spans 9 elements, but the padded input has 8}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 4, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x1x3x3xf32>) {
  // expected-error @+1 {{4 output channels do not divide into 3 groups}}
  %0 = nn.conv %a, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, groups = 3} : (tensor<1x3x8x8xf32>, tensor<4x1x3x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>, %b: tensor<4x3x3x3xf32>, %c: tensor<3xf32>) {
  // expected-error @+1 {{the bias has 3 values, but needs 4}}
  %0 = nn.conv %a, %b, %c {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>} : (tensor<1x3x8x8xf32>, tensor<4x3x3x3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xi16>) {
  // expected-error @+1 {{expected floats, but the element type is int16}}
  %0 = nn.max_pool %a {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: 2, 2>} : (tensor<1x3x8x8xi16>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x8x8xf32>) {
  // expected-error @+1 {{the window spans 9 elements, but the padded input has 8}}
  %0 = nn.average_pool %a {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: 9, 2>} : (tensor<1x3x8x8xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<1x3x2xf32>) {
  // expected-error @+1 {{a partial window needs 4 elements, but the padded input has 2}}
  %0 = nn.max_pool %a {strides = array<i64: 2>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>, window_shape = array<i64: 5>, ceil_mode} : (tensor<1x3x2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%x: tensor<1x2x4x8xf32>) {
  // expected-error @+1 {{needs 4 operands, or one more for a mask, but has 3}}
  %0 = nn.attention %x, %x, %x {scale = 1.0, heads_inner = array<i1: false, false, false, false>, has_spans} : (tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%q: tensor<1x3x4x8xf32>, %k: tensor<1x2x4x8xf32>) {
  // expected-error @+1 {{the query has 3 heads, which is no multiple of the key's}}
  %0 = nn.attention %q, %k, %k {scale = 1.0, heads_inner = array<i1: false, false, false, false>} : (tensor<1x3x4x8xf32>, tensor<1x2x4x8xf32>, tensor<1x2x4x8xf32>) -> tensor<*xf32>
  return
}
