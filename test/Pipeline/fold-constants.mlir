// The evaluator behind constant folding.

// RUN: tenon-opt %s --split-input-file --verify-diagnostics --tenon-fold-constants | FileCheck %s

// CHECK-LABEL: @main
// CHECK-DAG: nn.constant dense<[2.000000e+00, 3.000000e+00]> : tensor<2xf32>
// CHECK-DAG: nn.constant dense<[true, false]> : tensor<2xi1>
// CHECK-NOT: nn.sqrt
// CHECK-NOT: nn.less
func.func @main() -> (tensor<2xf32>, tensor<2xi1>) {
  %0 = nn.constant dense<[4.0, 9.0]> : tensor<2xf32>
  %1 = nn.constant dense<2.5> : tensor<2xf32>
  %2 = nn.sqrt %0 : (tensor<2xf32>) -> tensor<2xf32>
  %3 = nn.less %2, %1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xi1>
  return %2, %3 : tensor<2xf32>, tensor<2xi1>
}

// -----

// CHECK-LABEL: @main
// CHECK: nn.constant dense<> : tensor<0x3xf32>
// CHECK-NOT: nn.sqrt
func.func @main() -> tensor<0x3xf32> {
  %0 = nn.constant dense<> : tensor<0x3xf32>
  %1 = nn.sqrt %0 : (tensor<0x3xf32>) -> tensor<0x3xf32>
  return %1 : tensor<0x3xf32>
}
