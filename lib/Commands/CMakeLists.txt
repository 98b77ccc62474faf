tenon_add_library(TenonCommands
  BuildCommands.cpp
  CompileCommands.cpp
  Console.cpp
  ConvertCommand.cpp
  Embedding.cpp
  GivenSignature.cpp
  Main.cpp
  NewCommand.cpp
  Picture.cpp
  ReportCommands.cpp
  RunOpCommand.cpp
  StoredCall.cpp
  Tuning.cpp
  LINK TenonBuild TenonPipeline TenonRunner)

# The projects that `tenon new` writes are examples of the manual, as rows of a C++ table.
set(rows "")
foreach(kind plugin dialect backend)
  set(folder ${PROJECT_SOURCE_DIR}/docs/examples/${kind})
  file(GLOB files CONFIGURE_DEPENDS LIST_DIRECTORIES false RELATIVE ${folder}
       ${folder}/CMakeLists.txt ${folder}/Acme* ${folder}/test/*)
  foreach(file IN LISTS files)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/${file})
    file(READ ${folder}/${file} text)
    string(APPEND rows "{\"${kind}\", \"${file}\", R\"file(${text})file\"},\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT Templates.inc CONTENT "@rows@" @ONLY)
set_source_files_properties(NewCommand.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
