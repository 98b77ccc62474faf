tenon_add_dialect(Plan)
tenon_add_library(TenonPlan Placement.cpp Plan.cpp Prologue.cpp LINK TenonNN)
