# libcuda.so.1 for a machine with no GPU. Tests put this folder on LD_LIBRARY_PATH.
add_library(mock-cuda SHARED Driver.cpp Instructions.cpp Machine.cpp)
target_compile_options(mock-cuda PRIVATE -O2 -ffp-contract=off)
target_include_directories(mock-cuda PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(mock-cuda PRIVATE TenonOptions TenonStandalone)
set_target_properties(mock-cuda PROPERTIES
  OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
