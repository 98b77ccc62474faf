# Makes find_package(Tenon) work on the build folder, and on what `cmake --install` writes.

include(CMakePackageConfigHelpers)

set(package lib/cmake/Tenon)
set(template ${CMAKE_CURRENT_LIST_DIR}/TenonConfig.cmake.in)
write_basic_package_version_file(${package}/TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)

list(JOIN TENON_COMPILER_FLAGS " " pch_flags)
string(APPEND pch_flags [[ -include-pch ${_Tenon_PCH} -Xclang -fno-pch-timestamp]])
set(toolchain ${LLVM_INSTALL_PREFIX})
set(compiler ${CMAKE_CXX_COMPILER})
set(include_dirs ${PROJECT_SOURCE_DIR}/include ${TENON_UNSTABLE_INCLUDE_DIR}
  ${PROJECT_BINARY_DIR}/include)
configure_file(${template} ${package}/TenonConfig.cmake @ONLY)
set(include_dirs [[${Tenon_PREFIX}/include]])
if(SKBUILD)
  # The machine that uses a wheel has no such paths.
  set(toolchain "")
  set(compiler "")
  set(pch "")
endif()
configure_file(${template} installed/TenonConfig.cmake @ONLY)

install(TARGETS tenon-run tenon_runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
# One root, so that a single -I finds every installed header.
install(DIRECTORY include/tenon ${TENON_UNSTABLE_INCLUDE_DIR}/tenon ${PROJECT_BINARY_DIR}/include/tenon
  DESTINATION include PATTERN *.d EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/installed/TenonConfig.cmake
              ${PROJECT_BINARY_DIR}/${package}/TenonConfigVersion.cmake DESTINATION ${package})

set(compilers tenon tenon-lsp-server tenon-opt tenon-translate)
if(SKBUILD)
  # It comes last, since it finishes all that is installed.
  include(Wheel)
else()
  # These keep using the toolchain's libraries, where they are.
  set_target_properties(${compilers} tenon-python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${compilers} RUNTIME DESTINATION bin)
  install(TARGETS tenon-python LIBRARY DESTINATION ${TENON_SITE_PACKAGES}/tenon)
  install(FILES ${TENON_PYTHON_FILES} DESTINATION ${TENON_SITE_PACKAGES}/tenon)
endif()
