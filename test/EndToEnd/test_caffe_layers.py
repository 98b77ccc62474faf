"""Each Caffe layer, against its formula in NumPy."""

import itertools

import numpy as np
import pytest
import tenon
from caffe_nets import Net, save
from harness import assert_matches, compile_model, floats


@pytest.fixture
def net(tmp_path):
    return Net(tmp_path)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_activations(net):
    x = floats(2, 3, 4)
    size = abs(x)
    net.add("AbsVal", [x], "", size)
    net.add("BNLL", [x * 100], "", np.logaddexp(0, x * 100))
    net.add("Clip", [x], "clip_param { min: -.5 max: 1 }", x.clip(-0.5, 1))
    net.add("Dropout", [x], "dropout_param { dropout_ratio: 0.3 }", x)
    net.add("ELU", [x], "elu_param { alpha: 2 }", np.where(x > 0, x, 2 * np.expm1(x)))
    net.add("Exp", [x], "exp_param { base: 2 scale: .5 shift: 1 }", 2 ** (x / 2 + 1))
    net.add("Log", [size], "log_param { base: 10 shift: 1 }", np.log10(size + 1))
    net.add("Power", [x], "power_param { power: 2 shift: -1 }", (x - 1) ** 2)
    net.add("ReLU", [x], "", x.clip(0))
    net.add("ReLU", [x], "relu_param { negative_slope: .1 }", np.maximum(x, x / 10))
    net.add("Sigmoid", [x], "", sigmoid(x))
    net.add("Swish", [x], "swish_param { beta: 2 }", x * sigmoid(2 * x))
    net.add("TanH", [x], "", np.tanh(x))
    net.add("Threshold", [x], "threshold_param { threshold: 0.25 }", x > 0.25)
    net.check()


def test_reductions(net):
    x, y = floats(2, 3, 4, 5), floats(2, 3, 4, 5)
    net.add("Eltwise", [x, y], "eltwise_param { coeff: [2, -.5] }", 2 * x - y / 2)
    net.add("Eltwise", [x, y, x], "eltwise_param { operation: 0 }", x * y * x)
    net.add("Eltwise", [x, y], "eltwise_param { operation: MAX }", np.maximum(x, y))
    net.add("Softmax", [x], "", np.exp(x) / np.exp(x).sum(1, keepdims=True))
    kinds = {"SUM": x, "ASUM": abs(x), "SUMSQ": x * x, "MEAN": x / 20}
    for kind, terms in kinds.items():
        options = f"reduction_param {{ operation: {kind} axis: -2 coeff: 2 }}"
        net.add("Reduction", [x], options, 2 * terms.sum((2, 3)))
    centred = x - x.mean((2, 3), keepdims=True)
    spread = x.std((2, 3), keepdims=True)
    net.add("MVN", [x], "mvn_param { eps: 0.5 }", centred / (spread + 0.5))
    options = "mvn_param { across_channels: true normalize_variance: false }"
    net.add("MVN", [x], options, x - x.mean((1, 2, 3), keepdims=True))
    ties = np.reshape([1, 7, 7, 3], (1, 2, 2, 1))
    net.add("ArgMax", [ties], "", [[[[2]]]])
    options = "argmax_param { top_k: 3 out_max_val: true }"
    net.add("ArgMax", [ties], options, [[[[2], [1], [3]], [[7], [7], [3]]]])
    options = "argmax_param { axis: 1 out_max_val: true }"
    net.add("ArgMax", [x], options, x.max(1, keepdims=True))
    net.check()


def test_shapes(net):
    x, y = floats(3, 4, 5), floats(3, 2, 5)
    net.add("Concat", [x, y], "concat_param { concat_dim: 1 }", np.hstack([x, y]))
    net.add("Slice", [x], "", x[:, :2], x[:, 2:])
    options = "slice_param { axis: -1 slice_point: 1 slice_point: 3 }"
    net.add("Slice", [x], options, *np.split(x, [1, 3], -1))
    net.add("Split", [x], "", x, x)
    net.add("Flatten", [x], "", x.reshape(3, 20))
    options = "reshape_param { shape { dim: [0, -1, 2] } }"
    net.add("Reshape", [x], options, x.reshape(3, 10, 2))
    options = "reshape_param { shape { dim: 1 } axis: -2 num_axes: 0 }"
    net.add("Reshape", [x], options, x[:, :, None])
    net.add("Permute", [x], "permute_param { order: 2 }", x.transpose(2, 0, 1))
    net.add("Tile", [x], "tile_param { tiles: 2 }", np.hstack([x, x]))
    net.add("Crop", [x, y], "crop_param { axis: 1 offset: [1, 0] }", x[:, 1:3])
    net.add("BatchReindex", [x, [2, 0, 2, 1]], "", x[[2, 0, 2, 1]])
    net.add("Filter", [x, y, [1, 0, 1]], "", x[::2], y[::2])
    net.check()


def unfold(x, kernel, stride, pad, dilation=1):
    """[batch, channels, kernel, kernel, height, width]"""
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    span = (kernel - 1) * dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(x, (span, span), (2, 3))
    windows = windows[:, :, ::stride, ::stride, ::dilation, ::dilation]
    return windows.transpose(0, 1, 4, 5, 2, 3)


def test_convolutions(net):
    x, w, b = floats(2, 4, 7, 6), floats(6, 2, 3, 3), floats(6)
    window = "kernel_size: 3 stride_h: 2 stride_w: 2 pad: 1 dilation: 2"
    taps = unfold(x, 3, 2, 1, 2)
    net.add(
        "Im2col", [x], f"convolution_param {{ {window} }}", taps.reshape(2, 36, 3, 2)
    )
    y = np.einsum(
        "ngcijhw,gocij->ngohw",
        taps.reshape(2, 2, 2, 3, 3, 3, 2),
        w.reshape(2, 3, 2, 3, 3),
    )
    y = y.reshape(2, 6, 3, 2) + b[:, None, None]
    options = f"convolution_param {{ {window} num_output: 6 group: 2 engine: CUDNN }}"
    net.add("Convolution", [x, x], options, y, y, blobs=[w, b])
    w = floats(5, 7, 1)
    options = (
        "convolution_param { kernel_size: 1 num_output: 5 axis: 2 bias_term: false }"
    )
    net.add("Convolution", [x], options, w[..., 0] @ x, blobs=[w])
    w, y = floats(4, 6, 3, 3), np.zeros((2, 6, 15, 13))
    for i, j in np.ndindex(3, 3):
        y[..., i : i + 13 : 2, j : j + 11 : 2] += np.einsum(
            "nchw,co->nohw", x, w[..., i, j]
        )
    options = "convolution_param { kernel_size: 3 stride: 2 pad: 1 num_output: 6 }"
    net.add(
        "Deconvolution",
        [x],
        options,
        y[..., 1:-1, 1:-1] + b[:, None, None],
        blobs=[w, b],
    )
    net.check()


def pool(x, kind, kernel, stride, pad, rounding=np.ceil):
    def windows(size):
        count = int(rounding((size + 2 * pad - kernel) / stride)) + 1
        starts = [i * stride - pad for i in range(count)]
        return [(s, min(s + kernel, size + pad)) for s in starts if not pad or s < size]

    def reduce(rows, columns):
        part = x[..., max(rows[0], 0) : rows[1], max(columns[0], 0) : columns[1]]
        if kind == "MAX":
            return part.max((2, 3), initial=np.finfo(np.float32).min)
        return part.sum((2, 3)) / (np.ptp(rows) * np.ptp(columns))

    result = [[reduce(r, c) for c in windows(x.shape[3])] for r in windows(x.shape[2])]
    return np.transpose(result, (2, 3, 0, 1))


def test_pooling(net):
    x = floats(2, 3, 7, 6)
    windows = [(3, 2, 0), (3, 3, 1), (2, 2, 1), (7, 2, 0)]
    for kind, window in [
        *itertools.product(["MAX", "AVE"], windows),
        ("MAX", (1, 2, 0)),
    ]:
        options = "pool: {} kernel_size: {} stride: {} pad: {}".format(kind, *window)
        net.add(
            "Pooling", [x], f"pooling_param {{ {options} }}", pool(x, kind, *window)
        )
    options = "pooling_param { kernel_size: 2 stride: 2 round_mode: FLOOR }"
    net.add("Pooling", [x], options, pool(x, "MAX", 2, 2, 0, np.floor))
    options = "pooling_param { pool: AVE global_pooling: true }"
    net.add("Pooling", [x], options, x.mean((2, 3), keepdims=True))
    square = floats(2, 3, 7, 7)
    levels = [pool(square, "MAX", k, k, p) for k, p in [(7, 0), (4, 1), (2, 1)]]
    joined = np.hstack([level.reshape(2, -1) for level in levels])
    net.add("SPP", [square], "spp_param { pyramid_height: 3 }", joined)
    options = "local_size: 3 alpha: 2 beta: 0.5 k: 3"
    sums = np.stack([(x * x)[:, max(c - 1, 0) : c + 2].sum(1) for c in range(3)], 1)
    net.add("LRN", [x], f"lrn_param {{ {options} }}", x / np.sqrt(3 + 2 * sums / 3))
    y = x / np.sqrt(1 + 2 * pool(x * x, "AVE", 3, 1, 1))
    net.add("LRN", [x], f"lrn_param {{ {options} norm_region: WITHIN_CHANNEL }}", y)
    net.check()


def test_learned(net):
    x, w, b, c = floats(2, 3, 4), floats(5, 12), floats(5), floats(3)
    column, y = c[:, None], x.reshape(2, 12) @ w.T
    options = "inner_product_param { num_output: 5 }"
    net.add("InnerProduct", [x], options, y + b, blobs=[w, b.astype(np.float64)])
    options = "inner_product_param { num_output: 5 transpose: true bias_term: false }"
    net.add("InnerProduct", [x], options, y, blobs=[w.T])
    options = "embed_param { input_dim: 12 num_output: 5 }"
    net.add("Embed", [[[11, 0]]], options, w.T[None, [11, 0]] + b, blobs=[w.T, b])
    net.add("Parameter", [], "parameter_param { shape { dim: 5 } }", b, blobs=[b])
    net.add(
        "Scale", [x], "scale_param { bias_term: true }", (x - 1) * column, blobs=[c, -c]
    )
    net.add("Scale", [x, x[..., 0]], "scale_param { axis: 0 }", x * x[..., :1])
    net.add("Bias", [x], "bias_param { num_axes: -1 }", x + x[0], blobs=[x[0]])
    net.add("PReLU", [x], "", np.where(x > 0, x, x * column), blobs=[c])
    norms = np.linalg.norm(x, axis=1, keepdims=True)
    options = "norm_param { across_spatial: false channel_shared: false }"
    net.add("Normalize", [x], options, x / norms * column, blobs=[c])
    norms = np.linalg.norm(x, axis=(1, 2), keepdims=True)
    net.add("Normalize", [x], "", x / norms * c[0], blobs=[c[0]])
    y = (x - column / 4) / np.sqrt(abs(column) / 4 + 1e-5)
    net.add("BatchNorm", [x], "", y, blobs=[c, abs(c), [4.0]])
    net.add("BatchNorm", [x], "batch_norm_param { eps: 4 }", x / 2, blobs=[c, c, [0.0]])
    y = (x - x.mean((0, 2))[:, None]) / np.sqrt(x.var((0, 2))[:, None] + 1e-5)
    options = "batch_norm_param { use_global_stats: false }"
    net.add("BatchNorm", [x], options, y, blobs=[c, c, [1.0]])
    net.check()


def test_recurrent(net):
    x, fixed, first = floats(4, 2, 5), floats(2, 6), floats(2, 1, 2, 3)
    goes_on = np.array([[1, 0], [1, 1], [0, 1], [1, 1]])
    blobs = w, b, static, u = floats(12, 5), floats(12), floats(12, 6), floats(12, 3)
    (h, c), outputs = first[:, 0], []
    for step, keep in zip(x, goes_on[..., None], strict=True):
        i, f, o, g = np.split(step @ w.T + b + fixed @ static.T + keep * h @ u.T, 4, 1)
        c = keep * sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        h = sigmoid(o) * np.tanh(c)
        outputs.append(h)
    options = "recurrent_param { num_output: 3 expose_hidden: true }"
    net.add(
        "LSTM", [x, goes_on, fixed, *first], options, outputs, [h], [c], blobs=blobs
    )

    blobs = w, b, u, v, d = (
        floats(3, 5),
        floats(3),
        floats(3, 3),
        floats(3, 3),
        floats(3),
    )
    h, outputs = np.zeros((2, 3)), []
    for step, keep in zip(x, goes_on[..., None], strict=True):
        h = np.tanh(step @ w.T + b + keep * h @ u.T)
        outputs.append(np.tanh(h @ v.T + d))
    net.add(
        "RNN", [x, goes_on], "recurrent_param { num_output: 3 }", outputs, blobs=blobs
    )
    net.check()


def test_a_recurrent_layer_goes_on_in_the_next_run(net):
    x, goes_on = floats(6, 2, 5), np.float32([[0, 0], *[[1, 1]] * 3, [1, 0], [1, 1]])
    blobs = w, b, u = floats(12, 5), floats(12), floats(12, 3)
    h, c, outputs = np.zeros((2, 3)), 0, []
    for step, keep in zip(x, goes_on[..., None], strict=True):
        i, f, o, g = np.split(step @ w.T + b + keep * h @ u.T, 4, 1)
        c = keep * sigmoid(f) * c + sigmoid(i) * np.tanh(g)
        outputs.append(h := sigmoid(o) * np.tanh(c))
    options = "recurrent_param { num_output: 3 }"
    net.add("LSTM", [x[:2], goes_on[:2]], options, outputs[:2], blobs=blobs)
    model = tenon.load(compile_model(*save(net.folder, net.text, net.weights)))
    for part in (slice(0, 2), slice(2, 4), slice(4, 6)):
        (y,) = model.run({"in0": x[part], "in1": goes_on[part]}).values()
        assert_matches(y, np.float32(outputs[part]))


def make_priors(steps, image, sizes, variances):
    """For a grid of 2 by 3 cells. Pairs are x, y."""
    centres = [np.multiply((x + 0.5, y + 0.5), steps) for y, x in np.ndindex(2, 3)]
    halves = np.divide(sizes, 2)
    boxes = np.array([[c - h, c + h] for c in centres for h in halves]) / image
    return np.array([[boxes.ravel(), np.resize(variances, boxes.size)]])


def test_prior_boxes(net):
    bottoms = [floats(1, 1, 2, 3), floats(1, 1, 20, 60)]
    options = "min_size: 4 max_size: 9 aspect_ratio: [4, 1, .25] variance: [1, 2, 3, 4]"
    sizes = [(4, 4), (6, 6), (8, 2), (2, 8)]
    priors = make_priors((20, 10), (60, 20), sizes, [1, 2, 3, 4])
    net.add("PriorBox", bottoms, f"prior_box_param {{ {options} }}", priors)
    options = "min_size: 8.5 step_h: 3 step_w: 5 img_size: 12 clip: true"
    priors = make_priors((5, 3), (12, 12), [(8, 8)], 0.1).clip(0, 1)
    net.add("PriorBox", bottoms, f"prior_box_param {{ {options} }}", priors)
    net.check()


def overlap(a, b):
    sides = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    if min(sides) <= 0:
        return 0
    return sides.prod() / (
        (a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - sides.prod()
    )


def detect(boxes, scores, limit):
    """`boxes` are [images, priors, classes, 4]. Class 0 is the background."""
    rows = []
    for image in range(len(scores)):
        found = []
        for label in (1, 2):
            kept = []
            for prior in np.argsort(-scores[image, :, label])[:8]:
                box, score = boxes[image, prior, label], scores[image, prior, label]
                if score > 0.4 and all(overlap(box, other) <= 0.2 for other in kept):
                    kept.append(box)
                    found.append([image, label, score, *box])
        best = sorted(found, key=lambda row: -row[2])[:limit]
        rows += [row for row in found if row in best]
    return [[rows]]


def test_detection_output(net):
    priors = make_priors((2, 3), (6, 6), [(3, 3), (4, 3)], [0.1, 0.1, 0.2, 0.2])
    corners, variances = priors.reshape(2, 12, 1, 4)
    size = corners[..., 2:] - corners[..., :2]
    scores = sigmoid(floats(2, 12, 3))
    for coding, kinds, limit, clip in [
        ("CENTER_SIZE", 1, 4, False),
        ("CENTER_SIZE", 1, 99, True),
        ("CORNER", 3, 99, False),
        ("CORNER_SIZE", 1, 99, False),
    ]:
        codes = floats(2, 12, kinds, 4)
        moves = codes * variances
        boxes = corners + moves * (1 if coding == "CORNER" else np.tile(size, 2))
        if coding == "CENTER_SIZE":
            centre = corners[..., :2] + size * (moves[..., :2] + 0.5)
            half = size * np.exp(moves[..., 2:]) / 2
            boxes = np.concatenate([centre - half, centre + half], -1)
        if clip:
            boxes = boxes.clip(0, 1)
        options = f"""detection_output_param {{ clip: {clip}
            num_classes: 3 share_location: {kinds == 1} code_type: {coding}
            nms_param {{ nms_threshold: 0.2 top_k: 8 }}
            confidence_threshold: 0.4 keep_top_k: {limit} }}"""
        bottoms = [codes.reshape(2, -1), scores.reshape(2, -1), priors]
        rows = detect(np.broadcast_to(boxes, (2, 12, 3, 4)), scores, limit)
        net.add("DetectionOutput", bottoms, options, rows)
    options = "detection_output_param { num_classes: 3 confidence_threshold: 1 }"
    net.add("DetectionOutput", bottoms, options, [[[[0] + [-1] * 6, [1] + [-1] * 6]]])
    net.check()
