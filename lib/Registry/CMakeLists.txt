tenon_add_library(TenonRegistry Registry.cpp LINK TenonNN)
