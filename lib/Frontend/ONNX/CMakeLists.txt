find_package(ONNX 1.22 REQUIRED CONFIG)

tenon_add_library(TenonONNX
  ElementwiseOps.cpp
  IndexingOps.cpp
  Ops.cpp
  Reader.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  TensorReader.cpp
  WindowOps.cpp
  LINK TenonFiles TenonGraphImporter)
target_link_libraries(TenonONNX PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
