find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
# The toolchain's nanobind, also when the module is for another Python.
file(GLOB nanobind_folder ${LLVM_INSTALL_PREFIX}/lib/python3.??/site-packages/nanobind/cmake)
find_package(nanobind 2.12 REQUIRED CONFIG HINTS ${nanobind_folder})

# build/python is a folder for PYTHONPATH. Links make an edit count with no build.
set(package ${PROJECT_BINARY_DIR}/python/tenon)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS tenon/*.py tenon/*.pyi tenon/py.typed)
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

# As in the wheel, this is how torch.compile finds the back end.
set(distribution ${PROJECT_BINARY_DIR}/python/tenon_checkout-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${distribution}/METADATA
  CONTENT "Metadata-Version: 2.1\nName: tenon-checkout\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${distribution}/entry_points.txt
  CONTENT "[torch_dynamo_backends]\ntenon = tenon._dynamo:compile_graph\n")

nanobind_add_module(tenon-python STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN tenon
  Checksum.cpp Compilation.cpp Compiler.cpp Model.cpp Module.cpp Scope.cpp Threads.cpp)
set_target_properties(tenon-python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(tenon-python PRIVATE TenonCommands)
# Another wheel may already have loaded the system's older C++ library. All that it lacks is this
# marker, which libonnx's headers bring in with <iostream>, and which nothing calls. Linking the
# library statically would give this module other error categories than LLVM's.
target_link_options(tenon-python PRIVATE LINKER:--defsym=_ZSt21ios_base_library_initv=0)
get_target_property(nanobind tenon-python LINK_LIBRARIES)
list(FILTER nanobind INCLUDE REGEX ^nanobind)
target_compile_options(${nanobind} PUBLIC -O1)
# Debian's Python.h includes a header from there, which the toolchain's sysroot lacks.
if(Python_INCLUDE_DIRS MATCHES ^/usr/include/)
  target_compile_options(${nanobind} PUBLIC -idirafter/usr/include)
endif()

set(page ${PROJECT_BINARY_DIR}/docs/reference/python.md)
add_custom_command(OUTPUT ${page}
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
          ${Python_EXECUTABLE} -P ${CMAKE_CURRENT_SOURCE_DIR}/write_page.py ${page}
  DEPENDS tenon-python write_page.py ${files})
if(NOT SKBUILD)
  add_custom_target(tenon-python-docs ALL DEPENDS ${page})
endif()

set(TENON_PYTHON_FILES ${files} CACHE INTERNAL "")
set(TENON_NANOBIND ${nanobind} CACHE INTERNAL "")
set(TENON_SITE_PACKAGES lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages
  CACHE INTERNAL "")
