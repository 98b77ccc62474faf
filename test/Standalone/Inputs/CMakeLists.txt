cmake_minimum_required(VERSION 3.25)
project(App C CXX)
find_package(Tenon REQUIRED)

tenon_add_plugin(acme ../../../docs/examples/plugin/Acme.cpp)
tenon_add_plugin(kernels Kernels.cpp)
tenon_add_model(net ../custom-ops.onnxtxt PLUGINS acme kernels)
add_executable(app Main.c)
target_link_libraries(app PRIVATE net)
