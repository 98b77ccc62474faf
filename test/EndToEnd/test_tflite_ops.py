"""Every TFLite op, against its formula in NumPy."""

import math
import re

import numpy as np
import pytest
from flatbuffers import flexbuffers
from harness import ROOT, compile_model, floats, integers, run_model
from tflite_models import Model, Quantized

f32, i32 = np.float32, np.int32
GROUPS = []


def group(build):
    GROUPS.append(build)
    return build


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def round_away(x):
    return np.sign(x) * np.floor(np.abs(x) + 0.5)


def windows(x, size, stride, same, dilation=1, fill=0):
    """[batch, positions..., channels, window...]"""
    spans = [(k - 1) * dilation + 1 for k in size]
    pads = [
        max((-(-n // stride) - 1) * stride + span - n, 0) * same
        for n, span in zip(x.shape[1:-1], spans, strict=True)
    ]
    pairs = [(0, 0), *((p // 2, p - p // 2) for p in pads), (0, 0)]
    x = np.pad(x, pairs, constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, x.ndim - 1))
    steps = [slice(None, None, s) for s in (stride, dilation)]
    return view[:, *[steps[0]] * len(size), :, *[steps[1]] * len(size)]


def conv(x, w, stride=1, same=True, dilation=1):
    patches = windows(x, w.shape[1:3], stride, same, dilation)
    return np.einsum("nhwcij,oijc->nhwo", patches, w)


def spread(x, w, stride):
    """A transposed convolution with no padding, by [outputs, window..., channels]."""
    sizes = (np.array(x.shape[1:-1]) - 1) * stride + w.shape[1:-1]
    y = np.zeros((len(x), *sizes, len(w)), x.dtype)
    for tap in np.ndindex(w.shape[1:-1]):
        pairs = zip(tap, x.shape[1:-1], strict=True)
        y[:, *(slice(t, t + n * stride, stride) for t, n in pairs)] += x @ w[:, *tap].T
    return y


def strides(n, padding="SAME"):
    return {"stride_h": n, "stride_w": n, "padding": padding}


@group
def elementwise(m):
    a, b = floats(2, 5) * 4, floats(5)
    x, y, positive = m.feed(a), m.feed(b), m.feed(np.abs(a))
    gelu = f32(a * (1 + np.vectorize(math.erf)(a / 2**0.5)) / 2)
    for op, value in {
        "ABS": abs(a), "CEIL": np.ceil(a), "COS": np.cos(a), "EXP": np.exp(a),
        "ELU": np.where(a < 0, np.expm1(a), a), "FLOOR": np.floor(a), "GELU": gelu,
        "HARD_SWISH": a * np.clip(a + 3, 0, 6) / 6, "LOGISTIC": sigmoid(a), "NEG": -a,
        "RELU": a.clip(0), "RELU6": a.clip(0, 6), "RELU_0_TO_1": a.clip(0, 1),
        "RELU_N1_TO_1": a.clip(-1, 1), "ROUND": a.round(), "SIGN": np.sign(a),
        "SIN": np.sin(a), "SQUARE": a * a, "TANH": np.tanh(a), "CAST": i32(a),
        "BITCAST": a.view(i32), "ZEROS_LIKE": np.zeros_like(a),
    }.items():  # fmt: skip
        m.op(op, [x], value)
    m.op("LOG", [positive], np.log(abs(a)))
    m.op("SQRT", [positive], abs(a) ** 0.5)
    m.op("RSQRT", [positive], abs(a) ** -0.5)
    m.op("POW", [positive, y], abs(a) ** b)
    for op, value in {
        "ADD": a + b, "SUB": a - b, "MUL": a * b, "DIV": a / b, "FLOOR_DIV": a // b,
        "FLOOR_MOD": a % b, "MAXIMUM": np.maximum(a, b), "MINIMUM": np.minimum(a, b),
        "PRELU": np.where(a < 0, a * b, a), "SQUARED_DIFFERENCE": (a - b) ** 2,
    }.items():  # fmt: skip
        m.op(op, [x, y], value)
    m.op("ADD", [x, y], (a + b).clip(0, 6), "Add", fused_activation_function="RELU6")
    m.op("ADD_N", [x, x, positive], a + a + abs(a))
    m.op("LEAKY_RELU", [x], np.where(a < 0, a * 3, a), "LeakyRelu", alpha=3)
    m.op(
        "BUCKETIZE", [x], i32(np.digitize(a, [-1, 2])), "Bucketize", boundaries=[-1, 2]
    )
    faked = round_away(a.clip(-2, 5))
    m.op("FAKE_QUANT", [x], faked, "FakeQuant", min=-2.2, max=4.8, num_bits=3)
    rise, run = f32(np.meshgrid(*[[-np.inf, -2, -0.0, 0, 1, np.inf]] * 2))
    m.op("ATAN2", [m.feed(rise), m.feed(run)], np.arctan2(rise, run))
    half = np.float16(a)
    m.op("MUL", [m.feed(half), half], half * half)
    m.op("DEQUANTIZE", [half], f32(half))

    i, j = i32([7, -7, 7, -7, 6, 2]), i32([2, 2, -2, -2, -3, 2])
    x, y = m.feed(i), m.feed(j)
    for op, value in {
        "FLOOR_DIV": i // j, "FLOOR_MOD": i % j, "BITWISE_XOR": i ^ j, "EQUAL": i == j,
        "NOT_EQUAL": i != j, "LESS": i < j, "LESS_EQUAL": i <= j, "GREATER": i > j,
        "GREATER_EQUAL": i >= j, "RIGHT_SHIFT": i >> j.clip(0),
    }.items():  # fmt: skip
        m.op(op, [x, y], value)
    p, q = m.feed(i > 0), m.feed(j > 0)
    m.op("LOGICAL_AND", [p, q], p.value & q.value)
    m.op("LOGICAL_OR", [p, q], p.value | q.value)
    m.op("LOGICAL_NOT", [p], ~p.value)
    m.op("SELECT_V2", [p, x, 0], np.where(p.value, i, i32(0)))
    m.op("SELECT", [m.feed([True, False]), a, -a], a * f32([[1], [-1]]))


@group
def layers(m):
    a, w, b = floats(2, 6, 5, 4), floats(3, 3, 2, 4), floats(3)
    x = m.feed(a)
    relu = {"fused_activation_function": "RELU"}
    m.op(
        "CONV_2D",
        [x, w, b],
        (conv(a, w, 2) + b).clip(0),
        "Conv2D",
        **strides(2),
        **relu,
    )
    wide = {"dilation_h_factor": 2, "dilation_w_factor": 2} | strides(1, "VALID")
    m.op("CONV_2D", [x, w, b], conv(a, w, 1, False, 2) + b, "Conv2D", **wide)
    d = floats(1, 3, 3, 8)
    y = np.einsum("nhwcij,ijc->nhwc", windows(a.repeat(2, 3), (3, 3), 1, True), d[0])
    options = strides(1) | {"depth_multiplier": 2}
    m.op(
        "DEPTHWISE_CONV_2D",
        [x, d, d[0, 0, 0]],
        y + d[0, 0, 0],
        "DepthwiseConv2D",
        **options,
    )
    y = spread(a, w, 2)[:, :12] + b
    m.op("TRANSPOSE_CONV", [y.shape, w, x, b], y, "TransposeConv", **strides(2))
    y = spread(a, w, 1)[:, 1:7, :5, :2]
    m.op("TRANSPOSE_CONV", [m.feed(y.shape), w, x], y, "TransposeConv", **strides(1))
    v, k = floats(1, 3, 4, 4, 2), floats(2, 2, 3, 2, 2)
    y = np.einsum("ndhwcijk,ijkco->ndhwo", windows(v, (2, 2, 3), 1, True), k)
    m.op("CONV_3D", [m.feed(v), k], y, "Conv3D", stride_d=1, **strides(1))
    y = spread(v, k.transpose(3, 0, 1, 2, 4), 1)
    options = strides(1, "VALID") | {"stride_d": 1}
    m.op("CONV_3D_TRANSPOSE", [y.shape, k, m.feed(v)], y, "Conv3D", **options)

    patches = windows(a, (3, 2), 2, True, fill=np.nan)
    for op, y in {
        "MAX_POOL_2D": np.nanmax(patches, (4, 5)),
        "AVERAGE_POOL_2D": np.nanmean(patches, (4, 5)),
        "L2_POOL_2D": np.nanmean(patches**2, (4, 5)) ** 0.5,
    }.items():
        m.op(op, [x], y, "Pool2D", filter_height=3, filter_width=2, **strides(2))
    w = floats(3, 20)
    m.op("FULLY_CONNECTED", [x, w, b], a.reshape(-1, 20) @ w.T + b, "FullyConnected")
    w = floats(3, 4)
    m.op("FULLY_CONNECTED", [x, w, None], a @ w.T, "FullyConnected", keep_num_dims=True)
    m.op("BATCH_MATMUL", [x, w], a @ w.T, "BatchMatMul", adj_y=True)
    m.op("BATCH_MATMUL", [x, x], a.swapaxes(2, 3) @ a, "BatchMatMul", adj_x=True)

    for options, place, nearest in [
        ({}, lambda i, n, k: i * n / k, np.floor),
        ({"align_corners": True}, lambda i, n, k: i * (n - 1) / (k - 1), round_away),
        (
            {"half_pixel_centers": True},
            lambda i, n, k: (i + 0.5) * n / k - 0.5,
            round_away,
        ),
    ]:
        rows, columns = place(np.arange(8), 6, 8), place(np.arange(9), 5, 9)
        y = a[:, i32(nearest(rows))][:, :, i32(nearest(columns))]
        m.op("RESIZE_NEAREST_NEIGHBOR", [x, [8, 9]], y, "ResizeNearest", **options)
        mix = [
            [np.interp(at, np.arange(n), unit) for unit in np.eye(n)]
            for at, n in ((rows, 6), (columns, 5))
        ]
        y = f32(np.einsum("nhwc,hi,wj->nijc", a, *mix))
        m.op("RESIZE_BILINEAR", [x, [8, 9]], y, "ResizeBilinear", **options)


@group
def reductions(m):
    a = floats(2, 3, 2, 5)
    x = m.feed(a)
    for op, reduce in {
        "SUM": np.sum, "MEAN": np.mean, "REDUCE_MAX": np.max, "REDUCE_MIN": np.min,
        "REDUCE_PROD": np.prod,
    }.items():  # fmt: skip
        m.op(op, [x, [-1, 1, 1]], reduce(a, (1, 3)), "Reducer")
    m.op("MEAN", [x, 0], a.mean(0, keepdims=True), "Reducer", keep_dims=True)
    m.op("REDUCE_ANY", [m.feed(a > 0), [2]], (a > 0).any(2), "Reducer")
    m.op("REDUCE_ALL", [m.feed(a > 0), [2]], (a > 0).all(2), "Reducer")
    m.op("ARG_MAX", [x, 1], a.argmax(1), "ArgMax", output_type="INT64")
    m.op("ARG_MIN", [x, -1], i32(a.argmin(-1)), "ArgMin", output_type="INT32")
    y = a.sum(1, keepdims=True) - a.cumsum(1)
    m.op("CUMSUM", [x, 1], y, "Cumsum", exclusive=True, reverse=True)
    m.op("SOFTMAX", [x], softmax(a * 2), "Softmax", beta=2)
    m.op("LOG_SOFTMAX", [x], np.log(softmax(a)))
    m.op("L2_NORMALIZATION", [x], a / np.linalg.norm(a, axis=-1, keepdims=True))
    y = a / (2 + 0.5 * (a * a) @ f32(np.tri(5, k=1) - np.tri(5, k=-2))) ** 0.75
    options = {"radius": 1, "bias": 2, "alpha": 0.5, "beta": 0.75}
    m.op("LOCAL_RESPONSE_NORMALIZATION", [x], y, "LocalResponseNorm", **options)
    m.op("TOPK_V2", [x, 2], (-np.sort(-a)[..., :2], i32(np.argsort(-a)[..., :2])))
    m.op("UNIQUE", [m.feed([5, 2, 5, 9, 2])], ([5, 2, 9], [0, 1, 0, 2, 1]), "Unique")


@group
def shapes(m):
    a = floats(2, 4, 6, 4)
    x = m.feed(a)
    m.op("SHAPE", [x], i32(a.shape), "ShapeOf", out_type="INT32")
    m.op("RANK", [x], 4)
    m.op("RESHAPE", [x, [8, -1]], a.reshape(8, -1))
    m.op("RESHAPE", [x], a.ravel(), "Reshape", new_shape=[-1])
    longer = m.op("EXPAND_DIMS", [x, -2], a[:, :, :, None])
    m.op("SQUEEZE", [longer], a, "Squeeze", squeeze_dims=[3])
    m.op("FILL", [m.feed([2, 3]), 1.5], np.full((2, 3), f32(1.5)))
    m.op("BROADCAST_TO", [m.feed([1, 2]), [3, 2]], [[1, 2]] * 3)
    m.op("BROADCAST_ARGS", [m.feed([3, 1, 2]), [5, 1]], [3, 5, 2])
    m.op("RANGE", [m.feed(9), 2, -3], [9, 6, 3])
    m.op(
        "CONCATENATION", [x, -a], np.concatenate([a, -a], -2), "Concatenation", axis=-2
    )
    m.op("PACK", [x, -a], np.stack([a, -a], -1), "Pack", values_count=2, axis=-1)
    m.op("UNPACK", [x], tuple(a), "Unpack", num=2)
    m.op("SPLIT", [2, x], tuple(np.split(a, 3, 2)), "Split", num_splits=3)
    m.op(
        "SPLIT_V",
        [x, [1, -1, 2], 2],
        tuple(np.split(a, [1, 4], 2)),
        "SplitV",
        num_splits=3,
    )
    m.op("TRANSPOSE", [x, [2, 0, 3, 1]], a.transpose(2, 0, 3, 1))
    m.op("REVERSE_V2", [x, [1, 2]], a[:, ::-1, ::-1])
    m.op("TILE", [x, [1, 2, 1, 2]], np.tile(a, [1, 2, 1, 2]))
    pads = [[0, 0], [1, 3], [2, 0], [0, 1]]
    m.op("PAD", [x, pads], np.pad(a, pads))
    m.op("PADV2", [x, pads, 7.0], np.pad(a, pads, constant_values=7))
    for mode in "reflect", "symmetric":
        m.op(
            "MIRROR_PAD",
            [x, pads],
            np.pad(a, pads, mode),
            "MirrorPad",
            mode=mode.upper(),
        )
    y = np.concatenate([a[:, i::2, j::2] for i, j in np.ndindex(2, 2)], 3)
    m.op("SPACE_TO_DEPTH", [x], y, "SpaceToDepth", block_size=2)
    m.op("DEPTH_TO_SPACE", [m.feed(y)], a, "DepthToSpace", block_size=2)
    padded = np.pad(a, [[0, 0], [1, 1], [3, 0], [0, 0]])
    y = np.concatenate([padded[:, i::2, j::3] for i, j in np.ndindex(2, 3)])
    m.op("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [3, 0]]], y)
    m.op("BATCH_TO_SPACE_ND", [m.feed(y), [2, 3], [[1, 1], [3, 0]]], a)


@group
def indexing(m):
    a = floats(3, 4, 5)
    x = m.feed(a)
    m.op("SLICE", [x, [1, 0, 2], [2, -1, 1]], a[1:, :, 2:3])
    m.op("SLICE", [x, m.feed([1, 1, 2]), m.feed([2, -1, 1])], a[1:, 1:, 2:3])
    for bounds, masks, y in [
        ([[-1, 9, 1], [0, -9, 99], [-1, -2, 3]], {}, a[-1:0:-1, 9:-9:-2, 1:99:3]),
        ([[-1, 2], [0, 1], [1, 1]], {"shrink_axis_mask": 1, "end_mask": 2}, a[-1, 2:]),
        ([[0, 0, 1], [0, 0, 3], [1] * 3], {"new_axis_mask": 1, "ellipsis_mask": 2}, a[None, ..., 1:3]),
        ([[1], [0], [-1]], {"begin_mask": 1, "end_mask": 1}, a[::-1]),
        ([[1, 1], [1, 2], [1, 1]], {"offset": True}, a[1:2, 1:3]),
        ([m.feed([-2]), m.feed([7]), [1]], {}, a[-2:]),
        ([[2], [1], [1]], {}, a[2:1]),
    ]:  # fmt: skip
        m.op("STRIDED_SLICE", [x, *bounds], y, "StridedSlice", **masks)
    y = a.copy()
    y[:2, 1:2, 3:] = 0
    m.op("DYNAMIC_UPDATE_SLICE", [x, y[:2, 1:2, 3:], m.feed([-1, 1, 9])], y)
    picks = integers(0, 3, 3, 2, dtype=i32)
    at = m.feed(picks)
    m.op("GATHER", [x, at], a[:, picks], "Gather", axis=1)
    y = np.stack([row[:, some] for row, some in zip(a, picks, strict=True)])
    m.op("GATHER", [x, at], y, "Gather", axis=2, batch_dims=1)
    m.op("GATHER_ND", [x, at], a[*picks.T])
    m.op("EMBEDDING_LOOKUP", [m.feed([2, 0]), a], a[[2, 0]])
    y = np.stack([np.r_[r[:n][::-1], r[n:]] for r, n in zip(a, [2, 4, 0], strict=True)])
    m.op("REVERSE_SEQUENCE", [x, [2, 4, 0]], y, "ReverseSequence", seq_dim=1)
    m.op("WHERE", [m.feed(a > 0)], np.argwhere(a > 0))
    y = [[0, 0, 5], [5, 0, 0]]
    m.op("ONE_HOT", [m.feed([1, -1, 0]), 2, 5, 0], y, "OneHot", axis=0)
    m.op("SCATTER_ND", [m.feed([[1], [3], [1]]), [1, 2, 4], [4]], [0, 5, 0, 2])
    y = [[9, 4], [5, 9]]
    m.op(
        "SPARSE_TO_DENSE",
        [m.feed([[0, 1], [1, 0]]), [2, 2], [4, 5], 9],
        y,
        "SparseToDense",
    )
    m.op("SEGMENT_SUM", [x, m.feed([0, 0, 2])], np.stack([a[0] + a[1], a[0] * 0, a[2]]))
    data, ids = m.feed([2, 3, 4, 5]), m.feed([2, 0, 2, -1])
    m.op("UNSORTED_SEGMENT_SUM", [data, ids, 3], [3, 0, 6])
    m.op("UNSORTED_SEGMENT_PROD", [data, ids, 3], [3, 1, 8])
    m.op("UNSORTED_SEGMENT_MAX", [data, ids, 3], [3, -(2**31), 4])
    m.op("UNSORTED_SEGMENT_MIN", [data, ids, 3], [3, 2**31 - 1, 2])
    m.op("MATRIX_DIAG", [x], a[..., None] * np.eye(5, dtype=f32))
    y = a.copy()
    y[:, range(4), range(4)] = a[..., 0]
    m.op("MATRIX_SET_DIAG", [x, a[..., 0]], y)


def lstm(m, xs, full):
    """The first 17 inputs after `xs`, the state, the norms and the outputs."""
    cells, size = 4, 2 if full else 4
    w, r, b = floats(4, cells, 3), floats(4, cells, size), floats(4, cells)
    peep, norms, p, q = floats(4, cells), floats(4, cells), floats(2, cells), floats(2)
    h, c, ys = np.zeros((2, size), f32), np.zeros((2, cells), f32), []
    state = [m.state(h), m.state(c)]

    def gate(g, x, h, c):
        y = x @ w[g].T + h @ r[g].T + (c * peep[g] if full and g != 2 else 0)
        if full:
            y = (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True) * norms[g]
        return y + b[g]

    for x in xs:
        keep = sigmoid(gate(1, x, h, c))
        admit = sigmoid(gate(0, x, h, c)) if full else 1 - keep
        c = (keep * c + admit * np.tanh(gate(2, x, h, c))).clip(-0.5, 0.5)
        h = sigmoid(gate(3, x, h, c)) * np.tanh(c)
        ys.append(h := h @ p.T + q if full else h)
    if full:
        return [*w, *r, *peep[[0, 1, 3]], *b, p, q], state, list(norms), np.stack(ys)
    inputs = [None, *w[1:], None, *r[1:], *[None] * 4, *b[1:], None, None]
    return inputs, state, [None] * 4, np.stack(ys)


def rnn(m, xs):
    w, r, b, h = floats(4, 3), floats(4, 4), floats(4), np.zeros((2, 4), f32)
    inputs = [w, r, b, m.state(h)]
    return inputs, np.stack([h := np.tanh(x @ w.T + h @ r.T + b) for x in xs])


@group
def recurrent(m):
    a = floats(5, 2, 3)
    x, first, by_batch = m.feed(a), m.feed(a[0]), m.feed(a.swapaxes(0, 1).copy())
    tanh = {"fused_activation_function": "TANH"}
    clipped = tanh | {"cell_clip": 0.5}
    weights, state, norms, y = lstm(m, a, True)
    inputs, y = [by_batch, *weights, *state, *norms], y.swapaxes(0, 1)
    m.op("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "SequenceLSTM", **clipped)
    weights, state, norms, y = lstm(m, a, False)
    m.op("LSTM", [first, *weights, *state, *norms], y[0], "LSTM", **clipped)
    (w0, s0, _, y0), (w1, s1, _, y1) = lstm(m, a, False), lstm(m, a[::-1], False)
    inputs = [x, *w0, *w1, *s0, *s1, *[None] * 9]
    m.op(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        (y0, y1[::-1]),
        "BidirectionalLSTM",
        **clipped,
    )

    inputs, y = rnn(m, a)
    m.op("RNN", [first, *inputs], y[0], "RNN", **tanh)
    inputs, y = rnn(m, a)
    m.op(
        "UNIDIRECTIONAL_SEQUENCE_RNN",
        [x, *inputs],
        y,
        "SequenceRNN",
        time_major=True,
        **tanh,
    )
    (w0, y0), (w1, y1) = rnn(m, a), rnn(m, a[::-1])
    inputs, y = (
        [by_batch, *w0, *w1, *[None] * 3],
        np.dstack([y0, y1[::-1]]).swapaxes(0, 1),
    )
    m.op(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        inputs,
        y,
        "BidirectionalRNN",
        merge_outputs=True,
        **tanh,
    )
    w, t, b = floats(4, 3), floats(4, 5), floats(2)
    y = (a[0] @ w.T * t[:, -1]).reshape(2, 2, 2).sum(2) + b
    m.op("SVDF", [first, w, t, b, m.state(np.zeros((2, 20), f32))], y, "SVDF", rank=2)


@group
def subgraphs(m):
    a = floats(3)
    cond, body, negate, square = (Model(m) for _ in range(4))
    cond.op("LESS", [cond.feed(0), 3], True)
    cond.feed(a)
    body.op("ADD", [body.feed(0), 1], 0)
    body.op("MUL", [body.feed(a), 2.0], a)
    negate.op("NEG", [negate.feed(a)], a)
    square.op("SQUARE", [square.feed(a)], a)
    x = m.feed(a)
    loop = {"cond_subgraph_index": cond.index, "body_subgraph_index": body.index}
    m.op("WHILE", [m.feed(0), x], (3, a * 8), "While", **loop)
    m.op("WHILE", [m.feed(5), x], (5, a), "While", **loop)
    branches = {
        "then_subgraph_index": negate.index,
        "else_subgraph_index": square.index,
    }
    m.op("IF", [m.feed([True]), x], -a, "If", **branches)
    m.op("IF", [m.feed([False]), x], a * a, "If", **branches)
    m.op("FlexAssert", [m.feed(True), x], ())
    composite = {"name": "acme.square", "decomposition": square.index}
    fields = {"more_options_type": "Composite", "more_options": composite}
    m.op("STABLEHLO_COMPOSITE", [x], a * a, fields=fields)


@group
def detection(m):
    # The second box overlaps the first by exactly 1/2.
    boxes = f32([[0, 0, 2, 2], [0, 0, 2, 1], [4, 4, 6, 6], [8, 8, 9, 9]])
    inputs = [m.feed(boxes), m.feed([0.75, 0.5, 0.875, 0.25]), 3, 0.5, 0.25]
    m.op("NON_MAX_SUPPRESSION_V4", inputs, ([2, 0, 0], 2))
    m.op("NON_MAX_SUPPRESSION_V5", [*inputs, 0.0], ([2, 0, 0], [0.875, 0.75, 0], 2))

    anchors = f32([[1, 1, 2, 2]] * 4)
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    offsets = np.hstack([(centres - 1) / 2 * f32([10, 8]), np.log(sizes / 2) * 5])
    scores = f32([[9, 7, 1], [9, 5, 6], [9, 0, 8], [9, 2, 1]]) / 8
    inputs = [m.feed(offsets[None]), m.feed(scores[None]), anchors]
    options = {"y_scale": 10.0, "x_scale": 8, "h_scale": 5.0, "w_scale": 5.0}
    options |= {"nms_score_threshold": 0.25, "nms_iou_threshold": 0.4, "num_classes": 2}
    options |= {"max_detections": 3, "max_classes_per_detection": 1}
    for regular, picks, labels in (
        (False, [2, 0, 3], [1, 0, 0]),
        (True, [2, 0, 1], [1, 0, 1]),
    ):
        best = scores[:, 1:][picks, labels]
        outputs = boxes[None, picks], f32([labels]), best[None], [3.0]
        data = flexbuffers.Dumps(options | {"use_regular_nms": regular})
        m.op(
            "TFLite_Detection_PostProcess",
            inputs,
            outputs,
            fields={"custom_options": list(data)},
        )


def rescale(x, factor):
    """Rounds to the high word of the product, and again after the shift."""
    fraction, exponent = np.frexp(np.float64(factor))
    mantissa = np.int64(round_away(fraction * 2**31))
    high = ((x << exponent.clip(0)) * mantissa + 2**30) >> 31
    return np.int64(round_away(high / 2.0 ** (-exponent).clip(0)))


def stored(steps, scale, zero, dtype=np.int8, lowest=-np.inf):
    limits = np.iinfo(dtype)
    value = (steps + zero).clip(max(limits.min, lowest), limits.max)
    return Quantized(value.astype(dtype), scale, zero)


@group
def quantized(m):
    def draw(*shape, scale, zero=0, dtype=np.int8, axis=0):
        limits = np.iinfo(dtype)
        value = integers(limits.min + 1, limits.max + 1, *shape, dtype=dtype)
        return Quantized(value, scale, zero, axis)

    ties = f32(np.arange(-300, 300) / 4)
    m.op("QUANTIZE", [m.feed(ties)], stored(round_away(ties * 2), 0.5, 3))
    a, b = draw(2, 5, 5, 80, scale=0.125, zero=-7), draw(80, scale=0.1875, zero=20)
    x, y, p, q = m.feed(a), m.feed(b), a.steps(), b.steps()
    m.op("DEQUANTIZE", [x], f32(a.real()))
    m.op("QUANTIZE", [x], stored(rescale(p, 1 / 3), 0.375, 100, np.uint8))
    left, right = rescale(p << 20, 1 / 3), rescale(q << 20, 1 / 2)
    m.op("ADD", [x, y], stored(rescale(left + right, 1.5 / 2**20), 0.25, 5), "Add")
    m.op("SUB", [x, y], stored(rescale(left - right, 1.5 / 2**20), 0.25, 5), "Sub")
    m.op("MUL", [x, y], stored(rescale(p * q, 3 / 256), 2, 0), "Mul")
    steps = (rescale(p << 7, 1 / 3) - rescale(q << 7, 1 / 2)) ** 2
    m.op(
        "SQUARED_DIFFERENCE", [x, y], stored(rescale(steps, 0.375**2 / 2**16), 4, -128)
    )
    m.op("RELU6", [x], stored(rescale(p, 2).clip(0, 96), 0.0625, -9))
    m.op("ABS", [x], stored(rescale(abs(p), 0.25), 0.5, 0))
    steps = np.where(p < 0, rescale(p, 0.125), rescale(p, 0.5))
    m.op("LEAKY_RELU", [x], stored(steps, 0.25, 1), "LeakyRelu", alpha=0.25)
    m.op("LOGISTIC", [x], stored(round_away(sigmoid(a.real()) * 256), 1 / 256, -128))
    # The factor 4 is 2^30 * 2^(3 - 31), and takes in the division as 64 / 80.
    steps = round_away(((p.sum(3) * (2**36 // 80) + 2**30) >> 31) / 8)
    m.op("MEAN", [x, [3]], stored(steps, 1 / 32, 2), "Reducer")
    pads = [[0, 0], [1, 0], [0, 0], [0, 2]]
    m.op("PAD", [x, pads], stored(np.pad(p, pads), 0.125, -7))
    mean = np.nanmean(
        windows(np.float64(a.value), (2, 3), 2, True, fill=np.nan), (4, 5)
    )
    options = {"filter_height": 2, "filter_width": 3} | strides(2)
    m.op(
        "AVERAGE_POOL_2D",
        [x],
        stored(round_away(mean) + 7, 0.125, -7),
        "Pool2D",
        **options,
    )

    # These sums are too deep for one exact product in float32.
    scales = np.array([3, 5, 7]) / 1024
    w, bias = draw(3, 3, 3, 80, scale=scales), i32([900, -5000, 7])
    steps = rescale(conv(p, w.steps()) + bias, scales / 8 / 3)
    inputs = [x, w, Quantized(bias, scales / 8)]
    options = strides(1) | {"fused_activation_function": "RELU"}
    m.op("CONV_2D", inputs, stored(steps, 3, -4, lowest=-4), "Conv2D", **options)
    u, k = (draw(n, 300, scale=0.25, zero=120, dtype=np.uint8) for n in (4, 3))
    steps = rescale(u.steps() @ k.steps().T + bias, 1 / 16 / 100)
    inputs = [m.feed(u), k, Quantized(bias, 1 / 16)]
    m.op("FULLY_CONNECTED", inputs, stored(steps, 100, 128, np.uint8), "FullyConnected")
    wide = draw(1, 4, 4, 80, scale=0.125, dtype=np.int16)
    steps = np.floor((conv(wide.steps(), w.steps()) + bias) * scales / 16 + 0.5)
    inputs = [m.feed(wide), w, Quantized(np.int64(bias), scales / 8)]
    m.op("CONV_2D", inputs, stored(steps, 2, 0, np.int16), "Conv2D", **strides(1))


@group
def stored_weights(m):
    dense = f32([[1, 2, 0, 0], [0, 3, 0, 0], [0, 0, 0, 0], [0, 0, 4, 5]])
    blocks = {"segments_type": "Ints", "segments": {"values": [0, 1, 2]}}
    blocks |= {"indices_type": "Bytes", "indices": {"values": [0, 1]}}
    blocks["is_compressed"] = True
    two = {"dense_size": 2}
    sparsity = {"traversal_order": [0, 1, 2, 3], "block_map": [0, 1]}
    sparsity["levels"] = [two, blocks, two, two]
    data = f32([1, 2, 0, 3, 0, 0, 4, 5]).tobytes()
    m.op("DENSIFY", [m.constant(dense, data, sparsity=sparsity)], dense)
    nibbles = Quantized(np.int8([-8, 7, -1]), 0.5)
    m.op("DEQUANTIZE", [m.constant(nibbles, b"\x78\x0f", type="INT4")], [-4, 3.5, -0.5])
    # Whole numbers up to 127 lose nothing if they are quantized in a run.
    a = f32([[127, -3, 40, 9]])
    w = Quantized(integers(-127, 128, 3, 4, dtype=np.int8), [0.5, 0.25, 2])
    m.op("FULLY_CONNECTED", [m.feed(a), w, None], f32(a @ w.real().T), "FullyConnected")
    m.op("EMBEDDING_LOOKUP", [m.feed([2, 1]), w], f32(w.real()[[2, 1]]))


@group
def complex_numbers(m):
    x, gain = floats(2, 3, 6), (floats(5) + 1j * floats(5)).astype(np.complex64)
    z = np.fft.rfft2(x, (2, 8)).astype(np.complex64)
    spectrum = m.op("RFFT2D", [m.feed(x), [2, 8]], z)
    product = m.op("MUL", [spectrum, gain], z * gain)
    rows = m.op("RESHAPE", [product, [4, 5]], (z * gain).reshape(4, 5))
    widened = m.op("CAST", [m.feed(x)], x.astype(np.complex64))
    m.returns(
        m.op("REAL", [rows], rows.value.real),
        m.op("IMAG", [rows], rows.value.imag),
        m.op("COMPLEX_ABS", [spectrum], abs(z)),
        m.op("COMPLEX_ABS", [widened], abs(x)),
    )


def c_struct(*numbers):
    return {"custom_options": list(i32(numbers).tobytes())}


@group
def mediapipe_convolutions(m):
    x, w, bias = floats(1, 3, 4, 2), floats(3, 3, 4, 2), floats(3)
    full, same, valid = spread(x, w, 2) + bias, 1, 2
    for padding, y in [
        (valid, full),
        (same, full[:, :6, 1:9]),
        (same, full[:, 1:6, 1:9]),
    ]:
        options = c_struct(padding, 2, 2)
        m.op("Convolution2DTransposeBias", [m.feed(x), w, bias], y, fields=options)


@group
def mediapipe_pools(m):
    x, options = floats(2, 5, 4, 3), c_struct(1, 2, 2, 2, 2, 0, 0, 0, 0, 0)
    patches = windows(x, (2, 2), 2, True, fill=-np.inf).reshape(2, 3, 2, 3, 4)
    best = patches.max(-1), f32(patches.argmax(-1) + 0.1)
    pooled = m.op("MaxPoolingWithArgmax2D", [m.feed(x)], best, fields=options)
    padded = np.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)])
    y = np.where(padded == best[0].repeat(2, 1).repeat(2, 2), padded, 0)
    m.op("MaxUnpooling2D", pooled, y, fields=options)


@pytest.mark.parametrize("build", GROUPS)
def test_ops(tmp_path, build):
    m = Model()
    build(m)
    m.check(tmp_path)


RANDOM = {"RANDOM_UNIFORM": (0.5, 12**-0.5), "RANDOM_STANDARD_NORMAL": (0, 1)}


def test_random_ops(tmp_path):
    m = Model()
    for op in RANDOM:
        m.op(op, [[10000]], np.zeros(10000, f32))
    outputs = run_model(compile_model(m.save(tmp_path)), {})
    found = [(y.mean(), y.std()) for y in outputs]
    np.testing.assert_allclose(found, list(RANDOM.values()), atol=0.07)


def test_every_listed_op_has_a_test():
    m = Model()
    for build in GROUPS:
        build(m)
    tested = {code.get("custom_code", code["code"]) for code in m.codes} | set(RANDOM)
    page = (ROOT / "build" / "docs" / "reference" / "tflite-ops.md").read_text()
    listed = set(re.findall(r"^\| `(\w+)`", page, re.MULTILINE))
    assert len(listed) >= 120
    # test_tflite_state.py has these, as they need several runs.
    tested |= {"ASSIGN_VARIABLE", "READ_VARIABLE"}
    assert listed == tested - {"STABLEHLO_COMPOSITE"}
