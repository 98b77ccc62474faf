tenon_add_library(TenonPlugin
  Loader.cpp
  MLIRPlugins.cpp
  PassFlags.cpp
  Register.cpp
  Scope.cpp
  ScopeAttributes.cpp
  ScopeCallbacks.cpp
  ScopeRewriting.cpp
  ScopeSubgraphs.cpp
  LINK TenonGraphImporter TenonPlan TenonPluginLibrary TenonRegistry)
