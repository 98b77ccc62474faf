# Builds each folder of tests that has C++ in it. The lit tests need no build.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
# tenon-opt needs this one, so it is there already.
list(REMOVE_ITEM lists ${CMAKE_CURRENT_SOURCE_DIR}/lib/CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
include(lib/UnitTests.cmake)
