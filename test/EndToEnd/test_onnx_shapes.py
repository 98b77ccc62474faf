"""ONNX's ops on shapes and its indexing ops, against ONNX Runtime."""

import itertools

import numpy as np
import pytest
from harness import Graph, compile_model, floats, run_arguments, save_model, tool
from onnx import numpy_helper

HIGHEST, LOWEST = 2**63 - 1, -(2**63)


def sizes(*shapes):
    return [{"x": floats(*shape)} for shape in shapes]


def test_reshaping(check):
    g = Graph()
    x = g.input("x", ["a", "b", 6])
    for shape in [[0, -1], [-1], [0, 0, 2, 3], [-1, 0, 3], [1, -1, 2]]:
        g.result("Reshape", x, shape)
    for axis in [0, 1, 3, -1]:
        g.result("Flatten", x, axis=axis)
    wide = g.result("Unsqueeze", x, [-1, 0, 2])
    g.result("Squeeze", wide, [2, -1])
    g.result("Squeeze", g.feed(floats(1, 3, 1)))
    g.result("Transpose", x)
    g.result("Transpose", x, perm=[1, 2, 0])
    g.result("Reshape", g.feed(floats(0, 3)), [3, 0], allowzero=1)
    g.result("Reshape", g.feed(floats(1, 1)), np.int64([]))
    check(g, *sizes((2, 3, 6), (1, 1, 6), (5, 2, 6)))


def test_shape_arithmetic(check):
    g = Graph()
    x = g.input("x", ["a", None, 4])
    shape = g.result("Shape", x)
    g.result("Shape", x, start=-2)
    g.result("Shape", x, start=-9, end=1)
    g.result("Shape", x, start=2, end=1)
    g.result("Size", x)
    a, b = g.node("Gather", shape, [0]), g.node("Gather", shape, 1)
    rows = g.node("Mul", a, b)
    g.result("Reshape", x, g.node("Concat", rows, [2, 2], axis=0))
    g.result("Expand", floats(3, 1, 1, 1), shape)
    g.result("Expand", x, [2, 1, 1, 1])
    g.result("ConstantOfShape", shape)
    g.result("ConstantOfShape", a, value=numpy_helper.from_array(np.int32([7])))
    g.result("Range", 0, b, 1)
    g.result("ReduceSum", x, g.node("Range", 1, g.node("Size", shape), 1))
    g.result("Range", b, -2, -2)
    g.result("Slice", x, g.node("Neg", a), [HIGHEST], [2])
    check(g, *sizes((2, 3, 4), (1, 7, 4), (6, 1, 4)))


def test_shapes_known_only_at_run_time(check):
    g = Graph()
    x = g.input("x", ["a", 6])
    g.result("Reshape", x, g.input("shape", [3], np.int64))
    size = g.input("size", [2], np.int64)
    g.result("Expand", g.node("ConstantOfShape", size), [2, 1, 1])
    g.result("Pad", x, g.input("pads", [4], np.int64), 9.0)
    g.result("Split", x, g.input("split", [2], np.int64), axis=1, outputs=2)
    names = ["x", "shape", "size", "pads", "split"]
    runs = [
        (floats(4, 6), [0, -1, 2], [2, 3], [1, 0, 0, 2], [2, 4]),
        (floats(2, 6), [-1, 0, 1], [0, 3], [0, -2, 1, -1], [6, 0]),
        (floats(3, 6), [2, 3, 3], [1, 1], [0, 0, 0, 0], [1, 5]),
    ]
    check(g, *(dict(zip(names, map(np.asarray, run), strict=True)) for run in runs))


@pytest.mark.parametrize(
    ("op", "values", "attributes"),
    [
        ("Reshape", [5, -1], {}),
        ("Reshape", [-2, -3], {}),
        ("Reshape", [6, 0], {}),
        ("Expand", [-1, 6], {}),
        ("Split", [1, 2], {"outputs": 2}),
        ("Gather", [0, 6], {}),
    ],
)
def test_bad_values_at_run_time(tmp_path, op, values, attributes):
    g = Graph()
    g.result(op, g.feed(floats(6)), g.feed(values), **attributes)
    compiled = compile_model(save_model(g, tmp_path))
    done = tool("tenon-run", *run_arguments(compiled, g.feeds), status=1)
    assert f"node '{op}_0' ({op})" in done.stderr


def test_ranges(check):
    g = Graph()
    for dtype in [np.int32, np.int64]:
        for bounds in [(0, 7, 3), (10, 4, -2), (10, 3, -2), (3, 3, 1), (3, 2, 5)]:
            g.result("Range", *map(dtype, bounds))
            g.result("Range", *(g.feed(dtype(bound)) for bound in bounds))
    for bounds in [(1, 2.1, 0.25), (0, 0.3, 0.1), (2, -1, -1.5), (2, 1, 1)]:
        g.result("Range", *map(np.float32, bounds))
        g.result("Range", *(g.feed(np.float32(bound)) for bound in bounds))
    check(g)


def test_constants(check):
    g = Graph()
    g.result("Constant", value=numpy_helper.from_array(floats(9, 9)))
    g.result("Constant", value_float=1.5)
    g.result("Constant", value_floats=[1.5, -2.0])
    g.result("Constant", value_int=HIGHEST)
    g.result("Constant", value_ints=list(range(100)))
    check(g)


@pytest.mark.parametrize("dynamic", [False, True])
def test_slice_clamping(check, dynamic):
    g = Graph()
    x = g.input("x", ["n" if dynamic else 5])
    starts, ends = [-9, -2, 1, HIGHEST], [LOWEST, -3, 0, 4, 100]
    for start, end, step in itertools.product(starts, ends, [2, -1]):
        g.result("Slice", x, [start], [end], [0], [step])
    g.result("Slice", x, [-1], [LOWEST], [0], [-3])
    g.result("Slice", x, [1], [HIGHEST], [0], [HIGHEST])
    check(g, *(sizes([5], [1], [0], [12]) if dynamic else sizes([5])))


def test_slice_bounds_at_run_time(check):
    g = Graph()
    x = g.feed(floats(5, 2, 6))
    starts, ends = g.input("starts", [2], np.int64), g.input("ends", [2], np.int64)
    g.result("Slice", x, starts, ends)
    g.result("Slice", x, starts, ends, [-1, 0], [-2, 2])
    bounds = [
        ([1, 0], [4, HIGHEST]),
        ([-1, -4], [LOWEST, -1]),
        ([HIGHEST, LOWEST], [2, 3]),
        ([-100, 100], [100, -100]),
    ]
    check(g, *({"starts": np.int64(a), "ends": np.int64(b)} for a, b in bounds))


def test_joining_and_parting(check):
    g = Graph()
    x = g.input("x", ["n", 7])
    g.result("Concat", x, floats(2, 7), x, axis=0)
    g.result("Concat", x, x, axis=-1)
    g.result("Split", x, [2, 0, 5], axis=-1, outputs=3)
    g.result("Split", x, axis=1, num_outputs=3, outputs=3)
    g.result("Gather", x, g.feed([[0, -1], [3, -7]]), axis=1)
    g.result("Gather", x, np.int32(2), axis=-1)
    g.result("Pad", x, [1, 2, 0, -3])
    g.result("Pad", x, [1, 2], g.feed(np.float32(4)), [-1])
    check(g, *sizes((3, 7), (1, 7), (0, 7)))


def test_lists_as_attributes(check):
    g = Graph(opset=9)
    x = g.input("x", ["n", 1, 6])
    g.result("Slice", x, starts=[1, -4], ends=[1000, -1], axes=[0, 2])
    g.result("Squeeze", x, axes=[1])
    g.result("Unsqueeze", x, axes=[0, 4])
    g.result("Split", x, axis=2, split=[1, 5], outputs=2)
    g.result("Split", x, outputs=2)
    g.result("Pad", x, pads=[0, 1, 0, 0, 0, 2], value=1.5)
    g.result("ReduceSum", x, axes=[2, 0], keepdims=0)
    check(g, *sizes((2, 1, 6), (4, 1, 6)))
