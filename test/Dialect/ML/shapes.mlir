// RUN: tenon-opt %s --split-input-file --tenon-infer-shapes --verify-diagnostics=only-expected | FileCheck %s

// CHECK-LABEL: func.func @main
func.func @main(%text: tensor<?x?xui8, #nn.extents<n, w>>, %pairs: tensor<4x2xi64>, %bytes: tensor<9xui8>, %list: tensor<8xi64>) {
  // CHECK: ml.lookup {{.*}} -> tensor<?xi64, #nn.extents<n>>
  %0 = ml.lookup %text, %bytes, %pairs, %list : (tensor<?x?xui8, #nn.extents<n, w>>, tensor<9xui8>, tensor<4x2xi64>, tensor<8xi64>) -> tensor<*xi64>
  // CHECK: ml.recode {{.*}} -> tensor<?x?xui8, #nn.extents<n, 2*w>>
  %1 = ml.recode %text, %pairs {shape = #nn.extents<2*w>} : (tensor<?x?xui8, #nn.extents<n, w>>, tensor<4x2xi64>) -> tensor<*xui8>
  // CHECK: ml.murmur_hash {{.*}} -> tensor<?xui32, #nn.extents<n>>
  %2 = ml.murmur_hash %1 {seed = 7, padded} : (tensor<*xui8>) -> tensor<*xui32>
  // CHECK: ml.match {{.*}} -> tensor<?x?xui8, #nn.extents<n, 2*w>>
  %marks = ml.match %1, %pairs, %pairs {min_characters = 1} : (tensor<*xui8>, tensor<4x2xi64>, tensor<4x2xi64>) -> tensor<*xui8>
  // CHECK: ml.measure_matches {{.*}} -> tensor<?x2xi64, #nn.extents<n>>
  %3 = ml.measure_matches %marks : (tensor<*xui8>) -> tensor<*xi64>
  // CHECK: ml.extract_matches {{.*}} -> tensor<?x5x?xui8, #nn.extents<n, w>>
  %4 = ml.extract_matches %1, %marks {shape = #nn.extents<5, w>} : (tensor<*xui8>, tensor<*xui8>) -> tensor<*xui8>
  return
}

// -----

// CHECK-LABEL: func.func @main
func.func @main(%x: tensor<?x4xf64, #nn.extents<n>>, %y: tensor<9x4xf64>, %vertices: tensor<7x5xi32>, %values: tensor<7xf64>, %list: tensor<7xi32>) {
  // CHECK: ml.squared_distance {{.*}} -> tensor<?x9xf64, #nn.extents<n>>
  %0 = ml.squared_distance %x, %y : (tensor<?x4xf64, #nn.extents<n>>, tensor<9x4xf64>) -> tensor<*xf64>
  // CHECK: ml.walk_trees {{.*}} -> tensor<7x?xi32, #nn.extents<n>>
  %leaves = ml.walk_trees %0, %vertices, %values, %list {depth = 3} : (tensor<*xf64>, tensor<7x5xi32>, tensor<7xf64>, tensor<7xi32>) -> tensor<*xi32>
  // CHECK: ml.tally {{.*}} -> tensor<?x3xf64, #nn.extents<n>>
  %1 = ml.tally %leaves, %list, %list, %values {num_targets = 3, combine = "max"} : (tensor<*xi32>, tensor<7xi32>, tensor<7xi32>, tensor<7xf64>) -> tensor<*xf64>
  return
}

// -----

func.func @main(%text: tensor<3x4xi8>) {
  // expected-error @+1 {{'marks' must be a matrix of uint8, but is int8 3x4}}
  %0 = ml.measure_matches %text : (tensor<3x4xi8>) -> tensor<*xi64>
  return
}

// -----

func.func @main(%text: tensor<3x4xui8>, %table: tensor<0x2xi64>) {
  // expected-error @+1 {{'offsets' has no rows}}
  %0 = ml.recode %text, %table {shape = #nn.extents<4>} : (tensor<3x4xui8>, tensor<0x2xi64>) -> tensor<*xui8>
  return
}

// -----

func.func @main(%text: tensor<3x4xui8>) {
  // expected-error @+1 {{'shape' must have a length of 2, but has 1}}
  %0 = ml.extract_matches %text, %text {shape = #nn.extents<4>} : (tensor<3x4xui8>, tensor<3x4xui8>) -> tensor<*xui8>
  return
}

// -----

func.func @main(%x: tensor<3x4xf32>, %y: tensor<3x5xf32>) {
  // expected-error @+1 {{points of 4 features are compared with points of 5}}
  %0 = ml.squared_distance %x, %y : (tensor<3x4xf32>, tensor<3x5xf32>) -> tensor<*xf32>
  return
}
