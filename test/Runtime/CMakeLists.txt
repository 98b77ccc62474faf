# The runtime's sources again, since ThreadSanitizer sees only what it has compiled.
add_library(TenonSanitizedRuntime STATIC)
foreach(library TenonFiles TenonFormat TenonPluginLibrary TenonRuntimeCore TenonRuntime)
  target_sources(TenonSanitizedRuntime PRIVATE
    "$<PATH:ABSOLUTE_PATH,$<TARGET_PROPERTY:${library},SOURCES>,$<TARGET_PROPERTY:${library},SOURCE_DIR>>")
endforeach()
target_include_directories(TenonSanitizedRuntime SYSTEM PUBLIC ${TENON_FLATBUFFERS_INCLUDE_DIR})
target_compile_options(TenonSanitizedRuntime PUBLIC -fsanitize=thread -gline-tables-only)
target_link_options(TenonSanitizedRuntime PUBLIC -fsanitize=thread)
target_link_libraries(TenonSanitizedRuntime PUBLIC TenonOptions Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(TenonSanitizedRuntime tenon-schema)

add_executable(tenon-test-threads ThreadsTest.cpp)
target_link_libraries(tenon-test-threads PRIVATE TenonSanitizedRuntime)

add_library(plugin-npu MODULE Inputs/Npu.cpp)
target_compile_options(plugin-npu PRIVATE -fsanitize=thread -gline-tables-only)
target_link_libraries(plugin-npu PRIVATE TenonOptions Threads::Threads)
set_target_properties(plugin-npu PROPERTIES
  OUTPUT_NAME npu CXX_STANDARD 17 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

find_package(GTest REQUIRED CONFIG)
add_executable(tenon-test-drivers DriverTest.cpp)
target_compile_definitions(tenon-test-drivers PRIVATE
  TENON_TEST_INPUTS="${PROJECT_BINARY_DIR}/test/Inputs"
  TENON_TEST_DRIVER="$<TARGET_FILE:plugin-npu>")
target_link_libraries(tenon-test-drivers PRIVATE
  TenonSanitizedRuntime TenonFormatIO GTest::gtest_main)
add_dependencies(tenon-test-drivers plugin-npu unit-device unit-probe)

add_subdirectory(MockCuda)
add_subdirectory(MockOpenCL)
