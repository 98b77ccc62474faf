// The rules of scatter, cumulate, argsort and bitcast, and folding of rem.
// RUN: tenon-opt %s --split-input-file --tenon-infer-shapes --tenon-insert-checks \
// RUN:   --verify-diagnostics=only-expected | FileCheck %s

// CHECK-LABEL: @shapes(
func.func @shapes(%a: tensor<?x3xf32, #nn.extents<n>>, %i: tensor<?xi32, #nn.extents<k>>) {
  // CHECK: nn.cumulate {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %0 = nn.cumulate %a {kind = "sum", axis = 0} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.argsort {{.*}} -> tensor<?x3xi64, #nn.extents<n>>
  %1 = nn.argsort %a {axis = 1, descending} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: plan.check "at_most" #nn.extents<2, n>
  // CHECK-NEXT: nn.argsort {{.*}} -> tensor<2x3xi64>
  %first = nn.argsort %a {axis = 0, count = #nn.extents<2>} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: nn.bitcast {{.*}} -> tensor<?x3xui32, #nn.extents<n>>
  %2 = nn.bitcast %a {to = ui32} : (tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  // CHECK: plan.check "equal" #nn.extents<k, n>
  // CHECK-NEXT: nn.scatter {{.*}} -> tensor<?x3xf32, #nn.extents<n>>
  %3 = nn.scatter %a, %i, %a {combine = "max"}
      : (tensor<?x3xf32, #nn.extents<n>>, tensor<?xi32, #nn.extents<k>>, tensor<?x3xf32, #nn.extents<n>>) -> tensor<*xf32>
  return
}

// Rounding down is right only for a dividend that is not negative, and bitwise
// ops on integers are not those on bools.
// CHECK-LABEL: @folds(
// CHECK: nn.extents #nn.extents<-4*div(n, 4) + n>
// CHECK: nn.rem
// CHECK: nn.and
func.func @folds(%a: tensor<?xf32, #nn.extents<n>>) -> (tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) {
  %n = nn.extents #nn.extents<n> -> tensor<1xi64>
  %negative = nn.constant dense<-7> : tensor<1xi64>
  %four = nn.constant dense<4> : tensor<1xi64>
  %0 = nn.rem %n, %four : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  %1 = nn.rem %negative, %four : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  %2 = nn.and %negative, %four : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  return %0, %1, %2 : tensor<1xi64>, tensor<1xi64>, tensor<1xi64>
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{float32 and int64 differ in width}}
  %0 = nn.bitcast %a {to = i64} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{axis 1 is out of range for rank 1}}
  %0 = nn.argsort %a {axis = 1} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<2xf32>) {
  // expected-error @below {{the count is 3, but the axis has only 2 elements}}
  %0 = nn.argsort %a {axis = 0, count = #nn.extents<3>} : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%a: tensor<5x2xf32>, %i: tensor<1xi64>, %u: tensor<1x3xf32>) {
  // expected-error @below {{the input has an extent of 2 where the updates have 3}}
  %0 = nn.scatter %a, %i, %u {combine = "sum"} : (tensor<5x2xf32>, tensor<1xi64>, tensor<1x3xf32>) -> tensor<*xf32>
  return
}
