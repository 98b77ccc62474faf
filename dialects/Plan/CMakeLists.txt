tenon_add_dialect(Plan)
tenon_add_library(TenonPlan FilterProfile.cpp Placement.cpp Plan.cpp Prologue.cpp LINK TenonNN)
