// RUN: tenon-opt --mlir-very-unsafe-disable-verifier-on-parsing --tenon-stage=name=after-optimize %s | FileCheck %s

// A result that has lost its extents, as a pass may leave one, has them back before the gate looks.
// CHECK: nn.exp
// CHECK: return %{{.*}} : tensor<?xf32, #nn.extents<n>>
!list = tensor<?xf32, #nn.extents<n>>
func.func @main(%x: !list) -> !list {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %x, %c0 : !list
  %0 = tensor.empty(%n) : tensor<?xf32>
  %1 = linalg.exp ins(%x : !list) outs(%0 : tensor<?xf32>) -> tensor<?xf32>
  return %1 : tensor<?xf32>
}
