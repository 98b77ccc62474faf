tenon_add_passes(Target/GPU GPU)
tenon_add_emitters(emitters Target/GPU)

tenon_add_library(TenonGPU
  Backend.cpp
  CUDA/Backend.cpp
  CUDA/Math.cpp
  CUDA/PTX.cpp
  DeviceBuilder.cpp
  Halves.cpp
  OpenCL/Backend.cpp
  OpenCL/Printer.cpp
  Sums.cpp
  ${emitters}
  LINK TenonCodeGen)
