# The whole toolchain. utils/env installs it once per content hash of this file.
name: tenon
channels:
  - conda-forge
dependencies:
  - python=3.11
  - mlir=21.1.8
  - llvmdev=21.1.8
  - llvm-tools=21.1.8
  - lld=21.1.8
  - clangxx=21.1.8
  - clang-tools=21.1.8
  - compiler-rt=21.1.8
  - lit=22.1
  - libonnx=1.22
  - onnx=1.22
  - onnxruntime=1.26
  - libprotobuf=7.35
  - flatbuffers=25.12
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - zlib=1.3
  - zstd=1.5
  - numpy=2.4
  - pytest=9.1
  - gtest=1.18
  - ruff=0.16
  - mypy=2.3
  - pytest-xdist=3.8
  - nanobind=2.12
