tenon_add_plain_library(TenonRunner Bench.cpp DeclaredInputs.cpp Main.cpp Peak.cpp Profile.cpp Run.cpp Runner.cpp
  LINK TenonRuntime TenonTensorIO TenonText)
# The peak is that of fused multiply-adds, which not every compiler forms unasked.
set_source_files_properties(Peak.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
