// RUN: tenon-opt %s --tenon-insert-checks --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --implicit-check-not=plan.check
// A second run adds nothing.
// RUN: tenon-opt %s --tenon-insert-checks --tenon-insert-checks --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s --implicit-check-not=plan.check

!n = tensor<?xf32, #nn.extents<n>>
!m = tensor<?xf32, #nn.extents<m>>
!both = tensor<?xf32, #nn.extents<broadcast(m, n)>>

// CHECK-LABEL: @main(
func.func @main(%a: !n, %b: !m) {
  // CHECK-NEXT: nn.add
  %0 = nn.add %a, %a : (!n, !n) -> !n
  // CHECK-NEXT: plan.check "broadcastable" #nn.extents<n, m> else "extents {0} and {1} do not broadcast" loc(fused<["Mul", "y"]>["first"])
  // CHECK-NEXT: nn.mul
  %1 = nn.mul %a, %b : (!n, !m) -> !both loc(fused<["Mul", "y"]>["first"])
  // The same condition, in either order, is checked once.
  // CHECK-NEXT: nn.sub
  // CHECK-NEXT: nn.max
  %2 = nn.sub %a, %b : (!n, !m) -> !both
  %3 = nn.max %b, %a : (!m, !n) -> !both
  // Another predicate on the same extents is another condition.
  // CHECK-NEXT: plan.check "equal" #nn.extents<n, m>
  // CHECK-NEXT: nn.reshape
  %4 = nn.reshape %a {shape = #nn.extents<m>} : (!n) -> !m
  return
}

!n1 = tensor<?xf32, #nn.extents<n + 1>>
!m1 = tensor<?xf32, #nn.extents<m + 1>>

// The order of at_most matters.
// CHECK-LABEL: @ordered(
func.func @ordered(%a: !n1, %b: !m1) {
  // CHECK-NEXT: plan.check "at_most" #nn.extents<m + 1, n + 1>
  // CHECK-NEXT: nn.slice
  %0 = nn.slice %a {starts = #nn.extents<m>, sizes = #nn.extents<1>, steps = array<i64: 1>} : (!n1) -> tensor<1xf32>
  // CHECK-NEXT: plan.check "at_most" #nn.extents<n + 1, m + 1>
  // CHECK-NEXT: nn.slice
  %1 = nn.slice %b {starts = #nn.extents<n>, sizes = #nn.extents<1>, steps = array<i64: 1>} : (!m1) -> tensor<1xf32>
  return
}

// A requirement on two extents leaves no op for a kernel, and one on data stays.
// CHECK-LABEL: @required(
func.func @required(%a: !n, %b: !m, %limit: tensor<1xi64>) {
  // CHECK-NEXT: nn.extents #nn.extents<n>
  %n = nn.extents #nn.extents<n> -> tensor<1xi64>
  %m = nn.extents #nn.extents<m> -> tensor<1xi64>
  // CHECK-NEXT: plan.check "at_most" #nn.extents<n, m> else "{0} exceeds {1}"
  %0 = nn.less_equal %n, %m : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
  nn.require %0 {message = "{0} exceeds {1}"} : (tensor<1xi1>) -> ()
  // CHECK-NEXT: nn.equal
  // CHECK-NEXT: nn.require
  %1 = nn.equal %n, %limit : (tensor<1xi64>, tensor<1xi64>) -> tensor<1xi1>
  nn.require %1 {message = "not the limit"} : (tensor<1xi1>) -> ()
  return
}
