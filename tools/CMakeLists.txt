add_subdirectory(tenon)
add_subdirectory(tenon-lsp-server)
add_subdirectory(tenon-opt)
add_subdirectory(tenon-run)
add_subdirectory(tenon-translate)

if(SKBUILD)
  return()
endif()
find_program(TENON_DOCS_PYTHON python3 REQUIRED)
set(pages ${PROJECT_BINARY_DIR}/docs/reference)
set(writer ${PROJECT_SOURCE_DIR}/utils/write_references.py)
add_custom_command(
  OUTPUT ${pages}/commands.md ${pages}/c-interface.md
  COMMAND ${TENON_DOCS_PYTHON} ${writer} $<TARGET_FILE_DIR:tenon> ${pages}
  DEPENDS ${writer} tenon tenon-run ${PROJECT_SOURCE_DIR}/include/tenon/Runtime.h
  COMMENT "Generating the references of the commands and the C interface")
add_custom_target(tenon-references ALL DEPENDS ${pages}/commands.md)
