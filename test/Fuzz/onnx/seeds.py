"""Writes small ONNX models into a folder, each in binary and in both text forms."""

import sys
from pathlib import Path

import onnx

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
g (float[n, 4] x, float[1, 2, 5, 5] image, bool flag) => (y)
<int64[1] one = {{1}}, int64[2] pair = {{2, -1}}, int64 three = {{3}},
 float[2, 1, 1, 2] w = {{1, 2, 3, 4}}, string[2] words = {{"a", "bc"}}>
{{ {nodes} }}
<domain: "my", opset_import: ["" : 21]>
Leaky <slope> (a) => (b) {{ b = LeakyRelu<alpha: float = @slope>(a) }}
"""

NODES = [
    "t = Transpose<perm = [1, 0]>(x)  y = MatMul(x, t)",
    "t = Reshape(x, pair)  y = Softmax<axis = 0>(t)",
    "s = Shape(x)  t = Mul(s, one)  y = Expand(x, t)",
    "a, b = Split<axis = 1, num_outputs = 2>(x)  y = Concat<axis = 0>(a, b)",
    "y = Slice(x, one, one, one)",
    "y = ReduceMean<keepdims = 0>(x, one)",
    "y = Conv<group = 2, pads = [1, 0, 1, 0], strides = [2, 1]>(image, w)",
    "y = MaxPool<kernel_shape = [2, 2], ceil_mode = 1>(image)",
    'y = Einsum<equation = "ab,cb->ac">(x, x)',
    "y = StringConcat(words, words)",
    "s = SplitToSequence<axis = 1>(x)  y = SequenceAt(s, three)",
    "y = my.Leaky<slope = 0.5>(x)",
    "y = If(flag) <then_branch = a () => (p) { p = Neg(x) },"
    " else_branch = b () => (q) { q = Concat<axis = 0>(x, x) }>",
    "y = Loop(three, flag, x) <body = b (int64 i, bool c, v) => (c, u) {"
    " u = Concat<axis = 0>(v, x) }>",
]

folder = Path(sys.argv[1])
for index, nodes in enumerate(NODES):
    text = MODEL.format(nodes=nodes)
    (folder / f"{index}.onnxtxt").write_text(text)
    for extension in ("onnx", "textproto"):
        onnx.save(onnx.parser.parse_model(text), folder / f"{index}.{extension}")

model = onnx.parser.parse_model(MODEL.format(nodes="y = Neg(far)"))
far = model.graph.initializer.add(name="far", dims=[8], data_type=1, data_location=1)
for key, value in {"location": "data", "offset": "4", "length": "32"}.items():
    far.external_data.add(key=key, value=value)
(folder / "external.onnx").write_bytes(model.SerializeToString())
