# NVIDIA's assembler and cuda.h, which only the tests of the CUDA code need.
name: tenon-cuda
channels:
  - conda-forge
dependencies:
  - cuda-nvcc-tools=13.0
  - cuda-cudart-dev_linux-64=13.0
