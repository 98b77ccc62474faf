"""The layers and operands that steps and recipes are made of."""

import math
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tenon_utils.graphs.builder import Builder, Shape, least, static
from tenon_utils.graphs.graph import Extent
from tenon_utils.graphs.values import need


def reuse(
    b: Builder, x: str, suits: Callable[[list[Extent]], bool], shape: Shape
) -> str:
    """`x` if it is a float tensor that suits, and otherwise now and then a new one."""
    if x and b.dtype(x) in (np.float32, np.float64) and suits(b.shape(x)):
        return x
    need(not x or b.chance(0.15))
    return b.source(shape, np.float64 if b.chance(0.04) else np.float32)


def floats(b: Builder, x: str, ranks: Container[int] = range(5)) -> str:
    rank = b.pick(*(rank for rank in (0, 1, 2, 2, 3, 3, 4, 4) if rank in ranks))
    return reuse(b, x, lambda shape: len(shape) in ranks, b.any_shape(rank))


def rows(b: Builder, x: str, ranks: Container[int] = range(2, 5)) -> str:
    """Its last extent is static."""
    rank = b.pick(*(rank for rank in (2, 2, 3, 3, 4) if rank in ranks))
    shape = [*b.any_shape(rank)[:-1], b.size(130)]
    return reuse(
        b, x, lambda s: len(s) in ranks and isinstance(s[-1], int) and s[-1] > 0, shape
    )


def image_shape(b: Builder, channels: int = 0, rank: int = 0) -> list[Extent]:
    rank = rank or b.pick(1, 2, 2, 2, 2, 2, 2, 3)
    pixels = [b.extent([65, 17, 6][rank - 1], 1) for _ in range(rank)]
    return [b.pick(1, b.extent(3)), channels or b.size(48), *pixels]


def image(b: Builder, x: str) -> str:
    def suits(shape: list[Extent]) -> bool:
        return (
            len(shape) in (3, 4, 5)
            and isinstance(shape[1], int)
            and all(map(least, shape[1:]))
        )

    return reuse(b, x, suits, image_shape(b))


def channel_values(b: Builder, x: str, axis: int = 1) -> str:
    """A constant that varies along one axis of `x`, or none."""
    shape = b.shape(x)[axis:]
    return b.weights(*(shape[:1] + [1] * (len(shape) - 1)), dtype=b.dtype(x))


def broadcast_shape(b: Builder, shape: Shape) -> list[Extent]:
    """One that broadcasts to `shape`, perhaps in only some runs."""
    own = [
        1 if b.chance(0.4) else e for e in shape[b.pick(0, b.between(0, len(shape))) :]
    ]
    if own and b.chance(b.dynamic_share / 3):
        axis = b.between(0, len(own) - 1)
        is_one = (b.chance(0.5), b.chance(0.5))
        own[axis] = b.apply(
            lambda size, run: 1 if is_one[run] else size, own[axis], (0, 1, 0)
        )
    return own


def partner(b: Builder, x: str) -> str:
    """An earlier tensor like `x`, or a new one that broadcasts with it."""
    shape, dtype = b.shape(x), b.dtype(x)
    earlier = [
        n.name
        for n in b.graph.nodes
        if (b.shape(n.name), b.dtype(n.name)) == (shape, dtype)
    ]
    if earlier and b.chance(0.3):
        return b.pick(*earlier)
    if b.chance(0.15):
        return b.source(
            [b.extent(9) if e == 1 else e for e in [1, *shape][b.between(0, 1) :][-5:]],
            dtype,
        )
    return b.operand(broadcast_shape(b, shape), dtype)


def clamp(b: Builder, x: str) -> str:
    low, high = (
        b.number(b.pick(*options), x)
        for options in ([0, 0, -1, 0.5, -0.0], [6, 1, 0.25, 0])
    )
    op, *bounds = b.pick(
        ["Relu"], ["Max", low], ["Min", high], ["Clip", low, high], ["Clip", "", high]
    )
    return b.node(op, x, *bounds)


def activate(b: Builder, x: str) -> str:
    """What docs/fusions.md calls an activation."""
    if b.chance(0.55):
        return clamp(b, x)
    if b.graph.opset >= 20 and b.chance(0.3):
        return b.node("Gelu", x, approximate=b.pick("none", "tanh"))
    return b.node(b.pick("Sigmoid", "Tanh"), x)


def maybe(b: Builder, step: Callable[[Builder, str], str], x: str) -> str:
    return step(b, x) if b.chance(0.5) else x


def window(b: Builder, shape: Shape, size: int, dilates: bool = True) -> dict[str, Any]:
    """The attributes of one that fits an image of `shape`."""
    is_plain, axes = b.chance(0.5), shape[2:]
    sizes = [
        size if is_plain or size == 1 or b.chance(0.7) else b.between(1, 4)
        for _ in axes
    ]
    pads = [n // 2 if is_plain else b.between(0, n - 1) for n in sizes * 2]
    dilations = [1 if is_plain or not dilates else b.pick(1, 1, 2, 3) for _ in axes]
    for axis, extent in enumerate(axes):
        reach = (sizes[axis] - 1) * dilations[axis] + 1
        need(least(extent) + sum(pads[axis :: len(axes)]) >= reach)
    attributes: dict[str, Any] = {
        "kernel_shape": sizes,
        "strides": [1 if is_plain else b.pick(1, 2, 2, 3) for _ in axes],
    }
    if max(dilations) > 1:
        return attributes | {"pads": pads, "dilations": dilations}
    # ONNX does not say what a stride beyond the window does to automatic pads.
    if b.chance(0.1) and max(attributes["strides"]) <= min(sizes):
        return attributes | {"auto_pad": b.pick("SAME_UPPER", "SAME_LOWER")}
    return attributes | {"pads": pads}


def describe_filters(
    b: Builder, shape: Shape, kind: str = "", outputs: int = 0
) -> tuple[list[int], dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    kind = kind or b.pick("pointwise", "depthwise", "dense", "dense", "grouped")
    channels = static(shape[1])
    groups = {"depthwise": channels, "grouped": math.gcd(channels, 12)}.get(kind, 1)
    if kind == "depthwise":
        outputs = outputs or channels * b.pick(1, 1, 1, 1, 2)
    attributes = window(
        b, shape, 1 if kind == "pointwise" else b.pick(1, 2, 3, 3, 3, 5)
    )
    if kind == "pointwise":
        attributes = {"kernel_shape": attributes["kernel_shape"]}
    outputs = outputs or groups * b.size(max(100 // groups, 1))
    return [outputs, channels // groups, *attributes["kernel_shape"]], attributes | {
        "group": groups
    }


def convolve(
    b: Builder, x: str, kind: str = "", outputs: int = 0, **changes: Any
) -> str:
    """A kind is "pointwise", "depthwise", "dense" or "grouped"."""
    shape, attributes = describe_filters(b, b.shape(x), kind, outputs)
    shape[2:] = changes.get("kernel_shape", shape[2:])
    scale = math.prod(shape[1:]) ** -0.5
    is_late = b.flaw == "late weights"
    inputs = [
        b.input(shape, scale=scale) if is_late else b.weights(*shape, scale=scale)
    ]
    if b.chance(0.6):
        inputs.append(b.operand(shape[:1]))
    if changes:
        attributes = {"group": attributes["group"]} | changes
    return b.node("Conv", x, *inputs, **attributes)


def multiply(b: Builder, x: str, columns: int = 0, bias: bool | None = None) -> str:
    """By a matrix of weights."""
    depth, dtype = static(b.shape(x)[-1]), b.dtype(x)
    columns, scale = columns or b.size(130), max(depth, 1) ** -0.5
    is_gemm = len(b.shape(x)) == 2 and b.chance(0.3)
    is_turned = is_gemm and b.chance(0.5)
    shape = [columns, depth] if is_turned else [depth, columns]
    is_late = b.flaw == "late weights"
    w = (
        b.input(shape, dtype, scale)
        if is_late
        else b.weights(*shape, dtype=dtype, scale=scale)
    )
    biases = (
        [b.weights(columns, dtype=dtype)]
        if (b.chance(0.4) if bias is None else bias)
        else []
    )
    if is_gemm:
        return b.node("Gemm", x, w, *biases, transB=int(is_turned))
    y = b.node("MatMul", x, w)
    return b.either("Add", y, *biases) if biases else y


def batch_norm(b: Builder, x: str) -> str:
    count, dtype = static(b.shape(x)[1]), b.dtype(x)
    scale, bias, mean = (b.weights(count, dtype=dtype) for _ in range(3))
    if b.flaw == "late mean":
        mean = b.input([count], dtype)
    variance = b.draw([count], dtype) ** 2 + b.pick(0.05, 1)
    return b.node(
        "BatchNormalization", x, scale, bias, mean, variance, epsilon=b.pick(1e-5, 0.1)
    )


def split(b: Builder, x: str, count: int, axis: int = -1) -> list[str]:
    """Into equal parts, unless the flaw is that they are uneven."""
    width = static(b.shape(x)[axis]) // count
    if b.flaw == "uneven":
        need(width > 1)
        starts = [i * width - (i > 0) for i in range(count)]
        return [b.take(x, axis, start, start + width - 1) for start in starts]
    if b.chance(0.5):
        return b.nodes(count, "Split", x, axis=axis, num_outputs=count)
    return [b.take(x, axis, i * width, (i + 1) * width) for i in range(count)]


def swap_last_axes(b: Builder, x: str) -> str:
    rank = len(b.shape(x))
    return b.node("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])


def turned(
    b: Builder, shape: Shape, dtype: DTypeLike = np.float32, scale: float = 1
) -> str:
    """A new input whose matrices are transposed to `shape`."""
    return swap_last_axes(b, b.input([*shape[:-2], shape[-1], shape[-2]], dtype, scale))
