tenon_add_passes(CodeGen CodeGen)

tenon_add_library(TenonCodeGen
  FloatMath.cpp
  Host/EmitHostCode.cpp
  Host/HostBuilder.cpp
  Host/HostCode.cpp
  Host/HostControlFlow.cpp
  Host/HostCustomCall.cpp
  Host/HostDevice.cpp
  Host/HostExtents.cpp
  Host/HostParts.cpp
  KernelLoops.cpp
  Manifest.cpp
  MathLibrary.cpp
  OutlineKernels.cpp
  PackWeights.cpp
  Passes.cpp
  ReadModel.cpp
  SelectKernels.cpp
  Serialize.cpp
  Summary.cpp
  Work.cpp
  LINK TenonExec TenonRegistry)
