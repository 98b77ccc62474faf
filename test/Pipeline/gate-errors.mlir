// What a gate finds in a stage with no passes.

// RUN: tenon-opt %s --split-input-file --verify-diagnostics --tenon-stage=name=after-optimize

// expected-error @below {{stage 'after-optimize': after the built-in passes: the model must be a function '@main' of one block}}
module {
  func.func private @main()
}

// -----

// expected-error @below {{input 0 must have a known shape, but it is float32 of unknown shape}}
func.func @main(%x: tensor<*xf32>) {
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{op 'nn.relu': its result must have a known shape, but it is float32 of unknown shape}}
  %0 = nn.relu %x : (tensor<2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @main(%x: tensor<2xf32>) {
  // expected-error @below {{op 'nn.relu': its result must be float32 2, as its operands imply, but it is float64 2}}
  %0 = nn.relu %x : (tensor<2xf32>) -> tensor<2xf64>
  return
}

// -----

func.func @main(%x: tensor<2xf32>, %y: tensor<3xf32>) {
  // expected-error @below {{op 'nn.add': extents 2 and 3 do not broadcast}}
  %0 = nn.add %x, %y : (tensor<2xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----

// Nothing tells a run what n is, since no input has it as a whole extent.
func.func @main(%x: tensor<?xf32, #nn.extents<2*n>>) {
  // expected-error @below {{op 'nn.iota': the extent 'n' must be an extent of an input or be bound earlier, but it is neither}}
  %0 = nn.iota {shape = #nn.extents<n>} : () -> tensor<?xi64, #nn.extents<n>>
  return
}

// -----

func.func @main(%x: tensor<1xi64>) {
  // expected-error @below {{op 'nn.iota': the extent 'n' must be an extent of an input or be bound earlier}}
  %0 = nn.iota {shape = #nn.extents<n>} : () -> tensor<?xi64, #nn.extents<n>>
  nn.bind %x as ["n"] : tensor<1xi64>
  return
}

// -----

func.func @main(%x: tensor<1xi64>) {
  nn.bind %x as ["n"] : tensor<1xi64>
  // expected-error @below {{op 'nn.bind': the extent 'n' must get its value once, but it has one already}}
  nn.bind %x as ["n"] : tensor<1xi64>
  return
}

// -----

// This passes: nn.extents may stand before the binding, if its users do not.
func.func @main(%x: tensor<1xi64>) -> tensor<1xi64> {
  %0 = nn.extents #nn.extents<n> -> tensor<1xi64>
  nn.bind %x as ["n"] : tensor<1xi64>
  return %0 : tensor<1xi64>
}

// -----

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  // expected-error @below {{after the built-in passes: op 'tensor.bitcast': every op must have a lowering or a kernel, but 'tensor.bitcast' has neither}}
  %0 = tensor.bitcast %x : tensor<2xf32> to tensor<2xf32>
  return %0 : tensor<2xf32>
}

// -----

// expected-error @below {{'tenon.kept' must list the inputs and the outputs}}
module attributes {tenon.kept = [1]} {
  func.func @main() {
    return
  }
}
