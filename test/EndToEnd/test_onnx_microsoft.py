"""The unquantised ops of the domain com.microsoft, against ONNX Runtime."""

import functools
import itertools

import numpy as np
import pytest
from harness import Graph, floats, integers, run_arguments, save_model, tool


def start():
    g = Graph()
    return g, functools.partial(g.result, domain="com.microsoft")


def test_activations_and_products(check):
    g, result = start()
    x = g.input("x", ["n", 3, 8])
    result("Gelu", x)
    result("BiasGelu", x, floats(8))
    result("FastGelu", x)
    result("FastGelu", x, floats(8))
    result("QuickGelu", x)
    result("QuickGelu", x, alpha=1.0)
    result("FusedMatMul", x, floats(5, 8), transB=1, alpha=0.25)
    a, b = g.feed(floats(3, 3, 3, 3)), g.feed(floats(3, 3, 3, 3))
    for trans, batch in itertools.product((0, 1), repeat=2):
        result("FusedMatMul", a, b, transA=trans, transBatchA=batch)
        result("FusedMatMul", a, b, transB=trans, transBatchB=batch)
    check(g, {"x": floats(2, 3, 8) * 3})


def test_normalizations(check):
    g, result = start()
    x, skip = g.input("x", ["b", "s", 8]), g.input("skip", ["b", "s", 8])
    result("SkipLayerNormalization", x, skip, floats(8), epsilon=0.1)
    result("SkipLayerNormalization", x, g.input("row", ["s", 8]), *floats(3, 8))
    for op, lists in [("SkipLayer", 3), ("SkipSimplifiedLayer", 2)]:
        inputs = x, skip, *floats(lists, 8)
        names = g.node(f"{op}Normalization", *inputs, outputs=4, domain="com.microsoft")
        g.output(names[0], names[3])
    ids, flags = (g.input(name, ["b", "s"], np.int32) for name in ("ids", "flags"))
    words, places, norm = floats(7, 8), floats(9, 8), floats(2, 8)
    op = "EmbedLayerNormalization"
    result(op, ids, flags, words, places, floats(2, 8), *norm, flags, outputs=3)
    result(op, ids, None, words, places, None, *norm, None, ids, outputs=2)
    runs = [
        {
            "x": floats(b, s, 8),
            "skip": floats(b, s, 8),
            "row": floats(s, 8),
            "ids": integers(0, 7, b, s, dtype=np.int32),
            "flags": integers(0, 2, b, s, dtype=np.int32),
        }
        for b, s in [(2, 5), (1, 1)]
    ]
    check(g, *runs)


def test_attention(check):
    g, result = start()
    x, past = g.input("x", ["b", "s", 6]), g.input("past", [2, "b", 2, "p", 4])
    weights = floats(6, 24), floats(24)
    ends, kept = np.int32([3, 1]), np.int32([[1, 1, 0], [0, 1, 1]])
    attention = functools.partial(result, "Attention", num_heads=2)
    attention(x, *weights)
    attention(x, floats(6, 22), floats(22), qkv_hidden_sizes=[8, 8, 6], scale=0.2)
    for mask in ends, np.int32([3, 2, 1, 0]), kept, np.int32(floats(2, 3, 3) > 0):
        attention(x, *weights, mask, mask_filter_value=-3.0)
    attention(x, *weights, kept, None, floats(1, 2, 3, 3))
    attention(x, *weights, np.int32([7, 5]), past, unidirectional=1, outputs=2)
    check(g, {"x": floats(2, 3, 6), "past": floats(2, 2, 2, 4, 4)})


def test_multi_head_attention(check):
    g, result = start()
    q, k = g.input("q", ["b", "s", 8]), g.input("k", ["b", "l", 8])
    v, cache = g.input("v", ["b", "l", 6]), g.input("cache", ["b", 2, "p", 4])
    attention = functools.partial(result, "MultiHeadAttention", num_heads=2)
    attention(q, k, v)
    attention(q, k, v, floats(22), np.int32([5, 2]), scale=0.2)
    attention(q, k, v, None, np.int32(floats(2, 5) > -0.5), floats(2, 1, 3, 5))
    attention(q, cache, cache, floats(24))
    attention(
        q, q, q, floats(24), None, None, cache, cache, unidirectional=1, outputs=3
    )
    shapes = {"q": (3, 8), "k": (5, 8), "v": (5, 6), "cache": (2, 4, 4)}
    check(g, {name: floats(2, *shape) for name, shape in shapes.items()})


def test_rotary_embedding(check):
    g, result = start()
    x, heads = g.input("x", ["b", "s", 16]), g.input("heads", ["b", 3, "s", 8])
    ids = g.input("ids", ["b", "s"], np.int64)
    for interleaved in (0, 1):
        rotary = functools.partial(result, "RotaryEmbedding", interleaved=interleaved)
        rotary(x, ids, *floats(2, 9, 4))
        rotary(heads, g.feed([2]), *floats(2, 9, 4))
        rotary(x, ids, *floats(2, 9, 2), num_heads=2, rotary_embedding_dim=4)
    feeds = {"x": floats(2, 5, 16), "heads": floats(2, 3, 5, 8)}
    check(g, feeds | {"ids": integers(0, 9, 2, 5)})


def test_group_query_attention(check):
    g, result = start()
    q, packed = g.input("q", ["b", "s", 64]), g.input("packed", ["b", "s", 128])
    k, v = g.input("k", ["b", "s", 32]), g.input("v", ["b", "s", 32])
    past = [g.input(name, ["b", 2, "p", 16]) for name in ("pk", "pv")]
    state = *past, g.input("last", ["b"], np.int32), g.input("total", [], np.int32)
    bias, ids = (
        g.input("bias", ["b", 1, "s", "t"]),
        g.input("ids", ["b", "s"], np.int64),
    )
    tables = floats(2, 12, 8)
    attention = functools.partial(
        result, "GroupQueryAttention", num_heads=4, kv_num_heads=2, outputs=3
    )
    attention(q, k, v, *state)
    attention(packed, None, None, *state, *tables, do_rotary=1, local_window_size=2)
    attention(q, k, v, *state, *tables, ids, do_rotary=1, rotary_interleaved=1)
    attention(q, k, v, *state, softcap=2.0, scale=0.5, smooth_softmax=1)
    attention(q, k, v, *state, None, None, None, bias, floats(4))

    def run(tokens, places, lengths):
        b = len(lengths)
        widths = {"q": 64, "packed": 128, "k": 32, "v": 32}
        return {name: floats(b, tokens, width) for name, width in widths.items()} | {
            "pk": floats(b, 2, places, 16),
            "pv": floats(b, 2, places, 16),
            "last": np.int32(lengths) - 1,
            "total": np.array(max(lengths), np.int32),
            "bias": floats(b, 1, tokens, max(lengths)),
            "ids": np.arange(tokens) + np.reshape(lengths, (b, 1)) - tokens,
        }

    # A prompt, a token for each of two sequences, and more tokens into a large cache.
    files = check(g, run(4, 0, [4, 4]), run(1, 5, [6, 3]), run(3, 10, [7]))
    arguments = run_arguments(files["tuned"], run(1, 2, [6]))
    assert "'last' does not fit" in tool("tenon-run", *arguments, status=1).stderr


@pytest.mark.parametrize(
    "op",
    [
        "Attention",
        "BiasGelu",
        "EmbedLayerNormalization",
        "FusedMatMul",
        "GroupQueryAttention",
        "MultiHeadAttention",
        "RotaryEmbedding",
        "SkipLayerNormalization",
        "SkipSimplifiedLayerNormalization",
    ],
)
def test_nodes_that_no_schema_has_checked(tmp_path, op):
    for shapes in [], [()] * 7, [(1, 2, 4), *[(3,)] * 6]:
        g, result = start()
        result(op, *(g.feed(floats(*shape)) for shape in shapes))
        stderr = tool("tenon-translate", save_model(g, tmp_path), status=1).stderr
        assert f"node '{op}_0' ({op}): " in stderr.replace("com.microsoft.", "")


def test_float16(check):
    g, result = start()
    x = g.feed(floats(1, 3, 8, dtype=np.float16))
    result("SkipLayerNormalization", x, x, floats(8, dtype=np.float16))
    result("MultiHeadAttention", x, x, x, num_heads=2, unidirectional=1)
    result("FastGelu", x)
    check(g, rtol=2**-9, atol=1e-4)
