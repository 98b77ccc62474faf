tenon_add_passes(Transforms Transform)

tenon_add_library(TenonTransforms
  ChannelsLast.cpp
  ConstantFolding.cpp
  Fuse.cpp
  GeluFusions.cpp
  LayerNormFusion.cpp
  LinearFusions.cpp
  Passes.cpp
  Rewriting.cpp
  Simplify.cpp
  LINK TenonRegistry)
