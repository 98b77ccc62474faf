tenon_add_passes(Transforms/Linalg Linalg)

tenon_add_library(TenonLinalg
  Combiners.cpp
  Constants.cpp
  ControlFlow.cpp
  Idioms.cpp
  LowerLinalg.cpp
  Nest.cpp
  Products.cpp
  RaiseBody.cpp
  Registration.cpp
  ScalarOps.cpp
  Slices.cpp
  Space.cpp
  StructuredOps.cpp
  TensorOps.cpp
  TosaOps.cpp
  Translator.cpp
  VectorOps.cpp
  LINK TenonLoops)
