"""ONNX's ops on images, against ONNX Runtime or the standard's reference."""

import itertools

import numpy as np
import pytest
from harness import Graph, floats, integers
from onnx.reference import ReferenceEvaluator


def sizes(*shapes):
    return [{"x": floats(*shape)} for shape in shapes]


def test_conv_transpose_1d(check):
    g = Graph()
    x = g.input("x", ["n", 4, "t"])
    cases = [(8, 4, 1), (3, 2, 1), (2, 5, 1), (3, 1, 2), (5, 4, 6), (4, 3, 2)]
    for kernel, stride, dilation in cases:
        window = {"strides": [stride], "dilations": [dilation], "pads": [1, 0]}
        g.result("ConvTranspose", x, floats(4, 3, kernel), floats(3), **window)
    check(g, *sizes((1, 4, 7), (2, 4, 1)))


def test_conv_transpose_attributes(check):
    g = Graph()
    x, w = g.input("x", ["n", 4, "h", "w"]), floats(4, 3, 3, 4)
    strides = {"strides": [2, 3]}
    g.result("ConvTranspose", x, w, floats(6), group=2, pads=[1, 0, 2, 1], **strides)
    g.result("ConvTranspose", x, g.feed(w), output_padding=[1, 2], **strides)
    g.result("ConvTranspose", x, floats(4, 1, 4, 3), group=4, **strides)
    for mode in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        g.result("ConvTranspose", x, w, auto_pad=mode, **strides)
    fixed = g.feed(floats(1, 4, 3, 3))
    for shape in [[6, 7], [8, 11]]:
        g.result("ConvTranspose", fixed, w, output_shape=shape, **strides)
    cube = g.feed(floats(1, 2, 2, 3, 2))
    g.result("ConvTranspose", cube, floats(2, 2, 2, 3, 1), strides=[2, 2, 1])
    check(g, *sizes((1, 4, 3, 5), (2, 4, 2, 1)))


def test_conv_transpose_spreads_nan_only_over_its_kernel(check):
    g = Graph()
    x = floats(1, 1, 4, 4)
    x[0, 0, 1, 2] = np.nan
    g.result("ConvTranspose", g.feed(x), floats(1, 2, 3, 3), strides=[2, 2])
    check(g)


def test_blocks(check):
    g = Graph()
    x = g.input("x", ["n", 8, "h", "w"])
    g.result("DepthToSpace", x, blocksize=2)
    g.result("DepthToSpace", x, blocksize=2, mode="CRD")
    g.result("SpaceToDepth", x, blocksize=3)
    for shape in [[4, 5], g.feed([9, 2])]:
        g.result("CenterCropPad", x, shape, axes=[-1, 2])
    check(g, *sizes((1, 8, 3, 6), (2, 8, 9, 3)))


def test_col2im(check):
    g = Graph()
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    x = g.input("x", ["n", 12, 12])
    g.result("Col2Im", x, [5, 7], [2, 3], **window)
    g.result("Col2Im", x, g.feed([5, 7]), g.feed([2, 3]), **window)
    check(g, *sizes((2, 12, 12)))


def test_indices_and_unpooling(check):
    g = Graph()
    x = g.input("x", ["n", 2, "h", "w"])
    window = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    g.result("MaxPool", x, outputs=2, dilations=[1, 2], ceil_mode=1, **window)
    g.result("MaxPool", x, outputs=2, storage_order=1, **window)
    ties = g.feed(integers(0, 2, 1, 2, 3, 4, 3, dtype=np.uint8))
    g.result("MaxPool", ties, outputs=2, kernel_shape=[2, 2, 2], storage_order=1)
    halves = {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.result("MaxUnpool", *g.node("MaxPool", x, outputs=2, **halves), **halves)
    check(g, *sizes((1, 2, 4, 6), (2, 2, 6, 4)))


def test_lp_pools(check):
    g = Graph()
    x = g.input("x", ["n", 2, "h", "w"])
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    for p in [1, 2, 3]:
        g.result("LpPool", x, p=p, pads=[1, 0, 1, 0], ceil_mode=p % 2, **window)
        g.result("GlobalLpPool", x, p=p)
    check(g, *sizes((1, 2, 4, 5), (2, 2, 7, 4)))


def test_norms_do_not_overflow(check):
    g = Graph()
    x = g.feed(np.float32([[[3e30, -4e30], [3e-30, 4e-30], [0, 0], [np.inf, 1]]]))
    g.result("LpPool", x, kernel_shape=[2])
    g.result("GlobalLpPool", x)
    norms = np.float32([[[5e30], [5e-30], [0], [np.inf]]])
    check(g, expected=[norms, norms], atol=0)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(check, mode):
    g = Graph(20)
    x, grid = g.input("x", ["n", 3, "h", "w"]), g.feed(2 * floats(2, 4, 5, 2))
    for padding, aligned in itertools.product(
        ["zeros", "border", "reflection"], [0, 1]
    ):
        more = {"mode": mode, "padding_mode": padding, "align_corners": aligned}
        g.result("GridSample", x, grid, **more)
    g.result(
        "GridSample", g.feed(floats(1, 2, 3, 4, 2)), floats(1, 2, 1, 3, 3), mode=mode
    )
    run = {"x": floats(2, 3, 4, 6)}
    check(g, run, expected=ReferenceEvaluator(g.model()).run(None, g.feeds | run))


def test_affine_grid(check):
    g = Graph(20)
    for aligned in [0, 1]:
        plane, volume = g.feed(floats(2, 2, 3)), g.feed(floats(1, 3, 4))
        g.result("AffineGrid", plane, g.feed([2, 1, 4, 5]), align_corners=aligned)
        g.result("AffineGrid", volume, [1, 3, 2, 4, 3], align_corners=aligned)
    check(g)


def test_deform_conv(check):
    g = Graph(22)
    x, w = g.feed(floats(2, 4, 5, 4)), floats(6, 2, 2, 3)
    offsets, mask = g.feed(floats(2, 24, 3, 2)), g.feed(floats(2, 12, 3, 2))
    window = {"strides": [2, 1], "dilations": [2, 1], "pads": [1, 0, 1, 0]}
    g.result(
        "DeformConv", x, w, offsets, floats(6), mask, group=2, offset_group=2, **window
    )
    g.result("DeformConv", x, floats(1, 4, 2, 2), g.feed(floats(2, 8, 4, 3)))
    check(g)
