tenon_add_passes(Pipeline Pipeline)

tenon_add_library(TenonPipeline
  Compile.cpp
  Config.cpp
  Devices.cpp
  FoldConstants.cpp
  Gate.cpp
  Options.cpp
  PlanSnapshot.cpp
  Registration.cpp
  Stage.cpp
  LINK
  TenonCodeGen
  TenonCommandLine
  TenonEmit
  TenonFrontend
  TenonLinalg
  TenonPlanning
  TenonPlugin
  TenonRegistry
  TenonRuntime
  TenonLibraryWriter
  TenonTransforms
  )
