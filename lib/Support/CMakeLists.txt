tenon_add_plain_library(TenonFiles Files.cpp)
tenon_add_plain_library(TenonText Flags.cpp Messages.cpp Options.cpp Suggest.cpp)
tenon_add_library(TenonSupport Interruption.cpp Origin.cpp LINK TenonText)
