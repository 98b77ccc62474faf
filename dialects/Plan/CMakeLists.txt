tenon_add_dialect(Plan)
tenon_add_attributes(Plan)
tenon_add_library(TenonPlan
  Attributes.cpp FilterProfile.cpp KernelOps.cpp Layout.cpp MatrixProfile.cpp Placement.cpp Plan.cpp Prologue.cpp
  LINK TenonNN)
