find_path(TENON_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
# It runs on the building machine, also in a cross build.
find_program(TENON_FLATC flatc HINTS ${TENON_FLATBUFFERS_INCLUDE_DIR}/../bin REQUIRED
  NO_CMAKE_FIND_ROOT_PATH)

# What flatc writes compiles only with the headers of its own release.
execute_process(COMMAND ${TENON_FLATC} --version OUTPUT_VARIABLE tool COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "[0-9]+(\\.[0-9]+)+" tool "${tool}")
file(STRINGS ${TENON_FLATBUFFERS_INCLUDE_DIR}/flatbuffers/base.h headers
  REGEX "^#define FLATBUFFERS_VERSION_(MAJOR|MINOR|REVISION) ")
string(REGEX MATCHALL "[0-9]+" headers "${headers}")
list(JOIN headers . headers)
if(NOT tool VERSION_EQUAL headers)
  message(FATAL_ERROR "${TENON_FLATC} has version ${tool}, but FlatBuffers' headers in "
    "${TENON_FLATBUFFERS_INCLUDE_DIR} have ${headers}. Set TENON_FLATC and "
    "TENON_FLATBUFFERS_INCLUDE_DIR to those of one release.")
endif()

set(generated ${PROJECT_BINARY_DIR}/include/tenon/Format)
set(schema ${CMAKE_CURRENT_SOURCE_DIR}/Model.fbs)
add_custom_command(
  OUTPUT ${generated}/Model_generated.h
  COMMAND ${TENON_FLATC} --cpp --cpp-std c++17 -o ${generated} ${schema}
  DEPENDS ${schema} ${TENON_FLATC}
  COMMENT "Generating Model_generated.h")
add_custom_target(tenon-schema DEPENDS ${generated}/Model_generated.h)
add_dependencies(tenon-headers tenon-schema)

tenon_add_plain_library(TenonFormat Checksum.cpp CustomCall.cpp ModelFile.cpp ModelSignature.cpp)
target_include_directories(TenonFormat SYSTEM PUBLIC ${TENON_FLATBUFFERS_INCLUDE_DIR})
add_dependencies(TenonFormat tenon-schema)

# The runtime does without these.
if(NOT TENON_RUNTIME_ONLY)
  tenon_add_plain_library(TenonFormatIO ModelReader.cpp ModelWriter.cpp LINK TenonFiles TenonFormat)
endif()
