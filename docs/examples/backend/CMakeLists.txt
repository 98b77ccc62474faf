cmake_minimum_required(VERSION 3.25)
project(Acme CXX)

find_package(Tenon REQUIRED)
find_package(Threads REQUIRED)

tenon_add_plugin(acme Acme.cpp)
target_link_libraries(acme-plugin PRIVATE Threads::Threads)
tenon_add_lit_tests(acme test)
