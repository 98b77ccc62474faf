tenon_add_library(TenonRegistry Node.cpp Registry.cpp LINK TenonNN)
