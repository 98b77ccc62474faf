tenon_add_plain_library(TenonPluginLibrary Library.cpp LINK TenonFiles ${CMAKE_DL_LIBS})

tenon_add_library(TenonPlugin Loader.cpp MLIRPlugins.cpp LINK TenonGraphImporter TenonPluginLibrary TenonRegistry)
