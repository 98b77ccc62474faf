"""Axes, steps and pads that only a run knows, and shapes that stay symbolic."""

import itertools
import json

import numpy as np
from harness import Graph, assert_run_fails, floats, save_model, tool

HIGHEST, LOWEST = 2**63 - 1, -(2**63)


def lists(**values):
    return {name: np.int64(value) for name, value in values.items()}


def test_reductions(check):
    g = Graph()
    x, axes = g.input("x", ["a", 3, "b"]), g.input("axes", [2], np.int64)
    for op, keep in itertools.product(["Sum", "Mean", "Max", "L2"], [0, 1]):
        g.result("Reduce" + op, x, axes, keepdims=keep)
    g.result("ReduceMin", g.node("Less", x, 1.0), axes, keepdims=0)
    some = g.input("some", ["n"], np.int64)
    g.result("ReduceLogSumExp", x, some)
    g.result("ReduceSum", x, some, noop_with_empty_axes=1)
    runs = [
        {"x": floats(2, 3, 4), **lists(axes=axes, some=some)}
        for axes, some in [([0, 2], [1]), ([-1, 1], []), ([1, -3], [2, 0, 1])]
    ]
    compiled = check(g, *runs)["tuned"]
    for axes, message in [([0, 3], "out of range for rank 3"), ([2, -1], "twice")]:
        assert_run_fails(compiled, runs[0] | lists(axes=axes), "ReduceSum", message)


def test_squeezing(check):
    g = Graph()
    x, axes = g.input("x", ["a", "b", "c", 1]), g.input("axes", [2], np.int64)
    g.result("Squeeze", x, axes)
    g.result("Unsqueeze", x, axes)
    g.result("Unsqueeze", g.feed(floats()), g.feed([-1]))
    cases = [((1, 2, 3, 1), [-1, 0]), ((0, 1, 1, 1), [1, 2])]
    runs = [{"x": floats(*shape), **lists(axes=axes)} for shape, axes in cases]
    compiled = check(g, *runs)["tuned"]
    feeds = g.feeds | runs[1] | lists(axes=[0, 1])
    assert_run_fails(compiled, feeds, "Squeeze", "does not have the extent 1")


def test_slicing(check):
    g = Graph()
    x = g.input("x", ["a", 4, 6])
    names = ["starts", "ends", "axes", "steps"]
    starts, ends, axes, steps = (g.input(name, [2], np.int64) for name in names)
    g.result("Slice", x, starts, ends, axes, steps)
    g.result("Slice", x, starts, ends, axes)
    g.result("Slice", x, starts, ends, None, steps)
    g.result("Slice", x, [-1, 1], [0, 5], [2, 0], steps)
    some = g.input("some", ["n"], np.int64)
    g.result("Slice", x, some, g.node("Add", some, 2))
    cases = [
        (5, [1, 0], [4, 99], [0, 2], [2, 1], [1]),
        (5, [-1, HIGHEST], [LOWEST, 1], [-1, 1], [-2, -1], [0, 1, 2]),
        (3, [LOWEST, 2], [3, 100], [2, 0], [HIGHEST, -1], [2, 3]),
        (0, [3, 0], [0, 2], [0, 1], [-1, 3], [0]),
    ]
    runs = [
        {"x": floats(a, 4, 6), **lists(**dict(zip([*names, "some"], v, strict=True)))}
        for a, *v in cases
    ]
    compiled = check(g, *runs)["tuned"]
    assert_run_fails(compiled, runs[0] | lists(steps=[1, 0]), "Slice", "may not be 0")


def test_padding(check):
    g = Graph()
    x = g.input("x", ["a", 2, 5])
    pads, axes = g.input("pads", [4], np.int64), g.input("axes", [2], np.int64)
    for mode in ["constant", "edge", "reflect", "wrap"]:
        g.result("Pad", x, pads, 7.0, axes, mode=mode)
        g.result("Pad", x, [1, 0, 3, 2, 1, 0], mode=mode)
    cases = [([1, 2, 0, 3], [0, -1]), ([0, 1, 2, 0], [2, 1])]
    check(g, *({"x": floats(3, 2, 5), **lists(pads=p, axes=a)} for p, a in cases))


def test_padding_beyond_the_input(check):
    g, values, expected = Graph(), floats(4), []
    x = g.input("x", ["n"])
    for mode in ["edge", "reflect", "wrap"]:
        for before, after in [(9, 7), (-1, 5), (2, -3)]:
            g.result("Pad", x, g.feed([before, after]), mode=mode)
            kept = values[max(-before, 0) : 4 + min(after, 0)]
            expected.append(np.pad(kept, (max(before, 0), max(after, 0)), mode))
    compiled = check(g, {"x": values}, expected=expected)["tuned"]
    assert_run_fails(compiled, g.feeds | {"x": floats(0)}, "Pad", "no elements left")


def test_computed_extent_of_zero(check):
    g = Graph()
    x, y = g.input("x", ["a", "b"]), g.input("y", ["c", "d"])
    g.result("Reshape", x, g.node("Shape", y), allowzero=1)
    g.result("Reshape", x, g.node("Shape", y))
    cases = [((2, 3), (3, 2)), ((0, 3), (0, 5))]
    compiled = check(g, *({"x": floats(*x), "y": floats(*y)} for x, y in cases))
    # The specification makes this 0x3, and not y's shape.
    feeds = {"x": floats(0, 3), "y": floats(0, 0)}
    for file in compiled.values():
        assert_run_fails(file, feeds, "Reshape", "extent 1 of the new shape")


def test_shapes_stay_symbolic(tmp_path):
    g = Graph()
    x = g.input("x", ["n", 6])
    shape = g.node("Shape", x)
    g.result("Reshape", x, g.node("ReduceProd", shape))
    g.result("Tile", x, [2, 3])
    g.result("Pad", x, [1, 2, 1, 0], mode="reflect")
    g.result("ConstantOfShape", g.node("Mod", g.node("Neg", shape), 4))
    summary = tool("tenon", "inspect", save_model(g, tmp_path), "--json").stdout
    found = [output["shape"] for output in json.loads(summary)["outputs"]]
    assert found[:3] == [["6*n"], ["2*n", 18], ["n + 2", 8]]
    assert found[3][1] == 2
    assert not any("bind" in op for op in json.loads(summary)["ops"])
