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

tenon_add_tool(tenon-caffe-page WritePage.cpp LINK TenonCaffe)
set_target_properties(tenon-caffe-page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(page ${PROJECT_BINARY_DIR}/docs/reference/caffe-layers.md)
add_custom_command(OUTPUT ${page} COMMAND tenon-caffe-page > ${page} DEPENDS tenon-caffe-page)
add_custom_target(tenon-caffe-docs ALL DEPENDS ${page})
