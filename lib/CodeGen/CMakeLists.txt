tenon_add_passes(CodeGen CodeGen)

tenon_add_library(TenonCodeGen
  Common/FloatMath.cpp
  Common/KernelLoops.cpp
  Common/DeviceProgram.cpp
  Common/Manifest.cpp
  Common/Summary.cpp
  CPU/ConvertToLLVM.cpp
  CPU/ElementMap.cpp
  CPU/Gemm.cpp
  CPU/HostBuilder.cpp
  CPU/HostCode.cpp
  CPU/HostControlFlow.cpp
  CPU/HostCustomCall.cpp
  CPU/HostDevice.cpp
  CPU/Imports.cpp
  CPU/KernelBuilder.cpp
  CPU/Link.cpp
  CPU/LowerToCPU.cpp
  CPU/MachineCode.cpp
  CPU/Packing.cpp
  CPU/RowKernels.cpp
  CPU/Target.cpp
  CPU/WindowKernels.cpp
  GPU/Attention.cpp
  GPU/DeviceBuilder.cpp
  GPU/Generate.cpp
  GPU/Math.cpp
  GPU/OpenCLPrinter.cpp
  GPU/PTX.cpp
  GPU/Products.cpp
  GPU/Rows.cpp
  GPU/Windows.cpp
  LINK TenonPlan TenonRegistry lldELF lldCommon)
