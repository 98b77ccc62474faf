"""Where ONNX has corrected an op, or ONNX Runtime alone defines one."""

import numpy as np
import pytest
from harness import Graph, compile_model, floats, integers, save_model, tool

MICROSOFT = {"domain": "com.microsoft"}


def attend(q, k, v, visible):
    """The output and the weights, which are zeros for a query that sees no key."""
    scores = q @ k.swapaxes(2, 3) / np.sqrt(np.float32(q.shape[3]))
    weights = np.where(visible, np.exp(scores), 0)
    weights /= np.where(
        visible.any(-1, keepdims=True), weights.sum(-1, keepdims=True), 1
    )
    return weights @ v, weights


def pack(heads):
    return heads.swapaxes(1, 2).reshape(len(heads), heads.shape[2], -1)


@pytest.mark.parametrize("opset", [23, 24])
def test_a_row_that_is_masked_whole_gives_zeros(check, opset):
    g, (q, k, v) = Graph(opset), floats(3, 2, 3, 20, 8)
    keep = np.ones((2, 1, 20, 20), bool)
    keep[0, ..., :3] = keep[1, :, 7] = False
    y, weights = attend(q, k, v, keep)
    causal, _ = attend(q, k, v, np.tril(keep))
    heads = [g.feed(x) for x in (q, k, v)]
    g.result("Attention", *heads, g.feed(keep))
    g.result("Attention", *heads, g.feed(np.where(keep, 0, -np.inf).astype("f")))
    g.result("Attention", *heads, g.feed(keep), is_causal=1)
    packed = [g.feed(pack(x)) for x in (q, k, v)]
    g.result("Attention", *packed, g.feed(keep), q_num_heads=3, kv_num_heads=3)
    g.output(g.node("Attention", *heads, keep, outputs=4, qk_matmul_output_mode=3)[3])
    check(g, expected=[y, y, causal, pack(y), weights])


def test_nan_in_a_row_with_keys_propagates(check):
    g, (q, k, v) = Graph(23), floats(3, 1, 1, 4, 8)
    keep = np.array([[False], [False], [True], [True]]).repeat(4, 1)
    q[0, 0, 1:3, 0] = np.nan
    g.result("Attention", g.feed(q), g.feed(k), g.feed(v), g.feed(keep))
    y, _ = attend(q, k, v, keep)
    assert np.isnan(y).any(-1).ravel().tolist() == [False, False, True, False]
    check(g, expected=[y])


def test_masked_attention_is_still_one_kernel(tmp_path):
    g = Graph(23)
    x, keep = g.input("x", ["b", "s", 32]), g.input("keep", ["b", 1, "s", "s"], bool)
    g.result("Attention", x, x, x, keep, q_num_heads=4, kv_num_heads=4)
    compiled = compile_model(save_model(g, tmp_path))
    report = tool("tenon", "inspect", compiled, "--json").stdout
    assert '"attention"' in report and '"softmax"' not in report


@pytest.mark.parametrize("queries", [1, 4])
def test_the_causal_mask_ends_at_the_last_valid_key(check, queries):
    g, valid = Graph(24), np.array([10, 4, 2, 0])
    q, (k, v) = floats(4, 2, queries, 8), floats(2, 4, 2, 12, 8)
    inputs = [g.feed(x) for x in (q, k, v)] + [None] * 3 + [g.feed(valid)]
    g.result("Attention", *inputs, is_causal=1)
    g.result("Attention", *inputs)
    ends = valid.reshape(4, 1, 1, 1)
    causal = np.arange(12) <= np.arange(queries)[:, None] + ends - queries
    masks = causal, np.arange(12) < ends
    check(g, expected=[attend(q, k, v, mask)[0] for mask in masks])


@pytest.mark.parametrize("window", [0, 1])
def test_group_query_attention_with_a_narrow_window(check, window):
    g = Graph()
    q, k, v = (g.feed(floats(1, 4, width)) for width in (16, 8, 8))
    inputs = q, k, v, None, None, g.feed(np.int32([3])), g.feed(np.int32(4))
    options = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": window}
    g.result("GroupQueryAttention", *inputs, outputs=3, **options, **MICROSOFT)
    check(g)


def test_align_corners_spreads_over_the_whole_output(check):
    g = Graph()
    x, scales = g.feed(floats(1, 2, 7, 4)), np.float32([1, 1, 0.6, 1.7])
    for mode in "nearest", "linear", "cubic":
        options = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
        g.result("Resize", x, None, scales, **options)
        g.result("Resize", x, None, g.feed(scales), **options)
    check(g)


def test_max_unpool_undoes_max_pool_of_an_odd_size(check):
    g, window = Graph(), {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = g.feed(floats(2, 3, 5, 7))
    pooled = g.node("MaxPool", x, outputs=2, **window)
    g.result("MaxUnpool", *pooled, [2, 3, 5, 7], **window)
    g.result("MaxUnpool", *pooled, g.feed([2, 3, 5, 7]), **window)
    check(g)


@pytest.mark.parametrize("channels_last", [0, 1])
def test_a_quantized_pool_divides_by_its_whole_kernel(check, channels_last):
    g = Graph()
    x = g.input("x", [1, "a", "b", "c"], np.uint8)
    coding = np.float32(0.5), np.uint8(7)
    for pads in [0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 2, 0]:
        for count in 0, 1:
            options = {"kernel_shape": [3, 3], "strides": [2, 3], "pads": pads}
            options |= {"ceil_mode": 1, "count_include_pad": count}
            options |= {"channels_last": channels_last, **MICROSOFT}
            g.result("QLinearAveragePool", x, *coding, *coding, **options)
    # The steps are multiples of 36, so that no mean is near a tie.
    shapes = (1, 4, 4, 4), (1, 5, 7, 8)
    check(g, *({"x": integers(0, 7, *s, dtype=np.uint8) * 36 + 7} for s in shapes))
