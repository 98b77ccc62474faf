// Each step reads the text that the one before has printed.
// RUN: tenon-opt %s --tenon-form-kernels --tenon-plan-memory --tenon-select-kernels=target=x86-64-v3 -o %t.0
// RUN: tenon-opt %t.0 --tenon-outline-kernels | tee %t.1 | FileCheck %s --check-prefix=OUTLINE
// RUN: tenon-opt %t.1 --tenon-emit-cpu-kernels | tee %t.2 | FileCheck %s --check-prefix=EMIT
// RUN: tenon-opt %t.2 --tenon-pack-weights | tee %t.3 | FileCheck %s --check-prefix=PACK
// RUN: tenon-opt %t.3 --tenon-emit-host-code | tee %t.4 | FileCheck %s --check-prefix=HOST --implicit-check-not=func.func
// RUN: tenon-opt %t.4 --tenon-convert-to-llvm | tee %t.5 \
// RUN:   | FileCheck %s --check-prefix=LLVM --implicit-check-not=scf. --implicit-check-not=arith.
// RUN: tenon-opt %t.5 --tenon-serialize | FileCheck %s --check-prefix=LOADABLE --implicit-check-not=llvm.func
// RUN: tenon-opt %t.5 --tenon-serialize=form=assembly | FileCheck %s --check-prefix=ASSEMBLY

// `tenon-lower-to-cpu` is all of them but the last.
// RUN: tenon-opt %s --tenon-form-kernels --tenon-plan-memory --tenon-lower-to-cpu=target=x86-64-v3 \
// RUN:   | tenon-opt | diff - %t.5

// A step that comes too early says so.
// RUN: not tenon-opt %s --tenon-outline-kernels 2>&1 | grep "run tenon-select-kernels first"
// RUN: not tenon-opt %t.0 --tenon-emit-cpu-kernels 2>&1 | grep "run tenon-outline-kernels first"
// RUN: not tenon-opt %t.1 --tenon-outline-kernels 2>&1 | grep "and no executables"
// RUN: not tenon-opt %t.1 --tenon-select-kernels 2>&1 | grep "it has been outlined already"
// RUN: not tenon-opt %t.1 --tenon-pack-weights 2>&1 | grep "its code has not been emitted"
// RUN: not tenon-opt %t.1 --tenon-emit-host-code 2>&1 | grep "the code of tenon-emit-cpu-kernels"
// RUN: not tenon-opt %t.1 --tenon-convert-to-llvm 2>&1 | grep "run tenon-emit-cpu-kernels first"
// RUN: not tenon-opt %t.2 --tenon-emit-cpu-kernels 2>&1 | grep "with no code"
// RUN: not tenon-opt %t.2 --tenon-emit-host-code 2>&1 | grep "its weights have not been packed"
// RUN: not tenon-opt %t.3 --tenon-serialize 2>&1 | grep "run tenon-emit-host-code and tenon-convert-to-llvm first"

// The emitter is checked against the kernel again, as the IR may have been edited.
// RUN: sed 's/by "gemm"/by "softmax"/' %t.1 | not tenon-opt --tenon-emit-cpu-kernels 2>&1 \
// RUN:   | grep "op 'nn.matmul': the emitter 'softmax' does not take it"
// RUN: sed 's/by "gemm"/by "gem"/' %t.1 | not tenon-opt --tenon-emit-cpu-kernels 2>&1 \
// RUN:   | grep "there is no emitter called 'gem'"

// The first two products differ only in their data.
// OUTLINE-COUNT-2: exec.call @cpu::@kernel0_matmul(
// OUTLINE: exec.call @cpu::@kernel1_matmul(
// OUTLINE: exec.executable @cpu {
// OUTLINE-NEXT: exec.entry @kernel0_matmul by "gemm" {{.*}}constants = array<i1: false, true>, {{.*}} work = #nn.extents<8*n, 16*n + 16>
// OUTLINE: nn.matmul
// OUTLINE: exec.entry @kernel1_matmul by "gemm" {{.*}}constants = array<i1: false, false>
// OUTLINE: exec.manifest [#exec.port<name = "x", {{.*}} -> [#exec.port<name = "output_0",
// OUTLINE-NEXT: exec.record "nn.matmul" on "cpu" stream 0 {entry = @cpu::@kernel0_matmul

// EMIT: exec.entry @kernel0_matmul {{.*}}parameters = [#exec.input<1, #exec.panels<depth = 2, columns = 2, width = 8>>
// EMIT: llvm.func internal @kernel0_matmul(
// EMIT: scf.for
// EMIT: vector.fma {{.*}} : vector<8xf32>

// Each row of the weights is filled up to a vector. Their plain form is gone.
// PACK-NOT: tensor<2x2xf32>{{$}}
// PACK: nn.constant dense<{{.*}}[1.000000e+00, 2.000000e+00, 0.000000e+00, {{.*}}[3.000000e+00, 4.000000e+00, 0.000000e+00, {{.*}} : tensor<1x1x1x2x8xf32>
// PACK: nn.constant dense<{{.*}}[5.000000e+00, 6.000000e+00, 0.000000e+00,
// PACK: exec.entry @kernel0_matmul {{.*}}parameters = [#exec.input<0>,

// HOST: llvm.func @tenon_main(
// HOST-COUNT-2: llvm.call @launch_kernel0_matmul(
// HOST: llvm.call @launch_kernel1_matmul(
// HOST: exec.memory "cpu" arena {{.*}} {offsets = array<i64: 0, 64>

// LLVM: llvm.intr.fmuladd
// LLVM: llvm.func @tenon_init(

// LOADABLE: exec.executable @cpu attributes {architecture = "x86_64", binary = "\7FELF{{.*}}features = [{{.*}}"avx2"
// ASSEMBLY: binary = "{{.*}}vfmadd
!rows = tensor<?x2xf32, #nn.extents<n>>
func.func @main(%x: !rows {nn.name = "x"}, %y: tensor<2x2xf32> {nn.name = "y"}) -> !rows {
  %v = nn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %w = nn.constant dense<[[5.0, 6.0], [7.0, 8.0]]> : tensor<2x2xf32>
  %0 = nn.matmul %x, %v : (!rows, tensor<2x2xf32>) -> !rows
  %1 = nn.matmul %0, %w : (!rows, tensor<2x2xf32>) -> !rows
  %2 = nn.matmul %1, %y : (!rows, tensor<2x2xf32>) -> !rows
  return %2 : !rows
}
