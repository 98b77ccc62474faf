// DEFINE: %{select} = tenon-opt %s --tenon-form-kernels --tenon-plan-memory --tenon-select-kernels
// RUN: %{select}=target=x86-64-v3 | FileCheck %s
// RUN: %{select}='target=opencl+aarch64 tuned=false' | FileCheck %s --check-prefix=PLAIN
// RUN: %{select}='target=x86-64-v3 trial=1' | FileCheck %s --check-prefix=TRIAL
// RUN: %{select}='target=x86-64-v3 schedules=x86-64-v3.packed.24x32x8:2x1b8' | FileCheck %s --check-prefix=STORED
// RUN: %{select}='target=x86-64-v3 schedules=x86-64-v3.packed.24x32x8:9x9b4' 2>&1 | FileCheck %s --check-prefix=UNFIT

// CHECK: exec.target = #exec.target<name = "x86-64-v3", cpu = "x86-64-v3", tuned = true>
// CHECK: "nn.matmul" {{.*}} {emitter = "gemm", schedule = #plan.schedule<rows = 6, vectors = 2, eighths = 4, gemm = "x86-64-v3.packed.24x32x8">}
// CHECK: "nn.cumulate" {{.*}} {emitter = "plain"}
// PLAIN: #exec.target<name = "opencl+aarch64", cpu = "aarch64", device = "opencl", tuned = false>
// PLAIN-COUNT-2: {emitter = "plain"}
// TRIAL: #plan.schedule<rows = 6, vectors = 2, eighths = 2
// STORED: #plan.schedule<rows = 2, vectors = 1, eighths = 8
// UNFIT: warning: the tuned schedule 'x86-64-v3.packed.24x32x8:9x9b4' does not fit its target
// UNFIT: #plan.schedule<rows = 6, vectors = 2, eighths = 4
func.func @main(%x: tensor<24x8xf32>) -> tensor<24x32xf32> {
  %w = nn.constant dense<2.0> : tensor<8x32xf32>
  %0 = nn.matmul %x, %w : (tensor<24x8xf32>, tensor<8x32xf32>) -> tensor<24x32xf32>
  %1 = nn.cumulate %0 {kind = "product", axis = 1} : (tensor<24x32xf32>) -> tensor<24x32xf32>
  return %1 : tensor<24x32xf32>
}
