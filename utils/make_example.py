"""Writes model.onnx, a small residual network with random weights, and image.npy."""

import argparse
from pathlib import Path

import numpy as np
import onnx

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
example (float[1, 3, 32, 32] image) => (float[1, 10] probabilities) {
  [stem] stem = Conv <pads = [1, 1, 1, 1]> (image, stem_weights, stem_bias)
  [stem_relu] active = Relu (stem)
  [pool] pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
  [block] block = Conv <pads = [1, 1, 1, 1]> (pooled, block_weights, block_bias)
  [residual] sum = Add (block, pooled)
  [block_relu] features = Relu (sum)
  [average] mean = GlobalAveragePool (features)
  [flatten] flat = Flatten (mean)
  [classifier] scores = Gemm (flat, class_weights, class_bias)
  [softmax] probabilities = Softmax (scores)
}
"""
WEIGHTS = {
    "stem_weights": (16, 3, 3, 3),
    "stem_bias": (16,),
    "block_weights": (16, 16, 3, 3),
    "block_bias": (16,),
    "class_weights": (16, 10),
    "class_bias": (10,),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        values = random.standard_normal(shape, np.float32) / 5
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.checker.check_model(model, full_check=True)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "image.npy", random.random((1, 3, 32, 32), np.float32))


if __name__ == "__main__":
    main()
