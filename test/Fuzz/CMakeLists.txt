include(AddFuzzer)

tenon_add_plain_library(TenonFuzz Fuzz.cpp LINK TenonFiles)
add_library(TenonReplay OBJECT Replay.cpp)
target_link_libraries(TenonReplay PRIVATE TenonOptions)

tenon_add_fuzzer(tensors Tensors.cpp LINK TenonTensorIO SANITIZE TenonTensorIO)

tenon_add_fuzzer(config Config.cpp MLIR LINK TenonPipeline SANITIZE TenonPipeline:Config.cpp)

tenon_add_fuzzer(tenonfile Tenonfile.cpp MLIR LINK TenonCommands
  SANITIZE TenonLanguage TenonBuild:CommandText.cpp:Gates.cpp:Glob.cpp:Linking.cpp:Project.cpp:Rules.cpp
           TenonText:Flags.cpp:Options.cpp)

tenon_add_fuzzer(model Model.cpp MLIR LINK TenonCommands
  SANITIZE TenonFormat TenonRuntime:Model.cpp:Runtime.cpp TenonFormatIO:ModelReader.cpp
           TenonPluginLibrary:Extension.cpp TenonCommands:Picture.cpp:ReportCommands.cpp)
target_link_options(TenonFuzz-model INTERFACE
  LINKER:--wrap=dlopen,--export-dynamic-symbol=tenon_init,--export-dynamic-symbol=tenon_main)

add_subdirectory(Frontends)
