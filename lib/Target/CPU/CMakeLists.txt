tenon_add_passes(Target/CPU CPU)
tenon_add_emitters(emitters Target/CPU)
tenon_add_emitters(microkernels Target/CPU Microkernels)

tenon_add_library(TenonCPU
  AttentionParts.cpp
  AttentionStep.cpp
  Backend.cpp
  BlockWeights.cpp
  ConvertToLLVM.cpp
  ElementMap.cpp
  ElementMapLoops.cpp
  EmitKernels.cpp
  GemmDriver.cpp
  GemmPanels.cpp
  GemmProblem.cpp
  GemmRows.cpp
  HalfMicrokernel.cpp
  Imports.cpp
  IntegerMicrokernel.cpp
  KernelBuilder.cpp
  Link.cpp
  MachineCode.cpp
  Microkernels.cpp
  Quantized.cpp
  Reducer.cpp
  RegisterTile.cpp
  RoundingMicrokernel.cpp
  SortingNetwork.cpp
  Target.cpp
  Tuning.cpp
  WeightValues.cpp
  Windows.cpp
  WinogradGuard.cpp
  ${emitters}
  ${microkernels}
  LINK TenonCodeGen lldELF lldCommon)
