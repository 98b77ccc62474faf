// RUN: not tenon-opt %s --tenon-fold-constants 2>&1 | FileCheck %s

// CHECK: error: {{.*}}node 'pick' (Gather)
func.func @main() -> tensor<1xf32> {
  %table = nn.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %index = nn.constant dense<[2]> : tensor<1xi64>
  %0 = nn.gather %table, %index {axis = 0} : (tensor<2xf32>, tensor<1xi64>) -> tensor<1xf32> loc(fused<["Gather", "y"]>["pick"])
  return %0 : tensor<1xf32>
}
