add_subdirectory(tenon-opt)
