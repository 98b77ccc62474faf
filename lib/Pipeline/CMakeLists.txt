tenon_add_passes(Pipeline Pipeline)

tenon_add_library(TenonPipeline
  Gate.cpp
  PlanSnapshot.cpp
  Registration.cpp
  Stage.cpp
  LINK
  TenonPlanning
  TenonRegistry
  )
