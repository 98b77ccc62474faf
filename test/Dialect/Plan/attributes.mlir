// RUN: tenon-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @below {{is a transfer, and so needs a body that only casts its one input to the same type}}
  %0 = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<2x3xf32>) -> tensor<2x3xf32> attributes {transfer} {
  ^bb0(%a: tensor<2x3xf32>):
    %1 = nn.neg %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
    plan.yield %1 : tensor<2x3xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @below {{needs an op that is not a constant}}
  %0 = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<2x3xf32>) -> tensor<2x3xf32> attributes {prologue = 1} {
  ^bb0(%a: tensor<2x3xf32>):
    %1 = nn.neg %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
    plan.yield %1 : tensor<2x3xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @below {{is a partition, and so needs no prologue and 2 layouts}}
  %0 = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<2x3xf32>) -> tensor<2x3xf32> attributes {partition = #plan.partition<<order = [0, 1]>>} {
  ^bb0(%a: tensor<2x3xf32>):
    %1 = nn.neg %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
    plan.yield %1 : tensor<2x3xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<2x3xf32>) {
  // expected-error @below {{has the layout #plan.layout<order = [0]> for 'tensor<2x3xf32>'}}
  %0 = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<2x3xf32>) -> tensor<2x3xf32> attributes {partition = #plan.partition<<order = [0, 1]>, <order = [0]>>} {
  ^bb0(%a: tensor<2x3xf32>):
    %1 = nn.neg %a : (tensor<2x3xf32>) -> tensor<2x3xf32>
    plan.yield %1 : tensor<2x3xf32>
  }
  return
}

// -----

// expected-error @below {{a schedule's numbers must be from 1 to 32, but one is 0}}
module attributes {test.a = #plan.schedule<rows = 0, vectors = 1, eighths = 4>} {}

// -----

// expected-error @below {{a layout's order must name each axis once}}
module attributes {test.a = #plan.layout<order = [0, 2]>} {}

// -----

// expected-error @below {{a layout must tile distinct axes, with one size for each}}
module attributes {test.a = #plan.layout<order = [0, 1], tiled = [1, 1], tiles = [2, 2]>} {}

// -----

// expected-error @below {{needs a dictionary of strings in "plan.pins"}}
module attributes {plan.pins = {a = 1}} {}

// -----

// expected-error @below {{needs to be a convolution, with 2 or 4 in "plan.winograd"}}
module attributes {plan.winograd = 4} {}

// -----

// expected-error @below {{has the unknown attribute "plan.devise"}}
module attributes {plan.devise = "cpu"} {}
