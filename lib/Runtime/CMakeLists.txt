find_program(TENON_FLATC flatc REQUIRED)
find_path(TENON_FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/include/tenon/Runtime)
add_custom_command(
  OUTPUT ${generated}/Model_generated.h
  COMMAND ${TENON_FLATC} --cpp --cpp-std c++17 -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/Model.fbs
  DEPENDS Model.fbs
  COMMENT "Generating Model_generated.h")
add_custom_target(tenon-schema DEPENDS ${generated}/Model_generated.h)
add_dependencies(tenon-headers tenon-schema)

tenon_add_plain_library(TenonFormat Checksum.cpp CustomCall.cpp ModelFile.cpp)
target_include_directories(TenonFormat SYSTEM PUBLIC ${TENON_FLATBUFFERS_INCLUDE_DIR})
add_dependencies(TenonFormat tenon-schema)

tenon_add_plain_library(TenonRuntime
  Accelerator.cpp CudaDriver.cpp DeviceGraphs.cpp DeviceSession.cpp OpenCLDriver.cpp
  CustomKernels.cpp Host.cpp Model.cpp Processor.cpp Runtime.cpp Session.cpp ThreadPool.cpp
  LINK TenonFiles TenonFormat TenonPluginLibrary Threads::Threads ${CMAKE_DL_LIBS})

# For what is deployed without the toolchain: it needs nothing but the C library.
add_library(TenonStandalone INTERFACE)
target_link_options(TenonStandalone INTERFACE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)

add_library(tenon_runtime SHARED $<TARGET_OBJECTS:TenonRuntime>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(tenon_runtime PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_libraries(tenon_runtime PRIVATE TenonRuntime TenonStandalone)
target_link_options(tenon_runtime PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
