// RUN: tenon-opt %s --split-input-file --tenon-verify-plan --verify-diagnostics -o /dev/null

!t = tensor<16xf32>
func.func @overwrites_a_reader(%in: !t) {
  plan.arena #nn.extents<128>
  %s0 = plan.slot at #nn.extents<0> -> !t
  %s1 = plan.slot at #nn.extents<64> -> !t
  %a = plan.kernel "a" on "cpu" stream 0 ins(%in : !t) into(%s0 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  plan.wait stream 1 for %a : !t
  %b = plan.kernel "b" on "cpu" stream 1 ins(%a : !t) into(%s1 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // expected-error@+1 {{kernel 'c' on stream 0 writes memory that kernel 'b' on stream 1 may still be using}}
  %c = plan.kernel "c" on "cpu" stream 0 ins(%in : !t) into(%s0 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  return
}

// -----

!t = tensor<32xf32>
func.func @overwrites_part_of_a_live_tensor(%in: !t) -> !t {
  plan.arena #nn.extents<192>
  %s0 = plan.slot at #nn.extents<0> -> !t
  %s1 = plan.slot at #nn.extents<64> -> !t
  %a = plan.kernel "a" on "cpu" stream 0 ins(%in : !t) into(%s0 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  %b = plan.kernel "b" on "cpu" stream 0 ins(%in : !t) into(%s1 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // expected-error@+1 {{reads the result of kernel 'a' on stream 0, which kernel 'b' on stream 0 may have overwritten}}
  return %a : !t
}

// -----

// The second slot starts after the first only while n is small.
!t = tensor<?xf32, #nn.extents<n>>
func.func @symbolic_overlap(%in: !t) {
  plan.arena #nn.extents<64*div(n + 15, 16) + 1024>
  %s0 = plan.slot at #nn.extents<0> -> !t
  %s1 = plan.slot at #nn.extents<1024> -> !t
  %a = plan.kernel "a" on "cpu" stream 0 ins(%in : !t) into(%s0 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  // expected-error@+1 {{kernel 'b' on stream 1 writes memory that kernel 'a' on stream 0 may still be using}}
  %b = plan.kernel "b" on "cpu" stream 1 ins(%in : !t) into(%s1 : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  return
}

// -----

func.func @leaves_the_arena() {
  plan.arena #nn.extents<128>
  plan.arena #nn.extents<64> {plan.device = "opencl"}
  // expected-error@+1 {{a slot may pass the arena's end}}
  %s = plan.slot at #nn.extents<64> {plan.device = "opencl"} -> tensor<1xf32>
  return
}

// -----

!t = tensor<16xf32>
func.func @lacks_a_transfer(%in: !t) {
  %s = plan.alloc in 0 {plan.device = "opencl"} -> !t
  // expected-error@+1 {{kernel 'a' on stream 0 uses a tensor on another device}}
  %a = plan.kernel "a" on "opencl" stream 0 ins(%in : !t) into(%s : !t) -> !t {
  ^bb0(%x: !t):
    %0 = nn.neg %x : (!t) -> !t
    plan.yield %0 : !t
  }
  return
}
