"""Writes small TensorFlow graphs into a folder, each as text and in binary."""

import subprocess
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "EndToEnd"))
from graphdef import Graph, function
from harness import ROOT, floats

image, rows, steps = floats(1, 4, 4, 2), floats(2, 3), [1, 1, 1, 1]
OPS = [
    ("MatMul", [rows, rows], {"transpose_b": True}),
    ("Conv2D", [image, [[[[1.0], [2.0]]]]], {"strides": steps, "padding": "SAME"}),
    ("MaxPool", [image], {"ksize": [1, 2, 2, 1], "strides": steps, "padding": "VALID"}),
    ("ResizeBilinear", [image, [3, 7]], {"half_pixel_centers": True}),
    ("StridedSlice", [rows, [0, 2], [2, 0], [1, -1]], {"shrink_axis_mask": 1}),
    ("Split", [1, rows], {"num_split": 3}),
    ("Reshape", [rows, [-1, 2]], {}),
    ("Pad", [rows, [[1, 0], [0, 2]]], {}),
    ("Mean", [rows, [1]], {"keep_dims": True}),
    ("Cast", [rows], {"DstT": np.int32}),
    ("PartitionedCall", [rows], {"f": function("negate"), "Tout": [np.float32]}),
]

graphs = [Graph() for _ in range(len(OPS) + 1)]
for g, (op, inputs, attributes) in zip(graphs, OPS, strict=False):
    g.add(op, *inputs, **attributes)
    if "f" in attributes:
        g.define("negate", ["a"], ["b:y:0"], ("b", "Neg", ["a"], {}))
g = graphs[-1]
switch = g.add("Switch", rows, np.array(True))
g.add("Merge", g.add("Exp", switch + ":1"), g.add("Neg", switch))

folder = Path(sys.argv[1])
for index, g in enumerate(graphs):
    text = g.save(folder).rename(folder / f"{index}.pbtxt")
    binary = subprocess.check_output(
        ["protoc", "--encode=tenon.graphdef.Graph", "GraphDef.proto"],
        cwd=ROOT / "lib" / "Frontend" / "TensorFlow",
        input=text.read_bytes(),
    )
    text.with_suffix(".pb").write_bytes(binary)
