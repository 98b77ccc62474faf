find_program(TENON_FLATC flatc REQUIRED)

# The second header holds the schema itself, from which options become attributes.
set(generated ${PROJECT_BINARY_DIR}/include/tenon/Frontend/TFLite)
set(headers ${generated}/Schema_generated.h ${generated}/Schema_bfbs_generated.h)
add_custom_command(
  OUTPUT ${headers}
  COMMAND ${TENON_FLATC} --cpp --cpp-std c++17 --bfbs-gen-embed --no-warnings -o ${generated}
          ${CMAKE_CURRENT_SOURCE_DIR}/Schema.fbs
  DEPENDS Schema.fbs
  COMMENT "Generating the TFLite schema's headers")
add_custom_target(tenon-tflite-schema DEPENDS ${headers})
add_dependencies(tenon-headers tenon-tflite-schema)

tenon_add_library(TenonTFLite
  AxisKernels.cpp
  DetectionOps.cpp
  ElementwiseOps.cpp
  FixedPoint.cpp
  FunctionKernels.cpp
  IndexingOps.cpp
  LayerOps.cpp
  MediaPipeOps.cpp
  Ops.cpp
  Options.cpp
  Quantization.cpp
  Reader.cpp
  RecurrentOps.cpp
  ReductionOps.cpp
  ShapeOps.cpp
  Signatures.cpp
  Sliding.cpp
  TensorFlowOps.cpp
  TensorReader.cpp
  Variables.cpp
  LINK TenonFormat TenonTensorFlow)
# A fused multiply-add would give tables that differ from TFLite's, and between hosts.
set_source_files_properties(FunctionKernels.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
# No number is parsed from text, which is all that would need the FlatBuffers library.
set_source_files_properties(Options.cpp PROPERTIES
  COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)
