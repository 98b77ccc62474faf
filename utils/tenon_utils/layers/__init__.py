"""Single layers at seeded sizes, timed against ONNX Runtime."""
