# What the formats share.
tenon_add_library(TenonGraphImporter Bundle.cpp GraphImporter.cpp GraphIndex.cpp GraphScope.cpp
  LINK TenonCommandLine TenonRegistry TenonTensorIO)
target_include_directories(TenonGraphImporter PUBLIC .)

add_subdirectory(Caffe)
add_subdirectory(ONNX)
add_subdirectory(TFLite)
add_subdirectory(TensorFlow)

tenon_add_library(TenonFrontend Frontend.cpp ImportFlags.cpp SingleNode.cpp
  LINK TenonCaffe TenonFiles TenonONNX TenonTFLite TenonTensorFlow)
