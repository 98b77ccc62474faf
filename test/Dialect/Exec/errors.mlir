// RUN: tenon-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{exec's one attribute is a module's #exec.target}}
module attributes {exec.target = "host"} {}

// -----

// expected-error @below {{may hold only entries and then a module, but has 'nn.constant'}}
exec.executable @cpu {
  %0 = nn.constant dense<1.0> : tensor<f32>
}

// -----

exec.executable @cpu {
  // expected-error @below {{needs either a body, or parameters and tasks}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>}
}

// -----

exec.executable @cpu {
  // expected-error @below {{needs a signature of tensors with known shapes}}
  exec.entry @k by "map" : (tensor<?xf32>) -> () attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = []}
}

// -----

exec.executable @cpu {
  // expected-error @below {{has no tensor for its parameter #exec.input<1>}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = [#exec.input<1>]}
}

// -----

exec.executable @cpu {
  // expected-error @below {{has no tensor for its parameter #exec.output<1>}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = [#exec.output<1>]}
}

// -----

exec.executable @cpu {
  // expected-error @below {{attribute 'parameters' failed to satisfy constraint}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = [#nn.extents<1, 2>]}
}

// -----

exec.executable @cpu {
  // expected-error @below {{cannot pack 'tensor<4xf32>' as #exec.panels<depth = 5, width = 8>}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = [#exec.input<0, #exec.panels<depth = 5, width = 8>>]}
}

// -----

exec.executable @cpu {
  // expected-error @below {{cannot pack 'tensor<4xf32>' as #exec.panels<depth = 4, width = 0>}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = [#exec.input<0, #exec.panels<depth = 4, width = 0>>]}
}

// -----

exec.executable @cpu {
  // expected-error @below {{needs a flag in 'constants' for each input}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>} {
  ^bb0(%x: tensor<4xf32>):
    %0 = nn.neg %x : (tensor<4xf32>) -> tensor<4xf32>
    exec.return %0 : tensor<4xf32>
  }
}

// -----

exec.executable @cpu {
  // expected-error @below {{needs a body that takes and returns its signature}}
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, constants = array<i1: false>} {
  ^bb0(%x: tensor<4xf32>):
    exec.return
  }
}

// -----

exec.executable @cpu {
  exec.entry @k by "map" : (tensor<4xf32>) -> tensor<4xf32> attributes {work = #nn.extents<0, 0>, tasks = #nn.extents<1>, parameters = []}
}
func.func @main(%x: tensor<2xf32>) {
  %0 = plan.kernel "k" on "cpu" stream 0 ins(%x : tensor<2xf32>) -> tensor<2xf32> {
  ^bb0(%a: tensor<2xf32>):
    // expected-error @below {{does not fit the signature '(tensor<4xf32>) -> tensor<4xf32>'}}
    %1 = exec.call @cpu::@k(%a) for "k" : (tensor<2xf32>) -> tensor<2xf32>
    plan.yield %1 : tensor<2xf32>
  }
  return
}

// -----

exec.manifest [] -> [] attributes {graph = ""} {
  // expected-error @below {{needs one of 'entry', 'custom' and 'transfer'}}
  exec.record "k" on "cpu" stream 0 {node = "", nodes = []}
}

// -----

exec.manifest [] -> [] attributes {graph = ""} {
  // expected-error @below {{needs an entry of the executable @cpu, but has @cpu::@k}}
  exec.record "k" on "cpu" stream 0 {node = "", nodes = [], entry = @cpu::@k}
}

// -----

exec.manifest [] -> [] attributes {graph = ""} {
  // expected-error @below {{has a weight at 8, but the one before ends at 16}}
  exec.memory "cpu" arena #nn.extents<0> {offsets = array<i64: 0, 8>, weights = [dense<1.0> : tensor<4xf32>, dense<2.0> : tensor<4xf32>]}
}
