// RUN: not tenon-opt %s --tenon-fuse=skip=OnnxGeLUFusion,convbiasfusion 2>&1 | FileCheck %s
// CHECK: error: there is no fusion named 'convbiasfusion'; did you mean 'ConvBiasaddFusion'?

// A kernel fusion has no patterns, but its name is known.
// RUN: tenon-opt %s --tenon-fuse=skip=ConvActivationFusion

func.func @main() {
  return
}
