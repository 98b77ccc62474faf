"""Writes small Caffe networks into a folder: each a prototxt, a zero byte and weights."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "EndToEnd"))
from caffe_nets import encode_weights
from harness import floats

NET = """
input: "x" input_shape {{ dim: 1 dim: 2 dim: 4 dim: 4 }}
layer {{ name: "it" type: "{kind}" bottom: "x" top: "y" {fields} }}
"""

LAYERS = {
    "Convolution": (
        "convolution_param { num_output: 2 kernel_size: 3 pad: 1 stride: 2 }",
        [floats(2, 2, 3, 3), floats(2)],
    ),
    "InnerProduct": (
        "inner_product_param { num_output: 1 axis: 3 bias_term: false }",
        [floats(1, 4)],
    ),
    "BatchNorm": ("", [floats(2), floats(2), floats(1)]),
    "Pooling": ("pooling_param { pool: AVE kernel_size: 3 stride: 2 }", []),
    "LRN": ("lrn_param { local_size: 3 alpha: 0.5 }", []),
    "Slice": ('top: "z" slice_param { axis: 2 slice_point: 1 }', []),
    "Reshape": ("reshape_param { shape { dim: 0 dim: -1 } }", []),
    "Eltwise": ('bottom: "x" eltwise_param { coeff: 1 coeff: -1 }', []),
    "PriorBox": ('bottom: "x" prior_box_param { min_size: 2 aspect_ratio: 2 }', []),
    "ReLU": ("include { phase: TEST }", []),
}

for kind, (fields, blobs) in LAYERS.items():
    text = NET.format(kind=kind, fields=fields).encode()
    weights = encode_weights({"it": blobs}) if blobs else b""
    (Path(sys.argv[1]) / kind).write_bytes(text + b"\0" + weights)
