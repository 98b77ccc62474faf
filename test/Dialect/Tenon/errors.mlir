// RUN: tenon-opt %s --split-input-file --verify-diagnostics

module attributes {tenon.fusions = {A = 2}, tenon.kept = [[["x", tensor<2xf32>]], [["y"]]],
                   tenon.ops = {add = 0}, tenon.report_fusions,
                   tenon.sample = [dense<1.0> : tensor<2xf32>], tenon.tolerance = 0.5} {}

// -----

// expected-error @below {{'tenon.fusions' must be a dictionary of counts}}
module attributes {tenon.fusions = {A = "twice"}} {}

// -----

// expected-error @below {{'tenon.ops' must be a dictionary of counts}}
module attributes {tenon.ops = {add = -1}} {}

// -----

// expected-error @below {{'tenon.report_fusions' must have no value}}
module attributes {tenon.report_fusions = false} {}

// -----

// expected-error @below {{'tenon.kept' must list the inputs and the outputs}}
module attributes {tenon.kept = [[["x", 1]], []]} {}

// -----

// expected-error @below {{'tenon.tolerance' must be a float that is not negative}}
module attributes {tenon.tolerance = -0.5} {}

// -----

// expected-error @below {{'tenon.sample' must be a list of tensors}}
module attributes {tenon.sample = [1.0]} {}

// -----

// expected-error @below {{'tenon.affine' must be on an op of a graph, but is on 'builtin.module'}}
module attributes {tenon.affine} {}

// -----

// expected-error @below {{'tenon.fusions' must be on a module, but is on 'func.func'}}
func.func private @f() attributes {tenon.fusions = {}}
