find_package(ONNX 1.22 REQUIRED CONFIG)

# Each NameOps.cpp defines a table of ops, getNameOps(). See Ops.h.
file(GLOB op_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ?*Ops.cpp)
set(op_tables "")
foreach(op_file IN LISTS op_files)
  cmake_path(GET op_file STEM name)
  set_source_files_properties(${op_file} PROPERTIES COMPILE_DEFINITIONS TENON_OP_TABLE=get${name})
  string(APPEND op_tables "TABLE(get${name})\n")
endforeach()
file(CONFIGURE OUTPUT Tables.inc CONTENT "${op_tables}")
set_source_files_properties(Tables.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

set(unicode_script ${CMAKE_CURRENT_SOURCE_DIR}/write_unicode_tables.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${unicode_script})
if(${unicode_script} IS_NEWER_THAN ${CMAKE_CURRENT_BINARY_DIR}/UnicodeCases.inc)
  execute_process(COMMAND python ${unicode_script} ${CMAKE_CURRENT_BINARY_DIR}
    COMMAND_ERROR_IS_FATAL ANY)
endif()
set_source_files_properties(Unicode.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
tenon_add_library(TenonONNX ${sources}
  LINK TenonFiles TenonGraphImporter TenonProtobufText)
target_link_libraries(TenonONNX PRIVATE ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
