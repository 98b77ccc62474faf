"""Steps of one op or a few, on tensors of any type. Each takes one and gives a new one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper

from tenon_utils.graphs import layers
from tenon_utils.graphs.builder import Builder, Step, least, static
from tenon_utils.graphs.graph import Extent, get_size
from tenon_utils.graphs.layers import partner
from tenon_utils.graphs.values import need
from tenon_utils.models import Array

TYPES = ["float32"] * 6 + [
    "float64",
    "float16",
    "int64",
    "int64",
    "int32",
    "int32",
    "int16",
    "int8",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
    "bool",
]
# With how often each is chosen.
STEPS: dict[Step, float] = {}


def step(weight: float) -> Callable[[Step], Step]:
    def register(function: Step) -> Step:
        STEPS[function] = weight
        return function

    return register


def kind(b: Builder, x: str) -> str:
    """ "f" for a float that is computed on, "h" for float16, "i", "u" or "b"."""
    return "h" if b.dtype(x) == np.float16 else b.dtype(x).kind


def indices(b: Builder, shape: list[Extent], extent: Extent) -> str:
    """Within `extent`, counted from either end."""
    need(least(extent))
    dtype = b.pick(np.int64, np.int64, np.int32)

    def make(sizes: list[int], size: int) -> Array:
        return np.asarray(b.numbers.integers(-size, size, sizes), dtype)

    if all(isinstance(e, int) for e in shape) and b.chance(0.6):
        return b.constant(make(list(map(static, shape)), least(extent)))
    return b.feed(shape, lambda sizes, run: make(sizes, get_size(extent, run)))


# Elementwise ops


@step(5)
def map_elements(b: Builder, x: str) -> str:
    if kind(b, x) != "f":
        own = {"b": "Not", "u": "BitwiseNot Sign Abs", "h": "Abs Neg Floor Round Relu"}
        return b.node(
            b.pick(*own.get(kind(b, x), "Abs Neg Sign BitwiseNot Relu").split()), x
        )
    if b.chance(0.15):
        positive = b.node("Add", b.node("Abs", x), b.number(b.pick(0.25, 1), x))
        if b.chance(0.3):
            return b.node("Pow", positive, partner(b, x))
        return b.node(b.pick("Sqrt", "Log", "Reciprocal"), positive)
    ops = """Abs Neg Relu Sigmoid Tanh Exp Erf Gelu Softplus Softsign HardSwish HardSigmoid
        LeakyRelu Elu Selu Celu Mish Sin Cos Atan Asinh Sign Floor Ceil Round IsNaN IsInf
        ThresholdedRelu Shrink Identity"""
    return b.node(b.pick(*ops.split()), x)


@step(7)
def combine(b: Builder, x: str) -> str:
    ops = {
        "f": "Add Add Sub Mul Mul Max Min Sum Mean PRelu",
        "h": "Add Sub Mul Max Min",
        "b": "And Or Xor",
    }.get(kind(b, x), "Add Sub Mul Max Min BitwiseAnd BitwiseOr BitwiseXor")
    op = b.pick(*ops.split())
    count = b.pick(1, 1, 2) if op in ("Max", "Min", "Sum") else 1
    if op == "PRelu":
        return b.node(
            op, x, b.operand(layers.broadcast_shape(b, b.shape(x)), b.dtype(x))
        )
    if op == "Mean":
        return b.node(op, x, b.input(b.shape(x), b.dtype(x)))
    return b.node(op, *b.shuffled(x, *(partner(b, x) for _ in range(count))))


@step(2)
def divide(b: Builder, x: str) -> str:
    need(kind(b, x) in "fiu")
    shape = [
        e if isinstance(e, int) else 1 for e in layers.broadcast_shape(b, b.shape(x))
    ]
    # The lowest integer over -1 overflows.
    options: Any = {
        "f": [0.3, 1, -2, 7],
        "i": [1, 2, -3, 7, 16],
        "u": [1, 2, 3, 7, 16],
    }[kind(b, x)]
    divisor = b.argument(b.numbers.choice(options, shape), b.dtype(x))
    if kind(b, x) == "u" and b.chance(0.3):
        amount = b.argument(b.numbers.integers(0, 8, shape), b.dtype(x))
        return b.node("BitShift", x, amount, direction=b.pick("LEFT", "RIGHT"))
    if b.chance(0.3):
        return b.node("Mod", x, divisor, fmod=int(kind(b, x) == "f"))
    return b.node("Div", x, divisor)


@step(1.5)
def simplify(b: Builder, x: str) -> str:
    """What does nothing, or nearly."""
    need(kind(b, x) != "b")
    op, value = b.pick(
        ("Mul", 1),
        ("Div", 1),
        ("Add", 0),
        ("Sub", 0),
        ("Mul", 0),
        ("Pow", 2),
        ("Pow", 1),
    )
    need(op != "Pow" or kind(b, x) == "f")
    shape = b.pick(
        [], [1], [1] * min(len(b.shape(x)) + 1, 5), [2] + [1] * len(b.shape(x))
    )
    return b.node(op, x, np.full(shape, value, b.dtype(x)))


@step(3)
def choose(b: Builder, x: str) -> str:
    if kind(b, x) == "b":
        y = b.operand(layers.broadcast_shape(b, b.shape(x)), b.pick(*TYPES))
        return b.node("Where", x, *b.shuffled(y, b.operand(b.shape(x), b.dtype(y))))
    if b.chance(0.3):
        condition = b.operand(layers.broadcast_shape(b, b.shape(x)), bool)
    else:
        op = b.pick("Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        condition = b.either(op, x, partner(b, x))
        if b.chance(0.4):
            return condition
    return b.node(
        "Where",
        condition,
        *b.shuffled(x, b.operand(layers.broadcast_shape(b, b.shape(x)), b.dtype(x))),
    )


@step(3)
def cast(b: Builder, x: str) -> str:
    to = np.dtype(b.pick(*TYPES))
    # ONNX leaves open what a float beyond an integer type's range gives.
    if kind(b, x) in "fh" and to.kind in "iu":
        x = b.node(
            "Clip", x, b.number(0 if to.kind == "u" else -100, x), b.number(100, x)
        )
    return b.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(to))


# Moves


@step(4)
def transpose(b: Builder, x: str) -> str:
    rank = len(b.shape(x))
    need(rank >= 2)
    moved = rank - b.between(0, 1)
    return b.node(
        "Transpose", x, perm=b.shuffled(*range(moved)) + list(range(moved, rank))
    )


@step(4)
def reshape(b: Builder, x: str) -> str:
    shape = b.shape(x)
    if not shape or (len(shape) < 5 and b.chance(0.15)):
        return b.node(
            "Unsqueeze", x, b.argument([b.between(-len(shape) - 1, len(shape))])
        )
    axis = b.axis(x) % len(shape)
    if shape[axis] == 1:
        return b.node("Squeeze", x, b.argument([axis]))
    if b.chance(0.1):
        return b.node("Flatten", x, axis=axis)
    if len(shape) < 5 and b.chance(0.5):
        part = math.gcd(static(shape[axis]), b.pick(2, 3, 16))
        shape[axis : axis + 1] = b.shuffled(part, static(shape[axis]) // part)
    else:
        shape[axis : axis + 2] = [b.product(shape[axis : axis + 2])]
    return b.reshape(x, shape)


@step(4)
def take(b: Builder, x: str) -> str:
    shape = b.shape(x)
    axes = sorted({b.axis(x) % len(shape) for _ in range(b.pick(1, 1, 2))})
    bounds = []
    for size in (least(shape[axis]) for axis in axes):
        start, end = b.between(0, size // 2), b.between(size // 2 + 1, size + 1)
        start = b.pick(start, start, start - size, -(2**63))
        end = start if b.chance(0.04) else b.pick(end, end, -1, 2**63 - 1)
        stride = b.pick(1, 1, 1, 2, 3, -1, -2)
        bounds.append((start, end, stride) if stride > 0 else (end, start, stride))
    starts, ends, strides = map(b.argument, zip(*bounds, strict=True))
    return b.node("Slice", x, starts, ends, b.argument(axes), strides)


@step(1)
def split(b: Builder, x: str) -> str:
    axis = b.axis(x)
    size = static(b.shape(x)[axis])
    first = b.between(0, size)
    return b.pick(*b.nodes(2, "Split", x, b.argument([first, size - first]), axis=axis))


@step(3)
def gather(b: Builder, x: str) -> str:
    shape, axis = b.shape(x), b.axis(x)
    if b.chance(0.3):
        extent, shape[axis] = shape[axis], b.extent(9)
        return b.node("GatherElements", x, indices(b, shape, extent), axis=axis)
    if b.chance(0.15):
        places = indices(b, [b.extent(9), 1], shape[0])
        # Its last extent decides the result's rank.
        b.graph.tensors[places].open_axes -= {1}
        return b.node("GatherND", x, b.node("Cast", places, to=TensorProto.INT64))
    own = [b.extent(9) for _ in range(b.pick(0, 1, 1, 1, 2 if len(shape) < 4 else 1))]
    return b.node("Gather", x, indices(b, own, shape[axis]), axis=axis)


@step(0.7)
def scatter(b: Builder, x: str) -> str:
    need(kind(b, x) in "fiu")
    shape, axis = b.shape(x), b.axis(x)
    # With no reduction, an index may not repeat.
    reduction = b.pick("none", "max", "min")
    extent, shape[axis] = shape[axis], 1 if reduction == "none" else b.extent(9)
    inputs = indices(b, shape, extent), b.operand(shape, b.dtype(x))
    y = b.node("ScatterElements", x, *inputs, axis=axis, reduction=reduction)
    b.graph.tensors[y].is_unspecified |= reduction != "none"
    return y


@step(3)
def concatenate(b: Builder, x: str) -> str:
    shape = b.shape(x)
    axis = 1 if len(shape) == 4 and b.chance(0.6) else b.axis(x)
    parts = [x]
    for _ in range(b.pick(0, 1, 1, 1, 2, 3)):
        shape[axis] = b.extent(33)
        parts.append(
            b.pick(*parts)
            if b.chance(0.2)
            else b.pick(b.operand, b.source)(shape, b.dtype(x))
        )
    return b.node("Concat", *b.shuffled(*parts), axis=axis)


@step(2)
def pad(b: Builder, x: str) -> str:
    shape = b.shape(x)
    axes = sorted({b.axis(x) % len(shape) for _ in range(2)})
    mode = b.pick("constant", "constant", "edge", "reflect", "wrap")
    smallest = min(least(shape[axis]) for axis in axes)
    low, high = (
        (-(smallest > 2), 3) if mode == "constant" else (0, min(smallest - 1, 3))
    )
    pads = b.argument([b.between(low, high) for _ in axes * 2])
    value = b.number(b.pick(0, 1), x) if mode == "constant" else ""
    return b.node("Pad", x, pads, value, axes, mode=mode)


@step(2)
def repeat(b: Builder, x: str) -> str:
    shape = b.shape(x)
    if shape and b.chance(0.4):
        return b.node("Tile", x, b.argument([b.pick(1, 1, 1, 2, 3) for _ in shape]))
    target = [
        b.extent(9) if e == 1 else b.pick(1, e)
        for e in [1, *shape][b.between(0, 1) :][-5:]
    ]
    return b.node("Expand", x, b.sizes(target))


@step(1)
def rearrange(b: Builder, x: str) -> str:
    need(len(b.shape(x)) >= 2)
    if len(b.shape(x)) != 4 or b.chance(0.3):
        return b.node("Trilu", x, b.argument(b.between(-2, 2)), upper=b.between(0, 1))
    if b.chance(0.5):
        return b.node("DepthToSpace", x, blocksize=2, mode=b.pick("DCR", "CRD"))
    return b.node("SpaceToDepth", x, blocksize=2)


@step(0.7)
def encode(b: Builder, x: str) -> str:
    """A tensor that only the shape of `x` decides."""
    shape = b.shape(x)
    if len(shape) < 4 and b.chance(0.4):
        # ONNX Runtime crashes on an empty one.
        need(all(map(least, shape)))
        depth = b.size(17)
        return b.node(
            "OneHot",
            b.node("Cast", indices(b, shape, depth), to=TensorProto.INT64),
            depth,
            [0.5, 2.0],
            axis=b.between(-1, len(shape)),
        )
    if len(shape) == 2 and b.chance(0.5):
        return b.node("EyeLike", x, k=b.between(-1, 1))
    value = numpy_helper.from_array(np.ones(1, b.dtype(x)))
    return b.node(
        "ConstantOfShape", b.node("Shape", x, start=b.between(-2, 1)), value=value
    )


@step(1)
def select_by_data(b: Builder, x: str) -> str:
    """The result's shape depends on values."""
    axis = b.axis(x)
    if b.chance(0.3):
        return b.node("NonZero", x)
    return b.node("Compress", x, b.input([b.shape(x)[axis]], bool), axis=axis)


@step(1)
def count(b: Builder, x: str) -> str:
    """Arithmetic on an extent, as for the positions of a sequence."""
    length = b.node("Gather", b.node("Shape", x), b.axis(x))
    if b.chance(0.6):
        length = b.node(
            b.pick("Add", "Sub", "Mul", "Div", "Mod", "Max", "Min"),
            length,
            b.between(1, 4),
        )
    if b.chance(0.3):
        start = b.node("Unsqueeze", b.pick(length, b.node("Neg", length)), [0])
        return b.node(
            "Slice",
            x,
            *b.shuffled(start, b.constant([b.pick(0, 1, -1, 99)])),
            [b.axis(x)],
        )
    return b.node("Range", b.between(-2, 2), length, b.pick(1, 1, 2, -1))


# Reductions


@step(4)
def reduce(b: Builder, x: str) -> str:
    need(kind(b, x) != "h")
    shape = b.shape(x)
    axes = sorted({b.axis(x) % len(shape) for _ in range(b.pick(1, 1, 2, 3))})
    ops = "Max Min Sum Sum Mean Mean L1 L2 SumSquare LogSumExp Prod"
    op = b.pick(*ops.split()[: {"f": None, "b": 2}.get(kind(b, x), 3)])
    return b.node(f"Reduce{op}", x, b.argument(axes), keepdims=b.between(0, 1))


@step(1)
def rank(b: Builder, x: str) -> str:
    # Two elements that are nearly equal have no one order.
    need(b.is_exact(x))
    axis, flag = b.axis(x), b.between(0, 1)
    size = least(b.shape(x)[axis])
    need(size)
    if b.chance(0.4):
        return b.pick(
            *b.nodes(
                2, "TopK", x, b.argument([b.between(1, size)]), axis=axis, largest=flag
            )
        )
    # ONNX Runtime gives the wrong shape for an empty input.
    need(all(map(least, b.shape(x))))
    op = b.pick("ArgMax", "ArgMin")
    return b.node(op, x, axis=axis, keepdims=b.between(0, 1), select_last_index=flag)


@step(0.7)
def accumulate(b: Builder, x: str) -> str:
    need(kind(b, x) in "fi")
    return b.node(
        "CumSum",
        x,
        b.argument(b.axis(x)),
        exclusive=b.between(0, 1),
        reverse=b.between(0, 1),
    )


@step(3)
def normalize(b: Builder, x: str) -> str:
    need(kind(b, x) == "f")
    shape, axis, dtype = b.shape(x), b.axis(x), b.dtype(x)
    op = b.pick("Softmax", "Softmax", "LogSoftmax", "Layer", "Layer", "Instance", "RMS")
    if op == "Layer":
        parameters = [b.operand(shape[axis:], dtype) for _ in range(b.pick(1, 2))]
        return b.node(
            "LayerNormalization", x, *parameters, axis=axis, epsilon=b.pick(1e-5, 0.1)
        )
    if op == "Instance":
        need(len(shape) > 2 and least(b.product(shape[1:])))
        parameters = [b.operand(shape[1:2], dtype) for _ in range(2)]
        return b.node("InstanceNormalization", x, *parameters, epsilon=0.01)
    if op == "RMS":
        return b.node("RMSNormalization", x, b.operand(shape[axis:], dtype), axis=axis)
    return b.node(op, x, axis=axis)


# Layers


@step(4)
def multiply(b: Builder, x: str) -> str:
    shape, dtype = b.shape(x), b.dtype(x)
    need(shape and kind(b, x) in "fi")
    is_first = b.chance(0.75)
    depth = shape[-1 if is_first or len(shape) == 1 else -2]
    batch = layers.broadcast_shape(b, shape[:-2]) if b.chance(0.5) else []
    own = (
        [depth]
        if b.chance(0.1)
        else [*batch, *[depth, b.extent(130)][:: 1 if is_first else -1]]
    )
    other = b.operand(own, dtype, max(least(depth), 1) ** -0.5)
    if len(shape) == len(own) == 2 and is_first and b.chance(0.4):
        addend = b.operand(layers.broadcast_shape(b, [shape[0], own[1]]), dtype)
        return b.node(
            "Gemm", x, other, addend, alpha=b.pick(1.0, 0.5), beta=b.pick(1.0, -2.0)
        )
    return b.node("MatMul", *[x, other][:: 1 if is_first else -1])


@step(3)
def convolve(b: Builder, x: str) -> str:
    b.flaw = b.pick("", "", "", "late weights")
    return layers.convolve(b, layers.image(b, x))


@step(3)
def pool(b: Builder, x: str) -> str:
    if not (kind(b, x) in "iu" and b.dtype(x).itemsize == 1):
        x = layers.image(b, x)
    shape = b.shape(x)
    need(len(shape) > 2 and all(map(least, shape[1:])))
    if b.chance(0.15):
        return b.node(b.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    op = b.pick("MaxPool", "MaxPool", "AveragePool")
    attributes = layers.window(b, shape, b.pick(2, 3, 5), dilates=b.graph.opset >= 19)
    # With both, a window may hold only padding, for which ONNX gives no result.
    need("dilations" not in attributes or min(map(least, shape[2:])) >= 3)
    if "pads" in attributes and "dilations" not in attributes:
        attributes["ceil_mode"] = int(b.chance(0.2))
    if op == "AveragePool":
        attributes["count_include_pad"] = b.between(0, 1)
    return b.node(op, x, **attributes)


@step(1.2)
def enlarge(b: Builder, x: str) -> str:
    x = layers.image(b, x)
    shape = b.shape(x)
    if b.chance(0.5):
        filters, attributes = layers.describe_filters(b, shape, "dense")
        attributes.pop("auto_pad", None)
        w = b.weights(
            filters[1],
            min(filters[0], 17),
            *filters[2:],
            scale=math.prod(filters[1:]) ** -0.5,
        )
        return b.node("ConvTranspose", x, w, **attributes)
    scales = [1.0, 1.0, *(b.pick(0.5, 1.0, 2.0, 2.0, 4.0) for _ in shape[2:])]
    mode, places = (
        b.pick("nearest", "nearest", "linear"),
        b.pick("half_pixel", "asymmetric"),
    )
    return b.node(
        "Resize", x, "", scales, mode=mode, coordinate_transformation_mode=places
    )


@step(0.7)
def contract(b: Builder, x: str) -> str:
    shape = b.shape(x)
    # ONNX Runtime crashes on an empty one.
    need(shape and kind(b, x) == "f" and all(map(least, shape)))
    extents = dict(zip("abcde", shape, strict=False)) | {"z": b.extent(17, 1)}
    own, other = "abcde"[: len(shape)], b.random.sample(list(extents), 2)
    result = b.shuffled(*(c for c in extents if c in [*own, *other] and b.chance(0.7)))
    equation = f"{own},{''.join(other)}->{''.join(result)}"
    y = b.operand([extents[c] for c in other], b.dtype(x))
    return b.node("Einsum", x, y, equation=equation)


@step(0.4)
def recur(b: Builder, x: str) -> str:
    x = layers.rows(b, x, [3])
    need(all(map(least, b.shape(x))))
    op, gates = b.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
    direction, width = b.pick("forward", "reverse", "bidirectional"), b.size(17)
    outer = 1 + (direction == "bidirectional"), gates * width
    w, r = (
        b.weights(*outer, n, scale=static(n) ** -0.5 / 2)
        for n in (b.shape(x)[2], width)
    )
    return b.pick(*b.nodes(2, op, x, w, r, hidden_size=width, direction=direction))


@step(0.7)
def quantize_by_range(b: Builder, x: str) -> str:
    x = layers.rows(b, x)
    need(b.is_exact(x) and least(b.product(b.shape(x))))
    codes, scale, zero = b.nodes(3, "DynamicQuantizeLinear", x)
    w = b.weights(b.shape(x)[-1], b.size(), dtype=np.uint8)
    sums = b.node("MatMulInteger", codes, w, zero, b.constant(128, np.uint8))
    return b.node(
        "Mul", b.node("Cast", sums, to=TensorProto.FLOAT), b.node("Mul", scale, 0.002)
    )


# Control flow


@step(1)
def branch(b: Builder, x: str) -> str:
    """An If or a Loop, whose bodies read outer tensors."""
    need(kind(b, x) in "fi")
    other, inner = (
        b.operand(layers.broadcast_shape(b, b.shape(x)), b.dtype(x)),
        f"{b.prefix}{len(b.graph.tensors)}",
    )

    def body(
        name: str, first: str, inputs: list[ValueInfoProto], outputs: list[str]
    ) -> Any:
        nodes = [
            helper.make_node(
                b.pick("Add", "Sub", "Mul"), [first, other], [f"{name}_step"]
            ),
            helper.make_node(
                b.pick("Abs", "Neg", "Identity"), [f"{name}_step"], [name]
            ),
            *(helper.make_node("Identity", [inputs[1].name], [y]) for y in outputs),
        ]
        return helper.make_graph(
            nodes, name, inputs, [ValueInfoProto(name=y) for y in [*outputs, name]]
        )

    if b.chance(0.5):
        bodies = {
            side: body(f"{inner}_{side}", x, [], [])
            for side in ("then_branch", "else_branch")
        }
        return b.node("If", b.operand([], bool), **bodies)
    inputs = [
        helper.make_tensor_value_info(f"{inner}_round", TensorProto.INT64, []),
        helper.make_tensor_value_info(f"{inner}_goes", TensorProto.BOOL, []),
        b.graph.tensors[x].describe(f"{inner}_carried", None),
    ]
    rounds = b.argument(b.between(0, 3))
    return b.node(
        "Loop",
        rounds,
        "",
        x,
        body=body(f"{inner}_body", inputs[2].name, inputs, [f"{inner}_again"]),
    )
