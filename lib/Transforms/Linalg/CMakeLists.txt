tenon_add_passes(Transforms/Linalg Linalg)

tenon_add_library(TenonLinalg LowerLinalg.cpp LINK TenonLoops)
