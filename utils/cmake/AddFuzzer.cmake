# Fuzz targets. The sanitized ones are no part of the default build, and sanitize only the files
# that they name: all else comes from the ordinary libraries. See docs/fuzzing.md.

set(TENON_SANITIZERS -fsanitize=address,undefined -fno-sanitize-recover=all)
set(TENON_FUZZ_FLAGS ${TENON_COMPILER_FLAGS} ${TENON_SANITIZERS} -fsanitize=fuzzer-no-link
  -gline-tables-only -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
# Only LLVM's assertions see a wrong cast, or an index past a SmallVector's end but within its
# inline storage. The macro lowers some limits; see Limits.h.
set(TENON_FUZZ_MLIR_FLAGS -UNDEBUG -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
tenon_precompile(tenon-fuzz-pch TENON_FUZZ_PCH_FLAGS "${TENON_FUZZ_FLAGS};${TENON_FUZZ_MLIR_FLAGS}")

# Sets RESULT to a sanitized object library of one source of the target OWNER.
function(_tenon_sanitize result owner source)
  get_target_property(folder ${owner} SOURCE_DIR)
  get_filename_component(source ${source} ABSOLUTE BASE_DIR ${folder})
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  string(MAKE_C_IDENTIFIER "sanitized/${name}" name)
  set(${result} ${name} PARENT_SCOPE)
  if(TARGET ${name})
    return()
  endif()
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${source})
  set_target_properties(${name} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  # The ordinary build gives the warnings.
  target_compile_options(${name} PRIVATE ${TENON_FUZZ_FLAGS} -w)
  target_compile_definitions(${name} PRIVATE $<TARGET_PROPERTY:${owner},COMPILE_DEFINITIONS>)
  foreach(property COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES)
    get_property(own SOURCE ${source} TARGET_DIRECTORY ${owner} PROPERTY ${property})
    set_property(TARGET ${name} APPEND PROPERTY ${property} ${own})
  endforeach()
  target_include_directories(${name} PRIVATE $<TARGET_PROPERTY:${owner},INCLUDE_DIRECTORIES>)
  add_dependencies(${name} ${owner})
  get_target_property(libraries ${owner} LINK_LIBRARIES)
  if(MLIR IN_LIST libraries)
    target_compile_options(${name} PRIVATE ${TENON_FUZZ_MLIR_FLAGS} ${TENON_FUZZ_PCH_FLAGS})
    add_dependencies(${name} tenon-fuzz-pch)
  endif()
endfunction()

# tenon_add_fuzzer(NAME SOURCE... [MLIR] LINK LIBRARY... SANITIZE PART... [OPTIONS OPTION...]):
# build/fuzz/tenon-fuzz-NAME, and the ordinary program tenon-replay-NAME. MLIR says that the sources
# include LLVM's headers. A PART is a library, or LIBRARY:FILE for one of its sources. Each OPTION
# is AddressSanitizer's, as NAME=VALUE.
function(tenon_add_fuzzer name)
  cmake_parse_arguments(ARG "MLIR" "" "LINK;SANITIZE;OPTIONS" ${ARGN})
  set(harness TenonFuzz-${name})
  if(ARG_MLIR)
    tenon_add_library(${harness} ${ARG_UNPARSED_ARGUMENTS} LINK ${ARG_LINK} TenonFuzz)
    # LLVM's inline allocators poison memory, and their copies in libLLVM never unpoison it.
    list(PREPEND ARG_OPTIONS allow_user_poisoning=0)
  else()
    tenon_add_plain_library(${harness} ${ARG_UNPARSED_ARGUMENTS} LINK ${ARG_LINK} TenonFuzz)
  endif()
  target_include_directories(${harness} PRIVATE ${PROJECT_SOURCE_DIR}/lib)

  add_executable(tenon-replay-${name} $<TARGET_OBJECTS:TenonReplay>)
  target_link_libraries(tenon-replay-${name} PRIVATE ${harness})

  set(fuzzer tenon-fuzz-${name})
  add_executable(${fuzzer} EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/test/Fuzz/LibFuzzer.cpp)
  set_target_properties(${fuzzer} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fuzz)
  list(JOIN ARG_OPTIONS : options)
  target_compile_definitions(${fuzzer} PRIVATE TENON_ASAN_OPTIONS="${options}")
  target_link_options(${fuzzer} PRIVATE ${TENON_SANITIZERS} -fsanitize=fuzzer)
  # A linker takes from an archive only what no object has defined.
  target_link_libraries(${fuzzer} PRIVATE ${harness})
  list(REMOVE_DUPLICATES ARG_SANITIZE)
  foreach(part ${harness} ${ARG_SANITIZE})
    string(REPLACE : ";" sources ${part})
    list(POP_FRONT sources owner)
    if(NOT sources)
      get_target_property(sources ${owner} SOURCES)
      list(FILTER sources INCLUDE REGEX [[\.cpp$]])
    endif()
    foreach(source IN LISTS sources)
      _tenon_sanitize(object ${owner} ${source})
      target_sources(${fuzzer} PRIVATE $<TARGET_OBJECTS:${object}>)
    endforeach()
  endforeach()
endfunction()
