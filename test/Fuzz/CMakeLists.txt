include(AddFuzzer)

tenon_add_plain_library(TenonFuzz Fuzz.cpp LINK TenonFiles)
add_library(TenonReplay OBJECT Replay.cpp)
target_link_libraries(TenonReplay PRIVATE TenonOptions)

tenon_add_fuzzer(tensors Tensors.cpp LINK TenonTensorIO SANITIZE TenonTensorIO)
