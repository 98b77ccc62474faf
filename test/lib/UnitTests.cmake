# One program for the GoogleTest files of the folders that need no LLVM.
find_package(GTest REQUIRED CONFIG)
find_program(TENON_TEST_PYTHON python REQUIRED)

set(inputs ${CMAKE_CURRENT_BINARY_DIR}/Inputs)
add_custom_command(
  OUTPUT ${inputs}/zip64.npz
  COMMAND ${TENON_TEST_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/TensorIO/Inputs/make_tensor_files.py ${inputs}
  DEPENDS TensorIO/Inputs/make_tensor_files.py
  COMMENT "Generating tensor files")

add_executable(tenon-unit-tests
  Runner/CommandLineTest.cpp Runtime/RuntimeTest.cpp Support/FilesTest.cpp Support/OptionsTest.cpp
  TensorIO/TensorIOTest.cpp ${inputs}/zip64.npz)
target_include_directories(tenon-unit-tests PRIVATE lib ${PROJECT_SOURCE_DIR}/lib)
target_compile_definitions(tenon-unit-tests PRIVATE TENON_TEST_INPUTS="${inputs}")
target_link_libraries(tenon-unit-tests PRIVATE TenonRunner TenonFormatIO GTest::gtest_main)

# Stands in for the code that the compiler generates.
function(add_model_code name source definition)
  add_library(unit-${name} MODULE Runtime/Inputs/${source})
  target_compile_definitions(unit-${name} PRIVATE ${definition})
  target_link_libraries(unit-${name} PRIVATE TenonOptions)
  target_link_options(unit-${name} PRIVATE -nostdlib -s LINKER:-z,defs)
  set_target_properties(unit-${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${inputs})
  add_dependencies(tenon-unit-tests unit-${name})
endfunction()
add_model_code(double LookupModel.c SCALE=2)
add_model_code(triple LookupModel.c SCALE=3)
add_model_code(device DeviceModel.c "")
add_model_code(probe ProbeModel.c NEEDED_VERSION=1)
add_model_code(future ProbeModel.c NEEDED_VERSION=1000)
