// RUN: tenon-opt %s --split-input-file --verify-diagnostics

module attributes {nn.next_name = 3} {
  func.func private @f(tensor<2xi64> {nn.name = "x", nn.part = "shapes"}) -> (tensor<f32> {nn.name = "y"})
}

// -----

// expected-error @below {{'nn.next_name' must be an i64 that is not negative}}
module attributes {nn.next_name = 3 : ui8} {}

// -----

// expected-error @below {{'nn.name' must be a string, but is 1 : i64}}
func.func private @f(tensor<f32> {nn.name = 1})

// -----

// expected-error @below {{'nn.names' is not an attribute of an argument or a result}}
func.func private @f() -> (tensor<f32> {nn.names = "y"})
