# libOpenCL.so.1 that makes PoCL look like another device. Tests put this folder on LD_LIBRARY_PATH.
add_library(mock-opencl SHARED Driver.cpp)
target_include_directories(mock-opencl PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(mock-opencl PRIVATE TenonOptions ${CMAKE_DL_LIBS})
set_target_properties(mock-opencl PROPERTIES
  OUTPUT_NAME OpenCL SUFFIX .so.1 NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
