find_path(TENON_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/include/tenon/Format)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/Model.fbs)
set(reader ${PROJECT_SOURCE_DIR}/utils/cmake/SchemaReader.cmake)
if(TENON_RUNTIME_ONLY)
  set(generate ${CMAKE_COMMAND} -DSCHEMA=${schema} -DOUTPUT=${generated}/Model_generated.h -P ${reader})
else()
  find_program(TENON_FLATC flatc REQUIRED)
  set(generate ${TENON_FLATC} --cpp --cpp-std c++17 -o ${generated} ${schema})
endif()
add_custom_command(
  OUTPUT ${generated}/Model_generated.h
  COMMAND ${generate}
  DEPENDS ${schema} ${reader}
  COMMENT "Generating Model_generated.h")
add_custom_target(tenon-schema DEPENDS ${generated}/Model_generated.h)
add_dependencies(tenon-headers tenon-schema)

tenon_add_plain_library(TenonFormat Checksum.cpp CustomCall.cpp ModelFile.cpp)
target_include_directories(TenonFormat SYSTEM PUBLIC ${TENON_FLATBUFFERS_INCLUDE_DIR})
add_dependencies(TenonFormat tenon-schema)

# The runtime does without these.
tenon_add_plain_library(TenonFormatIO ModelReader.cpp ModelWriter.cpp LINK TenonFiles TenonFormat)
