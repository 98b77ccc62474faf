tenon_add_dialect(Plan)
tenon_add_library(TenonPlan Plan.cpp LINK TenonNN)
