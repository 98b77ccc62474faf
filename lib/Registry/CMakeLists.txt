tenon_add_library(TenonRegistry
  Attributes.cpp Backend.cpp FindEmitter.cpp FusionReport.cpp Node.cpp PassOptions.cpp Registry.cpp
  Stage.cpp Tolerance.cpp
  LINK TenonML TenonNN TenonPlan TenonQNN)
