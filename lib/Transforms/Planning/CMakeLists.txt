tenon_add_passes(Transforms/Planning Planning)

tenon_add_library(TenonPlanning
  ArenaLayout.cpp
  FormKernels.cpp
  InsertChecks.cpp
  PairFusions.cpp
  PlanMemory.cpp
  Planning.cpp
  Streams.cpp
  LINK TenonPlan TenonRegistry)
