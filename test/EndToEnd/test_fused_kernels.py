"""Kernels that stand for several ops, or for a faster algorithm, on each target."""

import json

import numpy as np
from harness import (
    Graph,
    compile_model,
    floats,
    integers,
    run_model,
    run_reference,
    save_model,
    tool,
    whole,
)


def fusions(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)["fusions"]


def conv(g, x, weights, **attributes):
    return g.node("Conv", x, weights, whole(len(weights)), **attributes)


def check_near_largest(folder, g, runs, flags):
    """Winograd's bound is relative to the largest output, and not to each."""
    path = save_model(g, folder)
    compiled = compile_model(path, *flags)
    for run in runs:
        feeds = g.feeds | run
        expected = run_reference(path, feeds)
        for found, wanted in zip(run_model(compiled, feeds), expected, strict=True):
            assert found.shape == wanted.shape
            assert np.abs(found - wanted).max() <= 1e-5 * np.abs(wanted).max()
    return compiled


def test_winograd(tmp_path, flags):
    g = Graph()
    sizes = [(1, 16, 16, 12, 12), (2, 19, 70, 13, 18), (1, 130, 100, 7, 7)]
    for n, depth, columns, h, w in [*sizes, (1, 64, 48, 45, 43)]:
        x = g.feed(floats(n, depth, h, w))
        y = conv(g, x, floats(columns, depth, 3, 3), pads=[1] * 4)
        g.result("Relu", g.node("Add", y, g.feed(floats(n, columns, h, w))))
    x = g.input("x", ["n", 17, "h", "w"])
    g.result("Conv", x, floats(21, 17, 3, 3), pads=[0, 2, 3, 0])
    runs = [{"x": floats(n, 17, h, w)} for n, h, w in [(1, 1, 1), (3, 30, 23)]]
    assert fusions(check_near_largest(tmp_path, g, runs, flags))["Winograd"] == 5


def test_winograd_leaves_infinite_weights(check):
    g, weights = Graph(), floats(16, 16, 3, 3)
    weights[2, 3, 1, 1] = np.inf
    g.result("Conv", g.feed(whole(1, 16, 16, 16)), weights)
    assert "Winograd" not in fusions(check(g)["tuned"])


def test_separable_chains(check, flags):
    g = Graph()
    x = g.input("x", ["n", 9, 59, 61])

    def depthwise(x, size, **attributes):
        weights = whole(150, 1, size, size)
        y = conv(g, x, weights, group=150, pads=[size // 2] * 4, **attributes)
        return g.node("Clip", y, -6.0, 6.0)

    def expand():
        return g.node("Relu", conv(g, x, whole(150, 9, 1, 1)))

    y = conv(g, depthwise(expand(), 3), whole(9, 150, 1, 1))
    g.result("Add", y, x)
    g.output(depthwise(expand(), 5, strides=[2, 2]))
    shared = expand()
    g.output(
        shared, conv(g, depthwise(shared, 3, dilations=[2, 1]), whole(70, 150, 1, 1))
    )
    runs = [{"x": whole(n, 9, 59, 61)} for n in [1, 2]]
    files = check(g, *runs, flags=flags, rtol=0, atol=0)
    assert fusions(files["tuned"])["SeparableConvFusion"] == 3


def test_chain_reads_a_planar_image(check):
    g = Graph()
    y = conv(g, g.feed(whole(1, 3, 50, 50)), whole(60, 3, 1, 1))
    g.output(conv(g, y, whole(60, 1, 3, 3), group=60))
    counts = fusions(check(g, rtol=0, atol=0)["tuned"])
    assert counts["SeparableConvFusion"] == counts["ViewFusion"] == 1


def test_views_and_concatenations(check, flags):
    g = Graph()
    x = conv(g, g.input("x", ["n", 3, "h", 11]), whole(57, 3, 3, 3), pads=[1] * 4)
    a, b = g.node("Split", x, [20, 37], axis=1, outputs=2)
    c = g.node("Add", b, conv(g, b, whole(37, 37, 2, 1), pads=[1, 0, 0, 0]))
    g.output(conv(g, g.node("Concat", a, b, c, axis=1), whole(18, 94, 1, 1)))
    g.result("Concat", b, a, axis=1)
    g.output(conv(g, a, whole(20, 1, 3, 3), group=20))
    rows = g.node("Transpose", g.feed(whole(5, 3, 40)), perm=[1, 0, 2])
    half = g.node("Slice", rows, [4], [36], [2])
    g.result("MatMul", half, whole(32, 7))
    g.result("Mul", g.node("Reshape", half, [3, 5, 2, 16]), g.feed(whole(16)))
    part = g.node("Slice", g.feed(integers(1, 9, 6, 50)), [30], [50], [1])
    g.result("Div", g.feed(integers(-99, 99, 6, 20)), part)
    runs = [{"x": whole(n, 3, h, 11)} for n, h in [(1, 3), (2, 10)]]
    counts = fusions(check(g, *runs, flags=flags, rtol=0, atol=0)["tuned"])
    assert counts["ConcatConvFusion"] == 1 and counts["ViewFusion"] >= 8


def test_deep_products(check, flags):
    g = Graph()
    for m, k, n in [(31, 4099, 70), (300, 2400, 64)]:
        y = g.node("Add", g.node("MatMul", g.feed(whole(m, k)), whole(k, n)), whole(n))
        g.result("Mul", y, g.feed(whole(m, n)))
    g.result("MatMul", g.input("x", ["m", 4200]), whole(4200, 33))
    runs = [{"x": whole(m, 4200)} for m in [1, 150]]
    check(g, *runs, flags=flags, rtol=0, atol=0)


def test_moving_rows_and_squares(check, flags):
    g = Graph()
    x = g.input("x", ["p", 19, "q"])
    g.result("Transpose", x, perm=[2, 1, 0])
    g.result("Transpose", x, perm=[0, 2, 1])
    g.result("Transpose", g.feed(integers(0, 99, 32, 3, 17, dtype=np.int8)))
    g.result("Gather", x, g.feed(integers(-19, 19, 2, 4)), axis=1)
    g.result("Pad", x, [1, -2, 0, 0, 3, 0], 1.5)
    g.result("Concat", x, g.node("Neg", x), axis=1)
    g.result("Concat", g.feed(whole(2, 5000)), g.feed(whole(2, 3)), axis=1)
    runs = [{"x": whole(p, 19, q)} for p, q in [(1, 1), (35, 21)]]
    check(g, *runs, flags=flags, rtol=0, atol=0)


def attend(g, q, k, v, mask=None, guard=False):
    """The operands are [batch, positions, heads, features]."""
    q, v = (g.node("Transpose", x, perm=[0, 2, 1, 3]) for x in (q, v))
    k = g.node("Mul", g.node("Transpose", k, perm=[0, 2, 3, 1]), 0.5)
    scores = g.node("Div", g.node("MatMul", q, k), 3.0)
    weights = g.node("Softmax", g.node("Add", scores, mask) if mask else scores)
    if guard:
        weights = g.node("Where", g.node("IsNaN", weights), 0.0, weights)
    return g.result("Transpose", g.node("MatMul", weights, v), perm=[0, 2, 1, 3])


def test_attention(check, flags):
    g = Graph()
    for m, n, depth, features in [(1, 130, 64, 64), (50, 300, 9, 21), (17, 5, 32, 3)]:
        q, k = g.feed(floats(2, m, 3, depth)), g.feed(floats(2, n, 3, depth))
        v = g.feed(floats(2, n, 3, features))
        attend(g, q, k, v, g.feed(floats(2, 1, m if n == 300 else 1, n)))
    q, k = g.input("q", ["b", "m", 2, 20]), g.input("k", ["b", "n", 2, 20])
    attend(g, q, k, g.node("Neg", k), g.input("mask", ["m", "n"]))
    x = g.feed(floats(4, 20, 8))
    scores = g.node("MatMul", x, g.node("Transpose", x, perm=[0, 2, 1]))
    g.result("MatMul", g.node("Softmax", scores), x)
    runs = [
        {"q": floats(b, m, 2, 20), "k": floats(b, n, 2, 20), "mask": floats(m, n)}
        for b, m, n in [(1, 1, 1), (2, 3, 257), (1, 70, 129)]
    ]
    assert fusions(check(g, *runs, flags=flags)["tuned"])["AttentionFusion"] == 5


def test_attention_to_no_keys_is_zero(check):
    g = Graph()
    k = g.input("k", [1, "n", 2, 8])
    for m in [2, 20]:
        attend(g, g.feed(floats(1, m, 2, 8)), k, k)
    zeros = [np.zeros((1, m, 2, 8), np.float32) for m in [2, 20]]
    for flags in [[], ["--target", "opencl"]]:
        files = check(g, {"k": floats(1, 0, 2, 8)}, flags=flags, expected=zeros)
        assert fusions(files["tuned"])["AttentionFusion"] == 2


def test_attention_with_masks_that_are_not_finite(check):
    g = Graph()
    for m in [2, 20]:
        mask = np.zeros((6, 1, m, 200), np.float32)
        mask[0, :, :, :150] = -np.inf
        mask[1, :, 0] = -np.inf
        mask[2, :, 1] = np.finfo(np.float32).min
        mask[3, :, 0, 140] = np.nan
        mask[4, :, 1, 3] = np.inf
        v = floats(6, 200, 1, 16)
        v[5, 7, 0, 2] = v[1, 7, 0, 2] = np.nan
        for guard in [False, True]:
            q, k = floats(6, m, 1, 8), floats(6, 200, 1, 8)
            attend(g, *map(g.feed, (q, k, v, mask)), guard=guard)
    assert fusions(check(g)["tuned"])["AttentionFusion"] == 4


def test_attention_look_alikes(check):
    g = Graph()
    for kind in ["axis", "shared", "broadcast"]:
        q, k, v = (g.feed(floats(2, 6, 6)) for _ in range(3))
        scores = g.node("MatMul", q, k)
        if kind == "broadcast":
            scores = g.node("Add", scores, g.feed(floats(3, 2, 6, 6)))
        weights = g.node("Softmax", scores, axis=1 if kind == "axis" else -1)
        g.result("MatMul", weights, v)
        if kind == "shared":
            g.output(weights)
    assert "AttentionFusion" not in fusions(check(g)["tuned"])


def test_matrix_times_vector_from_memory(check, flags):
    g = Graph()
    g.result("MatMul", g.feed(whole(1, 1003)), whole(1003, 601))
    check(g, flags=flags, rtol=0, atol=0)


def test_long_epilogues_and_inner_softmax(check, flags):
    g = Graph()
    y = g.node("MatMul", g.feed(floats(13, 9)), floats(9, 75))
    g.result("Mul", g.node("Sigmoid", y), g.feed(floats(13, 1)))
    x = g.input("x", ["p", 5, "q"])
    g.result("Add", g.node("Tanh", x), x)
    g.result("Softmax", x, axis=1)
    special = floats(2, 5, 83)
    special[0, 1, :3] = [np.nan, np.inf, -np.inf]
    check(g, {"x": floats(1, 5, 1)}, {"x": special}, flags=flags)
