tenon_add_library(TenonSupport Origin.cpp)
tenon_add_plain_library(TenonFiles Files.cpp)
