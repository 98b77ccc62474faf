# The wheel's programs and module. They are those of a normal build, linked again to one library
# that holds the compiler and the parts of LLVM, MLIR and lld that it uses.

find_package(ONNX REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG)

# Splits all that `pending` links to into Tenon's own archives and the rest.
set(pending TenonCommands TenonTestPasses)
set(seen MLIR LLVM lldELF lldCommon)
while(pending)
  list(POP_FRONT pending item)
  string(REGEX REPLACE "^\\$<LINK_ONLY:(.*)>$" "\\1" item "${item}")
  if(item IN_LIST seen OR item MATCHES "^::@")
    continue()
  endif()
  list(APPEND seen ${item})
  if(NOT item MATCHES "^Tenon")
    list(APPEND dependencies ${item})
    continue()
  endif()
  get_target_property(type ${item} TYPE)
  if(type STREQUAL STATIC_LIBRARY)
    list(APPEND archives $<TARGET_FILE:${item}>)
    list(APPEND archive_targets ${item})
  endif()
  get_target_property(links ${item} INTERFACE_LINK_LIBRARIES)
  if(links)
    list(APPEND pending ${links})
  endif()
endwhile()

# The toolchain's C++ library is newer than most systems have, so each file gets its own.
add_library(TenonWheelOptions INTERFACE)
target_link_options(TenonWheelOptions INTERFACE -static-libstdc++
  LINKER:--exclude-libs=libstdc++.a LINKER:--gc-sections LINKER:--as-needed LINKER:--strip-all)

file(GLOB upstream ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
# All of these, since only tenon-opt, tenon-lsp-server or an MLIR plugin may use them.
foreach(name MLIROptLib MLIRLspServerLib MLIRIR MLIRPass MLIRRewrite MLIRRewritePDL MLIRTransformUtils)
  list(APPEND archives $<TARGET_FILE:${name}>)
endforeach()
# A version of their own keeps these symbols apart from another LLVM's, such as an OpenCL driver's.
set(exports ${PROJECT_BINARY_DIR}/Wheel.map)
file(CONFIGURE OUTPUT ${exports} CONTENT "TENON_${PROJECT_VERSION} { global: *; };\n")
# lld registers every back end. Empty functions in their place keep the unused ones out.
set(unused ${LLVM_TARGETS_TO_BUILD})
list(REMOVE_ITEM unused AArch64 NVPTX X86)
set(stubs "")
foreach(target IN LISTS unused)
  foreach(part Target TargetInfo TargetMC AsmParser AsmPrinter)
    string(APPEND stubs "void LLVMInitialize${target}${part}(void) {}\n")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT UnusedTargets.c CONTENT "${stubs}")
add_library(wheel-library SHARED ${PROJECT_BINARY_DIR}/UnusedTargets.c)
set_target_properties(wheel-library PROPERTIES OUTPUT_NAME Tenon LINKER_LANGUAGE CXX
  LINK_DEPENDS "${archives}")
add_dependencies(wheel-library ${archive_targets})
target_link_libraries(wheel-library PRIVATE
  -Wl,--whole-archive ${archives} -Wl,--no-whole-archive
  $<TARGET_FILE:lldELF> $<TARGET_FILE:lldCommon> ${upstream} ${dependencies} zstd::libzstd_shared
  TenonWheelOptions)
target_link_options(wheel-library PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs
  LINKER:-Bsymbolic-functions LINKER:--build-id=sha1 LINKER:--icf=safe)
install(TARGETS wheel-library LIBRARY DESTINATION lib)

foreach(program IN LISTS compilers)
  add_executable(wheel-${program} $<TARGET_OBJECTS:${program}>)
  set_target_properties(wheel-${program} PROPERTIES OUTPUT_NAME ${program} LINKER_LANGUAGE CXX
    RUNTIME_OUTPUT_DIRECTORY wheel)
  target_link_libraries(wheel-${program} PRIVATE wheel-library TenonWheelOptions)
  install(TARGETS wheel-${program} RUNTIME DESTINATION bin)
endforeach()

add_library(wheel-python MODULE $<TARGET_OBJECTS:tenon-python>)
get_target_property(suffix tenon-python SUFFIX)
set_target_properties(wheel-python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX ${suffix}
  LINKER_LANGUAGE CXX LIBRARY_OUTPUT_DIRECTORY wheel)
target_link_libraries(wheel-python PRIVATE ${TENON_NANOBIND} wheel-library TenonWheelOptions)
install(TARGETS wheel-python LIBRARY DESTINATION .)
install(FILES ${TENON_PYTHON_FILES} DESTINATION .)
install(FILES lib/Python/_tenon_tools.py DESTINATION ${SKBUILD_PLATLIB_DIR})

install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY
  COMMAND [[${Python_EXECUTABLE}]] [[${PROJECT_SOURCE_DIR}/utils/wheel-backend/bundle.py]]
          \"\${CMAKE_INSTALL_PREFIX}\" [[${LLVM_INSTALL_PREFIX}]]
          [[${SKBUILD_METADATA_DIR}/licenses/bundled]])")
