tenon_add_plain_library(TenonLanguage
  Language/Builtins.cpp
  Language/Interpreter.cpp
  Language/Lexer.cpp
  Language/Operators.cpp
  Language/Parser.cpp
  Language/Resolver.cpp
  Language/StringMethods.cpp
  Language/Value.cpp
  LINK TenonText)

# The program carries the script, so that it works wherever it is copied.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS dask_client.py)
file(READ dask_client.py script)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/tenon/Build/DaskClient.inc
  CONTENT "R\"script(@script@)script\"\n" @ONLY)

tenon_add_library(TenonBuild
  Actions.cpp
  Builder.cpp
  Cache.cpp
  CommandAction.cpp
  Commands.cpp
  CommandText.cpp
  Gates.cpp
  Glob.cpp
  History.cpp
  Inputs.cpp
  Linking.cpp
  ModelTest.cpp
  PluginAction.cpp
  Project.cpp
  Reuse.cpp
  Rules.cpp
  SentJob.cpp
  Stages.cpp
  System.cpp
  Tracer.cpp
  Views.cpp
  Watcher.cpp
  LINK TenonLanguage TenonPipeline TenonRunner)
# The machine that uses a wheel has no such folder.
set_source_files_properties(PluginAction.cpp PROPERTIES COMPILE_DEFINITIONS
  TENON_DEFAULT_TOOLCHAIN="$<$<NOT:$<BOOL:${SKBUILD}>>:${LLVM_INSTALL_PREFIX}>")
# The cache tells one build of Tenon from another by this.
target_link_options(TenonBuild INTERFACE LINKER:--build-id=sha1)
