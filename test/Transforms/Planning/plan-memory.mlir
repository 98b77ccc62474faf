// RUN: tenon-opt %s --tenon-insert-checks --tenon-form-kernels=fuse=false --tenon-plan-memory | FileCheck %s

!t = tensor<20xf32>
!r = tensor<4x5xf32>

// 80 bytes round up to 128, and a chain alternates between two slots.
// CHECK-LABEL: @chain(
// CHECK-NEXT: plan.arena #nn.extents<256>
// CHECK-NEXT: %[[A:.*]] = plan.slot at #nn.extents<0> -> tensor<20xf32>
// CHECK-NEXT: plan.kernel {{.*}} into(%[[A]] :
// CHECK:      plan.slot at #nn.extents<128>
// CHECK:      plan.slot at #nn.extents<0>
// CHECK:      %[[OUT:.*]] = plan.output 0 -> tensor<20xf32>
// CHECK-NEXT: plan.kernel {{.*}} into(%[[OUT]] :
func.func @chain(%x: !t) -> !t {
  %0 = nn.neg %x : (!t) -> !t
  %1 = nn.neg %0 : (!t) -> !t
  %2 = nn.neg %1 : (!t) -> !t
  %3 = nn.neg %2 : (!t) -> !t
  return %3 : !t
}

// The first buffer lives on through its reshape.
// CHECK-LABEL: @alias(
// CHECK: plan.slot at #nn.extents<0>
// CHECK: plan.slot at #nn.extents<128>
// CHECK: plan.slot at #nn.extents<256>
func.func @alias(%x: !t, %y: !r) -> !r {
  %0 = nn.neg %x : (!t) -> !t
  %1 = nn.reshape %0 {shape = #nn.extents<4, 5>} : (!t) -> !r
  %2 = nn.neg %y : (!r) -> !r
  %3 = nn.neg %2 : (!r) -> !r
  %4 = nn.add %1, %3 : (!r, !r) -> !r
  return %4 : !r
}

// Buffers of 64, 128, 192 and 256 bytes need no more than the last two take.
// CHECK-LABEL: @tight(
// CHECK-NEXT: plan.arena #nn.extents<448>
func.func @tight(%x: tensor<16xf32>) -> tensor<64xf32> {
  %0 = nn.neg %x : (tensor<16xf32>) -> tensor<16xf32>
  %1 = nn.concat %0, %x {axis = 0} : (tensor<16xf32>, tensor<16xf32>) -> tensor<32xf32>
  %2 = nn.concat %1, %x {axis = 0} : (tensor<32xf32>, tensor<16xf32>) -> tensor<48xf32>
  %3 = nn.concat %2, %x {axis = 0} : (tensor<48xf32>, tensor<16xf32>) -> tensor<64xf32>
  %4 = nn.neg %3 : (tensor<64xf32>) -> tensor<64xf32>
  return %4 : tensor<64xf32>
}

// Both 0 and 128 are free for the last slot, and 128 was used last.
// CHECK-LABEL: @recent(
// CHECK: plan.slot at #nn.extents<0>
// CHECK: plan.slot at #nn.extents<128>
// CHECK: plan.output 0
// CHECK: plan.slot at #nn.extents<128>
func.func @recent(%x: !t) -> (!t, !t) {
  %0 = nn.neg %x : (!t) -> !t
  %1 = nn.neg %0 : (!t) -> !t
  %2 = nn.neg %1 : (!t) -> !t
  %3 = nn.neg %2 : (!t) -> !t
  %4 = nn.neg %3 : (!t) -> !t
  return %2, %4 : !t, !t
}

// CHECK-LABEL: @outputs(
// CHECK-NEXT: plan.arena #nn.extents<0>
// CHECK-NEXT: %[[C:.*]] = nn.constant
// CHECK-NEXT: %[[OUT:.*]] = plan.output 0 -> tensor<4x5xf32>
// CHECK-NEXT: %[[FLAT:.*]] = nn.reshape %[[OUT]] {shape = #nn.extents<20>}
// CHECK-NEXT: %[[NEG:.*]] = plan.kernel "nn.neg" {{.*}} into(%[[FLAT]] :
// CHECK:      %[[R0:.*]] = nn.reshape %[[NEG]]
// CHECK-NEXT: %[[OUT1:.*]] = plan.output 1 -> tensor<20xf32>
// CHECK-NEXT: %[[R1:.*]] = plan.kernel "nn.cast" {{.*}} ins(%[[NEG]] : {{.*}} into(%[[OUT1]] :
// CHECK:        nn.cast {{.*}} {to = f32}
// CHECK:      %[[OUT2:.*]] = plan.output 2
// CHECK-NEXT: %[[R2:.*]] = plan.kernel "nn.cast#2" {{.*}} ins(%arg0 : {{.*}} into(%[[OUT2]] :
// CHECK:      %[[OUT3:.*]] = plan.output 3
// CHECK-NEXT: %[[R3:.*]] = plan.kernel "nn.cast#3" {{.*}} ins(%[[C]] : {{.*}} into(%[[OUT3]] :
// CHECK:      return %[[R0]], %[[R1]], %[[R2]], %[[R3]]
func.func @outputs(%x: !t) -> (!r, !t, !t, !t) {
  %c = nn.constant dense<1.0> : !t
  %0 = nn.neg %x : (!t) -> !t
  %1 = nn.reshape %0 {shape = #nn.extents<4, 5>} : (!t) -> !r
  return %1, %0, %x, %c : !r, !t, !t, !t
}

!n = tensor<?xf32, #nn.extents<n>>
!m = tensor<?xf32, #nn.extents<m>>
!n2 = tensor<?xf32, #nn.extents<2*n>>

// In place, the kernel would write n elements before n is checked to be 20.
// CHECK-LABEL: @output_unchecked(
// CHECK: plan.slot
// CHECK: plan.check "equal" #nn.extents<n, 20>
// CHECK: plan.output 0
// CHECK-NEXT: plan.kernel "nn.cast"
func.func @output_unchecked(%x: !n) -> !t {
  %0 = nn.neg %x : (!n) -> !n
  %1 = nn.reshape %0 {shape = #nn.extents<20>} : (!n) -> !t
  return %1 : !t
}

// The sizes agree, but the output's shape is not known when the kernel runs.
// CHECK-LABEL: @output_unbound(
// CHECK: nn.bind
// CHECK: plan.output 0
// CHECK-NEXT: plan.kernel "nn.cast"
func.func @output_unbound(%x: tensor<0xf32>, %count: tensor<i64>) -> tensor<0x?xf32, #nn.extents<m>> {
  %0 = nn.neg %x : (tensor<0xf32>) -> tensor<0xf32>
  nn.bind %count as ["m"] : tensor<i64>
  %1 = nn.reshape %0 {shape = #nn.extents<0, m>} : (tensor<0xf32>) -> tensor<0x?xf32, #nn.extents<m>>
  return %1 : tensor<0x?xf32, #nn.extents<m>>
}

// The count lives until its bind, and what that sizes is outside the arena.
// CHECK-LABEL: @bind(
// CHECK-NEXT: plan.arena #nn.extents<128>
// CHECK: plan.slot at #nn.extents<0>
// CHECK: plan.slot at #nn.extents<64>
// CHECK: nn.bind
// CHECK: plan.alloc in 0 -> tensor<?xf32, #nn.extents<m>>
// CHECK: plan.output 0 -> tensor<?xf32, #nn.extents<m>>
func.func @bind(%x: tensor<f32>, %count: tensor<i64>) -> !m {
  %0 = nn.abs %count : (tensor<i64>) -> tensor<i64>
  %1 = nn.neg %x : (tensor<f32>) -> tensor<f32>
  nn.bind %0 as ["m"] : tensor<i64>
  %2 = nn.broadcast %1 {shape = #nn.extents<m>} : (tensor<f32>) -> !m
  %3 = nn.neg %2 : (!m) -> !m
  return %3 : !m
}

// After the static part, one slot grows from 4n to 8n bytes and one holds 4n.
// CHECK-LABEL: @symbolic(
// CHECK-NEXT: plan.arena #nn.extents<64*div(n + 15, 16) + 64*div(n + 7, 8) + 64>
// CHECK: plan.slot at #nn.extents<0> -> tensor<f32>
// CHECK: plan.slot at #nn.extents<64>
// CHECK: plan.slot at #nn.extents<64*div(n + 7, 8) + 64>
// CHECK: plan.slot at #nn.extents<64> -> tensor<?xf32, #nn.extents<2*n>>
func.func @symbolic(%x: !n, %y: tensor<f32>) -> !n2 {
  %0 = nn.neg %y : (tensor<f32>) -> tensor<f32>
  %1 = nn.neg %x : (!n) -> !n
  %2 = nn.neg %1 : (!n) -> !n
  %3 = nn.concat %2, %2 {axis = 0} : (!n, !n) -> !n2
  %4 = nn.add %3, %0 : (!n2, tensor<f32>) -> !n2
  return %4 : !n2
}

// CHECK-LABEL: @incomparable(
// CHECK-NEXT: plan.arena #nn.extents<64*div(max(4*m, 4*n) + 63, 64)>
// CHECK-COUNT-2: plan.slot at #nn.extents<0>
func.func @incomparable(%x: !n, %y: !m) -> (!n, !m) {
  %0 = nn.neg %x : (!n) -> !n
  %1 = nn.neg %0 : (!n) -> !n
  %2 = nn.neg %y : (!m) -> !m
  %3 = nn.neg %2 : (!m) -> !m
  return %1, %3 : !n, !m
}

!cut = tensor<?xf32, #nn.extents<n - 100>>

// The arena is sized before n is checked, and a small n must not shrink it.
// CHECK-LABEL: @maybe_negative(
// CHECK-NEXT: plan.arena #nn.extents<64*div(max(4*n - 400, 0) + 63, 64) + 64>
func.func @maybe_negative(%x: !n, %y: tensor<f32>) -> !cut {
  %0 = nn.neg %y : (tensor<f32>) -> tensor<f32>
  %1 = nn.pad %x, %0 {pads = #nn.extents<0, -100>} : (!n, tensor<f32>) -> !cut
  %2 = nn.neg %1 : (!cut) -> !cut
  return %2 : !cut
}
