// RUN: tenon-opt %s --split-input-file --tenon-infer-shapes --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<?x20xf32, #nn.extents<n>>, %s: tensor<f32>, %z: tensor<ui8>, %w: tensor<20x5xi8>, %b: tensor<5xi32>,
                %image: tensor<1x4x8x8xui8>, %filters: tensor<5x4x3x3xi8>, %codes: tensor<7x10xui8>, %scales: tensor<7x2xf32>) {
  // CHECK: qnn.quantize {{.*}} -> tensor<?x20xui8, #nn.extents<n>>
  %q = qnn.quantize %x, %s, %z : (tensor<?x20xf32, #nn.extents<n>>, tensor<f32>, tensor<ui8>) -> tensor<*xui8>
  // CHECK: qnn.dequantize {{.*}} -> tensor<?x20xf32, #nn.extents<n>>
  %0 = qnn.dequantize %q, %s, %z : (tensor<*xui8>, tensor<f32>, tensor<ui8>) -> tensor<*xf32>
  // CHECK: qnn.bounds {{.*}} -> tensor<?x2xf32, #nn.extents<n>>
  %1 = qnn.bounds %0 : (tensor<*xf32>) -> tensor<*xf32>
  // CHECK: qnn.matmul {{.*}} -> tensor<?x5xi32, #nn.extents<n>>
  %2 = qnn.matmul %q, %w, %z, %b : (tensor<*xui8>, tensor<20x5xi8>, tensor<ui8>, tensor<5xi32>) -> tensor<*xi32>
  // CHECK: qnn.conv {{.*}} -> tensor<1x5x3x7xi32>
  %3 = qnn.conv %image, %filters, %z, %b {strides = array<i64: 2, 1>, dilations = array<i64: 1, 1>, pads = #nn.extents<0, 1, 0, 0>} : (tensor<1x4x8x8xui8>, tensor<5x4x3x3xi8>, tensor<ui8>, tensor<5xi32>) -> tensor<*xi32>
  // CHECK: qnn.block_matmul {{.*}} -> tensor<?x7xf32, #nn.extents<n>>
  %4 = qnn.block_matmul %0, %codes, %scales, %z {bits = 4, block_size = 16} : (tensor<*xf32>, tensor<7x10xui8>, tensor<7x2xf32>, tensor<ui8>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%x: tensor<4xi8>, %s: tensor<f32>, %z: tensor<ui8>) {
  // expected-error @+2 {{the input must be uint8, but is int8}}
  // expected-note @+1 {{input 0 is int8 4}}
  %0 = qnn.dequantize %x, %s, %z : (tensor<4xi8>, tensor<f32>, tensor<ui8>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%x: tensor<2x4xi8>, %w: tensor<4x3xi8>, %z: tensor<i8>, %b: tensor<2xi32>) {
  // expected-error @+2 {{the bias has 2 values, but needs 3}}
  // expected-note @+1 {{input 3 is int32 2}}
  %0 = qnn.matmul %x, %w, %z, %b : (tensor<2x4xi8>, tensor<4x3xi8>, tensor<i8>, tensor<2xi32>) -> tensor<*xi32>
  return
}

// -----

func.func @main(%x: tensor<2x21xf32>, %codes: tensor<7x10xui8>, %scales: tensor<7x2xf32>, %z: tensor<ui8>) {
  // expected-error @+2 {{the left side has 21 columns, but the right side has 20 rows}}
  // expected-note @+1 {{input 1 is uint8 7x10}}
  %0 = qnn.block_matmul %x, %codes, %scales, %z {bits = 4, block_size = 16} : (tensor<2x21xf32>, tensor<7x10xui8>, tensor<7x2xf32>, tensor<ui8>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%x: tensor<2x20xf32>, %codes: tensor<7x10xui8>, %scales: tensor<7x2xf32>, %z: tensor<ui8>) {
  // expected-error @+2 {{the scales and zero points must be 7x3, but one is 7x2}}
  // expected-note @+1 {{input 2 is float32 7x2}}
  %0 = qnn.block_matmul %x, %codes, %scales, %z {bits = 4, block_size = 8} : (tensor<2x20xf32>, tensor<7x10xui8>, tensor<7x2xf32>, tensor<ui8>) -> tensor<*xf32>
  return
}
