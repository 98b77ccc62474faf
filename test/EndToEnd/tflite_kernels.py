"""Models of quantized ops, and the results of TFLite itself for them.

With the package ai-edge-litert on the path, running this file prints
Inputs/tflite-kernels.txt: a checksum of what TFLite's reference kernels give for
each node.
"""

import hashlib
import itertools
import tempfile
import zlib
from pathlib import Path

import numpy as np
from tflite_models import Model, Quantized

I8, U8, I16 = np.int8, np.uint8, np.int16


def draw(dtype, *shape, divisor=1):
    """Values that depend on no library's random generator."""
    size = np.prod(shape) * np.dtype(dtype).itemsize
    noise = hashlib.shake_128(repr(shape).encode()).digest(size)
    return (np.frombuffer(noise, dtype) // divisor).reshape(shape)


def every(dtype, low=None):
    limits = np.iinfo(dtype)
    return np.arange(limits.min if low is None else low, limits.max + 1).astype(dtype)


def middle(dtype, offset):
    """A zero point. That of 16 bits must be 0."""
    return {I8: offset, U8: 128 + offset, I16: 0}[dtype]


def add(m, op, inputs, dtype, scale, zero, table=None, **options):
    """The shape of the output is a placeholder, since TFLite infers it."""
    fed = [m.feed(x) if isinstance(x, Quantized) else x for x in inputs]
    y = np.zeros(1, dtype)
    m.op(op, fed, y if dtype is bool else Quantized(y, scale, zero), table, **options)


def functions(m):
    for dtype, reach in itertools.product([I8, U8, I16], [1.3, 8, 16, 41.7]):
        half = 32768 if dtype is I16 else 128
        x = Quantized(every(dtype), reach / half, middle(dtype, -19))
        y = (dtype, reach / half * 0.7, middle(dtype, -70))
        unit = 1 / 32768 if dtype is I16 else 1 / 256
        add(m, "LOGISTIC", [x], dtype, unit, middle(dtype, -128))
        add(m, "TANH", [x], dtype, 1 / half, middle(dtype, 0))
        if dtype is not I16:
            add(m, "HARD_SWISH", [x], *y)
        if dtype is I8:
            add(m, "ELU", [x], *y)
        if dtype is not U8:
            positive = Quantized(every(dtype, x.zero), x.scale, x.zero)
            add(m, "EXP", [x], dtype, 3 / half, y[2])
            add(m, "LOG", [x], dtype, 5 / half, 0)
            add(m, "SQRT", [positive], *y)
            add(m, "RSQRT", [positive], dtype, 2.1 / half, y[2])
        # Few values, since the last bits of erfc and tanh differ between C libraries.
        few = Quantized(x.value[:: half // 128 * 15], x.scale, x.zero)
        for approximate in False, True:
            add(m, "GELU", [few], *y, "Gelu", approximate=approximate)


def rows(m):
    for dtype, (depth, scale) in itertools.product(
        [I8, U8], [(1, 0.1), (3, 0.004), (10, 0.125), (40, 0.0317), (1001, 0.3)]
    ):
        x = Quantized(draw(dtype, 9000 // depth, depth), scale, middle(dtype, 5))
        lowest = middle(dtype, -128)
        add(m, "SOFTMAX", [x], dtype, 1 / 256, lowest, "Softmax", beta=1)
        add(m, "SOFTMAX", [x], I16, 1 / 65536, -32768, "Softmax", beta=0.7)
        add(m, "LOG_SOFTMAX", [x], dtype, 1 / 16, lowest + 255)
        add(m, "L2_NORMALIZATION", [x], dtype, 1 / 128, lowest + 128)
    for depth, scale in (1, 1e-3), (7, 3e-5), (300, 2.1e-4):
        x = Quantized(draw(I16, 50, depth), scale)
        add(m, "SOFTMAX", [x], I16, 1 / 32768, 0, "Softmax", beta=1.1)
    for dtype, scale in (I8, 0.013), (I16, 6e-5):
        x = Quantized(draw(dtype, 2, 50, 2), scale, middle(dtype, 3))
        for axes, keep in ([2], True), ([0, 2], False):
            options = {"table": "Reducer", "keep_dims": keep}
            add(m, "REDUCE_PROD", [x, axes], dtype, scale * 1.7, x.zero, **options)
        x = m.feed(x, shape_signature=[2, -1, 2])
        add(m, "MEAN", [x, [1]], dtype, scale / 9, 0, "Reducer")


def pairs(m):
    for dtype in I8, U8, I16:
        a = Quantized(draw(dtype, 60, 1), 0.011, middle(dtype, 9))
        b = draw(dtype, 70)
        b = Quantized(b[b != middle(dtype, -4)], 0.007, middle(dtype, -4))
        add(m, "DIV", [a, b], dtype, 0.001 if dtype is I16 else 0.04, a.zero)
    a = Quantized(draw(I8, 30, 1, divisor=8), 0.0013, 2)
    b = Quantized(draw(I8, 40, divisor=8), 0.0021, -1)
    for op in "EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL":
        add(m, op, [a, b], bool, None, None)
    parts = [Quantized(every(U8), scale, 101) for scale in (0.05, 0.1, 0.15, 0.033)]
    add(m, "CONCATENATION", parts, U8, 0.1, 120, "Concatenation", axis=0)


def resizes(m):
    modes = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
    for dtype, mode in itertools.product([I8, U8, I16], modes):
        x = Quantized(draw(dtype, 2, 5, 7, 16), 0.1, middle(dtype, 3))
        for size in [12, 21], [1, 4]:
            stored = (dtype, x.scale, x.zero)
            add(m, "RESIZE_BILINEAR", [x, size], *stored, "ResizeBilinear", **mode)


def lstm(m, op, coupled=False, peeps=False, norms=False, projects=False):
    # TFLite misplaces the peepholes if a projection changes the number of units.
    cells, units = 16, 12 if projects and not peeps else 16

    def per_gate(dtype, scale, *shape, divisor=1):
        values = draw(dtype, 4, *shape, divisor=divisor)
        gates = [Quantized(v, scale * (1 + i / 7)) for i, v in enumerate(values)]
        return [None if coupled else gates[0], *gates[1:]]

    steps = [] if op == "LSTM" else [9]
    x = Quantized(draw(I8, *steps, 3, 20), 0.009, -6)
    y = Quantized(np.full((3, units), 4, I8), 0.0075, 4)
    peepholes = per_gate(I16, 2e-5, cells)
    projection = [Quantized(draw(I8, units, cells), 0.004)]
    projection.append(Quantized(draw(np.int32, units, divisor=1 << 20), 3e-5))
    inputs = [
        m.feed(x),
        *per_gate(I8, 0.004, cells, 20),
        *per_gate(I8, 0.005, cells, units),
        *(peepholes[i] if peeps else None for i in (0, 1, 3)),
        *per_gate(np.int32, 3e-5, cells, divisor=1 << (6 if norms else 17)),
        *(projection if projects else [None] * 2),
        m.state(y),
        m.state(Quantized(np.zeros((3, cells), I16), 2**-12)),
        *(per_gate(I16, 3e-5, cells) if norms else [None] * 4),
    ]
    sums = [Quantized(np.zeros(0, I16), 2e-4 * (1 + i / 9)) for i in range(4)]
    hidden = Quantized(np.zeros(0, I8), 0.007 if projects else y.scale, y.zero)
    fields = {"intermediates": [m.tensor(t).index for t in [*sums, hidden]]}
    options = {"fused_activation_function": "TANH", "cell_clip": 1.5}
    options |= {"proj_clip": 0.6 * projects} | ({"time_major": True} if steps else {})
    m.op(op, inputs, y, "SequenceLSTM" if steps else "LSTM", fields=fields, **options)


def recurrent(m):
    sequence = "UNIDIRECTIONAL_SEQUENCE_LSTM"
    lstm(m, sequence)
    lstm(m, sequence, coupled=True, peeps=True)
    lstm(m, sequence, peeps=True, norms=True, projects=True)
    lstm(m, "LSTM", norms=True, projects=True)
    inputs = [
        m.feed(Quantized(draw(I8, 5, 20), 0.03, 7)),
        Quantized(draw(I8, 24, 20), 0.01),
        Quantized(draw(I16, 24, 4, divisor=4), 1e-4),
        Quantized(draw(np.int32, 12, divisor=32), 5e-8),
        m.state(Quantized(np.zeros((5, 96), I16), 5e-4)),
    ]
    y = Quantized(np.zeros(1, I8), 0.1, -20)
    m.op("SVDF", inputs, y, "SVDF", rank=2, fused_activation_function="RELU")


def layers(m):
    for dtype in I8, U8, I16:
        fine = 256 if dtype is I16 else 1
        x = Quantized(draw(dtype, 2, 6, 6, 8), 0.031 / fine, middle(dtype, 11))
        other = Quantized(draw(dtype, 6, 8), 0.017 / fine, middle(dtype, -30))
        y = (dtype, 0.047 / fine, middle(dtype, -9))
        for op in "ADD", "SUB", "MUL":
            add(m, op, [x, other], *y, op.title())
        add(m, "LEAKY_RELU", [x], *y, "LeakyRelu", alpha=0.3)
        add(m, "RELU6", [x], *y)
        add(m, "QUANTIZE", [x], I8, 0.04, 3)
        for op in "MEAN", "SUM":
            add(m, op, [x, [2]], *y, "Reducer")
        window = {"padding": "SAME", "stride_h": 2, "stride_w": 1}
        pool = window | {"filter_height": 3, "filter_width": 2}
        add(m, "AVERAGE_POOL_2D", [x], dtype, x.scale, x.zero, "Pool2D", **pool)

        # Only uint8 weights have a zero point, and only the others a scale per channel.
        scale = 0.002 if dtype is U8 else np.linspace(0.001, 0.003, 8)
        bias = draw(I16, 8).astype(np.int64 if dtype is I16 else np.int32)
        bias = m.constant(Quantized(bias, np.float32(scale) * np.float32(x.scale)))
        for op, table, shape, axis in [
            ("CONV_2D", "Conv2D", (8, 3, 3, 8), 0),
            ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", (1, 3, 3, 8), 3),
        ]:
            stored, zero = (U8, 120) if dtype is U8 else (I8, 0)
            weights = m.constant(Quantized(draw(stored, *shape), scale, zero, axis))
            add(m, op, [x, weights, bias], *y, table, **window)


def options(m):
    """The options that choose among the kernels for int16."""
    a, b = draw(I16, 500), draw(I16, 2, 250).ravel()
    for op, is_power, scales in itertools.product(
        ["ADD", "SUB"],
        [None, False],
        [(2**-12, 2**-13), (2**-15, 2**-12), (2**-12, 2**-12), (2**-12, 1e-4)],
    ):
        inputs = [Quantized(a, scales[0]), Quantized(b, scales[1])]
        chosen = {} if is_power is None else {"pot_scale_int16": is_power}
        add(m, op, inputs, I16, 2**-12, 0, op.title(), **chosen)
    inputs = [Quantized(a, 2**-12), Quantized(b, 2**-13)]
    add(m, "ADD", inputs, I16, 2**-12, 0, "Add", fused_activation_function="RELU6")

    x = Quantized(draw(I16, 1, 6, 7, 8), 0.03 / 256)
    scales = np.linspace(0.001, 0.003, 8)
    weights = m.constant(Quantized(draw(I8, 8, 3, 3, 8), scales))
    for width in "INT32", "INT64":
        window = {"stride_h": 1, "stride_w": 1, "quantized_bias_type": width}
        inputs = [[1, 6, 7, 8], weights, x]
        add(m, "TRANSPOSE_CONV", inputs, I16, 0.0002, 0, "TransposeConv", **window)


GROUPS = [functions, rows, pairs, resizes, recurrent, layers, options]


def summarize(build, m, outputs):
    """A line for each node."""
    return [
        f"{build.__name__} {index} {code['code']} {y.dtype} "
        f"{'x'.join(map(str, y.shape))} {zlib.crc32(y.tobytes()):08x}"
        for index, (code, y) in enumerate(zip(m.codes, outputs, strict=True))
    ]


def run_tflite(path, feeds):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    reference = OpResolverType.BUILTIN_REF
    tflite = Interpreter(str(path), experimental_op_resolver_type=reference)
    tflite.allocate_tensors()
    for port in tflite.get_input_details():
        tflite.set_tensor(port["index"], feeds[port["name"]])
    tflite.invoke()
    return [tflite.get_tensor(port["index"]) for port in tflite.get_output_details()]


def main():
    for build in GROUPS:
        m = Model()
        build(m)
        with tempfile.TemporaryDirectory() as folder:
            outputs = run_tflite(m.save(Path(folder)), m.feeds)
        print(*summarize(build, m, outputs), sep="\n")


if __name__ == "__main__":
    main()
