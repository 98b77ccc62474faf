// RUN: tenon-opt --split-input-file --verify-diagnostics %s

func.func @unknown(%x: tensor<2xf32>) {
  // expected-error @below {{cannot apply 'math.exp'}}
  %0 = loops.apply "math.exp"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @arity(%x: tensor<2xf32>) {
  // expected-error @below {{needs 2 inputs for 'math.atan2', but has 1}}
  %0 = loops.apply "math.atan2"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return
}
