// A nested pipeline that finds no op to run on is an error.

// RUN: not tenon compile %s -o %t --pass 'after-optimize=gpu.module(cse)' 2>&1 | FileCheck %s
// RUN: not tenon compile %s -o %t --pass 'after-optimize=func.func(cse,gpu.module(cse))' 2>&1 | FileCheck %s
// CHECK: error: stage 'after-optimize': pass '{{.*}}' failed: it runs on 'gpu.module', but the module has no such op there

// RUN: tenon compile %s -o %t --pass 'after-optimize=func.func(cse,canonicalize{top-down=true}),any(cse)'

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = nn.relu %x : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}
