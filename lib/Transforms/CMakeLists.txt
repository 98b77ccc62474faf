tenon_add_passes(Transforms Transform)

tenon_add_library(TenonTransforms
  AppendState.cpp
  AttentionFusion.cpp
  AttentionMasks.cpp
  ChannelsLast.cpp
  ConstantFolding.cpp
  Fuse.cpp
  GeluFusions.cpp
  IntegerFusions.cpp
  JoinTransposes.cpp
  LayerNormFusion.cpp
  LinearFusions.cpp
  MergeFusions.cpp
  MovementFusions.cpp
  Passes.cpp
  ProductFusions.cpp
  QuantizedFusions.cpp
  Rewriting.cpp
  ScaleFusions.cpp
  SequenceFusions.cpp
  Simplify.cpp
  WeightOnlyFusion.cpp
  Weights.cpp
  LINK TenonRegistry)

tenon_add_tool(tenon-fusion-page WritePage.cpp LINK TenonPlanning TenonTransforms)
set_target_properties(tenon-fusion-page PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(page ${PROJECT_BINARY_DIR}/docs/reference/fusions.md)
add_custom_command(OUTPUT ${page} COMMAND tenon-fusion-page > ${page} DEPENDS tenon-fusion-page)
add_custom_target(tenon-fusion-docs ALL DEPENDS ${page})
