// RUN: tenon-opt %s --tenon-place-ops --tenon-form-kernels --tenon-insert-transfers \
// RUN:   --tenon-assign-streams=streams=4 --tenon-derive-waits --tenon-plan-memory --tenon-verify-plan \
// RUN:   | FileCheck %s --implicit-check-not=plan.kernel

!t = tensor<100xf32>
!m = tensor<10x10xf32>

// A light op between two on the CPU joins them. A product does not.
// CHECK-LABEL: @between(
// CHECK: plan.kernel "nn.neg" on "cpu" {{.*}} "it is pinned; it lies between ops on the CPU"
// CHECK: plan.kernel "upload nn.neg" on "opencl" {{.*}} {transfer}
// CHECK: plan.kernel "nn.matmul" on "opencl"
// CHECK: plan.kernel "download nn.matmul" on "cpu"
// CHECK: plan.kernel "nn.abs" on "cpu"
func.func @between(%in: !m) -> !m {
  %0 = nn.neg %in {plan.device = "cpu"} : (!m) -> !m
  %1 = nn.exp %0 : (!m) -> !m
  %2 = nn.neg %1 {plan.device = "cpu"} : (!m) -> !m
  %3 = nn.matmul %2, %2 : (!m, !m) -> !m
  %4 = nn.abs %3 {plan.device = "cpu"} : (!m) -> !m
  return %4 : !m
}

// A tensor crosses once, whatever shapes its readers give it, and each device has an arena.
// CHECK-LABEL: @once(
// CHECK: plan.arena #nn.extents<0>{{$}}
// CHECK-NEXT: plan.arena #nn.extents<{{[1-9][0-9]*}}> {plan.device = "opencl"}
// CHECK: plan.kernel "upload a tensor" on "opencl"
// CHECK: plan.kernel "nn.exp" on "opencl"
// CHECK: plan.kernel "nn.abs" on "opencl"
// CHECK: plan.output 0
// CHECK-NEXT: plan.kernel "download nn.exp" on "cpu"
// CHECK: plan.output 1
// CHECK-NEXT: plan.kernel "download nn.abs" on "cpu"
func.func @once(%in: !t) -> (!t, !m) {
  %0 = nn.exp %in : (!t) -> !t
  %1 = nn.reshape %in {shape = #nn.extents<10, 10>} : (!t) -> !m
  %2 = nn.abs %1 : (!m) -> !m
  return %0, %2 : !t, !m
}

// Shape arithmetic stays with the host that reads it, and needs no element of its tensor.
// CHECK-LABEL: @shapes(
// CHECK: plan.kernel "nn.extents" on "cpu" {{.*}} "it is small, and the host reads its result"
// CHECK: plan.kernel "nn.add" on "cpu"
// CHECK: nn.bind
func.func @shapes(%in: tensor<?xf32, #nn.extents<n>>, %more: tensor<1xi64>) {
  %0 = nn.exp %in : (tensor<?xf32, #nn.extents<n>>) -> tensor<?xf32, #nn.extents<n>>
  %1 = nn.shape %0 : (tensor<?xf32, #nn.extents<n>>) -> tensor<1xi64>
  %2 = nn.add %1, %more : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi64>
  nn.bind %2 as ["total"] : tensor<1xi64>
  return
}
