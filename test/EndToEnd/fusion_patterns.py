"""For each fusion that MindSpore Lite names, its pattern and a look-alike.

A builder adds the pattern to a graph, or with `alike` something close to it that
the fusion must leave alone.
"""

import math
from collections import namedtuple

import numpy as np
from harness import floats

# `measure` is an op or "kernels", of which there are `fused` by default and `apart`
# with the fusion off. `reason` is in the report on the look-alike, if that is a near miss.
Pattern = namedtuple("Pattern", "build measure fused apart reason")
PATTERNS = {}

SHARED = "has other users"


def pattern(name, measure, fused, apart, reason=None):
    def register(build):
        PATTERNS[name] = Pattern(build, measure, fused, apart, reason)
        return build

    return register


def data(g, *shape):
    return g.feed(floats(*shape))


def specials(g):
    values = [0, -0.0, np.inf, -np.inf, np.nan, *np.linspace(-8, 8, 11)]
    return g.feed(np.array(values, np.float32).reshape(4, 4))


def shared(g, x, alike):
    """In the look-alike, `x` is also an output."""
    if alike:
        g.output(x)
    return x


def conv(g, shape=(1, 4, 4, 4)):
    return g.node("Conv", data(g, *shape), floats(4, 4, 1, 1))


def dense(g, x, rows, columns):
    product = g.node("MatMul", x, floats(rows, columns) / math.sqrt(rows))
    return g.node("Add", product, floats(columns))


def product(g):
    return g.node("MatMul", data(g, 4, 4), floats(4, 4))


def batch_norm(g, x, variance=None):
    variance = abs(floats(4)) + 0.5 if variance is None else variance
    return g.node("BatchNormalization", x, floats(4), floats(4), floats(4), variance)


def scale(g, x, *shape):
    return g.node("Add", g.node("Mul", x, floats(*shape)), floats(*shape))


def take(g, x, axis, start, end):
    return g.node("Slice", x, [start], [end], [axis])


def split(g, x, count):
    return g.node("Split", x, axis=-1, num_outputs=count, outputs=count)


@pattern("AddConcatActivationFusion", "kernels", 3, 4, SHARED)
def add_concat_activation(g, alike):
    first = shared(g, g.node("Add", specials(g), data(g, 4, 4)), alike)
    second = g.node("Add", data(g, 4, 2), data(g, 2))
    g.result("Clip", g.node("Concat", first, second, axis=1), 0.0, 6.0)


@pattern("SqueezeFusion", "reshape", 0, 2, "does not put back")
def squeeze(g, alike):
    x = g.node("Squeeze", data(g, 2, 1, 4, 3), [1])
    g.result("Unsqueeze", g.node("Relu", batch_norm(g, x)), [2 if alike else 1])


@pattern("TransposeFusion", "transpose", 2, 3, SHARED)
def transpose(g, alike):
    x = shared(g, g.node("Transpose", conv(g), perm=[0, 2, 3, 1]), alike)
    g.result("Relu", scale(g, batch_norm(g, x), 4))
    x = g.node("Transpose", data(g, 2, 3, 4), perm=[1, 2, 0])
    g.result("Transpose", g.node("Softmax", x) if alike else x, perm=[0, 2, 1])


@pattern("ReshapeReshapeFusion", "reshape", 1, 3)
def reshape_reshape(g, alike):
    x = g.node("Reshape", data(g, 2, 3, 4), [6, 4])
    if alike:
        g.result("Reshape", g.node("Transpose", x), [2, 12])
    else:
        g.result("Unsqueeze", g.node("Reshape", x, [2, -1]), [0])


@pattern("ConvBiasaddFusion", "add", 0, 1, "one value for each channel")
def conv_bias(g, alike):
    g.result("Add", conv(g), floats(4, 1) if alike else floats(4, 1, 1))


@pattern("ConvBatchNormFusion", "batch_norm", 0, 1, "might not be finite")
def conv_batch_norm(g, alike):
    variance = np.array([1, 2, -2 if alike else 3, 1], np.float32)
    g.output(batch_norm(g, conv(g), variance))


@pattern("ConvScaleFusion", "mul", 0, 1, "another axis")
def conv_scale(g, alike):
    g.result("Mul", conv(g), floats(4) if alike else floats(4, 1, 1))


@pattern("GroupNormFusion", "layer_norm", 1, 0, "the variance")
def group_norm(g, alike):
    x = g.node("Reshape", data(g, 2, 4, 3, 3), [2, 2, -1])
    centered = g.node("Sub", x, g.node("ReduceMean", x, [2]))
    squares = g.node("ReduceSum", g.node("Mul", centered, centered), [2])
    variance = g.node("Div", squares, 17.0 if alike else 18.0)
    y = g.node("Div", centered, g.node("Sqrt", g.node("Add", variance, 1e-3)))
    g.output(scale(g, g.node("Reshape", y, [2, 4, 3, 3]), 4, 1, 1))


@pattern("TfNormFusion", "layer_norm", 2, 0, "the last axes")
def tf_norm(g, alike):
    for axes, shape in [([3], [5]), ([2, 3], [4, 1, 1])]:
        axes = [axis - alike for axis in axes]
        x = data(g, 2, 4, 3, 5)
        mean = g.node("ReduceMean", x, axes)
        centered = g.node("Sub", x, mean)
        variance = g.node("ReduceMean", g.node("Mul", centered, centered), axes)
        inverse = g.node("Reciprocal", g.node("Sqrt", g.node("Add", variance, 1e-3)))
        factor = g.node("Mul", inverse, floats(*shape))
        shift = g.node("Sub", floats(*shape), g.node("Mul", mean, factor))
        g.result("Add", g.node("Mul", x, factor), shift)


def normalize(g, alike):
    x = data(g, 3, 20)
    centered = g.node("Sub", x, g.node("ReduceMean", x, [-1]))
    variance = g.node("ReduceMean", g.node("Pow", centered, 4.0 if alike else 2.0), [1])
    return g.node("Div", centered, g.node("Sqrt", g.node("Add", variance, 1e-3)))


@pattern("OnnxLayerNormFusion", "layer_norm", 1, 0, "the variance")
def layer_norm(g, alike):
    g.result("Add", g.node("Mul", floats(20), normalize(g, alike)), floats(20))


@pattern("OnnxLayerNormFusion2", "layer_norm", 1, 0, "the variance")
def layer_norm_scale_last(g, alike):
    g.output(scale(g, normalize(g, alike), 20))


@pattern("BatchMatMulFusion", "matmul", 2, 6, "in order")
def batch_matmul(g, alike):
    x, y = data(g, 3, 2, 4), data(g, 3, 5, 4)
    layers, products = [], []
    for i in [0, 2, 1] if alike else range(3):
        rows = g.node("Reshape", take(g, x, 0, i, i + 1), [2, 4])
        layers.append(g.node("Unsqueeze", dense(g, rows, 4, 5), [0]))
        right = g.node("Transpose", g.node("Gather", y, i))
        products.append(g.node("MatMul", g.node("Gather", x, i), right))
    g.result("Concat", *layers, axis=0)
    g.result("Concat", *products, axis=0)


@pattern("BatchNormToScaleFusion", "batch_norm", 0, 1, "not finite")
def batch_norm_to_scale(g, alike):
    variance = np.array([1, 2, -2 if alike else 3, 1], np.float32)
    g.output(batch_norm(g, specials(g), variance))


@pattern("SigmoidMulFusion", "kernels", 1, 2)
def sigmoid_mul(g, alike):
    x = specials(g)
    g.result("Mul", data(g, 4, 4) if alike else x, g.node("Sigmoid", x))


@pattern("ActivationFusion", "max", 2, 4, SHARED)
def activation(g, alike):
    x = shared(g, g.node("Clip", specials(g), -1.0, 6.0), alike)
    g.result("Clip", x, 1.0, 5.0)
    if not alike:
        # Ranges that do not meet leave one number, and NaN.
        x = g.node("Clip", g.node("Relu", specials(g)), 2.0, 3.0)
        g.result("Clip", x, -2.0, -1.0)


@pattern("ConvActivationFusion", "kernels", 1, 2, SHARED)
def conv_activation(g, alike):
    g.result("Relu", shared(g, conv(g, (3, 4, 1, 1)), alike))


def lstm_state(g, gates):
    entry, candidate, forget, exit_ = gates
    kept = g.node("Mul", g.node("Sigmoid", forget), data(g, 2, 4))
    candidate = g.node("Tanh", candidate)
    cell = g.result("Add", kept, g.node("Mul", g.node("Sigmoid", entry), candidate))
    g.result("Mul", g.node("Sigmoid", exit_), g.node("Tanh", cell))


def cell_input(g):
    return g.node("Concat", data(g, 2, 3), data(g, 2, 4), axis=1)


@pattern("TfliteLstmCellFusion", "kernels", 6, 7)
def tflite_lstm_cell(g, alike):
    both = cell_input(g)
    lstm_state(g, [dense(g, cell_input(g) if alike else both, 7, 4) for _ in range(4)])


@pattern("TfLstmCellFusion", "slice", 0, 4, "have other users")
def tf_lstm_cell(g, alike):
    gates = split(g, shared(g, dense(g, cell_input(g), 7, 16), alike), 4)
    gates[2] = g.node("Add", gates[2], 1.0)
    lstm_state(g, gates)


@pattern("TfBidirectionGruFusion", "slice", 0, 8, "have other users")
def bidirectional_gru(g, alike):
    steps, outputs = [data(g, 2, 3), data(g, 2, 3)], []
    for direction in (steps, steps[::-1]):
        state = data(g, 2, 4)
        weights = [g.constant(floats(*s) / 3) for s in [(7, 8), (8,), (7, 4), (4,)]]
        for x in direction:
            gates = g.node("Gemm", g.node("Concat", x, state, axis=1), *weights[:2])
            reset, update = split(g, shared(g, g.node("Sigmoid", gates), alike), 2)
            both = g.node("Concat", x, g.node("Mul", reset, state), axis=1)
            fresh = g.node("Tanh", g.node("Gemm", both, *weights[2:]))
            fresh = g.node("Mul", g.node("Sub", 1.0, update), fresh)
            state = g.node("Add", g.node("Mul", update, state), fresh)
        outputs.append(state)
    g.result("Concat", *outputs, axis=1)


@pattern("TfGeLUFusion", "gelu_tanh", 1, 0, "polynomial")
def tanh_gelu(g, alike):
    x = data(g, 4, 4)
    # Two factors in a row, which are no business of ScaleScaleFusion.
    inner = g.node("Mul", g.node("Mul", x, x), 0.0447 if alike else 0.044715)
    inner = g.node("Mul", g.node("Add", inner, 1.0), math.sqrt(2 / math.pi))
    gate = g.node("Add", g.node("Tanh", g.node("Mul", inner, x)), 1.0)
    g.result("Mul", g.node("Mul", x, 0.5), gate)


@pattern("OnnxGeLUFusion", "gelu", 1, 0, "polynomial")
def erf_gelu(g, alike):
    x = data(g, 4, 4)
    gate = g.node("Erf", g.node("Div", x, 1.414 if alike else math.sqrt(2)))
    g.result("Mul", g.node("Mul", x, g.node("Add", gate, 1.0)), 0.5)


@pattern("TfliteRelPosMultiHeadAttentionFusion", "pad", 0, 2, "not a relative shift")
def relative_attention(g, alike):
    query, key, value = data(g, 1, 2, 3, 4), data(g, 1, 2, 4, 3), data(g, 1, 2, 3, 4)
    # With as many positions as steps, some of the padding reaches the scores.
    for positions in (5, 3):
        content = g.node("MatMul", g.node("Add", query, floats(2, 1, 4)), key)
        x = g.node("Add", query, floats(2, 1, 4))
        x = g.node("MatMul", x, data(g, 1, 2, 4, positions))
        x = g.node("Pad", x, [0, 1] if alike else [1, 0], 0.5, [3])
        x = take(g, g.node("Reshape", x, [1, 2, positions + 1, 3]), 2, 1, 99)
        x = take(g, g.node("Reshape", x, [1, 2, 3, positions]), 3, 0, 3)
        scores = g.node("Mul", g.node("Add", content, x), 0.5)
        g.result("MatMul", g.node("Softmax", scores), value)


@pattern("GLUFusion", "kernels", 1, 2)
def glu(g, alike):
    value, gate = split(g, data(g, 3, 40), 2)
    g.result("Mul", data(g, 3, 20) if alike else value, g.node("Sigmoid", gate))


@pattern("ConstFoldPass", "exp", 0, 1, "far larger")
def constant_folding(g, alike):
    if alike:
        g.result("Add", floats(100, 1), floats(100))
    else:
        g.result(
            "Gemm", data(g, 3, 4), floats(5, 4), g.node("Exp", floats(5)), transB=1
        )


def affine(g, x, time, starts):
    frames = [take(g, x, time, start, start + 4) for start in starts]
    return dense(g, g.node("Concat", *frames, axis=-1), 3 * len(starts), 5)


@pattern("AffineFusion", "concat", 0, 2, "equal steps")
def splice(g, alike):
    g.output(affine(g, data(g, 2, 8, 3), 1, [0, 1 if alike else 2, 4]))
    g.result("Relu", affine(g, data(g, 9, 3), 0, [3, 1] if alike else [1, 2]))


@pattern("AffineActivationFusion", "kernels", 1, 2, SHARED)
def splice_activation(g, alike):
    g.result("Relu", shared(g, affine(g, data(g, 2, 6, 3), 1, range(3)), alike))


@pattern("ConvConvFusion", "conv", 1, 2, "stride or padding")
def conv_conv(g, alike):
    weights = floats(24, 4, 3, 3) / 6, floats(24)
    x = g.node("Conv", data(g, 1, 4, 5, 5), *weights, pads=[1] * 4, strides=[2, 1])
    g.result("Conv", x, floats(3, 24, 1, 1), floats(3), pads=[int(alike)] * 4)


@pattern("ConvPadFusion", "pad", 0, 2, "not padded with 0")
def conv_pad(g, alike):
    x = g.node("Pad", data(g, 1, 4, 3, 3), [1, 0, 2, 1], float(alike), [2, 3])
    g.result("Conv", x, floats(2, 4, 3, 3), pads=[0, 1, 0, 0], strides=[2, 1])
    x = g.node("Pad", data(g, 1, 3, 5, 3), [1, 0, 0, 2], None, [1, 3 if alike else 2])
    x = g.node("Transpose", x, perm=[0, 3, 1, 2])
    g.result("Conv", x, floats(2, 5 if alike else 3, 2, 2))


@pattern("MatMulAddFusion", "add", 0, 1, "one value for each")
def matmul_add(g, alike):
    x = g.node("MatMul", data(g, 4, 4), data(g, 4, 4))
    g.result("Add", x, floats(4, 1) if alike else floats(4))


@pattern("MatMulMulFusion", "mul", 0, 1, "might not be finite")
def matmul_mul(g, alike):
    factors = np.array([1, -2, np.inf if alike else 3, 0], np.float32)
    g.result("Mul", dense(g, data(g, 3, 5), 5, 4), factors)


@pattern("TransposeMatMulFusion", "transpose", 1, 4, "no fewer")
def transpose_matmul(g, alike):
    def flipped(*shape):
        return g.node("Transpose", data(g, 2, *shape), perm=[0, 2, 1])

    depth = 2 if alike else 8
    g.result("MatMul", flipped(depth, 5), flipped(6, depth))
    if not alike:
        g.result("Transpose", dense(g, flipped(4, 3), 4, 5), perm=[0, 2, 1])


@pattern("MulAddFusion", "kernels", 1, 2, SHARED)
def mul_add(g, alike):
    g.result("Add", shared(g, g.node("Mul", specials(g), floats(4)), alike), floats(4))


@pattern("ScaleActivationFusion", "kernels", 1, 2, SHARED)
def scale_activation(g, alike):
    g.result("Relu", shared(g, scale(g, specials(g), 4), alike))


@pattern("ScaleScaleFusion", "mul", 1, 3, "rounded to an integer")
def scale_scale(g, alike):
    x = scale(g, scale(g, specials(g), 4, 1), 1)
    g.result(*(["Floor", x] if alike else ["Mul", x, floats(4, 1)]))


@pattern("FullConnectedFusion", "matmul", 1, 2, "more work")
def two_layers(g, alike):
    width = 2 if alike else 24
    g.output(dense(g, dense(g, data(g, 2, 3, 6), 6, width), width, 6))


@pattern("FullconnectedAddFusion", "add", 0, 1, SHARED)
def fully_connected_add(g, alike):
    g.result("Add", shared(g, product(g), alike), floats(4))


@pattern("TensorDotFusion", "reshape", 0, 2, "regroups the columns")
def tensor_dot(g, alike):
    x = dense(g, g.node("Reshape", data(g, 2, 3, 4), [-1, 4]), 4, 6)
    g.result("Relu", g.node("Reshape", x, [2, 6, 3] if alike else [2, 3, 6]))


@pattern("MatMulActivationFusion", "kernels", 1, 2, SHARED)
def matmul_activation(g, alike):
    g.result("Tanh", shared(g, product(g), alike))
