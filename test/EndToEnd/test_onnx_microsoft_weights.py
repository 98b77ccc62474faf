"""The ops of com.microsoft with quantized weights or experts, against ONNX Runtime."""

import functools
import json

import ml_dtypes
import numpy as np
import pytest
from harness import (
    Graph,
    assert_run_fails,
    floats,
    integers,
    save_model,
    tool,
)

U8, I8, I32 = np.uint8, np.int8, np.int32


def start():
    g = Graph()
    return g, functools.partial(g.result, domain="com.microsoft")


def codes(dtype, *shape):
    info = ml_dtypes.iinfo(dtype)
    # Without VNNI, ONNX Runtime's sums of larger signed weights saturate.
    low, high = (-64, 63) if dtype == I8 else (info.min, info.max)
    return integers(low, high + 1, *shape).astype(dtype)


def scales(*shape, size=0.02):
    return np.asarray((abs(floats(*shape)) + 0.5) * size, np.float32)


def count_ops(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)["ops"]


def test_gather_block_quantized(check):
    g, result = start()
    ids = g.input("ids", ["b", "s"], np.int64)
    gather = functools.partial(result, "GatherBlockQuantized", block_size=16)
    for bits in (4, 8):
        inputs = codes(U8, 40, 7 * bits), ids, scales(40, 4)
        gather(*inputs, bits=bits)
        gather(*inputs, codes(U8, 40, bits // 2), bits=bits)
    for dtype in (ml_dtypes.int4, ml_dtypes.uint4):
        table = codes(dtype, 40, 37)
        for axis, shape in enumerate([(3, 37), (40, 3)]):
            inputs = table, ids, scales(*shape)
            gather(*inputs, quantize_axis=axis)
            for along in (0, -1):
                gather(
                    *inputs, codes(dtype, *shape), quantize_axis=axis, gather_axis=along
                )
    files = check(g, {"ids": integers(-37, 37, 2, 5)}, {"ids": integers(0, 37, 1, 1)})
    wrong = {"ids": np.int64([[40]])}
    assert_run_fails(files["tuned"], wrong, "GatherBlockQuantized", "out of range")


@pytest.mark.parametrize(("dtype", "width"), [(U8, 256), (ml_dtypes.int4, 512)])
def test_tables_stay_packed(check, dtype, width):
    g, result = start()
    table, halves = codes(dtype, 4096, width), scales(4096, 16).astype(np.float16)
    result("GatherBlockQuantized", table, g.feed(I32([7, 4095])), halves, block_size=32)
    for compiled in check(g, rtol=2**-10).values():
        assert compiled.stat().st_size < 1.1 * (4096 * 256 + halves.nbytes)


def test_matmul_bnb4(check):
    g, result = start()
    x = g.input("x", ["n", 3, 25])
    for kind in (0, 1):
        weights = codes(U8, 88), scales(11, size=1)
        result("MatMulBnb4", x, *weights, K=25, N=7, block_size=16, quant_type=kind)
    check(g, {"x": floats(2, 3, 25)})


def test_matmul_nbits_with_group_indices(check):
    g, result = start()
    x, groups = g.feed(floats(3, 64)), integers(0, 4, 64, dtype=I32)
    for zero_points in None, floats(20) + 8:
        weights = codes(U8, 5, 4, 8), scales(20), zero_points, groups
        result("MatMulNBits", x, *weights, K=64, N=5, block_size=16)
    check(g)


def test_quantized_attention(check):
    g, result = start()
    x, past = g.input("x", ["b", "s", 6], U8), g.input("past", [2, "b", 2, "p", 4])
    attention = functools.partial(result, "QAttention", num_heads=2)
    for dtype in (U8, I8):
        inputs = x, codes(dtype, 6, 24), floats(24), scales(size=0.01)
        attention(*inputs, scales(), I32([3, 1]), U8(120), codes(dtype))
        rest = None, U8(99), codes(dtype, 24), past
        attention(*inputs, scales(24), *rest, unidirectional=1, outputs=2)
    feeds = {"x": codes(U8, 2, 3, 6), "past": floats(2, 2, 2, 4, 4)}
    assert count_ops(check(g, feeds, atol=1e-4)["tuned"]).keys() >= {
        "qnn.matmul",
        "attention",
    }


def test_quantized_embeddings(check):
    g, result = start()
    ids, flags = (g.feed(integers(0, high, 2, 5, dtype=I32)) for high in (7, 2))
    for dtype, segments in [(U8, flags), (I8, None)]:
        tables = [codes(dtype, *shape, 8) for shape in [(7,), (9,), (2,), (), ()]]
        steps, zeros = list(scales(5, 1)), list(codes(dtype, 5, 1))
        if segments is None:
            tables[2] = steps[2] = zeros[2] = None
        inputs = ids, segments, *tables, flags, *steps, *zeros
        result("QEmbedLayerNormalization", *inputs, outputs=2)
    check(g)


def test_dynamic_quantize_lstm(check):
    g, result = start()
    x = g.input("x", ["s", "b", 6])
    lstm = functools.partial(result, "DynamicQuantizeLSTM", hidden_size=5, outputs=3)
    weights = codes(I8, 2, 6, 20), codes(I8, 2, 5, 20), floats(2, 40)
    state = None, *(g.feed(floats(2, 3, 5)) for _ in "hc"), floats(2, 15)
    steps = scales(2, 20), np.zeros((2, 20), I8), scales(2, 20), np.zeros((2, 20), I8)
    lstm(x, *weights, *state, *steps, direction="bidirectional")
    steps = scales(1, size=0.01), U8([120]), scales(1, size=0.01), U8([131])
    lstm(x, codes(U8, 1, 6, 20), codes(U8, 1, 5, 20), *[None] * 5, *steps)
    files = check(g, {"x": floats(4, 3, 6)}, {"x": floats(1, 3, 6)})
    assert count_ops(files["tuned"])["qnn.matmul"] == 6


def routed(g, experts):
    x, logits = g.input("x", ["b", "s", 32]), g.input("logits", ["t", experts])
    runs = [
        {"x": floats(b, s, 32), "logits": floats(b * s, experts)}
        for b, s in [(2, 7), (1, 1)]
    ]
    return x, logits, runs


SWIGLU = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7}


def test_mixture_of_experts(check):
    g, result = start()
    x, logits, runs = routed(g, 4)
    second = floats(4, 32, 16) / 4, floats(4, 32)
    for name in ("relu", "gelu", "silu", "identity"):
        first = floats(4, 16, 32) / 6, None
        result("MoE", x, logits, *first, *second, k=2, activation_type=name)
    first = floats(4, 32, 32) / 3, floats(4, 32)
    options = SWIGLU | {"activation_beta": 1.0, "swiglu_limit": 2.0}
    result(
        "MoE", x, logits, *first, *second, k=3, normalize_routing_weights=1, **options
    )
    check(g, *runs)


def test_many_experts(check):
    g, result = start()
    x, logits, runs = routed(g, 70)
    result("MoE", x, logits, floats(70, 4, 32), None, floats(70, 32, 4) / 8, k=3)
    # The experts share their kernels' code.
    assert check(g, *runs)["tuned"].stat().st_size < 500_000


def test_quantized_experts(check):
    g, result = start()
    x, logits, runs = routed(g, 3)
    for bits, blocks, block in [(4, (2,), {"block_size": 16}), (8, (), {})]:
        layers = [
            (
                codes(U8, 3, n, 4 * bits),
                scales(3, n, *blocks, size=0.5**bits),
                floats(3, n),
            )
            for n in (64, 32)
        ]
        options = SWIGLU | block | {"k": 2, "expert_weight_bits": bits}
        inputs = x, logits, *layers[0], *layers[1]
        result("QMoE", *inputs, **options)
        shapes = [(3, n, 1) if blocks else (3, n) for n in (64, 32)]
        zero_points = [codes(U8, *shape) for shape in shapes]
        result("QMoE", *inputs, None, None, None, *zero_points, **options)
    files = check(g, *runs, atol=1e-4)
    assert count_ops(files["tuned"])["qnn.block_matmul"] == 24


@pytest.mark.parametrize(
    "op",
    [
        "DynamicQuantizeLSTM",
        "GatherBlockQuantized",
        "MatMulBnb4",
        "MoE",
        "NhwcMaxPool",
        "QAttention",
        "QEmbedLayerNormalization",
        "QLinearConv",
        "QMoE",
    ],
)
def test_nodes_that_no_schema_has_checked(tmp_path, op):
    for shapes in [], [()] * 12, [(1, 2, 4), *[(3,)] * 11], [(2, 2, 2)] * 12:
        g, result = start()
        result(op, *(g.feed(codes(U8, *shape)) for shape in shapes))
        stderr = tool("tenon", "compile", save_model(g, tmp_path), status=1).stderr
        assert f"node '{op}_0' ({op}): " in stderr.replace("com.microsoft.", "")
