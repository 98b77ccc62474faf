add_subdirectory(NN)
add_subdirectory(Plan)
