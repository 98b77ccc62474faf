"""Writes a small ONNX model and an input for it: export.py MODEL INPUT."""

import sys

import numpy as np
import onnx

GRAPH = """<ir_version: 10, opset_import: ["" : 21]>
example (float[1, 8, 32, 32] x) => (float[1, 8, 32, 32] y) {
  conv = Conv<pads = [1, 1, 1, 1]>(x, w)
  difference = Sub(conv, x)
  y = Mul(difference, difference)
}"""

random = np.random.default_rng(0)
model = onnx.parser.parse_model(GRAPH)
weights = random.standard_normal((8, 8, 3, 3), np.float32) / 8
model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
onnx.save(model, sys.argv[1])
np.save(sys.argv[2], random.standard_normal((1, 8, 32, 32), np.float32))
