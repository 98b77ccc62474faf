// The diagnostics of plan's verifiers and of the kernel's shape rule.
// RUN: tenon-opt %s --split-input-file --allow-unregistered-dialect --tenon-infer-shapes --verify-diagnostics=only-expected

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 1 inputs, but its body has 2 arguments}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>, %b: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %b = plan.alloc in 0 -> tensor<2xf32>
  // expected-error @+1 {{needs no buffers, or one of each result's type}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) into(%b : tensor<2xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs a body that ends with 'plan.yield'}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    "test.end"() : () -> ()
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs to yield one or more results; it has 1 and yields 2}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0, %0 : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs an op that is not a constant}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.constant dense<1.0> : tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 'nn.softmax' after its anchor, which is not elementwise}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    %1 = nn.softmax %0 {axis = 0} : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %1 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 'nn.add', whose shape is not the anchor's}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.reduce %a {kind = "sum", axes = array<i64: 0>} : (tensor<4xf32>) -> tensor<f32>
    %1 = nn.add %0, %a : (tensor<f32>, tensor<4xf32>) -> tensor<4xf32>
    plan.yield %1 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs to yield the results of its last op}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    %1 = nn.exp %0 : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{attribute 'stream' failed to satisfy constraint}}
  %k = plan.kernel "k" on "cpu" stream -1 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<8xf32>) {
  // expected-error @+1 {{input 0 is float32 8, but the kernel was made for float32 4}}
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<8xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs the predicate equal, at_most or broadcastable, but has 'less'}}
  plan.check "less" #nn.extents<n, 1> else ""
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 2 extents, but has 1}}
  plan.check "equal" #nn.extents<n> else ""
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs the result of a kernel}}
  plan.wait stream 1 for %x : tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  %k = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<4xf32>) -> tensor<4xf32> {
  ^bb0(%a: tensor<4xf32>):
    %0 = nn.neg %a : (tensor<4xf32>) -> tensor<4xf32>
    plan.yield %0 : tensor<4xf32>
  }
  // expected-error @+1 {{makes stream 0 wait for itself}}
  plan.wait stream 0 for %k : tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 extent, but has 2}}
  plan.arena #nn.extents<64, 64>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{has the negative extent -64}}
  plan.arena #nn.extents<-64>
  return
}

// -----

func.func @main(%x: tensor<?xf32, #nn.extents<n>>) {
  // expected-error @+1 {{uses the symbol 'm', which no input of the model has}}
  plan.arena #nn.extents<64*m*n>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs 1 extent, but has 0}}
  %0 = plan.slot at #nn.extents<> -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs an offset that is a multiple of 64, but has 96}}
  %0 = plan.slot at #nn.extents<96> -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) {
  // expected-error @+1 {{needs an offset that is a multiple of 64, but has 32*n + 64}}
  %0 = plan.slot at #nn.extents<32*n + 64> -> tensor<4xf32>
  return
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{stands for result 1, but the model has 1}}
  %0 = plan.output 1 -> tensor<4xf32>
  return %x : tensor<4xf32>
}

// -----

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // expected-error @+1 {{has the type 'tensor<2x2xf32>', but result 0 is 'tensor<4xf32>'}}
  %0 = plan.output 0 -> tensor<2x2xf32>
  return %x : tensor<4xf32>
}
