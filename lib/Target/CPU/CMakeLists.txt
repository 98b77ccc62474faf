tenon_add_passes(Target/CPU CPU)
tenon_add_emitters(emitters Target/CPU)

tenon_add_library(TenonCPU
  Backend.cpp
  ConvertToLLVM.cpp
  ElementMap.cpp
  EmitKernels.cpp
  Imports.cpp
  KernelBuilder.cpp
  Link.cpp
  MachineCode.cpp
  Quantized.cpp
  RegisterTile.cpp
  Target.cpp
  Tuning.cpp
  Windows.cpp
  WinogradGuard.cpp
  ${emitters}
  LINK TenonCodeGen lldELF lldCommon)
