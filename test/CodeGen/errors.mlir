// RUN: tenon-opt %s --split-input-file --tenon-lower-to-cpu --verify-diagnostics
// RUN: echo | not tenon-opt --tenon-lower-to-cpu=target=z80 2>&1 | FileCheck %s

// CHECK: error: the target 'z80' is not supported; the targets are host, {{.*}}x86-64-v3, x86-64

// expected-error @below {{the module needs a function @main of one block}}
module {}

// -----

// expected-error @below {{the shape of an input is not known}}
func.func @main(%x: tensor<?xf32>) {
  return
}

// -----

// expected-error @below {{an input's extent must be a number or a symbol, but one is 2*n}}
func.func @main(%x: tensor<?xf32, #nn.extents<2*n>>) {
  return
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<3xf32> {
  // expected-error @below {{op 'nn.exp': its shapes have not been inferred}}
  %0 = nn.exp %x : (tensor<2xf32>) -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{op 'nn.exp': it is not part of a plan, so it cannot run}}
  %0 = nn.exp %x : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

func.func @main() {
  // expected-error @below {{the symbol n is not bound}}
  plan.check "equal" #nn.extents<n, 1> else "unused"
  return
}
