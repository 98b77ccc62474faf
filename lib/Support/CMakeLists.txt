tenon_add_library(TenonSupport Origin.cpp)
