"""Inputs that a run must refuse, at each level, in the runtime and in a library."""

import re

import numpy as np
import pytest
import tenon
from harness import LEVELS, Graph, assert_matches, compile_model, save_model
from test_libraries import Session, emit

INTEGERS = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]
HUGE = 1 << 40
LOWEST, HIGHEST = np.iinfo(np.int64).min, np.iinfo(np.int64).max


def ones(*shape):
    return np.ones(shape, np.float32)


def ints(*values):
    return np.array(values, np.int64)


class Cases(Graph):
    """Nodes with inputs of their own, whose extents are dynamic."""

    def __init__(self):
        super().__init__()
        self.faults = []

    def add(self, op, good, message, *faults, inner=False, **attributes):
        """A fault maps the positions of some inputs to other values."""
        names = []
        for value in good:
            name, value = f"in{len(self.inputs)}", np.asarray(value)
            # The number of extents or of coordinates gives the result's rank.
            is_list = value.dtype == np.int64 and op not in ("Div", "Mod")
            shape = (
                value.shape if is_list else [f"{name}_{i}" for i in range(value.ndim)]
            )
            self.feeds[name] = value
            names.append(self.input(name, shape, value.dtype))
        node = self.node(op, *names, **attributes)
        # An inner tensor lies in the arena, which is sized before any kernel runs.
        self.output(self.node("ReduceSum", node, keepdims=0) if inner else node)
        for fault in faults:
            feeds = {names[index]: np.asarray(value) for index, value in fault.items()}
            self.faults.append((feeds, rf"node '{node}' \({op}\): .*({message})"))


def wrong_shapes(g):
    x = ones(2, 3)
    g.add("Add", [x, x], "broadcast", {1: ones(2, 4)}, {0: ones(0, 3)})
    g.add("MatMul", [x, ones(3, 2)], "3.*4|4.*3", {1: ones(4, 2)})
    g.add("Concat", [x, x], "3.*4|4.*3", {1: ones(2, 4)}, axis=0)
    g.add("Reshape", [x, ints(3, 2)], ".", *({1: ints(n, 2)} for n in (4, -2, HIGHEST)))
    g.add("Reshape", [x, ints(-1, 2)], ".", {1: ints(-1, 4)}, {1: ints(-1, -1)})
    g.add("Expand", [x, ints(2, 3)], ".", {1: ints(2, 4)}, {1: ints(-2, 3)})
    g.add("Tile", [x, ints(1, 2)], ".", {1: ints(-1, 2)})
    g.add("Pad", [x, ints(0, 1, 0, 1)], ".", {1: ints(0, -2, 0, -2)})
    g.add("ConstantOfShape", [ints(2, 2)], "extent", {0: ints(2, -1)})
    for inner in (False, True):
        image, small = ones(1, 2, 5, 5), {0: ones(1, 2, 1, 5)}
        g.add("MaxPool", [image], ".", small, kernel_shape=[4, 4], inner=inner)


def wrong_indices(g):
    x, far = ones(3, 4), [3, -4, HUGE, LOWEST, HIGHEST]
    message = "out of range"
    g.add("Gather", [x, ints(0, -3)], message, *({1: ints(0, i)} for i in far))
    g.add("Gather", [x, np.int32([2])], message, {1: np.int32([3])}, {0: ones(0, 4)})
    rows = [{1: ints(i, 0)[None]} for i in far]
    g.add("GatherND", [x, ints(2, 3)[None]], message, *rows)
    g.add("GatherElements", [x, ints(2, 0)[None]], message, *rows)
    g.add("ScatterND", [x, ints(2, 3)[None], ones(1)], message, *rows)
    g.add("ScatterElements", [x, ints(2, 0)[None], ones(1, 2)], message, *rows)


def sizes_that_overflow(g):
    x, message = ones(1, 1), "overflows|not a valid extent|too large"
    for inner in (False, True):
        for op, good, *faults in [
            ("Expand", [x, ints(2, 2)], {1: ints(HUGE, HUGE)}, {1: ints(1, HIGHEST)}),
            ("Tile", [x, ints(2, 2)], {1: ints(HUGE, HUGE)}, {1: ints(1, HIGHEST)}),
            ("ConstantOfShape", [ints(2, 2)], {0: ints(HUGE, HUGE)}),
            (
                "Pad",
                [x, ints(0, 0, 1, 1)],
                *({1: ints(*[n] * 4)} for n in (HUGE, HIGHEST)),
            ),
            ("Range", [0, 4, 1], {1: HIGHEST}, {0: LOWEST, 1: HIGHEST}),
            ("MatMul", [x, x], {0: ones(HUGE, 0), 1: ones(0, HUGE)}),
        ]:
            g.add(op, good, message, *faults, inner=inner)


def divisions_by_zero(g):
    for dtype in INTEGERS:
        x = np.ones(37, dtype)[None]
        zeros = [{1: np.where(np.arange(37) == at, 0, x)} for at in (0, 36)]
        g.add("Div", [x, x], "divided by zero", *zeros)
        g.add("Mod", [x, x], "divided by zero", *zeros)
        g.add("Mod", [x, x], "divided by zero", *zeros, fmod=1)
    # A divisor that comes of a shape.
    for op in ("Div", "Mod"):
        g.feeds[op] = ones(2)
        node = g.result(op, np.int64(7), g.node("Size", g.input(op, [f"{op}_0"])))
        g.faults.append(({op: ones(0)}, f"node '{node}' .*divided by zero"))


@pytest.fixture(params=LEVELS)
def runners(request, tmp_path):
    """Gives a graph's two functions from feeds to outputs."""

    def open_both(g):
        path, flags = save_model(g, tmp_path), LEVELS[request.param]
        model = tenon.load(compile_model(path, *flags))
        session = Session(emit(path, tmp_path / "libnet.so", *flags), threads=2)
        return (
            lambda feeds: list(model.run(feeds, threads=2).values()),
            lambda feeds: session.run(*(feeds[info.name] for info in g.inputs)),
        )

    return open_both


@pytest.mark.parametrize(
    "add_cases", [wrong_shapes, wrong_indices, sizes_that_overflow, divisions_by_zero]
)
def test_the_error_names_the_node(runners, add_cases):
    g, wrong = Cases(), []
    add_cases(g)
    for run in runners(g):
        before = [output.copy() for output in run(g.feeds)]
        for feeds, pattern in g.faults:
            try:
                run(g.feeds | feeds)
                message = "no error"
            except (tenon.Error, ValueError) as error:
                message = str(error)
            if not re.search(pattern, message):
                wrong.append(f"{pattern} for {feeds}: {message}")
        for found, wanted in zip(run(g.feeds), before, strict=True):
            assert_matches(found, wanted, "after the errors")
    assert not wrong, "\n".join(wrong)


def test_the_lowest_integer_over_minus_one_wraps(runners):
    g, expected = Graph(), []
    for dtype in INTEGERS[:4]:
        lowest = np.full(37, np.iinfo(dtype).min, dtype)
        minus_one = np.full(37, -1, dtype)
        for divisor in (g.feed(minus_one), minus_one, minus_one[0]):
            x = g.feed(lowest)
            g.result("Div", x, divisor)
            g.result("Mod", x, divisor)
            g.result("Mod", x, divisor, fmod=1)
            expected += [lowest, 0 * lowest, 0 * lowest]
    # The compiler itself computes these.
    for op, value in (("Div", LOWEST), ("Mod", 0)):
        g.result(op, ints(LOWEST), ints(-1))
        expected.append(ints(value))
    for run in runners(g):
        for found, wanted in zip(run(g.feeds), expected, strict=True):
            assert_matches(found, wanted)


def test_a_range_whose_span_overflows(runners):
    g, far = Graph(), 1 << 62
    bounds = [(LOWEST, HIGHEST, far), (HIGHEST, LOWEST, LOWEST), (0, 9, HIGHEST)]
    bounds += [(HIGHEST, LOWEST, 1), (3, 3, -1), (7, -2, -3), (-1, 8, 4)]
    for each in bounds:
        g.result("Range", *(g.feed(np.int64(value)) for value in each))
    for run in runners(g):
        assert [y.tolist() for y in run(g.feeds)] == [list(range(*b)) for b in bounds]
