find_package(ONNX REQUIRED CONFIG)
find_package(Protobuf REQUIRED CONFIG)

tenon_add_plain_library(TenonMutator Mutator.cpp LINK protobuf::libprotobuf)
tenon_add_library(TenonFuzzImport Import.cpp LINK TenonFrontend TenonFuzz TenonTransforms)

# Every format builds some of its ops with ONNX's parsers.
function(tenon_add_frontend_fuzzer name format)
  tenon_add_fuzzer(${name} ${format}.cpp
    LINK TenonFuzzImport TenonMutator ${ARGN}
    SANITIZE Tenon${format} TenonONNX TenonGraphImporter TenonFrontend:Frontend.cpp TenonNN TenonQNN
             TenonML TenonRegistry:Node.cpp TenonFuzzImport
    # LLVM and protobuf are not sanitized, and would not undo what their inline code marks.
    OPTIONS allow_user_poisoning=0 detect_container_overflow=0 quarantine_size_mb=32
            malloc_context_size=0)
endfunction()

tenon_add_frontend_fuzzer(caffe Caffe TenonCaffeWeights)
tenon_add_frontend_fuzzer(onnx ONNX ONNX::onnx ONNX::onnx_proto)
tenon_add_frontend_fuzzer(tf TensorFlow TenonGraphDef)
tenon_add_frontend_fuzzer(tflite TFLite)
