"""Recipes around convolutions and matrix products."""

import numpy as np

from tenon_utils.graphs.builder import Builder, Shape, least, static
from tenon_utils.graphs.layers import (
    activate,
    batch_norm,
    broadcast_shape,
    channel_values,
    convolve,
    image,
    image_shape,
    maybe,
    multiply,
    reuse,
    rows,
    swap_last_axes,
    turned,
)
from tenon_utils.graphs.recipes.table import recipe
from tenon_utils.graphs.values import need


def fold(b: Builder, y: str, axis: int) -> str:
    """Ops on the channels of `y`, which belong in its weights and bias."""
    for _ in range(b.pick(1, 1, 2, 3)):
        op = b.pick(
            "Add", "Mul", "norm" if axis % len(b.shape(y)) == 1 or b.flaw else "Add"
        )
        if op == "norm":
            y = batch_norm(b, y)
        elif b.flaw == "other axis":
            y = b.either(op, y, channel_values(b, y, b.axis(y)))
        elif b.flaw == "larger":
            y = b.either(op, y, b.weights(2, *[1] * len(b.shape(y)), dtype=b.dtype(y)))
        else:
            y = b.either(
                op,
                y,
                b.number(-1.5, y) if b.chance(0.15) else channel_values(b, y, axis),
            )
    return y


FOLD_FLAWS = "other axis", "larger", "late weights", "late mean"


@recipe("ConvBiasaddFusion", "ConvScaleFusion", "ConvBatchNormFusion", weight=2)
def fold_into_conv(b: Builder, x: str) -> str:
    b.choose_flaw(*FOLD_FLAWS)
    return fold(b, convolve(b, image(b, x)), 1)


@recipe(
    "MatMulAddFusion",
    "FullconnectedAddFusion",
    "MatMulMulFusion",
    "MatMulBatchNormFusion",
    weight=2,
)
def fold_into_product(b: Builder, x: str) -> str:
    b.choose_flaw(*FOLD_FLAWS)
    x = rows(b, x, b.pick([2], [2, 3, 4]))
    if len(b.shape(x)) > 2 and b.chance(0.3):
        *batch, _, depth = b.shape(x)
        w = b.operand(
            [*broadcast_shape(b, batch), depth, b.size()],
            b.dtype(x),
            static(depth) ** -0.5,
        )
        return fold(b, b.node("MatMul", x, w), -1)
    return fold(b, multiply(b, x), -1)


def finish(b: Builder, y: str) -> str:
    """Elementwise ops, which the kernel of `y` can take in."""
    if b.chance(0.6):
        shape = b.shape(y) if b.chance(0.6) else broadcast_shape(b, b.shape(y))
        residual = b.source([2, *shape] if b.flaw == "larger" else shape, b.dtype(y))
        return maybe(
            b,
            activate,
            b.either(b.pick("Add", "Sub", "Mul"), maybe(b, activate, y), residual),
        )
    return activate(b, y)


@recipe("ConvActivationFusion", "ConvResidualFusion", weight=2)
def finish_conv(b: Builder, x: str) -> str:
    b.choose_flaw("larger", "late weights")
    return finish(b, convolve(b, image(b, x)))


@recipe("MatMulActivationFusion", "MatMulResidualFusion", weight=2)
def finish_product(b: Builder, x: str) -> str:
    b.choose_flaw("larger", "late weights")
    if not x and b.chance(0.15):
        # Weights that pass the cache are cut along the depth.
        x = b.input([b.extent(17), b.between(500, 2100)])
        return finish(b, multiply(b, x, b.between(100, 240)))
    return finish(b, multiply(b, rows(b, x)))


@recipe("ConvConvFusion")
def two_convs(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("strided", "padded", "grouped", "late weights")
    y = convolve(
        b,
        image(b, x),
        "grouped" if flaw == "grouped" else "dense",
        b.pick(12, 24, 36, 48),
    )
    ones = [1] * (len(b.shape(y)) - 2)
    strides = [1 + (flaw == "strided")] * len(ones)
    pads = ones * 2 if flaw == "padded" else [0] * 2 * len(ones)
    return convolve(b, y, "pointwise", b.size(17), strides=strides, pads=pads)


@recipe("FullConnectedFusion")
def two_products(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("narrow", "late weights")
    return multiply(
        b,
        multiply(b, rows(b, x), 1 if flaw == "narrow" else b.size(65, 17)),
        b.size(17),
    )


@recipe(
    "FullConnectedFusion",
    "MatMulMulFusion",
    "ConvConvFusion",
    "ConvScaleFusion",
    "ScaleScaleFusion",
    weight=0.7,
)
def subtract_mean(b: Builder, x: str) -> str:
    """An exact layer that takes off a large mean, or in a hit a learned one, and then another."""
    need(not x)
    is_exact, kind = (
        bool(b.choose_flaw("exact", "exact")),
        b.pick("MatMul", "Conv", "Mul"),
    )
    channels, mean = b.pick(24, 32, 33), b.pick(200, 1e3, 1e5) * is_exact
    shape = image_shape(b, channels, 2) if kind == "Conv" else [b.extent(), channels]
    x = b.feed(shape, lambda sizes, run: b.draw(sizes) + np.float32(mean))
    shift = np.full(channels, -mean, np.float32)
    if not is_exact:
        shift = b.draw([channels])
    w = (
        np.eye(channels, dtype=np.float32)
        if is_exact
        else b.draw([channels] * 2, scale=0.2)
    )
    if kind == "Conv":
        y = b.node(kind, x, w[..., None, None], shift, exact=is_exact)
    else:
        y = b.node(kind, x, w if kind == "MatMul" else w.diagonal(), exact=is_exact)
        y = b.node("Add", y, shift, exact=is_exact)
    if kind == "Mul" or b.chance(0.5):
        return fold(b, y, 1)
    return (
        convolve(b, y, "pointwise", b.size(9))
        if kind == "Conv"
        else multiply(b, y, b.size(9))
    )


@recipe("ConvPadFusion")
def pad_conv(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("value", "channels", "negative", "edge")
    x = image(b, x)
    rank = len(b.shape(x))
    is_last = b.chance(0.3)
    axes = [
        a
        for a in range(1, rank)
        if flaw == "channels" or a != (rank - 1 if is_last else 1)
    ]
    pads = [b.between(0, 3) for _ in axes * 2]
    pads[0] = -1 if flaw == "negative" else pads[0]
    value, mode = b.number(flaw == "value", x), "edge" if flaw == "edge" else "constant"
    y = b.node("Pad", x, pads, value, axes, mode=mode)
    return convolve(
        b,
        b.node("Transpose", y, perm=[0, rank - 1, *range(1, rank - 1)])
        if is_last
        else y,
    )


@recipe("TensorDotFusion")
def flat_product(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("regrouped", "late weights")
    x = rows(b, x, [3, 4])
    *outer, depth = b.shape(x)
    y = multiply(b, b.reshape(x, [b.product(outer), depth]))
    shape = [*b.shuffled(*outer), b.shape(y)[-1]]
    return b.reshape(y, shape[::-1] if flaw == "regrouped" else shape)


@recipe("TransposeMatMulFusion")
def turned_product(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("one factor")
    x = swap_last_axes(b, rows(b, x))
    *batch, _, depth = b.shape(x)
    shape, scale = (
        [*broadcast_shape(b, batch), depth, b.extent()],
        max(least(depth), 1) ** -0.5,
    )
    y = b.node(
        "MatMul",
        x,
        b.operand(shape, b.dtype(x), scale)
        if flaw
        else turned(b, shape, b.dtype(x), scale),
    )
    if b.chance(0.4):
        y = b.either("Add", y, b.operand(shape[-1:], b.dtype(x)))
    return swap_last_axes(b, y) if b.chance(0.7) else y


@recipe("BatchMatMulFusion")
def stack_products(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("order", "axis")
    count, columns, has_bias = b.between(2, 3), b.size(), b.chance(0.3)
    shape = [count, *(b.extent(17) for _ in range(b.pick(1, 1, 2))), b.size()]
    x = reuse(
        b, x, lambda s: len(s) > 2 and s[0] == count and isinstance(s[-1], int), shape
    )
    depth, dtype, by_slices = static(b.shape(x)[-1]), b.dtype(x), b.chance(0.5)
    right = (
        b.input([count, depth, columns], dtype, max(depth, 1) ** -0.5)
        if b.chance(0.4)
        else ""
    )

    def part(whole: str, i: int) -> str:
        return b.take(whole, 0, i, i + 1) if by_slices else b.node("Gather", whole, i)

    parts = []
    for i in range(count)[:: -1 if flaw == "order" else 1]:
        w = (
            part(right, i)
            if right
            else b.weights(depth, columns, dtype=dtype, scale=max(depth, 1) ** -0.5)
        )
        y = b.node("MatMul", part(x, i), w)
        y = b.node("Add", y, b.weights(columns, dtype=dtype)) if has_bias else y
        parts.append(y if by_slices or b.chance(0.1) else b.node("Unsqueeze", y, [0]))
    return b.node("Concat", *parts, axis=int(flaw == "axis"))


@recipe("Winograd", weight=3)
def wide_conv(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("strided", "dilated", "narrow", "counts")
    shape = [b.extent(2), b.size(33, 16), b.extent(24, 3), b.extent(24, 3)]
    if flaw == "counts":
        mask = b.node("Cast", b.input(shape, bool), to=1)
        w = b.numbers.integers(-1, 3, [b.size(33, 16), static(shape[1]), 3, 3])
        return b.node("Conv", mask, w.astype(np.float32), pads=[1] * 4, exact=True)
    x = reuse(
        b, x, lambda s: len(s) == 4 and isinstance(s[1], int) and s[1] >= 16, shape
    )
    pads = [1] * 4 if b.chance(0.5) else [b.between(0, 2) for _ in range(4)]
    need(min(map(least, b.shape(x)[2:])) >= (5 if flaw == "dilated" else 3))
    y = convolve(
        b,
        x,
        "dense",
        15 if flaw == "narrow" else b.size(65, 16),
        kernel_shape=[3, 3],
        pads=pads,
        strides=[1, 1 + (flaw == "strided")],
        dilations=[1 + (flaw == "dilated"), 1],
    )
    return maybe(b, finish, y)


@recipe("SeparableConvFusion", weight=0.3)
def inverted_block(b: Builder, x: str) -> str:
    need(not x)
    flaw = b.choose_flaw("small", "late weights")
    height, width = b.between(12, 40), b.between(20, 70)
    wide = (100_000 if flaw == "small" else 140_000) // (height * width) + 1
    expands, projects = b.pick((True, True), (True, False), (False, True))
    y = b.input(
        [b.pick(1, b.extent(2, 1)), b.size(17, 2) if expands else wide, height, width]
    )
    if expands:
        y = maybe(b, activate, convolve(b, y, "pointwise", wide))
    y = maybe(b, activate, convolve(b, y, "depthwise", wide))
    return maybe(b, finish, convolve(b, y, "pointwise", b.size(24))) if projects else y


@recipe("ConcatConvFusion")
def join_conv(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("rows", "window", "late weights")
    # A concatenation has its channels last only if a part of it does.
    parts = [convolve(b, image(b, x), "pointwise", b.size(33))]
    shape, axis = b.shape(parts[0]), 2 if flaw == "rows" else 1
    for _ in range(b.between(1, 3)):
        shape[axis] = 0 if b.chance(0.05) else b.size(33)
        parts.append(
            b.pick(*parts) if b.chance(0.15) else b.pick(b.source, b.operand)(shape)
        )
    joined = b.node("Concat", *b.shuffled(*parts), axis=axis)
    return maybe(
        b, finish, convolve(b, joined, "dense" if flaw == "window" else "pointwise")
    )


@recipe("TransposeFusion")
def turn_conv(b: Builder, x: str) -> str:
    b.choose_flaw("other axis", "larger")
    y = convolve(b, image(b, x))
    order = b.shuffled(*range(len(b.shape(y))))
    return maybe(
        b, activate, fold(b, b.node("Transpose", y, perm=order), order.index(1))
    )


@recipe("SqueezeFusion")
def squeezed_norm(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("elsewhere")
    shape = image_shape(b, rank=1)
    shape.insert(b.between(0, 3), 1)
    x = reuse(b, x, lambda s: len(s) > 2 and 1 in s, shape)
    axis = b.pick(*(a for a, e in enumerate(b.shape(x)) if e == 1))
    y = maybe(b, activate, batch_norm(b, b.node("Squeeze", x, [axis])))
    return b.node("Unsqueeze", y, [b.axis(x) if flaw == "elsewhere" else axis])


def map_once(b: Builder, shape: Shape) -> str:
    y = b.either(
        b.pick("Add", "Mul"), b.source(shape), b.source(broadcast_shape(b, shape))
    )
    return maybe(b, activate, y)


@recipe("MapReduceFusion")
def reduce_map(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("transposed")
    y = map_once(b, b.any_shape(b.between(2, 4)))
    if flaw == "transposed":
        y = swap_last_axes(b, y)
    axes = sorted({b.axis(y) % len(b.shape(y)) for _ in range(b.between(1, 3))})
    return b.node(b.pick("ReduceSum", "ReduceMean", "ReduceMax"), y, axes)


@recipe("MapConcatFusion")
def join_maps(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("short rows")
    width = b.size(15) if flaw == "short rows" else b.size(65, 16)
    shape = [*b.any_shape(b.between(1, 2)), width]
    parts = [
        map_once(b, shape),
        map_once(b, shape) if b.chance(0.5) else b.source(shape),
    ]
    return b.node("Concat", *b.shuffled(*parts), axis=b.axis(parts[0]))
