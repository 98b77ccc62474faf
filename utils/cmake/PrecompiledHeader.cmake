# Precompiles Upstream.h under TENON_PCH_DIR and sets TENON_PCH_FLAGS.
#
# CMake's own precompiled headers hold the checkout's path, so ccache would hand
# out one that names a deleted checkout. This one lives outside every checkout,
# in a folder named after all that it depends on.

set(TENON_PCH_DIR "" CACHE PATH "Where to keep the precompiled header; empty for none")
if(NOT TENON_PCH_DIR)
  add_custom_target(tenon-pch)
  return()
endif()

set(header ${CMAKE_CURRENT_LIST_DIR}/Upstream.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(SHA256 key "${text} ${TENON_COMPILER_FLAGS} ${CMAKE_CXX_COMPILER}")
string(SUBSTRING ${key} 0 12 key)
get_filename_component(folder ${TENON_PCH_DIR}/${key} ABSOLUTE)
configure_file(${header} ${folder}/Upstream.h COPYONLY)

set(pch ${folder}/Upstream.pch)
add_custom_target(
  tenon-pch
  COMMAND test -e ${pch} || ${CMAKE_CXX_COMPILER} -std=c++20 ${TENON_COMPILER_FLAGS}
          -isystem ${MLIR_INCLUDE_DIRS} -Xclang -fno-pch-timestamp -fpch-instantiate-templates
          -x c++-header -c ${folder}/Upstream.h -o ${pch}
  COMMENT "Precompiling upstream headers")
set(TENON_PCH_FLAGS "SHELL:-include-pch \"${pch}\"" "SHELL:-Xclang -fno-pch-timestamp")
