tenon_add_library(TenonSupport Interruption.cpp Origin.cpp)
tenon_add_plain_library(TenonFiles Files.cpp)
