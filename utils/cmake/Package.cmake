# Makes find_package(Tenon) work on the build folder, and on what `cmake --install` writes.

include(CMakePackageConfigHelpers)

set(package lib/cmake/Tenon)
set(template ${CMAKE_CURRENT_LIST_DIR}/TenonConfig.cmake.in)
write_basic_package_version_file(${package}/TenonConfigVersion.cmake COMPATIBILITY SameMajorVersion)

list(JOIN TENON_COMPILER_FLAGS " " pch_flags)
string(APPEND pch_flags [[ -include-pch ${_Tenon_PCH} -Xclang -fno-pch-timestamp]])
set(include_dirs ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/include)
configure_file(${template} ${package}/TenonConfig.cmake @ONLY)
set(include_dirs [[${Tenon_PREFIX}/include]])
configure_file(${template} installed/TenonConfig.cmake @ONLY)

# The programs keep using the toolchain's libraries, where they are.
set(programs tenon tenon-opt tenon-run tenon-translate)
set_target_properties(tenon tenon-opt tenon-translate PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} tenon_runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include PATTERN *.d EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/installed/TenonConfig.cmake
              ${PROJECT_BINARY_DIR}/${package}/TenonConfigVersion.cmake DESTINATION ${package})
