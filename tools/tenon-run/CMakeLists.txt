add_executable(tenon-run tenon-run.cpp)
target_compile_options(tenon-run PRIVATE -O2)
target_link_libraries(tenon-run PRIVATE TenonRunner TenonStandalone)
