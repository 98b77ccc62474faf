"""Invalid image, box and signal nodes, and what the user is told of each."""

import numpy as np
import pytest
from harness import Graph, compile_model, floats, run_arguments, save_model, tool

MODEL = """
<ir_version: 10, opset_import: ["" : 22]>
g (float[2, 3] x, float[1, 4, 8, 8] image, float[4, 1, 3, 3] w, float[1, 8, 1] signal,
   bool[2, 2] flags, float[1, 1, 3] scores) => (float y)
<int64[2] two = {{2, 2}}, float[2] scales = {{1, -1}}, float[2] huge = {{1, 1e30}},
 int64 zero = {{0}}, int64 nine = {{9}}>
{{ [it] y = {node} }}
"""

# fmt: off
CASES = [
    ("Resize(x)", "exactly one of 'scales' and 'sizes'"),
    ('Resize(x, "", scales)', "a scale must be positive"),
    ('Resize(x, "", huge)', "an extent is negative or too large"),
    ('Resize(image, "", scales)', "'scales' must be 4, but is 2"),
    ('Resize(image, "", "", two)', "'sizes' must have 4 values, but has 2"),
    ('Resize<mode = "area">(x, "", "", two)', "must be nearest, linear or cubic, but is 'area'"),
    ('Resize<mode = "linear">(flags, "", "", two)', "only the mode 'nearest' can resize bool"),
    ("ConvTranspose<group = 3>(image, w)", "do not divide into 3 groups"),
    ("ConvTranspose<pads = [9, 0, 9, 0]>(image, w)", "the pads are larger than the output"),
    ("ConvTranspose(image, image)", "channels"),
    ("ConvTranspose(image, w, scales)", "'scales' must be 1, but is 2"),
    ("DepthToSpace<blocksize = 3>(image)", "does not divide into blocks of 3"),
    ("SpaceToDepth<blocksize = 2>(x)", "'x' must be ?x?x?x?, but is 2x3"),
    ("Col2Im(scores, two, two)", "'scores' must be ?x?x1, but is 1x1x3"),
    ("LpPool<kernel_shape = [2, 2], p = 0>(image)", "'p' must be positive"),
    ("GridSample(image, w)", "'w' must be 1x?x?x2, but is 4x1x3x3"),
    ("AffineGrid(scores, two)", "'size' must have 4 or 5 values"),
    ("DeformConv(image, w, image)", "'image' must be 1x18x6x6"),
    ("NonMaxSuppression(signal, scores)", "'signal' must be ?x?x4"),
    ("RoiAlign(image, x, two)", "'x' must be ?x4"),
    ("MaxRoiPool<pooled_shape = [2, 2]>(image, x)", "'x' must be ?x5"),
    ('Einsum<equation = "ij,jk">(x)', "the equation has 2 terms"),
    ('Einsum<equation = "i.j">(x)', "a term must be letters"),
    ('Einsum<equation = "ijk...">(x)', "does not fit an input of rank 2"),
    ('Einsum<equation = "ii">(x)', "extents that differ"),
    ('Einsum<equation = "ij->k">(x)', "the output's label 'k'"),
    ('Einsum<equation = "ij,jk">(x, x)', "broadcast"),
    ("Det(x)", "'x' must be 3x3, but is 2x3"),
    ("DFT(x)", "must have the extent 1 or 2"),
    ('DFT(signal, "", nine)', "the axis must be one of the signal's"),
    ("STFT(signal, zero)", "'zero' must be at least 1"),
    ('STFT(signal, nine, "", nine)', "the signal is shorter than a frame"),
]
# fmt: on


@pytest.mark.parametrize(("node", "message"), CASES)
def test_refusal(tmp_path, node, message):
    path = tmp_path / "model.onnxtxt"
    path.write_text(MODEL.format(node=node))
    stderr = tool("tenon", "compile", path, status=1).stderr
    assert stderr.startswith(f"{path}: error: node 'it' (")
    assert stderr.count("error:") == 1
    assert message in stderr


def test_errors_of_a_run(tmp_path):
    g = Graph()
    x = g.feed(floats(1, 1, 4, 4))
    scales, images = g.feed(np.float32([1, 1, 2, 2])), g.feed([0])
    g.result("Resize", x, None, scales)
    g.result("RoiAlign", x, floats(1, 4), images)
    compiled = compile_model(save_model(g, tmp_path))
    for change, message in [
        ({scales: np.float32([1, 1, np.nan, 2])}, "(Resize): a scale must be positive"),
        ({scales: np.float32([1, 1, np.inf, 2])}, "(Resize): an extent is negative or"),
        ({images: np.int64([1])}, "(RoiAlign): a batch index is out of range"),
    ]:
        arguments = run_arguments(compiled, g.feeds | change)
        assert message in tool("tenon-run", *arguments, status=1).stderr
