"""RNN, GRU and LSTM."""

import re

import numpy as np
import pytest
from harness import (
    Graph,
    assert_run_fails,
    compile_model,
    floats,
    run_reference,
    save_model,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INPUT, HIDDEN = 3, 5


def parameters(op, directions):
    gates = GATES[op] * HIDDEN
    shapes = [(gates, INPUT), (gates, HIDDEN), (2 * gates,)]
    return [floats(directions, *shape) / 2 for shape in shapes]


def layer(g, op, *inputs, **attributes):
    outputs = 3 if op == "LSTM" else 2
    g.result(op, *inputs, outputs=outputs, hidden_size=HIDDEN, **attributes)


@pytest.mark.parametrize("op", GATES)
def test_directions_and_lengths(check, op):
    g = Graph()
    x = g.input("x", ["t", "b", INPUT])
    lengths = g.input("lengths", ["b"], np.int32)
    start = [g.input(name, [2, "b", HIDDEN]) for name in ("h", "c")]
    rest = [start[1], floats(2, 3 * HIDDEN)] if op == "LSTM" else []
    both = {"direction": "bidirectional", "clip": 1.5}
    layer(g, op, x, *parameters(op, 2), lengths, start[0], *rest, **both)
    variant = {"GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}
    layer(g, op, x, *parameters(op, 1), direction="reverse", **variant.get(op, {}))
    layer(g, op, x, *parameters(op, 1)[:2])
    runs = [
        {
            "x": floats(steps, len(sizes), INPUT),
            "lengths": np.array(sizes, np.int32),
            "h": floats(2, len(sizes), HIDDEN),
            "c": floats(2, len(sizes), HIDDEN),
        }
        for steps, sizes in [(4, [4, 1, 0, 3]), (1, [1])]
    ]
    files = check(g, *runs)
    runs[1]["lengths"][0] = 2
    assert_run_fails(files["tuned"], runs[1], op, "length is out of range")


def test_activations(check):
    g = Graph()
    x = g.feed(floats(3, 2, INPUT))
    for names, alphas, betas in [
        (["HardSigmoid", "Softsign", "ScaledTanh"], [0.3, 1.5], [0.4, 0.7]),
        (["Sigmoid", "LeakyRelu", "Elu"], [0.1, 0.8], []),
        (["Softplus", "Affine", "Relu"], [0.5], [0.1]),
        (["Sigmoid", "ThresholdedRelu", "Tanh"], [0.2], []),
    ]:
        given = {"activation_alpha": alphas, "activation_beta": betas}
        given = {name: values for name, values in given.items() if values}
        layer(g, "LSTM", x, *parameters("LSTM", 1), activations=names, **given)
    pairs = ["Sigmoid", "Relu", "HardSigmoid", "Tanh"]
    both = {"activations": pairs, "direction": "bidirectional"}
    layer(g, "GRU", x, *parameters("GRU", 2), **both)
    check(g)


@pytest.mark.parametrize("steps", [1, 4])
def test_batch_first(check, tmp_path, steps):
    """ONNX Runtime has only the other layout, so it is given transposed tensors."""
    x, h, c = floats(steps, 3, INPUT), floats(2, 3, HIDDEN), floats(2, 3, HIDDEN)
    weights = parameters("LSTM", 2)
    graphs = [Graph(), Graph()]
    for layout, g in enumerate(graphs):
        first, *start = (g.feed(a.swapaxes(0, layout).copy()) for a in (x, h, c))
        options = {"direction": "bidirectional", "layout": layout}
        layer(g, "LSTM", first, *weights, None, *start, **options)
    y, *last = run_reference(save_model(graphs[0], tmp_path), graphs[0].feeds)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)]
    check(graphs[1], expected=expected)


def test_the_loop_has_one_product_with_constant_weights(tmp_path):
    g = Graph()
    layer(g, "LSTM", g.input("x", ["t", 1, INPUT]), *parameters("LSTM", 1))
    compile_model(save_model(g, tmp_path), "--dump-ir", tmp_path / "ir")
    (text,) = (tmp_path / "ir").glob("*-after-optimize.mlir")
    body = text.read_text().split("func.func private @loop")[1]
    assert body.count("nn.matmul") == 1
    assert re.search(rf"nn.constant .* : tensor<{HIDDEN}x{4 * HIDDEN}xf32>", body)
