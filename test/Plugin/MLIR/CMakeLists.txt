# The plugins of these tests, built through the package as an outside project's would be.
find_package(Tenon REQUIRED CONFIG PATHS ${PROJECT_BINARY_DIR} NO_DEFAULT_PATH)

set(example ${PROJECT_SOURCE_DIR}/docs/examples/dialect)
tenon_add_mlir_plugin(acme ${example}/Acme.cpp ${example}/AcmeOps.td ${example}/AcmePatterns.pdll)
tenon_add_mlir_plugin(microkernel Microkernel.cpp)
tenon_add_mlir_plugin(probe Probe.cpp)
tenon_add_mlir_plugin(swiglu SwiGLU.cpp)
tenon_add_mlir_plugin(targets Targets.cpp)
foreach(plugin acme-plugin microkernel-plugin probe-plugin swiglu-plugin targets-plugin)
  target_compile_options(${plugin} PRIVATE ${TENON_WARNINGS})
  add_dependencies(${plugin} tenon-headers tenon-pch)
endforeach()

# clang-tidy reads the example's generated files.
get_target_property(generated acme-plugin SOURCES)
list(FILTER generated INCLUDE REGEX "\\.inc$")
add_custom_target(acme-headers DEPENDS ${generated})
add_dependencies(tenon-headers acme-headers)
