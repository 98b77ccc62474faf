// DEFINE: %{opt} = tenon-opt %s --plugin %{build}/test/Plugin/libbackends.so --split-input-file
// RUN: %{opt} --tenon-place-ops=device=stack --tenon-form-partitions | FileCheck %s
// RUN: %{opt} --tenon-place-ops=device=stack --tenon-form-partitions=fuse=false | FileCheck %s --check-prefix=APART
// RUN: %{opt} --tenon-place-ops=device=npu --tenon-form-partitions | tenon-opt --split-input-file \
// RUN:   | FileCheck %s --check-prefix=TILED
// RUN: %{opt} --tenon-pipeline=target=npu | FileCheck %s --check-prefix=COMPILED

// The sum has two users in one partition. Each input is converted once.
// CHECK-LABEL: func.func @main
// CHECK-COUNT-2: nn.transpose {{.*}} plan.reason = "it converts a layout of stack"
// CHECK-NEXT: plan.kernel {{.*}} on "stack" {{.*}} -> tensor<3x2xf32> attributes {partition = #plan.partition<<order = [1, 0]>, <order = [1, 0]>, <order = [1, 0]>>
// CHECK-NEXT: ^bb0(%{{.*}}: tensor<2x3xf32>, %{{.*}}: tensor<2x3xf32>):
// CHECK-NEXT: nn.add
// CHECK-NEXT: nn.mul
// CHECK-NEXT: nn.add
// CHECK-NEXT: plan.yield
// CHECK: nn.transpose

// Partitions that agree on a layout need no conversion between them.
// APART-COUNT-2: nn.transpose
// APART-NOT: nn.transpose
// APART: nn.add
// APART-NOT: nn.transpose
// APART: nn.mul
// APART-NOT: nn.transpose
// APART: nn.add
// APART: nn.transpose
!t = tensor<2x3xf32>
func.func @main(%x: !t, %y: !t) -> !t {
  %0 = nn.add %x, %y : (!t, !t) -> !t
  %1 = nn.mul %0, %x : (!t, !t) -> !t
  %2 = nn.add %1, %0 : (!t, !t) -> !t
  return %2 : !t
}

// -----

// One partition with both sums would be a cycle through the CPU.
// CHECK-LABEL: func.func @main
// CHECK: plan.kernel
// CHECK: plan.yield
// CHECK: nn.sin
// CHECK: plan.kernel
!t = tensor<2x3xf32>
func.func @main(%x: !t) -> !t {
  %0 = nn.add %x, %x : (!t, !t) -> !t
  %1 = nn.sin %0 : (!t) -> !t
  %2 = nn.add %0, %1 : (!t, !t) -> !t
  return %2 : !t
}

// -----

// Tiles are filled up, and weights are copied in.
// TILED: nn.pad {{.*}}pads = #nn.extents<0, 0, 0, 6>
// TILED: plan.kernel {{.*}} ins(%{{.*}} : tensor<?x2x8xf32, #nn.extents<n>>) -> tensor<?x1x8xf32, #nn.extents<n>>
// TILED-NEXT: ^bb0(%{{.*}}: tensor<?x10xf32, #nn.extents<n>>):
// TILED-NEXT: nn.constant
// TILED: nn.slice {{.*}}sizes = #nn.extents<n, 3>

// The code has a layer of 112 bytes, 128 weights and 8 biases.
// COMPILED: exec.executable @npu {
// COMPILED: exec.entry @kernel0_matmul by "npu" {{.*}}binary = {{.*}} : tensor<656xi8>
// COMPILED-SAME: parameters = [#exec.input<0>, #nn.extents<n>, #nn.extents<10>, #exec.output<0>, #nn.extents<n>, #nn.extents<3>]
// COMPILED-NOT: func.func
// COMPILED: exec.manifest
func.func @main(%x: tensor<?x10xf32, #nn.extents<n>>) -> tensor<?x3xf32, #nn.extents<n>> {
  %w = nn.constant dense<2.0> : tensor<10x3xf32>
  %0 = nn.matmul %x, %w : (tensor<?x10xf32, #nn.extents<n>>, tensor<10x3xf32>) -> tensor<?x3xf32, #nn.extents<n>>
  return %0 : tensor<?x3xf32, #nn.extents<n>>
}
