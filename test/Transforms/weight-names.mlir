// Weights keep their names through the tuned pipeline, wherever they start.
// RUN: tenon-opt %s --tenon-infer-shapes --canonicalize --tenon-fold-constants --canonicalize \
// RUN:   --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

// CHECK-DAG: nn.constant dense<[1.000000e+00, 2.000000e+00]> {{.*}} loc("plain")
// CHECK-DAG: nn.constant dense<[-3.000000e+00, -4.000000e+00]> {{.*}} loc("folded")
!t = tensor<2xf32>
func.func @main(%x: !t) -> !t {
  %0 = nn.relu %x : (!t) -> !t
  %a = nn.constant dense<[1.0, 2.0]> : !t loc("plain")
  %1 = nn.add %0, %a : (!t, !t) -> !t
  %b = nn.constant dense<[3.0, 4.0]> : !t loc("folded")
  %2 = nn.neg %b : (!t) -> !t
  %3 = nn.mul %1, %2 : (!t, !t) -> !t
  return %3 : !t
}
