cmake_minimum_required(VERSION 3.25)
project(Acme CXX)

find_package(Tenon REQUIRED)

tenon_add_plugin(acme Acme.cpp)
tenon_add_lit_tests(acme test)
