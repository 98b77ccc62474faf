// Buffers share memory only where streams and waits order all their uses.
// RUN: tenon-opt %s --tenon-derive-waits --tenon-plan-memory | FileCheck %s

!t = tensor<16xf32>

// CHECK-LABEL: @late_reader(
func.func @late_reader(%in: !t) -> (!t, !t) {
  // CHECK: plan.arena #nn.extents<256>
  // CHECK: plan.slot at #nn.extents<0>
  // CHECK: plan.slot at #nn.extents<64>
  // CHECK: plan.slot at #nn.extents<128>
  %a = plan.kernel "a" on "cpu" stream 0 ins(%in : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %b = plan.kernel "b" on "cpu" stream 1 ins(%a : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %c = plan.kernel "c" on "cpu" stream 0 ins(%a : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // Kernel b may still be reading a.
  // CHECK: plan.slot at #nn.extents<192>
  %d = plan.kernel "d" on "cpu" stream 0 ins(%c : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // Only stream 0 has used c, so it can reuse that at once.
  // CHECK: plan.slot at #nn.extents<128>
  %e = plan.kernel "e" on "cpu" stream 0 ins(%d : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %f = plan.kernel "f" on "cpu" stream 0 ins(%e : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %g = plan.kernel "g" on "cpu" stream 1 ins(%b : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  return %f, %g : !t, !t
}

// A copy stays on the stream of its source, where it needs no wait.
// CHECK-LABEL: @copy(
// CHECK: plan.kernel "a" on "cpu" stream 3
// CHECK: plan.kernel "nn.cast" on "cpu" stream 3
func.func @copy(%in: !t) -> (!t, !t) {
  %a = plan.kernel "a" on "cpu" stream 3 ins(%in : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  return %a, %a : !t, !t
}
