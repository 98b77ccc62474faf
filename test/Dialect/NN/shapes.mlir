// Each op's result type, and the conditions that it leaves to run time.
// RUN: tenon-opt %s --tenon-infer-shapes --tenon-insert-checks | FileCheck %s --implicit-check-not=plan.check

// CHECK-LABEL: @unary_float(
func.func @unary_float(%a: tensor<?x3xf32, #nn.extents<n>>) {
  // CHECK: nn.abs {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %abs = nn.abs %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.neg {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %neg = nn.neg %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.relu {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %relu = nn.relu %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.floor {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %floor = nn.floor %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.ceil {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %ceil = nn.ceil %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.sqrt {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %sqrt = nn.sqrt %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.exp {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %exp = nn.exp %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.log {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %log = nn.log %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.sin {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %sin = nn.sin %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.cos {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %cos = nn.cos %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.tanh {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %tanh = nn.tanh %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.erf {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %erf = nn.erf %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.sigmoid {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %sigmoid = nn.sigmoid %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.gelu {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %gelu = nn.gelu %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.gelu_tanh {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %gelu_tanh = nn.gelu_tanh %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @unary_integer(
func.func @unary_integer(%a: tensor<2x3xi32>) {
  // CHECK: nn.abs {{.*}} -> tensor<2x3xi32>
  %abs = nn.abs %a : (tensor<2x3xi32>) -> tensor<*xf32>
  // CHECK: nn.neg {{.*}} -> tensor<2x3xi32>
  %neg = nn.neg %a : (tensor<2x3xi32>) -> tensor<*xf32>
  // CHECK: nn.relu {{.*}} -> tensor<2x3xi32>
  %relu = nn.relu %a : (tensor<2x3xi32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @unary_bool(
func.func @unary_bool(%a: tensor<?xi1, #nn.extents<n>>) {
  // CHECK: nn.not {{.*}} -> tensor<?xi1, #nn.extents<n>>
  %not = nn.not %a : (tensor<?xi1, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @binary_float(
func.func @binary_float(%a: tensor<?x1xf32, #nn.extents<n>>, %b: tensor<3xf32>) {
  // CHECK: nn.add {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %add = nn.add %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.sub {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %sub = nn.sub %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.mul {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %mul = nn.mul %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.div {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %div = nn.div %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.pow {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %pow = nn.pow %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.max {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %max = nn.max %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.min {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %min = nn.min %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @binary_integer(
func.func @binary_integer(%a: tensor<2x1x3xui8>, %b: tensor<4x1xui8>) {
  // CHECK: nn.add {{.*}} -> tensor<2x4x3xui8>
  %add = nn.add %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  // CHECK: nn.sub {{.*}} -> tensor<2x4x3xui8>
  %sub = nn.sub %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  // CHECK: nn.mul {{.*}} -> tensor<2x4x3xui8>
  %mul = nn.mul %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  // CHECK: nn.div {{.*}} -> tensor<2x4x3xui8>
  %div = nn.div %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  // CHECK: nn.max {{.*}} -> tensor<2x4x3xui8>
  %max = nn.max %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  // CHECK: nn.min {{.*}} -> tensor<2x4x3xui8>
  %min = nn.min %a, %b : (tensor<2x1x3xui8>, tensor<4x1xui8>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @binary_bool(
func.func @binary_bool(%a: tensor<?xi1, #nn.extents<n>>, %b: tensor<i1>) {
  // CHECK: nn.and {{.*}} -> tensor<?xi1, #nn.extents<n>>
  %and = nn.and %a, %b : (tensor<?xi1, #nn.extents<n>>, tensor<i1>) -> tensor<*xf32>
  // CHECK: nn.or {{.*}} -> tensor<?xi1, #nn.extents<n>>
  %or = nn.or %a, %b : (tensor<?xi1, #nn.extents<n>>, tensor<i1>) -> tensor<*xf32>
  // CHECK: nn.xor {{.*}} -> tensor<?xi1, #nn.extents<n>>
  %xor = nn.xor %a, %b : (tensor<?xi1, #nn.extents<n>>, tensor<i1>) -> tensor<*xf32>
  // CHECK: nn.equal {{.*}} -> tensor<?xi1, #nn.extents<n>>
  %equal = nn.equal %a, %b : (tensor<?xi1, #nn.extents<n>>, tensor<i1>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @compare(
func.func @compare(%a: tensor<?x1xf32, #nn.extents<n>>, %b: tensor<3xf32>) {
  // CHECK: nn.equal {{.*}} -> tensor<?x3xi1, #nn.extents<n>>
  %equal = nn.equal %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.less {{.*}} -> tensor<?x3xi1, #nn.extents<n>>
  %less = nn.less %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  // CHECK: nn.less_equal {{.*}} -> tensor<?x3xi1, #nn.extents<n>>
  %less_equal = nn.less_equal %a, %b : (tensor<?x1xf32, #nn.extents<n>>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @broadcast_empty(
func.func @broadcast_empty(%a: tensor<0x1xf32>, %b: tensor<1x3xf32>) {
  // CHECK: nn.add {{.*}} -> tensor<0x3xf32>
  %0 = nn.add %a, %b : (tensor<0x1xf32>, tensor<1x3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @broadcast_symbols(
func.func @broadcast_symbols(%a: tensor<?xf32, #nn.extents<n>>, %b: tensor<?xf32, #nn.extents<m>>) {
  // CHECK: plan.check "broadcastable" #nn.extents<n, m>
  // CHECK: nn.add {{.*}} -> tensor<?xf32, #nn.extents<broadcast(m, n)>>
  %0 = nn.add %a, %b : (tensor<?xf32, #nn.extents<n>>, tensor<?xf32, #nn.extents<m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @broadcast_symbol_and_number(
func.func @broadcast_symbol_and_number(%a: tensor<?xf32, #nn.extents<n>>, %b: tensor<4xf32>) {
  // CHECK: plan.check "broadcastable" #nn.extents<n, 4>
  // CHECK: nn.add {{.*}} -> tensor<4xf32>
  %0 = nn.add %a, %b : (tensor<?xf32, #nn.extents<n>>, tensor<4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @select(
func.func @select(%a: tensor<?x1xi1, #nn.extents<n>>, %b: tensor<3xf64>, %c: tensor<f64>) {
  // CHECK: nn.select {{.*}} -> tensor<?x3xf64, #nn.extents<n>>
  %0 = nn.select %a, %b, %c : (tensor<?x1xi1, #nn.extents<n>>, tensor<3xf64>, tensor<f64>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @cast(
func.func @cast(%a: tensor<?x3xf32, #nn.extents<n>>) {
  // CHECK: nn.cast {{.*}} -> tensor<?x3xui8, #nn.extents<n>>
  %0 = nn.cast %a {to = ui8} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @iota(
func.func @iota() {
  // CHECK: nn.iota {{.*}} -> tensor<5xi64>
  %0 = nn.iota {shape = #nn.extents<5>} : () -> tensor<*xf32>
  return
}

// CHECK-LABEL: @iota_symbolic(
func.func @iota_symbolic() {
  // CHECK: plan.check "at_most" #nn.extents<0, n - 2>
  // CHECK: nn.iota {{.*}} -> tensor<?xi64, #nn.extents<n - 2>>
  %0 = nn.iota {shape = #nn.extents<n - 2>} : () -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reshape(
func.func @reshape(%a: tensor<2x3x4xf32>) {
  // CHECK: nn.reshape {{.*}} -> tensor<4x6xf32>
  %0 = nn.reshape %a {shape = #nn.extents<4, -1>} : (tensor<2x3x4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reshape_to_scalar(
func.func @reshape_to_scalar(%a: tensor<1x1xf32>) {
  // CHECK: nn.reshape {{.*}} -> tensor<f32>
  %0 = nn.reshape %a {shape = #nn.extents<>} : (tensor<1x1xf32>) -> tensor<*xf32>
  return
}

// An extent of 0 is not copied from the input.
// CHECK-LABEL: @reshape_zero(
func.func @reshape_zero(%a: tensor<0x5xf32>) {
  // CHECK: nn.reshape {{.*}} -> tensor<3x0xf32>
  %0 = nn.reshape %a {shape = #nn.extents<3, 0>} : (tensor<0x5xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reshape_heads(
func.func @reshape_heads(%a: tensor<?x?x384xf32, #nn.extents<n, m>>) {
  // CHECK: nn.reshape {{.*}} -> tensor<?x?x12x32xf32, #nn.extents<n, m>>
  %0 = nn.reshape %a {shape = #nn.extents<n, m, -1, 32>} : (tensor<?x?x384xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reshape_flatten(
func.func @reshape_flatten(%a: tensor<?x?x8xf32, #nn.extents<n, m>>) {
  // CHECK: nn.reshape {{.*}} -> tensor<?x8xf32, #nn.extents<m*n>>
  %0 = nn.reshape %a {shape = #nn.extents<-1, 8>} : (tensor<?x?x8xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reshape_undecided(
func.func @reshape_undecided(%a: tensor<?xf32, #nn.extents<n>>) {
  // CHECK: plan.check "equal" #nn.extents<n, 4*div(n, 4)>
  // CHECK: nn.reshape {{.*}} -> tensor<?x4xf32, #nn.extents<div(n, 4)>>
  %0 = nn.reshape %a {shape = #nn.extents<-1, 4>} : (tensor<?xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @transpose(
func.func @transpose(%a: tensor<2x3x4xf32>) {
  // CHECK: nn.transpose {{.*}} -> tensor<3x4x2xf32>
  %0 = nn.transpose %a {permutation = array<i64: 1, 2, 0>} : (tensor<2x3x4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @transpose_symbolic(
func.func @transpose_symbolic(%a: tensor<?x3x?xf32, #nn.extents<n, m>>) {
  // CHECK: nn.transpose {{.*}} -> tensor<?x?x3xf32, #nn.extents<m, n>>
  %0 = nn.transpose %a {permutation = array<i64: 2, 0, 1>} : (tensor<?x3x?xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @broadcast(
func.func @broadcast(%a: tensor<3x1xf32>) {
  // CHECK: nn.broadcast {{.*}} -> tensor<2x3x6xf32>
  %0 = nn.broadcast %a {shape = #nn.extents<2, 1, 6>} : (tensor<3x1xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @broadcast_symbolic(
func.func @broadcast_symbolic(%a: tensor<1x?xf32, #nn.extents<m>>) {
  // CHECK: nn.broadcast {{.*}} -> tensor<?x?xf32, #nn.extents<n, m>>
  %0 = nn.broadcast %a {shape = #nn.extents<n, 1>} : (tensor<1x?xf32, #nn.extents<m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @slice(
func.func @slice(%a: tensor<4x10xf32>) {
  // CHECK: nn.slice {{.*}} -> tensor<2x4xf32>
  %0 = nn.slice %a {starts = #nn.extents<1, 9>, sizes = #nn.extents<2, 4>, steps = array<i64: 2, -3>} : (tensor<4x10xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @slice_empty(
func.func @slice_empty(%a: tensor<4xf32>) {
  // CHECK: nn.slice {{.*}} -> tensor<0xf32>
  %0 = nn.slice %a {starts = #nn.extents<7>, sizes = #nn.extents<0>, steps = array<i64: 1>} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @slice_reversed(
func.func @slice_reversed(%a: tensor<?xf32, #nn.extents<n>>) {
  // CHECK: nn.slice {{.*}} -> tensor<?xf32, #nn.extents<n>>
  %0 = nn.slice %a {starts = #nn.extents<n - 1>, sizes = #nn.extents<n>, steps = array<i64: -1>} : (tensor<?xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @slice_undecided(
func.func @slice_undecided(%a: tensor<?xf32, #nn.extents<n>>) {
  // CHECK: plan.check "at_most" #nn.extents<6, n>
  // CHECK: nn.slice {{.*}} -> tensor<3xf32>
  %0 = nn.slice %a {starts = #nn.extents<1>, sizes = #nn.extents<3>, steps = array<i64: 2>} : (tensor<?xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @pad(
func.func @pad(%a: tensor<2x3xf32>, %b: tensor<f32>) {
  // CHECK: nn.pad {{.*}} -> tensor<5x2xf32>
  %0 = nn.pad %a, %b {pads = #nn.extents<1, -1, 2, 0>} : (tensor<2x3xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @pad_symbolic(
func.func @pad_symbolic(%a: tensor<?xf32, #nn.extents<n>>, %b: tensor<1xf32>) {
  // CHECK: nn.pad {{.*}} -> tensor<?xf32, #nn.extents<m + n + 1>>
  %0 = nn.pad %a, %b {pads = #nn.extents<m, 1>} : (tensor<?xf32, #nn.extents<n>>, tensor<1xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @pad_crops(
func.func @pad_crops(%a: tensor<?xf32, #nn.extents<n>>, %b: tensor<f32>) {
  // CHECK: plan.check "at_most" #nn.extents<0, n - 3>
  // CHECK: nn.pad {{.*}} -> tensor<?xf32, #nn.extents<n - 3>>
  %0 = nn.pad %a, %b {pads = #nn.extents<-1, -2>} : (tensor<?xf32, #nn.extents<n>>, tensor<f32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @concat(
func.func @concat(%a: tensor<2x3xf32>, %b: tensor<2x0xf32>, %c: tensor<2x4xf32>) {
  // CHECK: nn.concat {{.*}} -> tensor<2x7xf32>
  %0 = nn.concat %a, %b, %c {axis = 1} : (tensor<2x3xf32>, tensor<2x0xf32>, tensor<2x4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @concat_symbolic(
func.func @concat_symbolic(%a: tensor<?x3xf32, #nn.extents<n>>, %b: tensor<?x3xf32, #nn.extents<n>>, %c: tensor<?x3xf32, #nn.extents<m>>) {
  // CHECK: nn.concat {{.*}} -> tensor<?x3xf32, #nn.extents<m + 2*n>>
  %0 = nn.concat %a, %b, %c {axis = 0} : (tensor<?x3xf32, #nn.extents<n>>, tensor<?x3xf32, #nn.extents<n>>, tensor<?x3xf32, #nn.extents<m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @concat_undecided(
func.func @concat_undecided(%a: tensor<?x3xf32, #nn.extents<n>>, %b: tensor<?x3xf32, #nn.extents<m>>) {
  // CHECK: plan.check "equal" #nn.extents<n, m>
  // CHECK: nn.concat {{.*}} -> tensor<?x6xf32, #nn.extents<n>>
  %0 = nn.concat %a, %b {axis = 1} : (tensor<?x3xf32, #nn.extents<n>>, tensor<?x3xf32, #nn.extents<m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @gather(
func.func @gather(%a: tensor<2x3x4xf32>, %b: tensor<5x6xi32>) {
  // CHECK: nn.gather {{.*}} -> tensor<2x5x6x4xf32>
  %0 = nn.gather %a, %b {axis = 1} : (tensor<2x3x4xf32>, tensor<5x6xi32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @gather_scalar(
func.func @gather_scalar(%a: tensor<?x4xf32, #nn.extents<n>>, %b: tensor<i64>) {
  // CHECK: nn.gather {{.*}} -> tensor<4xf32>
  %0 = nn.gather %a, %b {axis = 0} : (tensor<?x4xf32, #nn.extents<n>>, tensor<i64>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @gather_symbolic(
func.func @gather_symbolic(%a: tensor<100x8xf32>, %b: tensor<?x?xi64, #nn.extents<n, m>>) {
  // CHECK: nn.gather {{.*}} -> tensor<?x?x8xf32, #nn.extents<n, m>>
  %0 = nn.gather %a, %b {axis = 0} : (tensor<100x8xf32>, tensor<?x?xi64, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reduce(
func.func @reduce(%a: tensor<2x3x4xf32>) {
  // CHECK: nn.reduce {{.*}} -> tensor<3xf32>
  %0 = nn.reduce %a {kind = "sum", axes = array<i64: 0, 2>} : (tensor<2x3x4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reduce_keep_dims(
func.func @reduce_keep_dims(%a: tensor<?x?x4xf32, #nn.extents<n, m>>) {
  // CHECK: nn.reduce {{.*}} -> tensor<?x1x4xf32, #nn.extents<n>>
  %0 = nn.reduce %a {kind = "mean", axes = array<i64: 1>, keep_dims} : (tensor<?x?x4xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @reduce_all(
func.func @reduce_all(%a: tensor<?x0xi32, #nn.extents<n>>) {
  // CHECK: nn.reduce {{.*}} -> tensor<i32>
  %0 = nn.reduce %a {kind = "max", axes = array<i64: 0, 1>} : (tensor<?x0xi32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @softmax(
func.func @softmax(%a: tensor<2x3xf32>) {
  // CHECK: nn.softmax {{.*}} -> tensor<2x3xf32>
  %0 = nn.softmax %a {axis = 0} : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @softmax_symbolic(
func.func @softmax_symbolic(%a: tensor<?x?xf32, #nn.extents<n, m>>) {
  // CHECK: nn.softmax {{.*}} -> tensor<?x?xf32, #nn.extents<n, m>>
  %0 = nn.softmax %a {axis = 1} : (tensor<?x?xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @layer_norm(
func.func @layer_norm(%a: tensor<2x3x4xf32>, %b: tensor<3x4xf32>, %c: tensor<4xf32>) {
  // CHECK: nn.layer_norm {{.*}} -> tensor<2x3x4xf32>
  %0 = nn.layer_norm %a, %b, %c {axis = 1, epsilon = 1.0e-5} : (tensor<2x3x4xf32>, tensor<3x4xf32>, tensor<4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @layer_norm_symbolic(
func.func @layer_norm_symbolic(%a: tensor<?x8xf32, #nn.extents<n>>, %b: tensor<8xf32>, %c: tensor<f32>) {
  // CHECK: nn.layer_norm {{.*}} -> tensor<?x8xf32, #nn.extents<n>>
  %0 = nn.layer_norm %a, %b, %c {axis = 1, epsilon = 1.0e-5} : (tensor<?x8xf32, #nn.extents<n>>, tensor<8xf32>, tensor<f32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @batch_norm(
func.func @batch_norm(%a: tensor<2x3x4xf32>, %b: tensor<3xf32>, %c: tensor<3xf32>, %d: tensor<3xf32>, %e: tensor<3xf32>) {
  // CHECK: nn.batch_norm {{.*}} -> tensor<2x3x4xf32>
  %0 = nn.batch_norm %a, %b, %c, %d, %e {axis = 1, epsilon = 1.0e-5} : (tensor<2x3x4xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @batch_norm_symbolic(
func.func @batch_norm_symbolic(%a: tensor<?x?xf32, #nn.extents<n, c>>, %b: tensor<3xf32>, %c: tensor<3xf32>, %d: tensor<3xf32>, %e: tensor<3xf32>) {
  // CHECK: plan.check "equal" #nn.extents<3, c>
  // CHECK: nn.batch_norm {{.*}} -> tensor<?x?xf32, #nn.extents<n, c>>
  %0 = nn.batch_norm %a, %b, %c, %d, %e {axis = 1, epsilon = 1.0e-5} : (tensor<?x?xf32, #nn.extents<n, c>>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @matmul(
func.func @matmul(%a: tensor<5x1x2x3xf32>, %b: tensor<6x3x4xf32>, %c: tensor<4xf32>) {
  // CHECK: nn.matmul {{.*}} -> tensor<5x6x2x4xf32>
  %0 = nn.matmul %a, %b, %c : (tensor<5x1x2x3xf32>, tensor<6x3x4xf32>, tensor<4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @matmul_symbolic(
func.func @matmul_symbolic(%a: tensor<?x?x8xf32, #nn.extents<n, m>>, %b: tensor<?x8x?xf32, #nn.extents<n, m>>) {
  // CHECK: nn.matmul {{.*}} -> tensor<?x?x?xf32, #nn.extents<n, m, m>>
  %0 = nn.matmul %a, %b : (tensor<?x?x8xf32, #nn.extents<n, m>>, tensor<?x8x?xf32, #nn.extents<n, m>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @matmul_undecided(
func.func @matmul_undecided(%a: tensor<2x?xi32, #nn.extents<n>>, %b: tensor<8x4xi32>) {
  // CHECK: plan.check "equal" #nn.extents<n, 8>
  // CHECK: nn.matmul {{.*}} -> tensor<2x4xi32>
  %0 = nn.matmul %a, %b : (tensor<2x?xi32, #nn.extents<n>>, tensor<8x4xi32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @conv(
func.func @conv(%a: tensor<1x3x224x224xf32>, %b: tensor<64x3x7x7xf32>, %c: tensor<64xf32>) {
  // CHECK: nn.conv {{.*}} -> tensor<1x64x112x112xf32>
  %0 = nn.conv %a, %b, %c {strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>, pads = #nn.extents<3, 3, 3, 3>} : (tensor<1x3x224x224xf32>, tensor<64x3x7x7xf32>, tensor<64xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @conv_dilated_groups(
func.func @conv_dilated_groups(%a: tensor<2x4x10x11xf32>, %b: tensor<6x2x3x2xf32>) {
  // CHECK: nn.conv {{.*}} -> tensor<2x6x7x4xf32>
  %0 = nn.conv %a, %b {strides = array<i64: 1, 3>, dilations = array<i64: 2, 1>, pads = #nn.extents<0, 1, 1, 0>, groups = 2} : (tensor<2x4x10x11xf32>, tensor<6x2x3x2xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @conv_channels_last(
func.func @conv_channels_last(%a: tensor<?x10x3xf32, #nn.extents<n>>, %b: tensor<8x3x4xf32>) {
  // CHECK: nn.conv {{.*}} -> tensor<?x7x8xf32, #nn.extents<n>>
  %0 = nn.conv %a, %b {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>, channels_last} : (tensor<?x10x3xf32, #nn.extents<n>>, tensor<8x3x4xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @conv_symbolic(
func.func @conv_symbolic(%a: tensor<?x3x?x?xf32, #nn.extents<n, h, w>>, %b: tensor<8x3x3x3xf32>) {
  // CHECK: plan.check "at_most" #nn.extents<3, h + 2>
  // CHECK: plan.check "at_most" #nn.extents<3, w>
  // CHECK: plan.check "at_most" #nn.extents<0, w - 2>
  // CHECK: nn.conv {{.*}} -> tensor<?x8x?x?xf32, #nn.extents<n, div(h + 1, 2), w - 2>>
  %0 = nn.conv %a, %b {strides = array<i64: 2, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 0, 1, 0>} : (tensor<?x3x?x?xf32, #nn.extents<n, h, w>>, tensor<8x3x3x3xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @max_pool(
func.func @max_pool(%a: tensor<1x64x112x112xf32>) {
  // CHECK: nn.max_pool {{.*}} -> tensor<1x64x56x56xf32>
  %0 = nn.max_pool %a {strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>, pads = #nn.extents<1, 1, 1, 1>, window_shape = array<i64: 3, 3>} : (tensor<1x64x112x112xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @max_pool_ceil(
func.func @max_pool_ceil(%a: tensor<1x1x4x5xf32>) {
  // CHECK: nn.max_pool {{.*}} -> tensor<1x1x2x2xf32>
  %0 = nn.max_pool %a {strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: 3, 3>, ceil_mode} : (tensor<1x1x4x5xf32>) -> tensor<*xf32>
  return
}

// A fourth window would start in the padding after the input.
// CHECK-LABEL: @max_pool_ceil_in_padding(
func.func @max_pool_ceil_in_padding(%a: tensor<1x1x5xf32>) {
  // CHECK: nn.max_pool {{.*}} -> tensor<1x1x3xf32>
  %0 = nn.max_pool %a {strides = array<i64: 2>, dilations = array<i64: 1>, pads = #nn.extents<1, 1>, window_shape = array<i64: 2>, ceil_mode} : (tensor<1x1x5xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @max_pool_symbolic(
func.func @max_pool_symbolic(%a: tensor<?x?x3xf32, #nn.extents<n, w>>) {
  // CHECK: plan.check "at_most" #nn.extents<2, w>
  // CHECK: nn.max_pool {{.*}} -> tensor<?x?x3xf32, #nn.extents<n, div(w, 2)>>
  %0 = nn.max_pool %a {strides = array<i64: 2>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>, window_shape = array<i64: 2>, channels_last} : (tensor<?x?x3xf32, #nn.extents<n, w>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @average_pool(
func.func @average_pool(%a: tensor<1x2x5x5xf32>) {
  // CHECK: nn.average_pool {{.*}} -> tensor<1x2x3x2xf32>
  %0 = nn.average_pool %a {strides = array<i64: 1, 2>, dilations = array<i64: 2, 1>, pads = #nn.extents<0, 0, 0, 0>, window_shape = array<i64: 2, 2>, count_padding} : (tensor<1x2x5x5xf32>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @average_pool_symbolic(
func.func @average_pool_symbolic(%a: tensor<?x?x?xf32, #nn.extents<n, c, w>>) {
  // CHECK: plan.check "at_most" #nn.extents<3, w + 2>
  // CHECK: nn.average_pool {{.*}} -> tensor<?x?x?xf32, #nn.extents<n, c, w>>
  %0 = nn.average_pool %a {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<1, 1>, window_shape = array<i64: 3>} : (tensor<?x?x?xf32, #nn.extents<n, c, w>>) -> tensor<*xf32>
  return
}

// CHECK-LABEL: @shape(
// CHECK-SAME: -> tensor<2xi64>
func.func @shape(%a: tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xi64> {
  %0 = nn.shape %a : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xi64>
  return %0 : tensor<*xi64>
}
