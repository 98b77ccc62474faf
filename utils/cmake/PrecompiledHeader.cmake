# Precompiles Upstream.h under TENON_PCH_DIR and sets TENON_PCH_FLAGS.
#
# CMake's own precompiled headers hold the checkout's path, so ccache would hand
# out one that names a deleted checkout. This one lives outside every checkout,
# in a folder named after all that it depends on.

set(TENON_PCH_DIR "" CACHE PATH "Where to keep the precompiled header; empty for none")

# tenon_precompile(TARGET VARIABLE FLAGS): TARGET makes the header for code that is compiled with
# FLAGS, and VARIABLE gets the flags that use it.
function(tenon_precompile target variable flags)
  if(NOT TENON_PCH_DIR)
    add_custom_target(${target})
    return()
  endif()

  set(header ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Upstream.h)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  file(READ ${header} text)
  string(SHA256 key "${text} ${flags} ${CMAKE_CXX_COMPILER}")
  string(SUBSTRING ${key} 0 12 key)
  get_filename_component(folder ${TENON_PCH_DIR}/${key} ABSOLUTE)
  configure_file(${header} ${folder}/Upstream.h COPYONLY)

  set(pch ${folder}/Upstream.pch)
  add_custom_target(
    ${target}
    COMMAND test -e ${pch} || ${CMAKE_CXX_COMPILER} -std=c++20 ${flags}
            -isystem ${MLIR_INCLUDE_DIRS} -Xclang -fno-pch-timestamp -fpch-instantiate-templates
            -x c++-header -c ${folder}/Upstream.h -o ${pch}
    COMMENT "Precompiling upstream headers")
  set(${variable} "SHELL:-include-pch \"${pch}\"" "SHELL:-Xclang -fno-pch-timestamp" PARENT_SCOPE)
endfunction()

tenon_precompile(tenon-pch TENON_PCH_FLAGS "${TENON_COMPILER_FLAGS}")
