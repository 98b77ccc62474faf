add_subdirectory(tenon)
add_subdirectory(tenon-opt)
add_subdirectory(tenon-run)
add_subdirectory(tenon-translate)
