"""Writes small TFLite models into a folder."""

import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "EndToEnd"))
from harness import floats
from tflite_models import Model, Quantized

image, rows = floats(1, 4, 4, 2), floats(2, 3)
codes = Quantized(np.ones((2, 3), np.int8), 0.5)
strides = {"stride_w": 1, "stride_h": 1}
pool = strides | {"filter_width": 2, "filter_height": 2}
# The op, its input, its constants, its result and its options.
OPS = [
    ("ADD", rows, [floats(3)], rows, "Add", {"fused_activation_function": "RELU"}),
    ("MUL", codes, [codes], codes, None, {}),
    (
        "SOFTMAX",
        codes,
        [],
        Quantized(codes.value, 1 / 256, -128),
        "Softmax",
        {"beta": 1},
    ),
    ("FULLY_CONNECTED", rows, [floats(3, 3), floats(3)], rows, "FullyConnected", {}),
    ("CONV_2D", image, [floats(2, 3, 3, 2), floats(2)], image, "Conv2D", strides),
    ("MAX_POOL_2D", image, [], image, "Pool2D", pool),
    ("RESIZE_BILINEAR", image, [[4, 4]], image, "ResizeBilinear", {}),
    ("STRIDED_SLICE", rows, [[0, 0], [2, 3], [1, 1]], rows, "StridedSlice", {}),
    ("RESHAPE", rows, [[-1, 2]], floats(3, 2), None, {}),
    ("MEAN", rows, [[1]], floats(2), "Reducer", {}),
]

folder = Path(sys.argv[1])
for op, value, constants, result, table, options in OPS:
    m = Model()
    m.op(op, [m.feed(value), *constants], result, table, **options)
    m.save(folder).rename(folder / f"{op}.tflite")
(folder / "model.json").unlink()
