add_subdirectory(Support)
add_subdirectory(Registry)
add_subdirectory(Transforms)
add_subdirectory(Transforms/Planning)
