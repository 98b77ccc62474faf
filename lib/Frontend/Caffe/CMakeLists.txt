tenon_add_proto(TenonCaffeWeights Weights)

tenon_add_library(TenonCaffe
  DetectionLayers.cpp
  Layer.cpp
  LearnedLayers.cpp
  MathLayers.cpp
  Prototxt.cpp
  Reader.cpp
  ShapeLayers.cpp
  WindowLayers.cpp
  LINK TenonONNX)
target_link_libraries(TenonCaffe PRIVATE TenonCaffeWeights)
