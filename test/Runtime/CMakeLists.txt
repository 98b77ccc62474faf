# The runtime's sources again, since ThreadSanitizer sees only what it has compiled.
add_executable(tenon-test-threads ThreadsTest.cpp)
foreach(library TenonFiles TenonFormat TenonPluginLibrary TenonRuntime)
  target_sources(tenon-test-threads PRIVATE
    "$<PATH:ABSOLUTE_PATH,$<TARGET_PROPERTY:${library},SOURCES>,$<TARGET_PROPERTY:${library},SOURCE_DIR>>")
endforeach()
target_include_directories(tenon-test-threads SYSTEM PRIVATE ${TENON_FLATBUFFERS_INCLUDE_DIR})
target_compile_options(tenon-test-threads PRIVATE -fsanitize=thread -gline-tables-only)
target_link_options(tenon-test-threads PRIVATE -fsanitize=thread)
target_link_libraries(tenon-test-threads PRIVATE TenonOptions Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(tenon-test-threads tenon-schema)

add_subdirectory(MockCuda)
add_subdirectory(MockOpenCL)
