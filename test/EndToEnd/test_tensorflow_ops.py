"""Every TensorFlow op, against its documented formula in NumPy."""

import itertools
import math
import re

import numpy as np
import test_tensorflow_checks as checks
import test_tensorflow_graphs as graphs
import test_tensorflow_loops as loops
import test_tensorflow_signals as signals
from graphdef import Graph, Raw
from harness import LEVELS, ROOT, compile_model, floats, integers, run_model

F, I32 = np.float32, np.int32


def ints(*values):
    return np.array(values, I32)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_every_listed_op_is_tested(tmp_path, monkeypatch):
    """Runs the tests with their compiles left out, to see what they build."""
    built, save = set(), Graph.save

    def record(graph, folder, *flags):
        path = save(graph, folder)
        built.update(re.findall(r'op: "(\w+)"', path.read_text()))
        return path

    monkeypatch.setattr(Graph, "check", record)
    monkeypatch.setattr(Graph, "save", record)
    for name, test in globals().items():
        if name.startswith("test_") and test is not test_every_listed_op_is_tested:
            test(tmp_path)
    graphs.test_both_placeholders(tmp_path)
    graphs.test_functions(tmp_path, True)
    graphs.test_switch_and_merge(tmp_path, True, True)
    graphs.test_a_training_flag_drops_its_branch(tmp_path)
    loops.test_list_ops(tmp_path)
    loops.test_array_ops(tmp_path)
    loops.test_loops_and_conditionals_nest(tmp_path, True)
    signals.test_transforms(tmp_path)
    signals.test_complex_arithmetic(tmp_path)
    signals.test_a_magnitude_does_not_overflow(tmp_path)
    checks.test_a_control_edge_runs_an_assert(tmp_path, "NoOp")
    checks.test_a_control_edge_runs_check_numerics(tmp_path, "CheckNumericsV2")
    page = (ROOT / "build/docs/reference/tensorflow-ops.md").read_text()
    listed = set(re.findall(r"^\| `(\w+)`", page, re.M))
    assert len(listed) >= 150
    assert listed - built == set()


def test_unary(tmp_path):
    g, x = Graph(), np.array([-7, -2.5, -0.5, 0, 0.25, 1.5, 8], F)
    odd = np.array([-np.inf, 1, np.nan, np.inf], F)
    erf, elu = np.vectorize(math.erf), np.where(x > 0, x, np.expm1(x))
    groups = [
        (
            x,
            {
                "Abs": abs,
                "Asinh": np.arcsinh,
                "Atan": np.arctan,
                "Ceil": np.ceil,
                "Cos": np.cos,
            },
        ),
        (
            x,
            {
                "Cosh": np.cosh,
                "Erf": erf,
                "Exp": np.exp,
                "Expm1": np.expm1,
                "Floor": np.floor,
            },
        ),
        (
            x,
            {"Neg": np.negative, "Rint": np.rint, "Round": np.rint, "Sigmoid": sigmoid},
        ),
        (
            x,
            {
                "Sign": np.sign,
                "Sin": np.sin,
                "Sinh": np.sinh,
                "Square": np.square,
                "Tan": np.tan,
            },
        ),
        (x, {"Tanh": np.tanh, "OnesLike": np.ones_like, "ZerosLike": np.zeros_like}),
        (
            x / 9,
            {
                "Acos": np.arccos,
                "Asin": np.arcsin,
                "Atanh": np.arctanh,
                "Log1p": np.log1p,
            },
        ),
        (x + 9, {"Acosh": np.arccosh, "Log": np.log, "Sqrt": np.sqrt}),
        (x + 9, {"Inv": np.reciprocal, "Reciprocal": np.reciprocal}),
        (odd, {"IsFinite": np.isfinite, "IsInf": np.isinf, "IsNan": np.isnan}),
        (x > 0, {"LogicalNot": np.invert}),
        (ints(-3, 0, 5), {"Invert": np.invert}),
    ]
    for value, ops in groups:
        for op, formula in ops.items():
            g.expect(formula(value), op, value)
    g.expect(elu, "Elu", x)
    g.expect(1.05070099 * np.where(x > 0, x, 1.67326324 * elu), "Selu", x)
    g.expect(1 - erf(x), "Erfc", x)
    g.expect(np.maximum(x, 0), "Relu", x)
    g.expect(x.clip(0, 6), "Relu6", x)
    g.expect(x.clip(-1, 1), "ClipByValue", x, -1.0, 1.0)
    g.expect(np.maximum(x, x * 0.2), "LeakyRelu", x)
    g.expect((x + 9) ** -0.5, "Rsqrt", x + 9)
    g.expect(np.log1p(np.exp(x)), "Softplus", x)
    g.expect(x / (1 + abs(x)), "Softsign", x)
    g.expect((x * x).sum() / 2, "L2Loss", x)
    g.expect(x.astype(I32), "Cast", x, DstT=I32, SrcT=F, Truncate=False)
    g.expect(x.view(I32), "Bitcast", x, type=I32)
    g.expect(np.square(x.astype(np.float16)), "Square", x.astype(np.float16))
    g.expect(x, "EnsureShape", x, shape=Raw("shape { dim { size: -1 } }"))
    g.expect((x, odd), "IdentityN", x, odd)
    for op in ["Identity", "PreventGradient", "ReadVariableOp", "Snapshot"]:
        g.expect(x, op, x)
    for op in ["StopGradient", "CheckNumerics", "PlaceholderWithDefault"]:
        g.expect(x, op, x)
    g.check(tmp_path)


def test_binary(tmp_path):
    g, x, y = Graph(), np.array([[-7], [0], [2], [5.5]], F), np.array([-2, 2, 3], F)
    i, j, z = x.astype(I32), y.astype(I32), np.array([0, 2, 3], F)
    groups = [
        (
            x,
            y,
            {"Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply},
        ),
        (
            x,
            y,
            {
                "Div": np.divide,
                "RealDiv": np.divide,
                "Mod": np.fmod,
                "FloorMod": np.mod,
            },
        ),
        (
            x,
            y,
            {"Maximum": np.maximum, "Minimum": np.minimum, "FloorDiv": np.floor_divide},
        ),
        (
            x,
            y,
            {"Equal": np.equal, "NotEqual": np.not_equal, "ApproximateEqual": np.equal},
        ),
        (x, y, {"Less": np.less, "LessEqual": np.less_equal, "Greater": np.greater}),
        (x, y, {"GreaterEqual": np.greater_equal}),
        (x, z, {"Pow": np.power}),
        (x, np.array([-2, -0.0, 0, 2, np.inf], F), {"Atan2": np.arctan2}),
        (
            i,
            j,
            {"FloorDiv": np.floor_divide, "FloorMod": np.mod, "TruncateMod": np.fmod},
        ),
        (i, j, {"BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or}),
        (i, j, {"BitwiseXor": np.bitwise_xor}),
        (i, j + 2, {"LeftShift": np.left_shift, "RightShift": np.right_shift}),
        (x > 0, y > 0, {"LogicalAnd": np.logical_and, "LogicalOr": np.logical_or}),
    ]
    for a, b, ops in groups:
        for op, formula in ops.items():
            g.expect(formula(a, b), op, a, b)
    with np.errstate(all="ignore"):
        g.expect(np.where(z == 0, 0, x / z), "DivNoNan", x, z)
        g.expect(np.where(z == 0, 0, x * np.inf), "MulNoNan", x * np.inf, z)
        g.expect(np.where(x == 0, 0, x / z), "Xdivy", x, z)
        g.expect(np.where(x == 0, 0, x * np.log(z)), "Xlogy", x, z)
        g.expect(np.where(x == 0, 0, x * np.log(z)), "Xlog1py", x, z - 1)
    g.expect(np.trunc(x / y), "TruncateDiv", x, y)
    g.expect((x - y) ** 2, "SquaredDifference", x, y)
    g.expect(y + y + z, "AddN", y, y, z)
    g.expect(np.cross(y, z), "Cross", y, z)
    a, b = floats(3, 3), floats(3, 3)
    g.expect(np.where(y[:, None] > 0, a, b), "Select", y > 0, a, b)
    g.expect(np.where(y > 0, a, b), "SelectV2", y > 0, a, b)
    g.check(tmp_path)


def test_reductions_and_products(tmp_path):
    g, x, y = Graph(), floats(2, 3, 4), floats(2, 5, 4)
    ops = {
        "Sum": np.sum,
        "Prod": np.prod,
        "Mean": np.mean,
        "Max": np.max,
        "Min": np.min,
    }
    for op, formula in ops.items():
        g.expect(formula(x, (0, 2), keepdims=True), op, x, [-1, 0], keep_dims=True)
    g.expect(x, "Sum", x, g.add("Range", 0, 0, 1))
    g.expect((x > -1).all(1), "All", x > -1, 1)
    g.expect((x > 1).any(1), "Any", x > 1, 1)
    g.expect(np.linalg.norm(x, axis=1), "EuclideanNorm", x, 1)
    g.expect(x.argmax(1), "ArgMax", x, 1)
    g.expect(x.argmin(2).astype(I32), "ArgMin", x, -1, output_type=I32)
    g.expect(x.cumprod(1), "Cumprod", x, 1)
    g.expect(x.sum(0) - x.cumsum(0), "Cumsum", x, 0, exclusive=True, reverse=True)
    g.expect(x[0].T @ x[1], "MatMul", x[0], x[1], transpose_a=True)
    for op in ["BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"]:
        g.expect(x @ y.swapaxes(1, 2), op, x, y, adj_y=True, Tout=F)
    g.expect(np.einsum("abc,adc->bd", x, y), "Einsum", x, y, equation="abc,adc->bd")
    g.check(tmp_path)


def test_shapes(tmp_path):
    g, x, y = Graph(), floats(2, 3, 4), floats(2, 3, 4)
    pads = [[0, 0], [1, 2], [3, 0]]
    g.expect(ints(2, 3, 4), "Shape", x)
    g.expect(([2, 3, 4], [3, 4]), "ShapeN", x, y[0], out_type=np.int64)
    g.expect(I32(3), "Rank", x)
    g.expect(I32(24), "Size", x)
    g.expect(np.full((2, 3), 1.5), "Fill", [2, 3], 1.5)
    g.expect(np.broadcast_to(x[0], x.shape), "BroadcastTo", x[0], [2, 3, 4])
    g.expect(ints(1, 4, 7), "Range", 1, 8, 3)
    g.expect(ints(8, 5, 2), "Range", 8, 1, -3)
    g.expect(np.linspace(1, 2, 5), "LinSpace", 1.0, 2.0, 5)
    g.expect(x.reshape(4, 6), "Reshape", x, [4, -1])
    g.expect(x[..., None], "ExpandDims", x, -1)
    g.expect(x[:1, 0], "Squeeze", x[:1, :1], squeeze_dims=[1])
    g.expect(x.transpose(2, 0, 1), "Transpose", x, [2, 0, 1])
    g.expect(x[::-1, :, ::-1], "ReverseV2", x, [0, -1])
    g.expect(np.tile(x, (2, 1, 2)), "Tile", x, [2, 1, 2])
    g.expect(np.hstack([x, y]), "Concat", 1, x, y)
    g.expect(np.dstack([x, y]), "ConcatV2", x, y, -1)
    g.expect(x, "ParallelConcat", x[:1], x[1:])
    g.expect(np.stack([x, y], -1), "Pack", x, y, axis=-1)
    g.expect(tuple(x.swapaxes(0, 1)), "Unpack", x, axis=1, num=3)
    g.expect(tuple(np.split(x, 2, 2)), "Split", 2, x, num_split=2)
    g.expect(tuple(np.split(x, [1, 3], 2)), "SplitV", x, [1, -1, 1], 2, num_split=3)
    g.expect(np.pad(x, pads), "Pad", x, pads)
    g.expect(np.pad(x, pads, constant_values=7), "PadV2", x, pads, 7.0)
    for mode in ["reflect", "symmetric"]:
        g.expect(np.pad(x, pads, mode), "MirrorPad", x, pads, mode=mode.upper())
    g.expect(np.triu(x, -1), "MatrixBandPart", x, 1, -1)
    g.check(tmp_path)


def test_indexing(tmp_path):
    g, x, rows = Graph(), floats(3, 4, 5), floats(4, 2)
    g.expect(x[1:, 1:3, :4], "Slice", x, [1, 1, 0], [-1, 2, 4])
    for result, begin, end, strides, masks in [
        (x[1:9, -1:0:-2], [1, -1], [9, 0], [1, -2], {}),
        (x[-9::-1], [-9], [0], [-1], {"end_mask": 1}),
        (x[::-1], [0], [0], [-1], {"begin_mask": 1, "end_mask": 1}),
        (
            x[..., -2],
            [0, -2],
            [0, 0],
            [1, 1],
            {"ellipsis_mask": 1, "shrink_axis_mask": 2},
        ),
        (x[None, 1:], [0, 1], [0, 3], [1, 1], {"new_axis_mask": 1}),
        (x[-2:-1], ints(-2), ints(-1), [1], {}),
    ]:
        g.expect(result, "StridedSlice", x, begin, end, strides, **masks)
    at, ids = ints([2, 0], [1, 3], [0, 0]), ints(1, 0, 1, 2)
    g.expect(x[ids], "Gather", x, ids)
    g.expect(x[:, at], "GatherV2", x, at, 1)
    g.expect(x[np.arange(3)[:, None], at], "GatherV2", x, at, 1, batch_dims=1)
    g.expect(x[at[:, 0], at[:, 1]], "GatherNd", x, at)
    g.expect(np.eye(3)[ids].T, "OneHot", ids, 3, 1.0, 0.0, axis=0)
    g.expect(np.argwhere(x > 1), "Where", x > 1)
    g.expect(ints(1, 2, 0), "InvertPermutation", ints(2, 0, 1))
    order = np.argsort(-x)[..., :2]
    g.expect((np.take_along_axis(x, order, 2), order.astype(I32)), "TopKV2", x, 2)
    parts = tuple(rows[ids == i] for i in range(3))
    g.expect(parts, "DynamicPartition", rows, ids, num_partitions=3)
    for op in ["DynamicStitch", "ParallelDynamicStitch"]:
        g.expect(rows[[1, 3, 0, 2]], op, ints(2, 0), ints(3, 1), rows[:2], rows[2:])
    g.expect([p.sum(0) for p in parts], "ScatterNd", ids[:, None], rows, [3, 2])
    g.expect([p.sum(0) for p in parts[1:]], "UnsortedSegmentSum", rows, ids - 1, 2)
    g.expect([p.prod(0) for p in parts], "UnsortedSegmentProd", rows, ids, 3)
    for op, combine in {
        "TensorScatterAdd": np.add,
        "TensorScatterMax": np.maximum,
        "TensorScatterMin": np.minimum,
        "TensorScatterUpdate": lambda old, new: new,
    }.items():
        result = rows.copy()
        result[[3, 1]] = combine(rows[[3, 1]], rows[::2])
        g.expect(result, op, rows, [[3], [1]], rows[::2])
    g.check(tmp_path)


def patches(x, kernel, stride=1, rate=1, fill=0):
    """The SAME windows of x, as [batch, positions..., channels, window...]."""
    spans, pads = [(k - 1) * rate + 1 for k in kernel], []
    for n, span in zip(x.shape[1:-1], spans, strict=True):
        total = max((math.ceil(n / stride) - 1) * stride + span - n, 0)
        pads.append((total // 2, total - total // 2))
    x = np.pad(x, [(0, 0), *pads, (0, 0)], constant_values=fill)
    count = len(kernel)
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(1, count + 1))
    return view[:, *[np.s_[::stride]] * count, :, *[np.s_[::rate]] * count]


def convolve(x, w, stride=1, rate=1):
    windows = patches(x, w.shape[:-2], stride, rate)
    return np.tensordot(windows, np.moveaxis(w, -2, 0), w.ndim - 1)


def test_windows(tmp_path):
    g, first = Graph(), (0, 3, 1, 2)
    for conv, transposed, largest, average, x, w in [
        ("Conv2D", "Conv2DBackpropInput", "MaxPool", "AvgPool", (2, 5, 6, 2), (2, 3)),
        (
            "Conv3D",
            "Conv3DBackpropInputV2",
            "MaxPool3D",
            "AvgPool3D",
            (1, 3, 4, 2, 2),
            (2, 3, 1),
        ),
    ]:
        kernel, x, w = w, floats(*x), floats(*w, 2, 3)
        same = {"strides": [1, *[2] * len(kernel), 1], "padding": "SAME"}
        y = convolve(x, w, 2)
        g.expect(y, conv, x, w.tolist(), **same)
        # The transposed convolution is the gradient of the plain one.
        units = np.eye(x.size, dtype=F).reshape(-1, *x.shape)
        gradient = [(convolve(unit, w, 2) * y).sum() for unit in units]
        g.expect(np.reshape(gradient, x.shape), transposed, x.shape, w, y, **same)
        windows = patches(x, kernel, 2, fill=np.nan)
        axes = tuple(range(-len(kernel), 0))
        g.expect(np.nanmax(windows, axes), largest, x, ksize=[1, *kernel, 1], **same)
        g.expect(np.nanmean(windows, axes), average, x, ksize=[1, *kernel, 1], **same)

    x, w, k = floats(2, 5, 6, 2), floats(2, 3, 2, 3), [1, 2, 3, 1]
    same = {"strides": [1] * 4, "padding": "SAME"}
    nchw = dict(dilations=[1, 1, 2, 2], data_format="NCHW", **same)
    y = convolve(x, w, rate=2).transpose(first)
    g.expect(y, "Conv2D", x.transpose(first).copy(), w, **nchw)
    pads = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 0, 0, 1, 0, 0, 0]}
    g.expect(convolve(x, w)[:, :-1, :-1], "Conv2D", x, w, **same | pads)
    y = np.einsum("nhwcij,ijcm->nhwcm", patches(x, (2, 3)), w).reshape(2, 5, 6, 6)
    g.expect(y, "DepthwiseConv2dNative", x, w, **same)
    windows = patches(x, (2, 3), fill=-np.inf)
    g.expect(
        windows.max((4, 5))[:, :-1, 1:-1], "MaxPoolV2", x, k, [1] * 4, padding="VALID"
    )
    y = (windows + w[..., 0].transpose(2, 0, 1)).max((4, 5))
    g.expect(y, "Dilation2D", x, w[..., 0].copy(), rates=[1] * 4, **same)
    y = np.moveaxis(patches(x, (2, 3), rate=2), 3, 5).reshape(2, 5, 6, 12)
    g.expect(y, "ExtractImagePatches", x, ksizes=k, rates=[1, 2, 2, 1], **same)
    g.check(tmp_path)


def test_images(tmp_path):
    g, x, pads = Graph(), floats(2, 4, 6, 3), [[1, 1], [0, 2]]
    corners = list(itertools.product([0, 1], [0, 1]))
    deep = np.concatenate([x[:, i::2, j::2] for i, j in corners], 3)
    g.expect(deep, "SpaceToDepth", x, block_size=2)
    g.expect(x, "DepthToSpace", deep, block_size=2)
    padded = np.pad(x, [[0, 0], *pads, [0, 0]])
    batch = np.concatenate([padded[:, i::2, j::2] for i, j in corners])
    g.expect(batch, "SpaceToBatchND", x, [2, 2], pads)
    g.expect(batch, "SpaceToBatch", x, pads, block_size=2)
    g.expect(x, "BatchToSpaceND", batch, [2, 2], pads)
    g.expect(x, "BatchToSpace", batch, pads, block_size=2)

    line, i = floats(1, 1, 4, 1), np.arange(7)
    for position, nearest, flags in [
        (i * 4 / 7, i * 4 // 7, {}),
        (i / 2, (i + 1) // 2, {"align_corners": True}),
        ((i + 0.5) * 4 / 7 - 0.5, (4 * i + 2) // 7, {"half_pixel_centers": True}),
    ]:
        blended = np.interp(position, range(4), line.ravel()).reshape(1, 1, 7, 1)
        g.expect(blended, "ResizeBilinear", line, [1, 7], **flags)
        g.expect(line[:, :, nearest], "ResizeNearestNeighbor", line, [1, 7], **flags)

    boxes = np.array([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [5, 5, 6, 6]], F)
    scores = np.array([0.7, 0.9, 0.2], F)
    g.expect(ints(1, 2), "NonMaxSuppressionV2", boxes, scores, 3, 0.5)
    g.expect(ints(1), "NonMaxSuppressionV3", boxes, scores, 3, 0.5, 0.3)
    g.check(tmp_path)


def test_layers(tmp_path):
    g, x, (a, b, mean) = Graph(), floats(2, 3, 2, 3), floats(3, 3)
    g.expect(x + b, "BiasAddV1", x, b)
    g.expect(x + b[:, None, None], "BiasAdd", x, b, data_format="NCHW")
    y = (x - mean) / np.sqrt(a * a + 0.01) * a + b
    for op in ["FusedBatchNorm", "FusedBatchNormV2"]:
        g.expect(y, op, x, a, b, mean, a * a, epsilon=0.01, is_training=False)
    y = (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-4) * a + b
    statistics = x.mean((0, 1, 2)), x.var((0, 1, 2), ddof=1)
    g.expect((y, *statistics), "FusedBatchNormV3", x, a, b, [], [])
    near = (x * x) @ (abs(np.arange(3)[:, None] - np.arange(3)) <= 1)
    g.expect(x / np.sqrt(2 + 0.5 * near), "LRN", x, depth_radius=1, bias=2.0, alpha=0.5)

    logits, labels = floats(2, 3), np.eye(3, dtype=F)[[2, 0]]
    p = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    g.expect(p, "Softmax", logits)
    g.expect(np.log(p), "LogSoftmax", logits)
    loss = (-(labels * np.log(p)).sum(1), p - labels)
    g.expect(loss, "SoftmaxCrossEntropyWithLogits", logits, labels)
    g.expect(loss, "SparseSoftmaxCrossEntropyWithLogits", logits, ints(2, 0))

    # Steps of 0.5, in a range that moves to [-1, 2.5].
    y = np.round(x.clip(-1, 2.5) * 2) / 2
    g.expect(y, "FakeQuantWithMinMaxArgs", x, min=-1.1, max=2.4, num_bits=3)
    g.expect(y, "FakeQuantWithMinMaxVars", x, -1.1, 2.4, num_bits=3)
    ranges = [-1.1] * 3, [1.9] * 3
    op = "FakeQuantWithMinMaxVarsPerChannel"
    g.expect(y.clip(-1, 2), op, x, *ranges, num_bits=3, narrow_range=True)
    g.check(tmp_path)


def test_cells(tmp_path):
    g, xs, (c0, h0) = Graph(), floats(3, 2, 4), floats(2, 2, 3)
    w, peep, b = floats(7, 12), floats(3, 3), floats(12)

    def lstm(x, c, h, order=(0, 1, 2, 3), bias=1):
        gates = np.split(np.hstack([x, h]) @ w + b, 4, 1)
        i, ci, f, o = (gates[k] for k in order)
        i, f = sigmoid(i + c * peep[0]), sigmoid(f + bias + c * peep[1])
        c = (np.tanh(ci) * i + c * f).clip(-1, 1)
        o = sigmoid(o + c * peep[2])
        return i, c, f, o, np.tanh(ci), np.tanh(c), np.tanh(c) * o

    rest, flags = (c0, h0, w, *peep, b), {"use_peephole": True, "cell_clip": 1.0}
    g.expect(lstm(xs[0], c0, h0), "LSTMBlockCell", xs[0], *rest, **flags)
    for op, form in {"BlockLSTM": (), "BlockLSTMV2": ((0, 2, 1, 3), 0)}.items():
        one = lstm(xs[0], c0, h0, *form)
        two = lstm(xs[1], one[1], one[6], *form)
        steps = np.stack([one, two, np.zeros_like(one)], 1)
        g.expect(tuple(steps), op, 2, xs, *rest, **flags)

    wr, wc = floats(7, 6), floats(7, 3)
    r, u = np.split(sigmoid(np.hstack([xs[0], h0]) @ wr + b[:6]), 2, 1)
    c = np.tanh(np.hstack([xs[0], h0 * r]) @ wc + b[:3])
    h = (1 - u) * c + u * h0
    g.expect((r, u, c, h), "GRUBlockCell", xs[0], h0, wr, wc, b[:6], b[:3])
    g.check(tmp_path)


def test_diagonals(tmp_path):
    g, x, v = Graph(), floats(2, 3, 4), floats(2, 3)
    eye, column = np.eye(3, 4, dtype=bool), v[..., None]
    g.expect(np.tril(x), "MatrixBandPart", x, -1, 0, Tindex=I32)
    g.expect(column * eye[:, :3], "MatrixDiag", v)
    g.expect(np.where(eye, column, x), "MatrixSetDiag", x, v)
    g.expect(x[:, eye], "MatrixDiagPart", x)
    for version in ["V2", "V3"]:
        g.expect(x[:, eye], "MatrixDiagPart" + version, x, 0, 0.0)
        g.expect(np.where(eye, column, 7), "MatrixDiag" + version, v, 0, -1, 4, 7.0)
        g.expect(np.where(eye, column, x), "MatrixSetDiag" + version, x, v, 0)
    g.check(tmp_path)


def test_rolls_and_reversals(tmp_path):
    g, x = Graph(), floats(2, 4)
    g.expect(np.roll(x, [1, -6], [0, 1]), "Roll", x, ints(1, -6), [0, -1], Tshift=I32)
    g.expect(np.roll(x, 3, 1), "Roll", x, [1, 2], [1, 1])
    reversed_rows = [x[0, [2, 1, 0, 3]], x[1, ::-1]]
    g.expect(reversed_rows, "ReverseSequence", x, ints(3, 4), seq_dim=1)
    g.expect(ints(2, 3, 4), "BroadcastArgs", ints(2, 1, 4), [3, 1])
    g.check(tmp_path)


def test_segment_extremes(tmp_path):
    g, x, most = Graph(), floats(3, 2), np.full(2, np.finfo(F).max)
    ids = ints(2, 0, 2)
    g.expect([x[1], -most, x[::2].max(0)], "UnsortedSegmentMax", x, ids, 3)
    g.expect([x[1], most, x[::2].min(0)], "UnsortedSegmentMin", x, ids, 3)
    g.expect([x[0], [0, 0], x[1:].sum(0)], "SegmentSum", x, ints(0, 2, 2))
    g.check(tmp_path)


def test_searches(tmp_path):
    g, bounds = Graph(), [-1.0, 0.0, 0.0, 1.0, 2.5]
    x = np.array([[-2, -1, 0], [0.5, 2.5, 9]], F)
    for op, side in {"LowerBound": "left", "UpperBound": "right"}.items():
        places = I32(np.searchsorted(bounds, x, side))
        for shape in [(2, 5), (2, -1)]:
            g.expect(places, op, g.feed(F([bounds] * 2), shape), x)
    g.expect(places, "Bucketize", x, boundaries=bounds)
    ids, weights = I32([[2, 0, 2], [1, 7, 1]]), floats(2, 3)
    g.expect(ints(1, 2, 2), "Bincount", ids, 3, ints())
    hot = ids[..., None] == np.arange(3)
    g.expect((hot * weights[..., None]).sum(1), "DenseBincount", ids, 3, weights)
    g.expect(F(hot.any(1)), "DenseBincount", ids, 3, floats(0), binary_output=True)
    g.expect((ints(2, 0, 1, 7), ints(0, 1, 0, 2, 3, 2)), "Unique", ids.ravel())
    g.expect([0.0, 5, 0, 6], "SparseToDense", ints(1, 3), [4], [5.0, 6.0], 0.0)
    g.expect(
        [[-2.0, -1, 0], [0.5, 1, 1]], "XlaDynamicUpdateSlice", x, [[1.0, 1]], [1, 5]
    )
    g.check(tmp_path)


def test_boxes(tmp_path):
    g, scores = Graph(), F([0.5, 0.9, 0.7])
    boxes = F([[0, 0, 1, 1], [0, 0, 1, 0.9], [2, 2, 3, 3]])
    given, padded = (boxes, scores, 3, 0.5, 0.0), {"pad_to_max_output_size": True}
    g.expect((ints(1, 2, 0), I32(2)), "NonMaxSuppressionV4", *given, **padded)
    g.expect((ints(1, 2), scores[1:], I32(2)), "NonMaxSuppressionV5", *given, 0.0)

    # Interpolation is exact on a plane.
    def plane(rows, columns):
        return (100 + np.add.outer(10 * F(rows), F(columns)))[None, ..., None]

    images = np.concatenate([floats(1, 5, 5, 1), plane(range(5), range(5))])
    crop = images, F([[0.1, 0.25, 0.7, 1.25]]), [1]
    linear, nearest = plane([0.4, 2.8], [1, 3, 5]), plane([0, 3], [1, 3, 5])
    for method, y in {"bilinear": linear, "nearest": nearest}.items():
        y[:, :, 2] = -1
        g.expect(
            y, "CropAndResize", *crop, [2, 3], method=method, extrapolation_value=-1.0
        )
    g.expect(plane([1.6], [3]), "CropAndResize", *crop, [1, 1])
    g.check(tmp_path)


def test_bicubic_resize(tmp_path):
    g, x = Graph(), floats(1, 4, 4, 2)

    def resample(places, a, drops_outside):
        taps = np.arange(-3, 7)
        d = abs(places[:, None] - taps)
        near, far = ((a + 2) * d - a - 3) * d * d + 1, a * (d - 1) * (d - 2) ** 2
        weights = np.select([d <= 1, d < 2], [near, far])
        if drops_outside:
            weights *= (taps >= 0) & (taps < 4)
        matrix = weights / weights.sum(1, keepdims=True) @ np.eye(4)[taps.clip(0, 3)]
        return np.einsum("ih,jw,nhwc->nijc", matrix, matrix, x)

    steps = np.arange(8) / 2
    g.expect(resample(steps, -0.75, False), "ResizeBicubic", x, [8, 8])
    centered = resample(steps - 0.25, -0.5, True)
    g.expect(centered, "ResizeBicubic", x, [8, 8], half_pixel_centers=True)
    g.check(tmp_path)


def test_random(tmp_path):
    g = Graph()
    for op in ["RandomUniform", "RandomStandardNormal"]:
        g.add(op, [10000], dtype=F)
    uniform, normal = run_model(compile_model(g.save(tmp_path)), {})
    assert uniform.min() >= 0 and uniform.max() < 1
    found = [uniform.mean(), uniform.var(), normal.mean(), normal.std()]
    np.testing.assert_allclose(found, [0.5, 1 / 12, 0, 1], atol=0.07)


def test_int32_shape_arithmetic_keeps_a_dynamic_batch(tmp_path):
    g, x = Graph(), integers(0, 9, 5, 2, 3, dtype=I32)
    name = g.feed(x, [-1, 2, 3])
    batch = g.add(
        "StridedSlice", g.add("Shape", name), [0], [1], [1], shrink_axis_mask=1
    )
    flat = g.add("Reshape", name, g.add("Pack", g.add("Mul", batch, 2), -1))
    g.expect(
        x.reshape(10, 3), "Squeeze", g.add("ExpandDims", flat, 1), squeeze_dims=[1]
    )
    g.expect(x.reshape(10, 3)[:, 0], "Unpack", flat, axis=1, num=3)
    g.check(tmp_path)


def test_erfc_is_accurate_in_its_tail(tmp_path):
    g, x = Graph(), np.append(np.linspace(-4, 9, 261), [np.inf, -np.inf, np.nan])
    g.add("Erfc", x.astype(F))
    g.add("Erfc", x * 2.5)
    for flags in LEVELS.values():
        outputs = run_model(compile_model(g.save(tmp_path), *flags), g.feeds)
        for found, given in zip(outputs, g.feeds.values(), strict=True):
            expected = [math.erfc(value) for value in given]
            np.testing.assert_allclose(found, expected, 8 * np.finfo(given.dtype).eps)
