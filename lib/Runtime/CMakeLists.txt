tenon_add_plain_library(TenonPluginLibrary Extension.cpp PluginLibrary.cpp
  LINK TenonFiles ${CMAKE_DL_LIBS})

# Standalone libraries compile these too. So they use no C++ library and no system header.
tenon_add_plain_library(TenonRuntimeCore
  Core/Cpus.cpp Core/Features.cpp Core/HostSymbols.cpp Core/Inputs.cpp Core/KernelInstance.cpp
  Core/Random.cpp Core/States.cpp Core/Text.cpp Core/ThreadPool.cpp
  LINK Threads::Threads)

tenon_add_plain_library(TenonRuntime
  Accelerator.cpp DeviceGraphs.cpp DeviceSession.cpp DeviceStates.cpp Drivers.cpp
  CUDA/Driver.cpp OpenCL/Driver.cpp
  Candidates.cpp CustomKernels.cpp Model.cpp Runtime.cpp Session.cpp SharedObject.cpp
  LINK TenonFiles TenonFormat TenonPluginLibrary TenonRuntimeCore ${CMAKE_DL_LIBS})

# For what is deployed without the toolchain: it needs nothing but the C library.
add_library(TenonStandalone INTERFACE)
target_link_options(TenonStandalone INTERFACE
  -static-libstdc++ -static-libgcc LINKER:--gc-sections LINKER:--as-needed)

add_library(tenon_runtime SHARED $<TARGET_OBJECTS:TenonRuntime>)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/Exports.map)
set_target_properties(tenon_runtime PROPERTIES LINKER_LANGUAGE CXX LINK_DEPENDS ${exports})
target_link_libraries(tenon_runtime PRIVATE TenonRuntime TenonStandalone)
target_link_options(tenon_runtime PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)

# The library must stay under 300 KB. A run spends its time in generated code and in the pool.
set(smallest $<IF:$<CXX_COMPILER_ID:Clang>,-Oz,-Os> -DNDEBUG -fno-asynchronous-unwind-tables)
if(CMAKE_LINKER_TYPE STREQUAL "LLD")
  # Fat objects also hold machine code, so only this library pays for link-time optimization.
  set(lto "$<$<CXX_COMPILER_ID:Clang>:-flto;-ffat-lto-objects>")
  target_link_options(tenon_runtime PRIVATE LINKER:--icf=all "${lto}")
endif()
foreach(library TenonFiles TenonFormat TenonPluginLibrary TenonRuntimeCore TenonRuntime)
  target_compile_options(${library} PRIVATE ${smallest} "${lto}" -ffunction-sections -fdata-sections)
endforeach()
# A run passes through these, so a profiler must be able to unwind them.
set_source_files_properties(Core/Inputs.cpp Core/KernelInstance.cpp CustomKernels.cpp Runtime.cpp
  Session.cpp
  PROPERTIES COMPILE_OPTIONS "-Os;-fasynchronous-unwind-tables")
set_source_files_properties(Core/ThreadPool.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-fasynchronous-unwind-tables")
set_source_files_properties(../Format/Checksum.cpp TARGET_DIRECTORY TenonFormat
  PROPERTIES COMPILE_OPTIONS "-O2;-fasynchronous-unwind-tables")
target_sources(tenon_runtime PRIVATE Terminate.cpp)

set(include_dir ${PROJECT_SOURCE_DIR}/include)
configure_file(tenon.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/tenon.pc @ONLY)
set(include_dir [[${prefix}/include]])
configure_file(tenon.pc.in installed/tenon.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/installed/tenon.pc DESTINATION lib/pkgconfig)
