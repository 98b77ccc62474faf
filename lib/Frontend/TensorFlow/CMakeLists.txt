tenon_add_proto(TenonGraphDef GraphDef)

tenon_add_library(TenonTensorFlow
  BoxOps.cpp
  Branches.cpp
  Complex.cpp
  ControlOps.cpp
  Flow.cpp
  Frames.cpp
  ImageOps.cpp
  IndexingOps.cpp
  LayerOps.cpp
  ListOps.cpp
  Lists.cpp
  Loops.cpp
  MathOps.cpp
  MatrixOps.cpp
  Ops.cpp
  Reader.cpp
  SearchOps.cpp
  ShapeOps.cpp
  SignalOps.cpp
  Values.cpp
  LINK TenonONNX)
target_link_libraries(TenonTensorFlow PRIVATE TenonGraphDef)
