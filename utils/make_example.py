"""Writes a small residual network with random weights, a Tenonfile for it, an input,
and the output that ONNX Runtime gives."""

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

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
TENONFILE = """\
model(name = "net", src = "model.onnx")

model_test(
    name = "net_test",
    model = ":net",
    inputs = {"image": "image.npy"},
    expected = {"probabilities": "probabilities.npy"},
)
"""


def make_model(seed: int) -> onnx.ModelProto:
    random = np.random.default_rng(seed)
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in WEIGHTS.items():
        values = random.standard_normal(shape, np.float32) / 5
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.checker.check_model(model, full_check=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(make_model(0), folder / "model.onnx")
    image = np.random.default_rng(1).random((1, 3, 32, 32), np.float32)
    np.save(folder / "image.npy", image)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    np.save(folder / "probabilities.npy", session.run(None, {"image": image})[0])
    (folder / "Tenonfile").write_text(TENONFILE)


if __name__ == "__main__":
    main()
