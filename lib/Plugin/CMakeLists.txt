tenon_add_plain_library(TenonPluginLibrary Extension.cpp Library.cpp
  LINK TenonFiles ${CMAKE_DL_LIBS})

tenon_add_library(TenonPlugin
  Loader.cpp
  MLIRPlugins.cpp
  Register.cpp
  Scope.cpp
  ScopeAttributes.cpp
  ScopeCallbacks.cpp
  ScopeRewriting.cpp
  LINK TenonGraphImporter TenonPlan TenonPluginLibrary TenonRegistry)
