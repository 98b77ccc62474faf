# The functions that every CMakeLists.txt of Tenon uses.

set(TENON_WARNINGS -Wall -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -Werror)

# Settings for all code. Code that needs no LLVM uses these alone.
add_library(TenonOptions INTERFACE)
target_compile_options(TenonOptions INTERFACE ${TENON_WARNINGS})
target_compile_definitions(TenonOptions INTERFACE TENON_VERSION="${PROJECT_VERSION}")
# include/tenon has the headers with a compatibility promise, and this has all the others.
set(TENON_UNSTABLE_INCLUDE_DIR ${PROJECT_SOURCE_DIR}/include/unstable)
target_include_directories(TenonOptions INTERFACE ${PROJECT_SOURCE_DIR}/include
  ${TENON_UNSTABLE_INCLUDE_DIR})
target_include_directories(TenonOptions SYSTEM INTERFACE ${PROJECT_BINARY_DIR}/include)

# The compiler spends its time inside LLVM, so -O1 costs its users little and
# builds much sooner than -O2. NDEBUG matches the way that LLVM was built.
set(TENON_COMPILER_FLAGS -O1 -DNDEBUG -fPIC)
include(PrecompiledHeader)

# Every generated header, which tenon_tablegen adds to.
add_custom_target(tenon-headers)

function(_tenon_use_mlir target)
  target_compile_options(${target} PRIVATE ${TENON_COMPILER_FLAGS} ${TENON_PCH_FLAGS})
  target_include_directories(${target} SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
  target_link_libraries(${target} PUBLIC TenonOptions MLIR LLVM)
  add_dependencies(${target} tenon-headers tenon-pch)
endfunction()

# tenon_add_library(NAME SOURCE... [LINK LIBRARY...]): a part of the compiler.
function(tenon_add_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  _tenon_use_mlir(${name})
endfunction()

# tenon_add_tool(NAME SOURCE... [LINK LIBRARY...]): a program that uses the compiler.
function(tenon_add_tool name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_executable(${name} ${ARG_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  # The precompiled header is built as -fPIC, which -fPIE would contradict.
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE OFF)
  # MLIR plugins take the compiler's symbols from the program that loads them.
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON)
  _tenon_use_mlir(${name})
endfunction()

# tenon_add_plain_library(NAME SOURCE... [LINK LIBRARY...]): code without LLVM.
function(tenon_add_plain_library name)
  cmake_parse_arguments(ARG "" "" "LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_UNPARSED_ARGUMENTS})
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PUBLIC TenonOptions ${ARG_LINK})
endfunction()

# tenon_tablegen(INPUT OUTPUT ARGUMENT...): runs mlir-tblgen. OUTPUT is relative
# to the build folder.
function(tenon_tablegen input output)
  get_filename_component(input ${input} ABSOLUTE)
  set(path ${PROJECT_BINARY_DIR}/${output})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${path}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${ARGN} ${input} --write-if-changed
            -I ${TENON_UNSTABLE_INCLUDE_DIR} -I ${MLIR_INCLUDE_DIRS} -o ${path} -d ${path}.d
    DEPENDS ${input}
    DEPFILE ${path}.d
    COMMENT "Generating ${output}"
    VERBATIM)
  string(MAKE_C_IDENTIFIER ${output} target)
  add_custom_target(${target} ALL DEPENDS ${path})
  add_dependencies(tenon-headers ${target})
endfunction()

# tenon_add_dialect(NAME [BASE]): generates the code of the dialect and its ops in
# tenon/Dialect/NAME, and its page in docs/reference, from NAMEOps.td. BASE is the
# file that defines the dialect itself, if that is another.
function(tenon_add_dialect name)
  string(TOLOWER ${name} dialect)
  set(stem include/tenon/Dialect/${name}/${name})
  set(ops ${TENON_UNSTABLE_INCLUDE_DIR}/tenon/Dialect/${name}/${name}Ops.td)
  set(base ${ops})
  if(ARGC GREATER 1)
    set(base ${ARGV1})
  endif()
  tenon_tablegen(${base} ${stem}Dialect.h.inc -gen-dialect-decls -dialect=${dialect})
  tenon_tablegen(${base} ${stem}Dialect.cpp.inc -gen-dialect-defs -dialect=${dialect})
  tenon_tablegen(${ops} ${stem}Ops.h.inc -gen-op-decls -op-include-regex=^${dialect}[.])
  tenon_tablegen(${ops} ${stem}Ops.cpp.inc -gen-op-defs -op-include-regex=^${dialect}[.])
  tenon_tablegen(${ops} docs/reference/${dialect}.md -gen-dialect-doc -dialect=${dialect})
endfunction()

# tenon_add_attributes(NAME): generates the code of the attributes in NAMEOps.td.
function(tenon_add_attributes name)
  string(TOLOWER ${name} dialect)
  set(stem tenon/Dialect/${name}/${name})
  set(ops ${TENON_UNSTABLE_INCLUDE_DIR}/${stem}Ops.td)
  tenon_tablegen(${ops} include/${stem}Attributes.h.inc -gen-attrdef-decls -attrdefs-dialect=${dialect})
  tenon_tablegen(${ops} include/${stem}Attributes.cpp.inc -gen-attrdef-defs -attrdefs-dialect=${dialect})
endfunction()

# tenon_add_emitters(VARIABLE FOLDER [KIND]): sets VARIABLE to the files of ./Emitters, and generates
# tenon/FOLDER/Emitters.inc, which has TENON_EMITTERS(X) for each X.cpp.
# KIND, such as Microkernels, replaces "Emitters" in all of these names.
function(tenon_add_emitters variable folder)
  set(kind Emitters)
  if(ARGC GREATER 2)
    set(kind ${ARGV2})
  endif()
  string(TOUPPER ${kind} macro)
  file(GLOB sources CONFIGURE_DEPENDS ${kind}/*.cpp)
  list(TRANSFORM sources REPLACE ".*/(.*)\\.cpp$" "TENON_${macro}(\\1)\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" lines)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/include/tenon/${folder}/${kind}.inc CONTENT "${lines}")
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# tenon_add_passes(FOLDER GROUP): generates tenon/FOLDER/Passes.h.inc and the
# page docs/reference/GROUP-passes.md from tenon/FOLDER/Passes.td.
function(tenon_add_passes folder group)
  set(input ${TENON_UNSTABLE_INCLUDE_DIR}/tenon/${folder}/Passes.td)
  string(TOLOWER ${group} page)
  tenon_tablegen(${input} include/tenon/${folder}/Passes.h.inc -gen-pass-decls -name ${group})
  tenon_tablegen(${input} docs/reference/${page}-passes.md -gen-pass-doc)
endfunction()

# tenon_add_proto(NAME STEM): a library of the messages in STEM.proto.
function(tenon_add_proto name stem)
  find_package(Protobuf REQUIRED CONFIG)
  add_custom_command(OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc --cpp_out=. -I${CMAKE_CURRENT_SOURCE_DIR} ${stem}.proto
    DEPENDS ${stem}.proto)
  add_library(${name} STATIC ${stem}.pb.cc)
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()
