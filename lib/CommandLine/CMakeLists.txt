tenon_add_plain_library(TenonCommandLine Bench.cpp Flags.cpp Messages.cpp Run.cpp Runner.cpp
  LINK TenonRuntime TenonTensorIO)
