tenon_add_dialect(Loops)
tenon_add_library(TenonLoops Apply.cpp Loops.cpp LINK TenonNN)
