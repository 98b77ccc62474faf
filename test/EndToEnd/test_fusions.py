"""The graph passes keep a model's results, and each fusion fires only where it may."""

import json
import math
import random

import numpy as np
import pytest
from harness import Graph, floats, tool

GRAPH_FUSIONS = {
    "ConvBiasaddFusion",
    "ConvBatchNormFusion",
    "ConvScaleFusion",
    "MatMulAddFusion",
    "MatMulBatchNormFusion",
    "OnnxLayerNormFusion",
    "OnnxGeLUFusion",
    "TfGeLUFusion",
}


def inspect(file):
    return json.loads(tool("tenon", "inspect", file, "--json").stdout)


@pytest.fixture
def fired(check):
    """Checks a model's results, and gives the counts of its graph fusions."""

    def run(model, *runs, **options):
        files = check(model, *runs, **options)
        assert inspect(files["O0"])["fusions"] == {}
        fusions = inspect(files["tuned"])["fusions"]
        return {name: fusions[name] for name in GRAPH_FUSIONS & fusions.keys()}

    return run


def conv(g, x, bias=False, weights=None, **attributes):
    """Keeps the shape of an input with 4 channels."""
    weights = floats(4, 4, 3, 3) / 6 if weights is None else weights
    inputs = [x, weights, floats(4)] if bias else [x, weights]
    return g.node("Conv", *inputs, pads=[1] * 4, **attributes)


def image(g):
    """Every axis has one extent, so a value along the wrong axis still broadcasts."""
    return g.feed(floats(4, 4, 4, 4))


def batch_norm(g, x, variance=None, epsilon=1e-3):
    variance = abs(floats(4)) + 0.5 if variance is None else variance
    parameters = floats(4), floats(4), floats(4), variance
    return g.node("BatchNormalization", x, *parameters, epsilon=epsilon)


def test_conv_chain(fired):
    g = Graph()
    x = image(g)
    for bias in (False, True):
        y = conv(g, x, bias, floats(4, 2, 3, 3) / 4, group=2)
        y = g.node("Mul", floats(4, 1, 1), batch_norm(g, y))
        g.result("Add", y, floats(1, 4, 1, 1))
        g.result("Add", floats(4, 1, 1), conv(g, x, bias))
        g.result("Mul", conv(g, x, bias), -1.5)
    assert fired(g) == {
        "ConvBatchNormFusion": 2,
        "ConvScaleFusion": 4,
        "ConvBiasaddFusion": 4,
    }


def test_shared_weights(fired):
    g = Graph()
    weights = g.constant(floats(4, 4, 3, 3) / 6)
    for _ in range(2):
        g.output(batch_norm(g, conv(g, image(g), weights=weights)))
    g.output(conv(g, image(g), weights=weights))
    g.result("Identity", weights)
    assert fired(g) == {"ConvBatchNormFusion": 2}


def test_conv_near_misses(fired):
    g = Graph()
    for op in ("Add", "Mul"):
        for shape in [(4,), (4, 1), (4, 1, 1, 1), (1, 1, 4, 1, 1)]:
            g.result(op, conv(g, image(g)), floats(*shape))
        used_twice = conv(g, image(g))
        g.result(op, used_twice, floats(4, 1, 1))
        g.output(used_twice)
    g.output(batch_norm(g, conv(g, image(g), weights=g.feed(floats(4, 4, 3, 3) / 6))))
    assert fired(g) == {}


def test_factors_that_are_not_finite(fired):
    g = Graph()
    factors = np.array([1, np.inf, -np.inf, np.nan], np.float32)
    g.result("Mul", conv(g, image(g)), factors.reshape(4, 1, 1))
    variance = np.array([1, 1, -2, 1], np.float32)
    g.output(batch_norm(g, conv(g, image(g)), variance))
    assert fired(g) == {}


def test_matmul(fired):
    g = Graph()
    x = g.input("x", ["n", 4, 5])
    g.result("Add", floats(4), g.node("MatMul", x, floats(5, 4)))
    g.result("Add", g.node("MatMul", x, floats(5, 4)), g.feed(floats(4)))
    gemm = g.node("Gemm", g.feed(floats(3, 5)), floats(4, 5), transB=1)
    g.output(batch_norm(g, g.node("Add", gemm, floats(1, 4))))
    runs = {"x": floats(1, 4, 5)}, {"x": floats(3, 4, 5)}
    assert fired(g, *runs) == {"MatMulAddFusion": 3, "MatMulBatchNormFusion": 1}


def test_matmul_near_misses(fired):
    g = Graph()

    def product():
        return g.node("MatMul", g.feed(floats(4, 4, 5)), floats(5, 4))

    for shape in [(4, 1), (4, 4), (1, 1, 1, 4)]:
        g.result("Add", product(), floats(*shape))
    # Its axis 1 runs along the rows.
    g.output(batch_norm(g, product()))
    assert fired(g) == {}


def normalize(g, x, axes=(-1,), variance_axes=None, keepdims=1, power=2.0):
    mean = g.node("ReduceMean", x, list(axes), keepdims=keepdims)
    deviation = g.node("Sub", x, mean)
    if power is None:
        square = g.node("Mul", g.node("Sub", x, mean), deviation)
    else:
        square = g.node("Pow", deviation, power)
    axes = list(variance_axes or axes)
    variance = g.node("ReduceMean", square, axes, keepdims=keepdims)
    return g.node("Div", deviation, g.node("Sqrt", g.node("Add", variance, 1e-2)))


def test_layer_norm(fired):
    g = Graph()

    def tensor():
        return g.feed(floats(2, 3, 20))

    x = g.input("x", ["n", 3, 20])
    g.result("Add", g.node("Mul", normalize(g, x), floats(20)), floats(20))
    g.output(normalize(g, tensor(), power=None))
    g.result("Mul", floats(3, 1), normalize(g, tensor(), axes=(1, 2)))
    g.result("Add", normalize(g, tensor()), g.feed(floats(20)))
    g.result("Mul", normalize(g, tensor()), floats(5, 1, 1, 20))
    runs = {"x": floats(1, 3, 20)}, {"x": floats(4, 3, 20)}
    assert fired(g, *runs) == {"OnnxLayerNormFusion": 5}


def test_layer_norm_near_misses(fired):
    g = Graph()
    for change in [
        {"keepdims": 0},
        {"axes": (0,)},
        {"variance_axes": (0, 1)},
        {"power": 4.0},
    ]:
        g.output(normalize(g, g.feed(floats(6, 6)), **change))
    assert fired(g) == {}


def activations(g):
    special = [0, -0.0, 30, -30, 1e30, np.inf, np.nan]
    return g.feed(np.append(np.linspace(-6, 6, 50), special).astype(np.float32))


def gelu(g, x, gate, order=0):
    factors = [x, g.node("Add", gate, 1.0), 0.5]
    last = factors.pop(order)
    return g.result("Mul", g.node("Mul", *factors), last)


def erf_gate(g, x, op="Div", constant=2**0.5):
    return g.node("Erf", g.node(op, x, constant))


def tanh_gate(g, x, cubic=0.044715):
    term = g.node("Mul", g.node("Pow", x, 3.0), cubic)
    return g.node("Tanh", g.node("Mul", g.node("Add", x, term), math.sqrt(2 / math.pi)))


def test_gelu(fired):
    g = Graph()
    for order in range(3):
        x = activations(g)
        gelu(g, x, erf_gate(g, x), order)
        x = activations(g)
        gelu(g, x, erf_gate(g, x, "Mul", 0.5**0.5), order)
        x = activations(g)
        gelu(g, x, tanh_gate(g, x), order)
    assert fired(g) == {"OnnxGeLUFusion": 6, "TfGeLUFusion": 3}


def test_gelu_near_misses(fired):
    g = Graph()
    x = activations(g)
    gelu(g, x, erf_gate(g, x, constant=1.414))
    gelu(g, x, erf_gate(g, x, "Mul"))
    gelu(g, x, tanh_gate(g, x, cubic=0.0447))
    gelu(g, x, erf_gate(g, g.feed(floats(57))))
    assert fired(g) == {}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--skip", "ConvBatchNormFusion"], {"OnnxGeLUFusion": 1}),
        (["--disable-fusion"], {}),
    ],
)
def test_turning_fusions_off(fired, flags, expected):
    g = Graph()
    x = batch_norm(g, conv(g, image(g)))
    gelu(g, x, erf_gate(g, x))
    assert fired(g, flags=flags) == expected


def test_folding_and_clean_ups(check):
    g = Graph()
    x = g.feed(np.array([[-2, -0.0, np.inf, np.nan]], np.float32))
    table = g.node("Exp", g.node("Transpose", floats(4, 100)))
    wide = g.node("Expand", g.node("Pow", g.node("Div", x, 1.0), 2.0), [100, 4])
    g.result("Add", wide, table)
    g.output(table)
    assert inspect(check(g)["tuned"])["ops"] == {"mul": 1, "add": 1}


@pytest.mark.parametrize("spatial", [(5,), (5, 6), (1, 1), (2, 5, 3)])
def test_layout_of_each_rank(check, spatial):
    g = Graph()
    rank = len(spatial) + 2
    x = g.input("x", ["n", *spatial, 3])
    y = g.node("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
    y = g.node("Conv", g.node("Relu", y), floats(4, 3, *[1] * len(spatial)))
    y = g.result("Sub", y, floats(4, *spatial))
    g.result("Transpose", y, perm=[0, *range(2, rank), 1])
    g.result("Transpose", y)
    for axes in [[0], [1], [2], [0, 2], list(range(2, rank))]:
        g.result("ReduceSum", y, axes, keepdims=0)
    check(g, {"x": floats(1, *spatial, 3)}, {"x": floats(2, *spatial, 3)})


@pytest.mark.parametrize("seed", range(4))
def test_layout_of_random_graphs(check, seed):
    """Each step keeps the shape, so any value can meet any other."""
    g, draw = Graph(), random.Random(seed)

    def axis():
        return draw.randrange(4)

    def crop(x, along, start, step):
        return g.node("Slice", x, [start], [start + 4 * step], [along], [step])

    def concat(x, y):
        along = axis()
        return crop(g.node("Concat", x, y, axis=along), along, 1, 2)

    def pad(x, _):
        along = axis()
        return crop(g.node("Pad", x, [1, 2], 0.5, [along]), along, 5, -1)

    def operand():
        value = floats(*[draw.choice([1, 4]) for _ in range(draw.randrange(5))])
        return draw.choice([g.feed, g.constant])(value)

    window = {"kernel_shape": [3, 1], "pads": [1, 0, 1, 0]}
    steps = [
        concat,
        pad,
        lambda x, y: g.node("Tanh", conv(g, x)),
        lambda x, y: g.node(draw.choice(["MaxPool", "AveragePool"]), x, **window),
        lambda x, y: g.node("Transpose", x, perm=draw.sample(range(4), 4)),
        lambda x, y: g.node("Transpose", x, perm=[0, 3, 1, 2]),
        lambda x, y: g.node("Sub", operand(), x),
        lambda x, y: g.node("Max", x, g.node("ReduceMean", y, [axis()])),
        lambda x, y: g.node("Where", g.node("Less", x, y), x, y),
        lambda x, y: g.node("Softmax", x, axis=axis()),
        lambda x, y: batch_norm(g, x),
    ]
    values = [image(g), conv(g, image(g))]
    for step in draw.sample(steps * 2, 2 * len(steps)):
        values.append(step(values[-1], draw.choice(values)))
    g.output(*values[:1:-4])
    check(g)
