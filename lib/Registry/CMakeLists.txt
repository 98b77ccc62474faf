tenon_add_library(TenonRegistry Attributes.cpp FusionReport.cpp Node.cpp PassOptions.cpp Registry.cpp Stage.cpp
  Tolerance.cpp
  LINK TenonNN TenonQNN)
