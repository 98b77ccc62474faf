"""The one attention op, with each of its operands, against NumPy in float64."""

import json

import numpy as np
import pytest
import tenon
from harness import (
    TARGETS,
    Graph,
    assert_matches,
    compile_model,
    floats,
    save_model,
    tool,
)

FLAGS = [["-O0"], ["--target=opencl"], *(["--target", target] for target in TARGETS)]
# The queries and the keys: a step, a few steps, a short prompt, and a long one after a cache.
LENGTHS = [(1, 1), (1, 300), (3, 37), (5, 5), (70, 333)]


def attend(q, k, v, visible, bias=0, cap=0, sinks=None):
    k, v = (np.repeat(np.float64(x), q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = q @ k.mT / np.sqrt(q.shape[-1])
    scores = cap * np.tanh(scores / cap) if cap else scores
    weights = np.where(visible, np.exp(scores + bias), 0)
    totals = weights.sum(-1, keepdims=True)
    totals += 0 if sinks is None else np.exp(sinks)[:, None, None]
    terms = np.where(np.expand_dims(visible, -1), weights[..., None] * v[:, :, None], 0)
    return np.float32(terms.sum(-2) / np.where(totals == 0, 1, totals))


def declare(g, heads, shared, depth, features):
    return (
        g.input("q", ["b", heads, "s", depth]),
        g.input("k", ["b", shared, "t", depth]),
        g.input("v", ["b", shared, "t", features]),
    )


@pytest.mark.parametrize("flags", FLAGS, ids=lambda flags: flags[-1])
@pytest.mark.parametrize(
    "sizes", [(6, 2, 64, 64), (5, 1, 12, 70), (2, 2, 8, 3)], ids=str
)
def test_spans_groups_caps_and_masks(tmp_path, flags, sizes):
    g, (heads, shared, depth, features) = Graph(25), sizes
    inputs, valid = declare(g, *sizes), g.input("valid", ["b"], np.int64)
    bias = g.input("bias", [heads, "s", "t"])
    g.result("Attention", *inputs, None, None, None, valid, is_causal=1)
    window = {"left_window_size": 20, "right_window_size": 2, "softcap": 1.5}
    g.result("Attention", *inputs, bias, None, None, valid, **window)
    model = tenon.load(compile_model(save_model(g, tmp_path), *flags))
    for queries, keys in LENGTHS:
        q, lengths = floats(2, heads, queries, depth), np.array([keys, keys // 2])
        k, v = floats(2, shared, keys, depth), floats(2, shared, keys, features)
        # What a query does not read must not reach it.
        k[1, :, keys // 2 :], v[1, :, keys // 2 :], v[0, :, -1, 0] = (
            np.nan,
            np.inf,
            np.nan,
        )
        feed = {
            "q": q,
            "k": k,
            "v": v,
            "valid": lengths,
            "bias": floats(heads, queries, keys),
        }
        ends = lengths.reshape(2, 1, 1, 1)
        ahead = np.arange(keys) - (np.arange(queries)[:, None] + ends - queries)
        near = (np.arange(keys) < ends) & (ahead >= -20) & (ahead <= 2)
        with np.errstate(invalid="ignore"):
            causal, windowed = (
                attend(q, k, v, ahead <= 0),
                attend(q, k, v, near, feed["bias"], 1.5),
            )
        alone, together = (list(model.run(feed, threads=n).values()) for n in (1, 3))
        assert_matches(alone[0], causal, f"{queries} by {keys}")
        assert_matches(alone[1], windowed, f"{queries} by {keys}")
        np.testing.assert_equal(together, alone)


@pytest.mark.parametrize("flags", FLAGS, ids=lambda flags: flags[-1])
def test_sinks(tmp_path, flags):
    g, sinks = Graph(), np.float32([0.5, -np.inf, 6, -2])
    inputs = [
        g.input(name, [1, "s", 16 * n])
        for name, n in zip("qkv", (4, 2, 2), strict=True)
    ]
    lengths = g.input("last", [1], np.int32), g.input("total", [], np.int32)
    operands = *inputs, None, None, *lengths, *[None] * 4, sinks
    heads = {"num_heads": 4, "kv_num_heads": 2, "domain": "com.microsoft"}
    g.result("GroupQueryAttention", *operands, **heads)
    model = tenon.load(compile_model(save_model(g, tmp_path), *flags))
    for length in (2, 150):
        feed = {
            n: floats(1, length, 16 * h) for n, h in zip("qkv", (4, 2, 2), strict=True)
        }
        split = [x.reshape(1, length, -1, 16).swapaxes(1, 2) for x in feed.values()]
        wanted = attend(*split, np.tri(length, dtype=bool), sinks=sinks).swapaxes(1, 2)
        (found,) = model.run(feed | {"last": [length - 1], "total": length}).values()
        assert_matches(found, wanted.reshape(found.shape))


def spell(g, hide):
    q, k, v = declare(g, 2, 2, 16, 16)
    scores = g.node("MatMul", q, g.node("Transpose", k, perm=[0, 1, 3, 2]))
    g.result("MatMul", g.node("Softmax", hide(g.node("Mul", scores, 0.25))), v)


def count_along(g, tensor):
    return g.node("Range", 0, g.node("Gather", g.node("Shape", tensor), 2), 1)


def hide_by_comparisons(g, scores):
    key, query = count_along(g, "k"), g.node("Unsqueeze", count_along(g, "q"), [1])
    late = g.node("Greater", key, query)
    early = g.node("LessOrEqual", key, g.node("Sub", query, 140))
    return g.node("Where", g.node("Or", late, early), -np.inf, scores)


def hide_by_input(g, scores):
    lowest = np.finfo(np.float32).min
    visible = g.input("visible", ["s", "t"], bool)
    capped = g.node("Mul", g.node("Tanh", g.node("Div", scores, 50.0)), 50.0)
    return g.node("Add", capped, g.node("Where", visible, np.float32(0), lowest))


@pytest.mark.parametrize(
    ("hide", "cap"), [(hide_by_comparisons, 0), (hide_by_input, 50)]
)
def test_spelt_out_masks_become_spans(tmp_path, hide, cap):
    g = Graph()
    spell(g, lambda scores: hide(g, scores))
    compiled = compile_model(save_model(g, tmp_path))
    report = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)
    assert (
        report["fusions"]["AttentionMaskFusion"] == 1 and "softmax" not in report["ops"]
    )
    model = tenon.load(compiled)
    for length in (2, 400):
        visible = np.tri(length, dtype=bool) & ~np.tri(length, k=-140, dtype=bool)
        feed = dict(zip("qkv", floats(3, 1, 2, length, 16), strict=True))
        more = {"visible": visible} if cap else {}
        (found,) = model.run(feed | more).values()
        assert_matches(found, attend(*feed.values(), visible, cap=cap))


@pytest.mark.parametrize("target", TARGETS)
def test_threads_share_the_keys_of_a_step(tmp_path, target):
    """The heads are inner, as in a session's cache, and more than a thread takes at once."""
    g, heads, shared, sinks = Graph(), 38, 19, floats(38) * 4
    new = [
        g.input(name, [1, "s", 16 * n])
        for name, n in zip("qkv", (heads, shared, shared), strict=True)
    ]
    past = [g.input(f"past_{name}", [1, shared, "t", 16]) for name in "kv"]
    lengths = g.input("last", [1], np.int32), g.input("total", [], np.int32)
    operands = *new, *past, *lengths, *[None] * 4, sinks
    sizes = {"num_heads": heads, "kv_num_heads": shared, "local_window_size": 700}
    names = g.node(
        "GroupQueryAttention", *operands, outputs=3, **sizes, domain="com.microsoft"
    )
    for name in names:
        g.output(name)
    flags = [
        f"--state={pair[0]}={pair[1]}" for pair in zip(past, names[1:], strict=True)
    ]
    model = tenon.load(
        compile_model(save_model(g, tmp_path), *flags, "--target", target)
    )
    for length, total in [(1, 257), (2, 600), (3, 1500)]:
        q, k, v = (floats(1, n, total, 16) for n in (heads, shared, shared))
        ahead = np.arange(total) - np.arange(total - length, total)[:, None]
        wanted = attend(
            q[:, :, -length:], k, v, (ahead <= 0) & (ahead > -700), sinks=sinks
        )
        feed = {
            name: x[:, :, -length:].swapaxes(1, 2).reshape(1, length, -1)
            for name, x in zip("qkv", (q, k, v), strict=True)
        }
        results = []
        for threads in (1, 3):
            session = model.session(threads=threads)
            session.set_state(
                {"past_k": k[:, :, :-length], "past_v": v[:, :, :-length]}
            )
            results += session.run(
                feed | {"last": [total - 1], "total": total}
            ).values()
        assert_matches(results[0], wanted.swapaxes(1, 2).reshape(1, length, -1))
        np.testing.assert_equal(*results)
