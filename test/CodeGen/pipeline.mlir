// RUN: tenon-opt %s --split-input-file --tenon-pipeline='target=x86-64-v4 skip=FullConnectedFusion' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,TUNED -DLANES=16
// RUN: tenon-opt %s --split-input-file --tenon-pipeline='target=x86-64-v3 skip=FullConnectedFusion' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,TUNED -DLANES=8
// RUN: tenon-opt %s --split-input-file --tenon-pipeline='O0 target=x86-64-v3' \
// RUN:   | FileCheck %s --check-prefixes=CHECK,PLAIN --implicit-check-not='vector<'

// Two products of one shape share a function, and their equal weights one place.
// CHECK-LABEL: exec.executable @cpu
// CHECK: llvm.func @tenon_main
// CHECK: llvm.func internal @kernel0_matmul
// TUNED: llvm.intr.fmuladd{{.*}} -> vector<[[LANES]]xf32>
// PLAIN: llvm.fmul
// CHECK-NOT: llvm.func internal @kernel
// CHECK: llvm.func @tenon_init
// CHECK-COUNT-2: exec.record
// CHECK-NEXT: exec.memory "cpu" {{.*}} {offsets = array<i64: 0>
func.func @main(%x: tensor<6x64xf32> {nn.name = "x"}) -> (tensor<6x64xf32> {nn.name = "y"}) {
  %w = nn.constant dense<2.0> : tensor<64x64xf32>
  %0 = nn.matmul %x, %w : (tensor<6x64xf32>, tensor<64x64xf32>) -> tensor<6x64xf32>
  %1 = nn.matmul %0, %w : (tensor<6x64xf32>, tensor<64x64xf32>) -> tensor<6x64xf32>
  return %1 : tensor<6x64xf32>
}

// -----

// Tuned code has its own exp, and plain code asks the runtime for libm's.
// CHECK-LABEL: exec.executable @cpu
// TUNED-NOT: expf
// PLAIN: llvm.call @call_expf
// CHECK: llvm.func @tenon_init
func.func @main(%x: tensor<5xf32> {nn.name = "x"}) -> (tensor<5xf32> {nn.name = "y"}) {
  %0 = nn.exp %x : (tensor<5xf32>) -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// -----

// A kernel's failure is reported with its node, and braces stay text.
// CHECK-LABEL: exec.executable @cpu
// CHECK: "node 'a{{[{][{]}}0}' (Div): an integer is divided by zero\00"
func.func @main(%x: tensor<5xi32> {nn.name = "x"}) -> (tensor<5xi32> {nn.name = "y"}) {
  %0 = nn.div %x, %x : (tensor<5xi32>, tensor<5xi32>) -> tensor<5xi32> loc(fused<["Div", "y"]>["a{0}"])
  return %0 : tensor<5xi32>
}
