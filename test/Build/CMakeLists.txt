add_executable(tenon-mutate-tenonfile FuzzTenonfile.cpp)
target_include_directories(tenon-mutate-tenonfile PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(tenon-mutate-tenonfile PRIVATE TenonLanguage)
