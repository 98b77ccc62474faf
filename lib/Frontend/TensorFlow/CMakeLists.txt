tenon_add_proto(TenonGraphDef GraphDef)

tenon_add_library(TenonTensorFlow
  Branches.cpp
  ControlOps.cpp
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

tenon_add_tool(tenon-tensorflow-page WritePage.cpp LINK TenonTensorFlow)
set_target_properties(tenon-tensorflow-page
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(page ${PROJECT_BINARY_DIR}/docs/reference/tensorflow-ops.md)
add_custom_command(OUTPUT ${page} COMMAND tenon-tensorflow-page > ${page}
  DEPENDS tenon-tensorflow-page)
add_custom_target(tenon-tensorflow-docs ALL DEPENDS ${page})
