tenon_add_plain_library(TenonCommandLine Bench.cpp Flags.cpp Run.cpp Runner.cpp
  LINK TenonRuntime TenonTensorIO)
