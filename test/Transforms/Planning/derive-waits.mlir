// RUN: tenon-opt %s --tenon-derive-waits | FileCheck %s --implicit-check-not=plan.wait
// A second run adds nothing.
// RUN: tenon-opt %s --tenon-derive-waits --tenon-derive-waits | FileCheck %s --implicit-check-not=plan.wait

!t = tensor<4xf32>

func.func @main(%in: !t) {
  // CHECK: %[[B:.*]] = plan.kernel "b"
  %a = plan.kernel "a" on "cpu" stream 0 ins(%in : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %b = plan.kernel "b" on "cpu" stream 0 ins(%a : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // The wait for b, which the kernel reads through a reshape, implies one for a.
  // CHECK: plan.wait stream 1 for %[[B]]
  // CHECK-NEXT: plan.kernel "c"
  %r = nn.reshape %b {shape = #nn.extents<4>} : (!t) -> !t
  %c = plan.kernel "c" on "cpu" stream 1 ins(%a, %r : !t, !t) -> !t {
  ^bb0(%x: !t, %y: !t):
    %0 = nn.add %x, %y : (!t, !t) -> !t
    plan.yield %0 : !t
  }
  // Stream 1 has waited already.
  // CHECK: %[[D:.*]] = plan.kernel "d"
  %d = plan.kernel "d" on "cpu" stream 1 ins(%b : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // The wait for d implies one for b, by way of stream 1.
  // CHECK: plan.wait stream 1000000 for %[[D]]
  // CHECK-NEXT: %[[E:.*]] = plan.kernel "e"
  %e = plan.kernel "e" on "cpu" stream 1000000 ins(%b, %d : !t, !t) -> !t {
  ^bb0(%x: !t, %y: !t):
    %0 = nn.add %x, %y : (!t, !t) -> !t
    plan.yield %0 : !t
  }
  // CHECK: %[[F:.*]] = plan.kernel "f"
  %f = plan.kernel "f" on "cpu" stream 0 ins(%b : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // Neither of e and f follows the other.
  // CHECK: plan.wait stream 1 for %[[F]]
  // CHECK-NEXT: plan.wait stream 1 for %[[E]]
  // CHECK-NEXT: plan.kernel "g"
  %g = plan.kernel "g" on "cpu" stream 1 ins(%e, %f : !t, !t) -> !t {
  ^bb0(%x: !t, %y: !t):
    %0 = nn.add %x, %y : (!t, !t) -> !t
    plan.yield %0 : !t
  }
  return
}
