"""The unquantised ops of the domain com.microsoft, against ONNX Runtime."""

import functools
import itertools
import json

import numpy as np
import pytest
from harness import (
    Graph,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)
from onnx import TensorProto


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
    result("FusedMatMul", x, floats(8), alpha=2.0)
    result("TransposeMatMul", a, b, transA=1, alpha=0.5)
    check(g, {"x": floats(2, 3, 8) * 3})


def test_fused_gemm(check):
    g, result = start()
    inputs = g.input("x", ["n", 8]), floats(5, 8), floats(5)
    gemm = functools.partial(result, "FusedGemm", *inputs, transB=1, alpha=0.5)
    for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"):
        gemm(activation=name)
    for name in ("Elu", "LeakyRelu", "ThresholdedRelu"):
        gemm(activation=name, activation_alpha=0.3)
    for name in ("HardSigmoid", "ScaledTanh", "ParametricSoftplus"):
        gemm(activation=name, activation_alpha=0.3, activation_beta=0.6)
    gemm(activation="Selu", activation_alpha=1.5, activation_gamma=1.1, beta=2.0)
    check(g, {"x": floats(3, 8)})


def test_gates(check):
    g, result = start()
    (x, y), (bias, scale), gate = floats(2, 2, 3, 8), floats(2, 8), floats(2, 3, 1)
    inputs, sigmoid = (g.feed(x), g.feed(y)), 1 / (1 + np.exp(-y))
    result("GatedAdd", *inputs, gate)
    result("LinearAttentionGate", inputs[0], bias, scale, inputs[1], outputs=2)
    expected = [x + y * gate, scale * np.logaddexp(0, x + bias), sigmoid]
    heads = x.reshape(2, 3, 2, 4)
    normal = heads / np.sqrt((heads**2).mean(-1, keepdims=True) + 0.25) * scale[:4]
    for name, factor in [("silu", y * sigmoid), ("sigmoid", sigmoid)]:
        result(
            "GatedRMSNorm",
            inputs[0],
            scale[:4],
            inputs[1],
            epsilon=0.25,
            activation=name,
        )
        expected.append(normal.reshape(x.shape) * factor)
    check(g, expected=expected)


def test_layers_with_a_state(check):
    g, result = start()
    x, past = g.input("x", ["b", 8, "s"]), g.input("past", ["b", 8, 2])
    convolve = functools.partial(result, "CausalConvWithState", outputs=2)
    convolve(x, floats(8, 1, 3))
    convolve(x, floats(8, 1, 3), floats(8), past, activation="silu")
    widths = {"narrow": 6, "wide": 12, "value": 20, "decay": 4, "beta": 4}
    narrow, wide, value, *gates = (g.input(n, ["b", "s", w]) for n, w in widths.items())
    state = g.input("state", ["b", 4, 3, 5])
    attention = functools.partial(result, "LinearAttention", kv_num_heads=4, outputs=2)
    attention(wide, wide, value, q_num_heads=4, update_rule="linear")
    for key in narrow, wide:
        attention(narrow, key, value, state, *gates, q_num_heads=2, scale=0.5)
    feeds = {name: floats(2, 3, width) / 2 for name, width in widths.items()}
    shapes = {"x": (8, 3), "past": (8, 2), "state": (4, 3, 5)}
    check(g, feeds | {name: floats(2, *shape) for name, shape in shapes.items()})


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


def test_multimodal_rotary_embedding(check):
    g, result = start()
    x, ids, (cos, sin) = floats(2, 3, 24), integers(0, 9, 3, 2, 3), floats(2, 9, 6)
    inputs, expected = (g.feed(x), g.feed(ids), cos, sin), []
    real, imaginary = np.split(x.reshape(2, 3, 2, 12), 2, -1)
    # Which of the three positions turns each pair.
    for layout, streams in enumerate([[0, 0, 0, 1, 1, 2], [0, 1, 2, 0, 1, 0]]):
        result(
            "MRotaryEmbedding", *inputs, mrope_section=[3, 2, 1], mrope_layout=layout
        )
        rows = np.moveaxis(ids[streams], 0, -1)[:, :, None]
        c, s = cos[rows, range(6)], sin[rows, range(6)]
        turned = [real * c - imaginary * s, real * s + imaginary * c]
        expected.append(np.concatenate(turned, -1).reshape(x.shape))
    check(g, expected=expected)


@pytest.mark.parametrize("capacity", [3, 5])
def test_sliding_window_cache(tmp_path, capacity):
    """The outputs are those of a full cache, whose last tokens the short one holds."""
    models = []
    for name, options in [("full", {}), ("short", {"sliding_window_cache": 1})]:
        g, result = start()
        inputs = g.input("x", [1, "s", 64]), None, None
        inputs += tuple(g.input(name, [1, 1, "p", 16]) for name in "kv")
        inputs += g.input("last", [1], np.int32), g.input("total", [], np.int32)
        tables = np.cos(np.arange(320, dtype=np.float32)).reshape(2, 20, 8)
        options |= {"num_heads": 2, "kv_num_heads": 1, "local_window_size": 3}
        result(
            "GroupQueryAttention", *inputs, *tables, do_rotary=1, outputs=3, **options
        )
        (tmp_path / name).mkdir()
        models.append(save_model(g, tmp_path / name))
    compiled = compile_model(models[1])
    full, short = (dict.fromkeys("kv", floats(1, 1, n, 16)) for n in (0, capacity))
    total = held = 0
    for tokens in (2, 1, 7, 1, 1, 1, 2):
        total += tokens
        for _ in range(tokens):
            held = held + 1 if held < capacity else 3
        feeds = {"x": floats(1, tokens, 64), "last": np.int32([total - 1])}
        feeds["total"] = np.array(total, np.int32)
        wanted, full["k"], full["v"] = run_reference(models[0], feeds | full)
        found, short["k"], short["v"] = run_model(compiled, feeds | short)
        assert_matches(found, wanted)
        for name in "kv":
            assert_matches(short[name][:, :, :held], full[name][:, :, -held:])


def test_attention_as_builders_write_it(check):
    """The lengths come from a mask."""
    g, result = start()
    x, mask = g.input("x", [1, "s", 64]), g.input("mask", [1, "t"], np.int64)
    past = g.input("past", [1, 1, "p", "size"])
    last = g.node("Sub", g.node("ReduceSum", mask, [1]), 1)
    total = g.node("Gather", g.node("Shape", mask), 1)
    lengths = [g.node("Cast", n, to=TensorProto.INT32) for n in (last, total)]
    inputs = x, None, None, past, past, *lengths
    result("GroupQueryAttention", *inputs, num_heads=2, kv_num_heads=1, outputs=3)
    runs = [
        {
            "x": floats(1, s, 64),
            "past": floats(1, 1, p, 16),
            "mask": np.ones((1, s + p), np.int64),
        }
        for s, p in [(4, 0), (1, 4)]
    ]
    report = tool("tenon", "inspect", check(g, *runs)["tuned"], "--json").stdout
    # The mask's length, and not its sum, decides the shapes.
    shapes = [output["shape"] for output in json.loads(report)["outputs"]]
    assert shapes == [[1, "s", 32], *[[1, 1, "max(p, t)", 16]] * 2]


def test_bidirectional_group_query_attention(check):
    g, result = start()
    q, k, v = floats(3, 1, 5, 8)
    inputs = *map(g.feed, (q, k, v)), None, None, np.int32([3]), np.int32(5)
    result("GroupQueryAttention", *inputs, num_heads=1, kv_num_heads=1, causal=0)
    weights = np.exp(q @ k[:, :4].mT / np.float32(8**0.5))
    check(g, expected=[weights / weights.sum(-1, keepdims=True) @ v[:, :4]])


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
        "CausalConvWithState",
        "EmbedLayerNormalization",
        "FusedConv",
        "FusedGemm",
        "FusedMatMul",
        "GatedAdd",
        "GatedRMSNorm",
        "GroupQueryAttention",
        "LinearAttention",
        "LinearAttentionGate",
        "MRotaryEmbedding",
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
