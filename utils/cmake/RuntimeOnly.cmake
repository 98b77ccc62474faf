# Builds and installs the runtime and tenon-run, with no LLVM and for any machine that the C++
# compiler serves. See docs/runtime.md.

# Whatever linker and compiler the user has must do, though they may warn of other things.
unset(CMAKE_LINKER_TYPE)
find_package(Threads REQUIRED)
list(APPEND CMAKE_MODULE_PATH ${CMAKE_CURRENT_LIST_DIR})
include(AddTenon)
set_target_properties(TenonOptions PROPERTIES INTERFACE_COMPILE_OPTIONS "")

# lib/Support holds a part of the compiler too.
function(tenon_add_library)
endfunction()
foreach(folder lib/Support lib/TensorIO lib/Format lib/Runtime lib/Runner tools/tenon-run)
  add_subdirectory(${folder})
endforeach()

install(TARGETS tenon-run tenon_runtime RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(FILES include/tenon/Runtime.h include/tenon/RuntimeCpp.h DESTINATION include/tenon)
