add_executable(tenon-fuzz-tenonfile FuzzTenonfile.cpp)
target_include_directories(tenon-fuzz-tenonfile PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tenon-fuzz-tenonfile PRIVATE TenonLanguage)
