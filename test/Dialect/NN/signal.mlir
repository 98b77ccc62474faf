// The rules of resample, fft, extend, gather_elements, non_zero and suppress.
// RUN: tenon-opt %s --split-input-file --tenon-infer-shapes --tenon-insert-checks \
// RUN:   --verify-diagnostics=only-expected | FileCheck %s

// CHECK-LABEL: @shapes(
func.func @shapes(%a: tensor<?x3xf32, #nn.extents<n>>, %i: tensor<5x2xi64>, %w: tensor<5x2xf32>,
                  %flags: tensor<9xi1>) {
  // An empty axis has nothing to read.
  // CHECK: plan.check "at_most" #nn.extents<1, n>
  // CHECK-NEXT: nn.resample {{.*}} -> tensor<5x3xf32>
  %0 = nn.resample %a, %i, %w {axis = 0} : (tensor<?x3xf32, #nn.extents<n>>, tensor<5x2xi64>, tensor<5x2xf32>) -> tensor<*xf32>
  // CHECK: nn.extend {{.*}} -> tensor<?x10xf32, #nn.extents<n>>
  %1 = nn.extend %a {pads = #nn.extents<0, 2, 0, 5>, mode = "wrap"} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: plan.check "at_most" #nn.extents<5, n>
  // CHECK-NEXT: nn.gather_elements {{.*}} -> tensor<5x2xf32>
  %2 = nn.gather_elements %a, %i {axis = 1} : (tensor<?x3xf32, #nn.extents<n>>, tensor<5x2xi64>) -> tensor<*xf32>
  // CHECK: nn.non_zero {{.*}} -> tensor<4xi64>
  %3 = nn.non_zero %flags {count = #nn.extents<4>} : (tensor<9xi1>) -> tensor<*xi64>
  return
}

// -----

func.func @negative(%a: tensor<4xf32>) {
  // expected-error @below {{a pad is -1, but may not be negative}}
  %0 = nn.extend %a {pads = #nn.extents<-1, 0>, mode = "edge"} : (tensor<4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @roots(%a: tensor<1x8x2xf32>, %roots: tensor<3x2xf32>) {
  // expected-error @below {{there are 3 roots, but there must be 4}}
  %0 = nn.fft %a, %roots : (tensor<1x8x2xf32>, tensor<3x2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @boxes(%flags: tensor<2x9xi1>, %boxes: tensor<4x2x8xf32>, %t: tensor<f32>, %n: tensor<i64>) {
  // expected-error @below {{the boxes have an extent of 8, but need 9}}
  %0 = nn.suppress %flags, %boxes, %t, %n : (tensor<2x9xi1>, tensor<4x2x8xf32>, tensor<f32>, tensor<i64>) -> tensor<*xi1>
  return
}
