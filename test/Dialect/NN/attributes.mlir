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

// -----

func.func private @f(tensor<f32>, tensor<2xf32> {nn.state = 0, nn.initial = dense<1.0> : tensor<f32>}) -> (tensor<3xf32> {nn.state = 0})

// -----

// expected-error @below {{'nn.state' belongs on the last arguments and as many last results}}
func.func private @f(tensor<2xf32> {nn.state = -1}, tensor<2xf32>) -> (tensor<2xf32> {nn.state = -1})

// -----

// expected-error @below {{which must agree in it, in rank and in element type}}
func.func private @f(tensor<2xf32> {nn.state = -1}) -> (tensor<2xi32> {nn.state = -1})
