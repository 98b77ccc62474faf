// Each kernel fusion is counted once for each kernel, and can be turned off.
// RUN: tenon-opt %s --tenon-form-kernels=skip=SomeOtherFusion --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// RUN: tenon-opt %s --tenon-form-kernels=skip=ConvActivationFusion,MatMulResidualFusion | FileCheck %s --check-prefix=FIRST --implicit-check-not=plan.kernel
// RUN: tenon-opt %s --tenon-form-kernels=skip=ConvResidualFusion,MatMulActivationFusion,ElementwiseFusion | FileCheck %s --check-prefix=SECOND --implicit-check-not=plan.kernel

// CHECK: tenon.fusions = {ConvActivationFusion = 1 : i64, ConvResidualFusion = 1 : i64, MatMulActivationFusion = 1 : i64, MatMulResidualFusion = 1 : i64}
// CHECK: plan.kernel "conv"
// CHECK: } loc(fused[fused<["Conv", "a"]>["conv"], fused<["Add", "b"]>["sum"], fused<["Relu", "c"]>["relu"], fused<["Mul", "d"]>["scale"]])

// FIRST: tenon.fusions = {ConvResidualFusion = 1 : i64, ElementwiseFusion = 1 : i64, MatMulActivationFusion = 1 : i64}
// FIRST: plan.kernel "conv"
// FIRST: plan.kernel "relu"
// FIRST: plan.kernel "nn.matmul"
// FIRST: plan.kernel "nn.sub"

// SECOND-NOT: tenon.fusions
// SECOND-COUNT-7: plan.kernel

!t = tensor<1x4x4xf32>

func.func @main(%x: !t, %w: tensor<4x4x1xf32>) -> !t {
  %scales = nn.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %0 = nn.conv %x, %w {strides = array<i64: 1>, dilations = array<i64: 1>, pads = #nn.extents<0, 0>}
      : (!t, tensor<4x4x1xf32>) -> !t loc(fused<["Conv", "a"]>["conv"])
  %1 = nn.add %0, %x : (!t, !t) -> !t loc(fused<["Add", "b"]>["sum"])
  %2 = nn.relu %1 : (!t) -> !t loc(fused<["Relu", "c"]>["relu"])
  %3 = nn.mul %2, %scales : (!t, tensor<4xf32>) -> !t loc(fused<["Mul", "d"]>["scale"])
  %4 = nn.matmul %3, %x : (!t, !t) -> !t
  %5 = nn.gelu %4 : (!t) -> !t
  %6 = nn.sub %5, %x : (!t, !t) -> !t
  return %6 : !t
}
