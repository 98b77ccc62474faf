# add_test_plugin(NAME SOURCE [FLAG...]) builds build/test/Plugin/libNAME.so.
add_custom_target(tenon-test-plugins)
function(add_test_plugin name source)
  add_library(plugin-${name} MODULE ${source})
  target_compile_options(plugin-${name} PRIVATE ${ARGN})
  target_link_libraries(plugin-${name} PRIVATE TenonOptions Threads::Threads)
  set_target_properties(plugin-${name} PROPERTIES
    OUTPUT_NAME ${name} CXX_STANDARD 17 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(tenon-test-plugins plugin-${name})
endfunction()

add_test_plugin(probe Inputs/Probe.cpp)
add_test_plugin(formats Inputs/Formats.cpp)
add_test_plugin(passes Inputs/Passes.cpp)
add_test_plugin(wrong Inputs/Wrong.cpp)
add_test_plugin(stateful Inputs/Stateful.cpp)
add_test_plugin(stateful-rules Inputs/Stateful.cpp -DSHAPE_RULES)
add_test_plugin(vendor Inputs/Vendor.cpp)
target_link_libraries(plugin-vendor PRIVATE TenonRuntime)
add_test_plugin(plain-c Inputs/PlainC.c -DVERSION=TENON_PLUGIN_VERSION)
add_test_plugin(future Inputs/PlainC.c -DVERSION=1000)

# Only the code that owns a plugin's memory is instrumented, which keeps the
# build short. These objects take the place of the libraries' own.
set(examples ${PROJECT_SOURCE_DIR}/docs/examples)
add_test_plugin(asan-add ${examples}/add-to-custom/AddToCustom.cpp -fsanitize=address)
add_test_plugin(asan-template ${examples}/custom-op/Template.cpp -fsanitize=address)

file(GLOB sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/lib/Plugin/*.cpp ${PROJECT_SOURCE_DIR}/lib/Registry/*.cpp)
# No MLIR plugin is ever unloaded, nor any plugin of tenon-opt.
list(FILTER sources EXCLUDE REGEX "MLIRPlugins|PassFlags")
add_library(TenonSanitizedPlugin OBJECT ${sources}
  ${PROJECT_SOURCE_DIR}/lib/Runtime/CustomKernels.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/Extension.cpp
  ${PROJECT_SOURCE_DIR}/lib/Runtime/PluginLibrary.cpp)
target_link_libraries(TenonSanitizedPlugin PRIVATE TenonGraphImporter)
_tenon_use_mlir(TenonSanitizedPlugin)
# LLVM's inline allocators must match the library's, which poison nothing.
target_compile_options(TenonSanitizedPlugin PRIVATE
  -fsanitize=address -O0 "SHELL:-Xclang -fno-validate-pch")
set_target_properties(TenonSanitizedPlugin PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

find_package(GTest REQUIRED CONFIG)
tenon_add_tool(tenon-test-lifetime LifetimeTest.cpp $<TARGET_OBJECTS:TenonSanitizedPlugin>
  LINK TenonPipeline GTest::gtest_main)
target_compile_definitions(tenon-test-lifetime PRIVATE
  TENON_TEST_PLUGINS="${CMAKE_CURRENT_BINARY_DIR}")
target_link_options(tenon-test-lifetime PRIVATE -fsanitize=address)
add_dependencies(tenon-test-lifetime tenon-test-plugins)
