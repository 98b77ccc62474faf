tenon_add_proto(TenonGraphDef GraphDef)

tenon_add_library(TenonTensorFlow
  Branches.cpp
  ControlOps.cpp
  Flow.cpp
  ImageOps.cpp
  IndexingOps.cpp
  LayerOps.cpp
  MathOps.cpp
  Ops.cpp
  Reader.cpp
  ShapeOps.cpp
  Values.cpp
  LINK TenonONNX)
target_link_libraries(TenonTensorFlow PRIVATE TenonGraphDef)
