"""The standard's ops for transformers and sequence models, on dynamic shapes."""

import numpy as np
import onnx
import pytest
from harness import (
    Graph,
    floats,
    integers,
    run_arguments,
    save_model,
    tool,
)
from onnx.reference import ReferenceEvaluator


def specified(g, feeds):
    """The outputs of the standard's own evaluator."""
    return ReferenceEvaluator(g.model()).run(None, g.feeds | feeds)


def test_attention(check):
    g = Graph(23)
    q = g.input("q", ["b", "s", 24])
    k, v = g.input("k", ["b", "l", 8]), g.input("v", ["b", "l", 6])
    past = g.input("pk", ["b", 2, "p", 4]), g.input("pv", ["b", 2, "p", 3])
    bias, keep = g.input("bias", ["b", 1, "s", "t"]), g.input("keep", ["s", "l"], bool)
    heads = {"q_num_heads": 6, "kv_num_heads": 2}
    g.result("Attention", q, k, v, **heads)
    g.result("Attention", q, k, v, keep, is_causal=1, scale=0.3, **heads)
    g.result("Attention", q, k, v, softcap=1.5, **heads)
    for mode in (0, 3):
        inputs = q, k, v, bias, *past
        g.result("Attention", *inputs, outputs=4, qk_matmul_output_mode=mode, **heads)

    def run(b, s, length, p):
        keep = floats(s, length) > 0
        keep[:, 0] = True
        return {
            "q": floats(b, s, 24),
            "k": floats(b, length, 8),
            "v": floats(b, length, 6),
            "pk": floats(b, 2, p, 4),
            "pv": floats(b, 2, p, 3),
            "bias": floats(b, 1, s, p + length),
            "keep": keep,
        }

    check(g, run(2, 3, 5, 4), run(1, 1, 1, 7))


def test_attention_with_every_extent_dynamic(check):
    g = Graph(24)
    q = g.input("q", [None] * 4)
    k, v, mask = g.input("k", [None] * 4), g.input("v", [None] * 4), floats(2, 1, 3, 4)
    g.result("Attention", q, k, v, mask, None, None, g.feed([4, 2]))
    g.result("Attention", q, k, v, None, k, v, is_causal=1, softmax_precision=11)
    feeds = {"q": floats(2, 4, 3, 8), "k": floats(2, 2, 6, 8), "v": floats(2, 2, 6, 5)}
    files = check(g, feeds, expected=specified(g, feeds))

    # A batch of 1 must not broadcast.
    feeds = g.feeds | feeds | {"k": floats(1, 2, 6, 8)}
    stderr = tool("tenon-run", *run_arguments(files["tuned"], feeds), status=1).stderr
    assert "'k' must be " in stderr


def test_rotary_embedding_and_rms_normalization(check):
    g = Graph(23)
    x, ids = g.input("x", ["b", "s", 16]), g.input("ids", ["b", "s"], np.int64)
    heads, angles = g.input("heads", ["b", 3, "s", 4]), g.input("a", ["b", "s", 2])
    for interleaved in (0, 1):
        for width in (0, 4):
            tables = floats(2, 9, (width or 8) // 2)
            options = {"interleaved": interleaved, "rotary_embedding_dim": width}
            g.result("RotaryEmbedding", x, *tables, ids, num_heads=2, **options)
        g.result("RotaryEmbedding", heads, angles, angles, interleaved=interleaved)
    g.result("RMSNormalization", x, floats(16))
    g.result("RMSNormalization", heads, floats(4), axis=1, epsilon=0.5)
    g.result("SimplifiedLayerNormalization", heads, floats(4), epsilon=0.1)
    runs = [
        {
            "x": floats(b, s, 16),
            "ids": integers(0, 9, b, s),
            "heads": floats(b, 3, s, 4),
            "a": floats(b, s, 2),
        }
        for b, s in [(2, 5), (1, 1)]
    ]
    check(g, *runs)


def test_layers_with_state(check):
    g = Graph(27)
    q, k, v = (
        g.input(n, ["b", "t", w]) for n, w in zip("qkv", (12, 6, 4), strict=True)
    )
    state, gate = g.input("state", ["b", 2, 3, 2]), g.input("gate", ["b", "t", 2])
    heads = {"q_num_heads": 4, "kv_num_heads": 2, "outputs": 2}
    g.result("LinearAttention", q, k, v, state, gate, gate, **heads)
    g.result("LinearAttention", q, k, v, update_rule="linear", **heads)
    x, past = g.input("x", ["b", 3, "t"]), g.input("past", ["b", 3, 3])
    weights, bias = floats(3, 1, 4), floats(3)
    g.result("CausalConvWithState", x, weights, outputs=2)
    g.result(
        "CausalConvWithState", x, weights, bias, past, outputs=2, activation="silu"
    )
    shapes = {"q": (5, 12), "k": (5, 6), "v": (5, 4), "state": (2, 3, 2)}
    shapes |= {"gate": (5, 2), "x": (3, 5), "past": (3, 3)}
    feeds = {name: floats(2, *shape) / 2 for name, shape in shapes.items()}
    check(g, feeds, expected=specified(g, feeds))


def test_flex_attention(check):
    g = Graph(26)
    q, k = g.input("q", ["b", 4, "s", 8]), g.input("k", ["b", 2, "l", 8])
    modifier = onnx.parser.parse_graph(
        "m (float[b, h, s, l] x) => (float[b, h, s, l] y) { y = Tanh(x) }"
    )
    g.result("FlexAttention", q, k, k, domain="ai.onnx.preview", score_mod=modifier)
    feeds = {"q": floats(2, 4, 3, 8), "k": floats(2, 2, 5, 8)}
    check(g, feeds, expected=specified(g, feeds))


@pytest.mark.parametrize(
    ("shapes", "attributes", "message"),
    [
        ([(2, 3), (2, 3), (2, 3)], {}, "'in0' must be ?x?x?x?, but is 2x3"),
        ([(1, 2, 8)] * 3, {}, "the attribute 'q_num_heads' is missing"),
        ([(1, 2, 8)] * 3, {"q_num_heads": 3}, "cannot split 8 features into 3 heads"),
        ([(1, 3, 2, 4), *[(1, 2, 2, 4)] * 2], {}, "3 heads, which is no multiple"),
        ([(2, 1, 2, 4), *[(1, 1, 2, 4)] * 2], {}, "must be 2x?x?x?, but is 1x1x2x4"),
        ([(1, 1, 2, 4)] * 3, {"qk_matmul_output_mode": 4}, "must be 0 to 3"),
    ],
)
def test_invalid_attention(tmp_path, shapes, attributes, message):
    g = Graph(23)
    g.result("Attention", *(g.feed(floats(*shape)) for shape in shapes), **attributes)
    assert message in tool("tenon", "check", save_model(g, tmp_path), status=1).stderr
