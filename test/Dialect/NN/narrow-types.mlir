// RUN: tenon-opt %s --canonicalize | tenon-opt | FileCheck %s

// CHECK-LABEL: @constants
// CHECK-DAG: dense<[-8, 7]> : tensor<2xi4>
// CHECK-DAG: dense<[0, 3]> : tensor<2xui2>
// CHECK-DAG: dense<[5.000000e-01, -6.000000e+00]> : tensor<2xf4E2M1FN>
// CHECK-DAG: dense<[2.500000e-01, 0xFF]> : tensor<2xf8E8M0FNU>
func.func @constants() -> (tensor<2xi4>, tensor<2xui2>, tensor<2xf4E2M1FN>, tensor<2xf8E8M0FNU>) {
  %0 = nn.constant dense<[-8, 7]> : tensor<2xi4>
  %1 = nn.constant dense<[0, 3]> : tensor<2xui2>
  %2 = nn.constant dense<[0.5, -6.0]> : tensor<2xf4E2M1FN>
  %3 = nn.constant dense<[0.25, 0xFF]> : tensor<2xf8E8M0FNU>
  return %0, %1, %2, %3 : tensor<2xi4>, tensor<2xui2>, tensor<2xf4E2M1FN>, tensor<2xf8E8M0FNU>
}

// 2049 and 2051 are ties, and 65519 is just short of overflowing.
// CHECK-LABEL: @fold
// CHECK-NEXT: nn.constant dense<[2.048000e+03, 2.052000e+03, 6.550400e+04]> : tensor<3xf32>
// CHECK-NEXT: return
func.func @fold() -> tensor<3xf32> {
  %0 = nn.constant dense<[2049.0, 2051.0, 65519.0]> : tensor<3xf32>
  %1 = nn.cast %0 {to = f16} : (tensor<3xf32>) -> tensor<3xf16>
  %2 = nn.cast %1 {to = f32} : (tensor<3xf16>) -> tensor<3xf32>
  return %2 : tensor<3xf32>
}

// A number beyond float16's range waits, since a frontend may remove its cast.
// CHECK-LABEL: @out_of_range
// CHECK-COUNT-2: nn.cast
func.func @out_of_range() -> (tensor<f16>, tensor<f16>) {
  %large = nn.constant dense<65520.0> : tensor<f32>
  %small = nn.constant dense<1.0e-12> : tensor<f32>
  %0 = nn.cast %large {to = f16} : (tensor<f32>) -> tensor<f16>
  %1 = nn.cast %small {to = f16} : (tensor<f32>) -> tensor<f16>
  return %0, %1 : tensor<f16>, tensor<f16>
}
