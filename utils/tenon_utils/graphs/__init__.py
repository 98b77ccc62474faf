"""Generated graphs, on which tuned code, -O0 and ONNX Runtime must agree."""
