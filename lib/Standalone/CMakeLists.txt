# The host that goes into each library, with the runtime's core, as one object file for each
# architecture. It includes no system header, so no sysroot is needed.
set(hosts "")
foreach(architecture x86_64 aarch64)
  set(target TenonLibraryHost-${architecture})
  add_library(${target} OBJECT Host/CustomOps.cpp Host/Interface.cpp Host/Memory.cpp Host/Session.cpp
    "$<PATH:ABSOLUTE_PATH,$<TARGET_PROPERTY:TenonRuntimeCore,SOURCES>,${PROJECT_SOURCE_DIR}/lib/Runtime>")
  target_link_libraries(${target} PRIVATE TenonOptions)
  target_compile_options(${target} PRIVATE
    --target=${architecture}-linux-gnu --no-default-config -nostdlibinc -Os -g0 -fno-exceptions
    -fno-rtti -fno-threadsafe-statics -fno-stack-protector -fno-addrsig -fno-ident
    -fvisibility=hidden $<$<STREQUAL:${architecture},aarch64>:-mno-outline-atomics>)
  set(host ${CMAKE_CURRENT_BINARY_DIR}/host-${architecture}.o)
  add_custom_command(
    OUTPUT ${host}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/ld.lld -r --force-group-allocation -o ${host}
            $<TARGET_OBJECTS:${target}>
    DEPENDS ${target} $<TARGET_OBJECTS:${target}>
    COMMAND_EXPAND_LISTS VERBATIM)
  list(APPEND hosts ${host})
endforeach()

set(texts ${CMAKE_CURRENT_SOURCE_DIR}/Header.h.in ${PROJECT_SOURCE_DIR}/include/tenon/Runtime.h)
tenon_add_plain_library(TenonEmbedded Embedded.cpp)
target_include_directories(TenonEmbedded PRIVATE . ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(Embedded.cpp PROPERTIES OBJECT_DEPENDS "${hosts};${texts}")

tenon_add_library(TenonLibraryWriter DataObject.cpp Describe.cpp Header.cpp Library.cpp
  LINK TenonCPU TenonEmbedded TenonFiles)
