tenon_add_library(TenonPlugin
  Loader.cpp
  MLIRPlugins.cpp
  Register.cpp
  Scope.cpp
  ScopeAttributes.cpp
  ScopeCallbacks.cpp
  ScopeRewriting.cpp
  LINK TenonGraphImporter TenonPlan TenonPluginLibrary TenonRegistry)
