tenon_add_dialect(Loops)
tenon_add_library(TenonLoops Loops.cpp LINK TenonNN)
