"""Reductions over any axes, running totals, softmaxes and norms, on each target."""

import itertools

import numpy as np
import pytest
from harness import Graph, floats, integers, whole

AXES = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(4), n)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.uint8])
def test_every_set_of_axes(check, flags, dtype):
    g, expected = Graph(), []
    kinds = itertools.cycle([("ReduceMax", np.max), ("ReduceMin", np.min)])
    for shape in (3, 5, 2, 37), (6, 1, 70, 1):
        x = integers(0, 200, *shape).astype(dtype)
        name = g.feed(x)
        for axes in AXES:
            op, reference = next(kinds)
            if dtype != np.uint8 and len(expected) % 3:
                op, reference = "ReduceSum", lambda x, axes: x.sum(axes, x.dtype)
            g.result(op, name, list(axes), keepdims=0)
            expected.append(reference(x, axes))
    check(g, flags=flags, expected=expected, rtol=0)


def test_terms_are_computed_in_the_reduction(check, flags):
    g = Graph()
    x, y = g.input("x", ["a", 3, "c"]), g.input("y", [3, "c"])
    for number, axes in enumerate([[0], [1], [2], [0, 2], [1, 2], [0, 1, 2]]):
        terms = g.node("Mul", g.node("Add", x, whole(3, 1) + number), y)
        g.result("ReduceSum", terms, axes)
    g.result("ReduceMean", g.node("Tanh", x), [0])
    for axis, last in itertools.product(range(3), range(2)):
        g.result("ArgMax", x, axis=axis, select_last_index=last)
    sizes = [(1, 1), (2, 33), (9, 2100)]
    check(g, *({"x": whole(a, 3, c), "y": whole(3, c)} for a, c in sizes), flags=flags)


def test_running_totals_across_rows(check, flags):
    g = Graph()
    g.result("CumSum", g.input("x", [2, 5, "n"]), 1)
    g.result("CumSum", g.feed(integers(-9, 9, 7, 11)), 0)
    check(g, *({"x": whole(2, 5, n)} for n in (1, 19, 2111)), flags=flags)


@pytest.mark.parametrize("axis", [0, 1])
def test_log_softmax_keeps_a_small_result(check, flags, axis):
    x = np.stack([floats(45), floats(45) - 40, np.zeros(45, np.float32), floats(45)])
    x[1, 20], x[3, 5] = 0, -np.inf
    shifted = x.astype(np.float64) - x.max(1, keepdims=True)
    others = np.sort(np.exp(shifted))[:, :-1].sum(1, keepdims=True)
    expected = np.float32(shifted - np.log1p(others))
    g = Graph()
    g.result("LogSoftmax", g.feed(x if axis else x.T.copy()), axis=axis)
    check(g, flags=flags, expected=[expected if axis else expected.T], atol=0)


@pytest.mark.parametrize("epsilon", [0, 1e-5])
def test_layer_norm_of_any_magnitude(check, flags, epsilon):
    rows = [floats(77) * size for size in (1e-42, 1e-25, 1, 1e25)]
    outlier, huge = floats(77), np.where(np.arange(77), 3.4e38, -3.4e38)
    outlier[0] = 1e6
    x = np.float32([*rows, floats(77) + 3e6, outlier, huge])
    centered = x - x.astype(np.float64).mean(1, keepdims=True)
    variance = (centered**2).mean(1, keepdims=True) + np.float32(epsilon)
    g = Graph()
    g.result(
        "LayerNormalization", g.feed(x), np.ones(77, np.float32), epsilon=float(epsilon)
    )
    check(g, flags=flags, expected=[np.float32(centered / variance**0.5)])


def test_group_norm_scales_in_its_kernel(check, flags):
    g = Graph()
    x = g.input("x", [2, 6, "h", 5])
    g.result("GroupNormalization", x, floats(6), floats(6), num_groups=2)
    g.result("InstanceNormalization", x, floats(6), floats(6))
    check(g, *({"x": floats(2, 6, h, 5)} for h in (1, 9)), flags=flags)
