tenon_add_passes(Transforms/Planning Planning)

tenon_add_library(TenonPlanning
  ArenaLayout.cpp
  FormKernels.cpp
  FormPartitions.cpp
  InsertChecks.cpp
  PairFusions.cpp
  Placement.cpp
  PlanMemory.cpp
  Planning.cpp
  Prologues.cpp
  Streams.cpp
  Transfers.cpp
  VerifyPlan.cpp
  LINK TenonPlan TenonRegistry)
