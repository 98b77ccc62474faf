# What the formats share.
tenon_add_library(TenonGraphImporter Bundle.cpp GraphImporter.cpp GraphIndex.cpp GraphScope.cpp
  Attempt.cpp Branch.cpp DimensionNames.cpp GraphSurvey.cpp Loop.cpp Overridable.cpp Ports.cpp
  RankChoice.cpp Slicing.cpp StateImport.cpp StatePairs.cpp StorageTypes.cpp Variants.cpp
  LINK TenonFormat TenonText TenonRegistry TenonTensorIO)
target_include_directories(TenonGraphImporter PUBLIC .)

find_package(Protobuf REQUIRED CONFIG)
tenon_add_library(TenonProtobufText ProtobufText.cpp LINK TenonText)
target_link_libraries(TenonProtobufText PRIVATE protobuf::libprotobuf)

add_subdirectory(Caffe)
add_subdirectory(ONNX)
add_subdirectory(TFLite)
add_subdirectory(TensorFlow)

tenon_add_library(TenonFrontend Frontend.cpp ImportFlags.cpp LastToken.cpp SingleNode.cpp
  MLIR/Nodes.cpp MLIR/Parser.cpp MLIR/Reader.cpp Tenon/Portable.cpp Tenon/Reimport.cpp
  LINK TenonCaffe TenonFormatIO TenonFiles TenonLinalg TenonONNX TenonTFLite TenonTensorFlow)

tenon_add_tool(tenon-op-page WritePage.cpp LINK TenonCaffe TenonONNX TenonTFLite TenonTensorFlow)
set_target_properties(tenon-op-page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name caffe-layers onnx-ops tensorflow-ops tflite-ops)
  set(page ${PROJECT_BINARY_DIR}/docs/reference/${name}.md)
  add_custom_command(OUTPUT ${page} COMMAND tenon-op-page ${name} > ${page} DEPENDS tenon-op-page)
  list(APPEND op_pages ${page})
endforeach()
add_custom_target(tenon-op-pages ALL DEPENDS ${op_pages})
