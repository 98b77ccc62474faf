// Branches and loops at a gate, and on their way to code.
// RUN: tenon-opt %s --split-input-file --verify-diagnostics --tenon-pipeline | FileCheck %s

// A body uses the loop's symbol, and so do the ops after the loop. Each graph's
// kernels are in the manifest.
// CHECK: exec.manifest {{.*}} type = tensor<?xf32, #nn.extents<length>>
// CHECK: exec.record "nn.relu"
// CHECK: exec.record "nn.concat"
!grown = tensor<?xf32, #nn.extents<length>>
!doubled = tensor<?xf32, #nn.extents<2*length>>
func.func @main(%n: tensor<i64>, %go: tensor<i1>, %x: tensor<2xf32>) -> !grown {
  %0 = nn.loop %n, %go, %x, %go {body = @body, num_carried = 1, symbols = ["length"]}
      : (tensor<i64>, tensor<i1>, tensor<2xf32>, tensor<i1>) -> !grown
  %1 = nn.relu %0 : (!grown) -> !grown
  return %1 : !grown
}
func.func private @body(%i: tensor<i64>, %x: !grown, %go: tensor<i1>) -> (tensor<i1>, !doubled) {
  %0 = nn.concat %x, %x {axis = 0} : (!grown, !grown) -> !doubled
  return %go, %0 : tensor<i1>, !doubled
}

// -----

// What would fail in a branch is not folded, as the branch may never run.
// CHECK: exec.executable
// CHECK: an integer is divided by zero
func.func @main(%c: tensor<i1>) -> tensor<i32> {
  %0 = nn.if %c {then_branch = @fails, else_branch = @works, symbols = []} : (tensor<i1>) -> tensor<i32>
  return %0 : tensor<i32>
}
func.func private @fails() -> tensor<i32> {
  %zero = nn.constant dense<0> : tensor<i32>
  %0 = nn.div %zero, %zero : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return %0 : tensor<i32>
}
func.func private @works() -> tensor<i32> {
  %one = nn.constant dense<1> : tensor<i32>
  return %one : tensor<i32>
}

// -----

func.func @main(%c: tensor<i1>) {
  // expected-error @below {{a body must be run from one place, but @body is not}}
  nn.if %c {then_branch = @body, else_branch = @body, symbols = []} : (tensor<i1>) -> ()
  return
}
func.func private @body() {
  return
}

// -----

func.func @main(%c: tensor<i1>) {
  // expected-error @below {{each of its bodies must be a function of one block}}
  // expected-note @below {{input 0 is bool scalar}}
  nn.if %c {then_branch = @missing, else_branch = @missing, symbols = []} : (tensor<i1>) -> ()
  return
}

// -----

func.func @main(%c: tensor<i1>, %x: tensor<2xf32>) {
  // expected-error @below {{a value is declared as float32 3, but is float32 2}}
  // expected-note @below {{input 1 is float32 2}}
  %0 = nn.if %c, %x {then_branch = @body, else_branch = @body, symbols = []} : (tensor<i1>, tensor<2xf32>) -> tensor<3xf32>
  return
}
func.func private @body(%x: tensor<2xf32>) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}

// -----

// A symbol that a body binds means nothing after it.
func.func @main(%c: tensor<i1>) {
  nn.if %c {then_branch = @binds, else_branch = @empty, symbols = []} : (tensor<i1>) -> ()
  // expected-error @below {{the extent 'inner' must be an extent of an input or be bound earlier}}
  %0 = nn.iota {shape = #nn.extents<inner>} : () -> tensor<?xi64, #nn.extents<inner>>
  return
}
func.func private @binds() {
  nn.draw {symbols = ["inner"]} : () -> ()
  return
}
func.func private @empty() {
  return
}

// -----

func.func @main(%c: tensor<2xi1>) {
  // expected-error @below {{the condition must be one bool, but is bool 2}}
  // expected-note @below {{input 0}}
  nn.require %c {message = "unused"} : (tensor<2xi1>) -> ()
  return
}
