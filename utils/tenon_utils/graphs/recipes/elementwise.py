"""Recipes for norms, scales and activations."""

import math

from tenon_utils.graphs.builder import Builder, least, static
from tenon_utils.graphs.layers import (
    activate,
    batch_norm,
    channel_values,
    clamp,
    floats,
    image,
    maybe,
    partner,
    reuse,
    rows,
    split,
)
from tenon_utils.graphs.recipes.table import recipe
from tenon_utils.graphs.values import need

NORM_FLAWS = "other axes", "cube", "late epsilon", "wrong count"


def get_moments(b: Builder, x: str, axes: list[int]) -> tuple[str, str, str]:
    """The mean, the difference from it, and the standard deviation."""

    def mean(y: str, over: list[int]) -> str:
        count = b.product([b.shape(x)[axis] for axis in over])
        if isinstance(count, int) and (b.flaw == "wrong count" or b.chance(0.2)):
            total = b.node("ReduceSum", y, over)
            return b.node("Div", total, b.number(count + (b.flaw == "wrong count"), x))
        return b.node("ReduceMean", y, over)

    center = mean(x, axes)
    d = b.node("Sub", x, center)
    if b.flaw == "cube":
        square = b.node("Pow", b.node("Abs", d), b.number(3, x))
    else:
        again = b.node("Sub", x, center) if b.chance(0.2) else d
        square = (
            b.node("Pow", again, b.number(2, x))
            if b.chance(0.5)
            else b.node("Mul", d, again)
        )
    variance = mean(square, [b.axis(x)] if b.flaw == "other axes" else axes)
    value = b.pick(1e-5, 1e-3, 0.1)
    epsilon = b.number(value, x)
    b.graph.tensors[epsilon].is_constant = b.flaw != "late epsilon"
    return center, d, b.node("Sqrt", b.either("Add", variance, epsilon))


def pick_last_axes(b: Builder, x: str) -> list[int]:
    rank = len(b.shape(x))
    return list(range(b.pick(rank - 1, b.between(0, rank - 1)), rank))


def make_parameter(b: Builder, x: str, axes: list[int]) -> str:
    return (
        b.operand(b.shape(x)[axes[0] :], b.dtype(x)) if b.chance(0.7) else partner(b, x)
    )


@recipe("OnnxLayerNormFusion", "OnnxLayerNormFusion2")
def layer_norm(b: Builder, x: str) -> str:
    b.choose_flaw(*NORM_FLAWS)
    x = floats(b, x, range(1, 5))
    axes = pick_last_axes(b, x)
    y = b.node("Div", *get_moments(b, x, axes)[1:])
    for op in ("Mul", "Add"):
        y = b.either(op, y, make_parameter(b, x, axes)) if b.chance(0.8) else y
    return y


@recipe("GroupNormFusion", weight=0.7)
def group_norm(b: Builder, x: str) -> str:
    b.choose_flaw(*NORM_FLAWS)
    x = image(b, x)
    batch, channels, *pixels = b.shape(x)
    groups = math.gcd(static(channels), b.pick(2, 3, 8))
    rest = [static(channels) // groups, *pixels]
    view = b.reshape(
        x, [batch, groups, *(rest if b.chance(0.4) else [b.product(rest)])]
    )
    y = b.node("Div", *get_moments(b, view, list(range(2, len(b.shape(view)))))[1:])
    y = b.reshape(y, b.shape(x))
    return b.node("Mul", y, channel_values(b, y)) if b.chance(0.5) else y


@recipe("TfNormFusion", weight=0.7)
def multiplied_norm(b: Builder, x: str) -> str:
    b.choose_flaw(*NORM_FLAWS)
    x = floats(b, x, range(1, 5))
    axes = pick_last_axes(b, x)
    center, _, deviation = get_moments(b, x, axes)
    factor = (
        b.node("Reciprocal", deviation)
        if b.chance(0.5)
        else b.node("Div", b.number(1, x), deviation)
    )
    if b.chance(0.7):
        factor = b.either("Mul", factor, make_parameter(b, x, axes))
    shift = b.node("Sub", make_parameter(b, x, axes), b.either("Mul", center, factor))
    return b.either("Add", b.either("Mul", x, factor), shift)


@recipe("BatchNormToScaleFusion")
def lone_batch_norm(b: Builder, x: str) -> str:
    b.choose_flaw("late mean")
    return maybe(b, activate, batch_norm(b, floats(b, x, range(2, 5))))


@recipe("ScaleScaleFusion", "MulAddFusion", "ScaleActivationFusion", weight=1.5)
def scale(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("other axes", "zero", "whole")
    x = floats(b, x, range(1, 5))
    axis = b.axis(x)
    for op in ["Mul", "Add"] * b.pick(1, 2, 2):
        if op == "Add" and b.chance(0.25):
            continue
        constant = channel_values(b, x, b.axis(x) if flaw == "other axes" else axis)
        if b.chance(0.25):
            constant = b.number({"zero": 0, "whole": 3}.get(flaw, 0.7), x)
        x = b.either(op, x, constant)
    return maybe(b, activate, x)


@recipe("ActivationFusion", "ElementwiseFusion")
def clamps(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("list")
    x = floats(b, x)
    for _ in range(b.between(2, 4)):
        x = (
            b.either("Max", x, partner(b, x))
            if flaw == "list" and b.chance(0.5)
            else clamp(b, x)
        )
    return x


@recipe("SigmoidMulFusion", weight=0.5)
def swish(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("another")
    x = floats(b, x)
    return b.either(
        "Mul", partner(b, x) if flaw == "another" else x, b.node("Sigmoid", x)
    )


@recipe("GLUFusion")
def gate(b: Builder, x: str) -> str:
    b.choose_flaw("uneven")
    x = rows(b, x)
    axis = b.pick(-1, b.axis(x))
    need(static(b.shape(x)[axis]) % 2 == 0 and least(b.shape(x)[axis]))
    value, gates = b.shuffled(*split(b, x, 2, axis))
    return b.either("Mul", value, b.node("Sigmoid", gates))


@recipe("AddConcatActivationFusion")
def join_sums(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("difference")
    x = reuse(b, x, bool, b.any_shape(b.between(1, 4)))
    shape, axis = b.shape(x), b.axis(x)
    parts = [b.either("Add", x, b.operand(shape, b.dtype(x)))]
    for _ in range(b.pick(1, 1, 2)):
        shape[axis] = b.extent(17)
        terms = b.source(shape, b.dtype(x)), b.operand(shape, b.dtype(x))
        parts.append(b.node("Sub" if flaw == "difference" else "Add", *terms))
    return activate(b, b.node("Concat", *parts, axis=axis))


def finish_gelu(b: Builder, x: str, function: str) -> str:
    """`x * (1 + function) / 2`, in any order."""
    factors = b.shuffled(
        x, b.either("Add", function, b.number(1.01 if b.flaw == "one" else 1, x))
    )

    def halve(y: str) -> str:
        if b.chance(0.3):
            return b.node("Div", y, b.number(2, x))
        return b.either("Mul", y, b.number(0.5, x))

    if b.chance(0.5):
        return halve(b.node("Mul", *factors))
    return b.either("Mul", halve(factors[0]), factors[1])


@recipe("OnnxGeLUFusion", weight=0.7)
def erf_gelu(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("root", "one", "another")
    x = floats(b, x)
    root = 1.4 if flaw == "root" else 2**0.5
    inner = (
        b.node("Div", x, b.number(root, x))
        if b.chance(0.5)
        else b.either("Mul", x, b.number(1 / root, x))
    )
    return finish_gelu(
        b, partner(b, x) if flaw == "another" else x, b.node("Erf", inner)
    )


@recipe("TfGeLUFusion", weight=0.7)
def tanh_gelu(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("coefficient", "one", "square")
    x = floats(b, x)
    if flaw == "square" or b.chance(0.5):
        cube = b.node("Pow", x, b.number(2 if flaw == "square" else 3, x))
    else:
        cube = b.either("Mul", x, b.node("Mul", x, x))
    term = b.either(
        "Mul", cube, b.number(0.05 if flaw == "coefficient" else 0.044715, x)
    )
    inner = b.either("Mul", b.either("Add", x, term), b.number((2 / math.pi) ** 0.5, x))
    return finish_gelu(b, x, b.node("Tanh", inner))
