"""Real clients of ONNX Runtime, and torch.compile, on Tenon."""
