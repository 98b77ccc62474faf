add_subdirectory(NN)
add_subdirectory(Plan)
add_subdirectory(Loops)
add_subdirectory(QNN)
