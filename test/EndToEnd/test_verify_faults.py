"""--verify finds faults that only some sizes, magnitudes or elements show."""

import numpy as np
import pytest
import tenon
from harness import Graph, floats, save_model


@pytest.fixture
def verify(tmp_path):
    """Compiles with `edit(graph, op)` in place of each op of a kind."""

    def run(g, kind, edit):
        plugin = tenon.Plugin()

        @plugin.graph_pass("after-fusion")
        def edit_ops(graph):
            ops = 0
            for op in graph.ops(kind):
                graph.replace(op.outputs[0], edit(graph, op))
                ops += 1
            assert ops

        path = save_model(g, tmp_path)
        tenon.compile(path, plugins=plugin, verify=True, verify_dir=tmp_path)

    return run


def blames(node):
    return pytest.raises(tenon.Error, match=f"after pass 'edit_ops'[^:]*: node '{node}")


def unary(op, shape, dtype=np.float32):
    g = Graph()
    g.result(op, g.input("x", shape, dtype))
    return g


def cast(graph, value, dtype):
    return graph.create("cast", [value], to=np.dtype(dtype))


def off_where(condition):
    """An edit that is 1% off in runs where `condition(shape)` is 1."""

    def edit(graph, op):
        y = op.outputs[0]
        flag = graph.from_extents([condition(y.shape)])
        return y * (cast(graph, flag, "float32") * 0.01 + 1)

    return edit


def at_least(extent, limit):
    return (extent - (limit - 1)).max(0).min(1)


def equal_to(extent, value):
    return at_least(extent, value) - at_least(extent, value + 1)


def multiple_of(extent, factor):
    return 1 - (extent - extent // factor * factor).min(1)


EDGES = {
    "one": lambda n: equal_to(n, 1),
    "multiples of 8": lambda n: multiple_of(n, 8),
    "multiples of 64": lambda n: multiple_of(n, 64),
    "one short of 32": lambda n: multiple_of(n + 1, 32),
    "one past 16": lambda n: equal_to(n, 17),
    "past 128": lambda n: at_least(n, 129),
    "past 256": lambda n: at_least(n, 257),
}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("edge", EDGES)
def test_a_fault_at_one_size(verify, edge, axis):
    with blames("Tanh"):
        edit = off_where(lambda shape: EDGES[edge](shape[axis]))
        verify(unary("Tanh", ["batch", "length", 8]), "tanh", edit)


def test_a_fault_at_sizes_that_differ(verify):
    edit = off_where(lambda s: multiple_of(s[2], 16) * (1 - multiple_of(s[3], 16)))
    with blames("Tanh"):
        verify(unary("Tanh", [1, 3, "height", "width"]), "tanh", edit)


def test_a_fault_at_sizes_that_must_be_equal(verify):
    g = Graph()
    x = g.node("Concat", g.input("x", ["n", 4]), g.input("z", ["m", 4]), axis=1)
    g.result("Tanh", x)
    with blames("Tanh"):
        verify(g, "tanh", off_where(lambda shape: at_least(shape[0], 17)))


def clamp(limit):
    def edit(graph, op):
        y = op.outputs[0]
        return graph.create("min", [y, graph.constant(limit, y.dtype)])

    return edit


@pytest.mark.parametrize("op, dtype, edit", [
    ("Relu", np.float32, clamp(6)),
    ("Relu", np.float32, clamp(1e5)),
    ("Relu", np.float64, clamp(1000)),
    ("Abs", np.int32, clamp(127)),
    ("Abs", np.int64, lambda graph, op: cast(graph, cast(graph, op.outputs[0], "int16"), "int64")),
    ("Relu", np.float32, lambda graph, op: op.outputs[0] + 1e-7),
    ("Relu", np.float32, lambda graph, op: graph.create("select", [op.outputs[0] < 1e-5, op.outputs[0] * 0, op.outputs[0]])),
])  # fmt: skip
def test_a_fault_at_one_magnitude(verify, op, dtype, edit):
    with blames(op):
        verify(unary(op, [16, 16], dtype), op.lower(), edit)


def beside(large):
    """Scores, in one output with something far larger."""
    g = Graph()
    x = g.input("x", [50, 16])
    scores = g.node("Sigmoid", g.node("MatMul", g.node("Erf", x), floats(16, 16) / 4))
    g.result("Concat", large(g, x), scores, axis=1)
    return g


@pytest.mark.parametrize("large", [
    lambda g, x: g.node("Add", g.node("Mul", g.node("Cos", x), 320.0), 320.0),
    lambda g, x: g.node("Where", g.node("Less", x, 0.0), -1e38, x),
    lambda g, x: g.node("MatMul", x, floats(16, 16) * 1e6),
])  # fmt: skip
@pytest.mark.parametrize("factor", [0.95, 0.998])
def test_a_fault_beside_large_values(verify, large, factor):
    with blames("Sigmoid"):
        verify(beside(large), "sigmoid", lambda graph, op: op.outputs[0] * factor)


def test_a_fault_in_the_small_columns_of_a_product(verify):
    scales, factors = np.ones((2, 16), np.float32)
    scales[3], factors[3] = 1e-6, 1.01
    g = Graph()
    g.result("MatMul", g.input("x", [9, 64]), floats(64, 16) * scales)
    with blames("MatMul"):
        verify(g, "matmul", lambda graph, op: op.outputs[0] * graph.constant(factors))


def test_a_rewrite_that_cancels(verify):
    with blames("Relu"):
        verify(unary("Relu", [99]), "relu", lambda _, op: op.outputs[0] + 100 - 100)


def halves(graph, op):
    """The same product, summed in another order."""
    x, w = op.inputs[:2]
    even = np.arange(w.shape[0]) % 2 == 0
    parts = [x * graph.constant(mask, "float32") for mask in (even, ~even)]
    first, second = (graph.create("matmul", [part, w]) for part in parts)
    return first + second


@pytest.mark.parametrize("kind, edit", [
    ("matmul", halves),
    ("tanh", lambda graph, op: graph.create("sigmoid", [op.inputs[0] * 2]) * 2 - 1),
    ("sigmoid", lambda graph, op: graph.create("tanh", [op.inputs[0] * 0.5]) * 0.5 + 0.5),
])  # fmt: skip
def test_other_rounding_is_no_fault(verify, kind, edit):
    g = Graph()
    x = g.input("x", ["n", 64])
    for activation in "Tanh", "Relu", "Sigmoid":
        x = g.node(activation, g.node("MatMul", x, floats(64, 64) / 8))
        g.output(x)
    verify(g, kind, edit)


def chain():
    """`first`, `middle` and `last` compute -(3x + 1)."""
    g = Graph()
    x = g.node("Sin", g.input("x", [6, 16]))
    for name, op, *rest in (
        ("first", "Mul", 3.0),
        ("middle", "Add", 1.0),
        ("last", "Neg"),
    ):
        x = g.node(op, x, *rest)
        g.nodes[-1].name = name
    g.result("Cos", g.node("Erf", x))
    return g


@pytest.mark.parametrize("factor", [-3.03, 3, -30])
@pytest.mark.parametrize("visited", ["mul", "add", "neg"])
def test_a_replaced_chain_is_blamed_by_its_result(tmp_path, visited, factor):
    """The new ops stand for the node that the pass is visiting."""
    plugin = tenon.Plugin()

    @plugin.graph_pass("after-infer-shape")
    def edit_ops(graph):
        (first,), (last,) = graph.ops("mul"), graph.ops("neg")
        for _ in graph.ops(visited):
            graph.replace(last.outputs[0], first.inputs[0] * factor - 1)

    path = save_model(chain(), tmp_path)
    with blames("last"):
        tenon.compile(path, plugins=plugin, verify=True, verify_dir=tmp_path)


@pytest.mark.parametrize("new", [lambda x: x * -3 - 1, lambda x: (x + 1 / 3) * -3])
def test_a_right_chain_is_not_blamed_for_a_later_fault(tmp_path, new):
    plugin = tenon.Plugin()

    @plugin.graph_pass("after-infer-shape")
    def edit_ops(graph):
        (last,) = graph.ops("neg")
        for op in graph.ops("mul"):
            graph.replace(last.outputs[0], new(op.inputs[0]))
        for op in graph.ops("erf"):
            graph.replace(op, graph.create("tanh", op.inputs))

    path = save_model(chain(), tmp_path)
    with blames("Erf"):
        tenon.compile(path, plugins=plugin, verify=True, verify_dir=tmp_path)


def large_network():
    """It has enough work to run with tuned kernels."""
    g = Graph()
    x = g.input("x", ["n", 16, 24, 24])
    for _ in range(3):
        x = g.node("Relu", g.node("Conv", x, floats(16, 16, 3, 3) / 9, pads=[1] * 4))
    g.result("Tanh", x)
    return g


def test_a_large_model(verify):
    verify(
        large_network(),
        "tanh",
        lambda graph, op: -graph.create("tanh", [-op.inputs[0]]),
    )
    with blames("Tanh"):
        verify(large_network(), "tanh", off_where(lambda s: multiple_of(s[0], 8)))
    with blames("Relu"):
        verify(large_network(), "relu", clamp(6))
