cmake_minimum_required(VERSION 3.25)
project(Acme CXX)

find_package(Tenon REQUIRED)

tenon_add_mlir_plugin(acme Acme.cpp AcmeOps.td AcmePatterns.pdll)
tenon_add_lit_tests(acme test)
