"""ONNX's reductions, running totals, normalizations and losses."""

import itertools

import numpy as np
import pytest
from harness import Graph, assert_run_fails, floats, integers

COMPOSITE = ["ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"]


@pytest.mark.parametrize("opset", [11, 18])
def test_composite_reductions(check, opset):
    g = Graph(opset)
    x = g.node("Abs", g.input("x", ["a", "b", 4]))
    for op in [*COMPOSITE, "ReduceSumSquare"]:
        g.result(op, x)
        if opset < 18:
            g.result(op, x, axes=[-1, 1], keepdims=0)
        else:
            g.result(op, x, [1], keepdims=0)
            g.result(op, g.feed(integers(1, 9, 2, 3, dtype=np.int32)), [0])
    check(g, {"x": floats(2, 3, 4)}, {"x": floats(1, 1, 4)})


def test_reductions_at_the_extremes(check):
    g, inf, nan = Graph(), np.inf, np.nan
    rows = [[3e30, 4e30], [3e-30, 4e-30], [0, 0], [inf, 1], [-inf, -inf], [nan, 1]]
    x, empty = g.feed(np.float32(rows)), g.feed(floats(1, 0))
    g.result("ReduceL2", x, [1], keepdims=0)
    g.result("ReduceLogSumExp", x, [1], keepdims=0)
    g.result("ReduceLogSum", g.feed(np.float32([3e38, 3e38])))
    g.result("LpNormalization", g.feed(np.float32(rows[:3])))
    g.result("LogSoftmax", g.feed(np.float32([1e4, 0, -inf])))
    for op in COMPOSITE:
        g.result(op, empty, [1], keepdims=0)
        g.result(op, g.feed(np.float32(2)))
    g.result("ReduceSumSquare", g.feed(np.float32([-3, 2])), noop_with_empty_axes=1)
    expected = [
        [5e30, 5e-30, 0, inf, inf, nan],
        [4e30, np.log(2), np.log(2), inf, -inf, nan],
        [np.log(6e38)],
        [[0.6, 0.8], [0.6, 0.8], [0, 0]],
        [0, -1e4, -inf],
        *([0], 2, [0], 2, [-inf], np.log(2), [-inf], 2),
        [9, 4],
    ]
    check(g, expected=[np.float32(values) for values in expected], atol=0)


def test_running_totals(check):
    g, expected = Graph(opset=26), []
    values = integers(-3, 4, 2, 3, 4)
    x, late = g.input("x", ["a", "b", 4], np.int64), g.feed(np.int32(-2))
    ops = [("CumSum", np.cumsum, 0), ("CumProd", np.cumprod, 1)]
    for (op, total, unit), exclusive, reverse in itertools.product(ops, [0, 1], [0, 1]):
        v = values[:, ::-1] if reverse else values
        if exclusive:
            v = np.concatenate([np.full((2, 1, 4), unit), v[:, :-1]], 1)
        for axis in [1, late]:
            g.result(op, x, axis, exclusive=exclusive, reverse=reverse)
            expected.append(total(v, 1)[:, ::-1] if reverse else total(v, 1))
    g.result("CumSum", g.feed(floats(0, 2)), 0, exclusive=1, reverse=1)
    g.result("CumSum", g.feed(np.float32([1, np.inf, 2])), 0, exclusive=1)
    expected += [floats(0, 2), np.float32([0, 1, np.inf])]
    files = check(g, {"x": values}, expected=expected)
    feeds = g.feeds | {"x": values, late: np.int32(3)}
    assert_run_fails(files["tuned"], feeds, "CumSum", "out of range for rank 3")


@pytest.mark.parametrize("opset", [11, 13])
def test_softmax_family(check, opset):
    g = Graph(opset)
    x = g.input("x", ["a", "b", 3])
    for op in ["LogSoftmax", "Hardmax"]:
        g.result(op, x)
        g.result(op, x, axis=-3)
    check(g, *({"x": floats(2, b, 3).round()} for b in [4, 1, 0]))


def test_normalizations(check):
    g = Graph()
    x = g.input("x", ["n", 6, "h", 3])
    g.result("InstanceNormalization", x, floats(6), floats(6), epsilon=0.1)
    g.result("GroupNormalization", x, floats(6), floats(6), num_groups=2)
    g.result("MeanVarianceNormalization", x)
    g.result("MeanVarianceNormalization", x, axes=[1, 3])
    g.result("LpNormalization", x, p=1, axis=1)
    g.result("LpNormalization", x)
    g.result("LRN", x, size=3, alpha=0.5, beta=0.6, bias=2.0)
    g.result("LRN", x, size=15, alpha=2.0)
    parameters = [floats(6), floats(6), floats(6), abs(floats(6))]
    parameters = [g.feed(parameter) for parameter in parameters]
    g.result(
        "BatchNormalization", x, *parameters, training_mode=1, momentum=0.7, outputs=3
    )
    check(g, {"x": floats(2, 6, 5, 3)}, {"x": floats(1, 6, 1, 3)})


def test_lrn_of_even_size(check):
    g = Graph()
    x = np.float32([[1, 2, 3]])
    g.result("LRN", g.feed(x), size=2, alpha=2.0, beta=1.0, bias=0.0)
    check(g, expected=[x / np.float32([1 + 4, 4 + 9, 9])])


def test_batch_normalization_of_opset_7(check):
    g, x = Graph(opset=7), floats(5, 2, 3)
    scale, bias, mean, variance = abs(floats(4, 2, 3))
    inputs = [g.feed(x), scale, bias, mean, variance]
    g.result("BatchNormalization", *inputs, spatial=0)
    g.result("BatchNormalization", *inputs, spatial=0, outputs=5)
    expected = [
        (x - mean) / np.sqrt(variance + 1e-5) * scale + bias,
        (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5) * scale + bias,
        mean * 0.9 + x.mean(0) * 0.1,
        variance * 0.9 + x.var(0) * 0.1,
        x.mean(0),
        x.var(0),
    ]
    check(g, expected=expected)


def test_losses(check):
    g = Graph()
    x, labels = g.input("x", ["n", 4, "d"]), g.input("labels", ["n", "d"], np.int64)
    marked = g.node("Where", g.node("Equal", labels, 1), -100, labels)
    weights = abs(floats(4))
    for reduction in ["none", "sum", "mean"]:
        op = "NegativeLogLikelihoodLoss"
        g.result(op, x, labels, reduction=reduction)
        g.result(op, x, marked, weights, reduction=reduction, ignore_index=-100)
        op = "SoftmaxCrossEntropyLoss"
        g.result(op, x, labels, weights, reduction=reduction, outputs=2)
        g.result(op, x, labels, reduction=reduction, ignore_index=2)
    runs = [{"x": floats(n, 4, 3), "labels": integers(0, 4, n, 3)} for n in [5, 2]]
    compiled = check(g, *runs)["tuned"]
    for label, message in [(-1, "negative"), (4, "out of range")]:
        feeds = runs[1] | {"labels": np.full((2, 3), label)}
        assert_run_fails(compiled, feeds, "NegativeLogLikelihoodLoss", message)
