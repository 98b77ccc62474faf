// RUN: tenon-opt %s --tenon-form-kernels=fuse=false > %t
// RUN: tenon-opt %t --tenon-assign-streams=streams=8 | FileCheck %s
// RUN: tenon-opt %t --tenon-assign-streams=streams=2 | FileCheck %s --check-prefix=TWO
// RUN: tenon-opt %t --tenon-assign-streams=streams=8 --tenon-derive-waits --tenon-assign-streams | FileCheck %s --check-prefix=ONE --implicit-check-not='stream {{[1-9]}}' --implicit-check-not=plan.wait
// RUN: not tenon-opt %t --tenon-assign-streams=streams=0 2>&1 | FileCheck %s --check-prefix=NONE

// ONE: stream 0
// NONE: error: a model needs at least 1 stream

!t = tensor<4xf32>
!r = tensor<2x2xf32>

// CHECK-LABEL: @two_forks(
func.func @two_forks(%x: !t) -> !r {
  // CHECK: "nn.abs" on "cpu" stream 0
  // CHECK: "nn.sin" on "cpu" stream 0
  // CHECK: "nn.cos" on "cpu" stream 1
  %0 = nn.abs %x : (!t) -> !t
  %1 = nn.sin %0 : (!t) -> !t
  %2 = nn.cos %0 : (!t) -> !t
  // Each branch continues its stream, also through a reshape.
  // CHECK: "nn.neg" on "cpu" stream 1
  // CHECK: "nn.add" on "cpu" stream 0
  %3 = nn.reshape %2 {shape = #nn.extents<2, 2>} : (!t) -> !r
  %4 = nn.neg %3 : (!r) -> !r
  %5 = nn.reshape %1 {shape = #nn.extents<2, 2>} : (!t) -> !r
  %6 = nn.add %4, %5 : (!r, !r) -> !r
  // Stream 1 is idle after the join, so the next fork needs no third stream.
  // CHECK: "nn.exp" on "cpu" stream 0
  // CHECK: "nn.log" on "cpu" stream 1
  %7 = nn.exp %6 : (!r) -> !r
  %8 = nn.log %6 : (!r) -> !r
  %9 = nn.mul %7, %8 : (!r, !r) -> !r
  return %9 : !r
}

// CHECK-LABEL: @four_branches(
// CHECK: stream 0
// CHECK: stream 1
// CHECK: stream 2
// CHECK: stream 3
// TWO-LABEL: @four_branches(
// TWO: stream 0
// TWO: stream 1
// TWO: stream 0
// TWO: stream 1
func.func @four_branches(%x: !t) -> (!t, !t, !t, !t) {
  %0 = nn.sin %x : (!t) -> !t
  %1 = nn.cos %x : (!t) -> !t
  %2 = nn.exp %x : (!t) -> !t
  %3 = nn.log %x : (!t) -> !t
  return %0, %1, %2, %3 : !t, !t, !t, !t
}
