tenon_add_dialect(ML)
tenon_add_library(TenonML FeatureOps.cpp Lowering.cpp ML.cpp TextOps.cpp TreeOps.cpp
  LINK TenonNN)
