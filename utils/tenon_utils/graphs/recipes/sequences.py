"""Recipes for attention, recurrent cells and splices."""

import numpy as np

from tenon_utils.graphs.builder import Builder, Shape, least, static
from tenon_utils.graphs.graph import Extent
from tenon_utils.graphs.layers import (
    activate,
    broadcast_shape,
    maybe,
    multiply,
    reuse,
    rows,
    split,
    swap_last_axes,
)
from tenon_utils.graphs.recipes.table import recipe
from tenon_utils.graphs.values import need
from tenon_utils.models import Array


def make_mask(b: Builder, shape: Shape) -> str:
    """It hides some scores, and never the first of a row."""
    hidden = b.pick(-1e4, -1e4, -100.0)

    def make(sizes: list[int], run: int) -> Array:
        is_hidden = np.asarray(b.numbers.random(sizes) < 0.3)
        is_hidden.reshape(-1)[:: max(sizes[-1], 1) if sizes else 1] = False
        # Only the run with special floats may hold an infinity.
        return np.where(is_hidden, -np.inf if run == 2 else hidden, 0).astype(
            np.float32
        )

    return b.feed(shape, make) if b.chance(0.6) else b.operand(shape)


@recipe("AttentionFusion", "AttentionLayoutFusion", weight=2)
def attend(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("axis", "one head", "selected", "larger")
    x = rows(b, x, b.pick([4], [2, 3, 4]))
    *batch, queries, depth = b.shape(x)
    swaps = len(batch) == 2 and b.chance(0.6)

    def swap(y: str) -> str:
        return b.node("Transpose", y, perm=[0, 2, 1, 3])

    if swaps:
        x = swap(x)
        *batch, queries, depth = b.shape(x)
    keys = b.extent(130) if b.chance(0.9) else b.between(250, 270)

    def operand(features: int) -> str:
        outer = broadcast_shape(b, batch) if flaw == "one head" else batch
        if swaps and len(outer) == 2 and b.chance(0.8):
            return swap(b.input([outer[0], keys, outer[1], features]))
        return b.source([*outer, keys, features])

    def scale(y: str, factor: float) -> str:
        return (
            b.node("Div", y, 1 / factor)
            if b.chance(0.5)
            else b.either("Mul", y, factor)
        )

    factor, key = static(depth) ** -0.5, swap_last_axes(b, operand(static(depth)))
    if b.chance(0.3):
        scores = b.node("MatMul", scale(x, factor**0.5), scale(key, factor**0.5))
    else:
        scores = scale(b.node("MatMul", x, key), factor)
    mask_shape = broadcast_shape(b, [*batch, queries, keys])
    if flaw == "selected":
        scores = b.node("Where", b.operand(mask_shape, bool), scores, -30.0)
    elif b.chance(0.6):
        mask_shape = [2, *batch, 1, 1] if flaw == "larger" else mask_shape
        scores = b.either("Add", scores, make_mask(b, mask_shape))
    weights = b.node("Softmax", scores, axis=-2 if flaw == "axis" else -1)
    if b.chance(0.2):
        weights = b.node("Where", b.node("IsNaN", weights), 0.0, weights)
    y = b.node("MatMul", weights, operand(b.size()))
    return swap(y) if swaps and len(b.shape(y)) == 4 else y


def start_cell(b: Builder, x: str) -> tuple[str, str, str]:
    """The input, the state, and the two side by side."""
    x = rows(b, x, [2, 3])
    state = b.input([*b.shape(x)[:-1], b.size(33)], b.dtype(x))
    return x, state, b.node("Concat", x, state, axis=-1)


@recipe("GroupedAttentionFusion", "AttentionMaskFusion")
def attend_as_a_decoder(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("tiled heads", "mask of each head")
    batch, shared, group = b.pick(1, 2), b.between(2, 3), b.between(2, 4)
    queries, keys, depth = b.extent(40, 1), b.extent(280, 1), b.size()

    def repeat_heads(features: int) -> str:
        heads = b.input([batch, shared, keys, features])
        axis = 1 if flaw == "tiled heads" else 2
        copies = [group if i == axis else 1 for i in range(5)]
        heads = b.node("Expand", b.node("Unsqueeze", heads, [axis]), copies)
        return b.reshape(heads, [batch, shared * group, keys, features])

    def count(extent: Extent) -> str:
        return b.node("Range", 0, b.node("Squeeze", b.sizes([extent]), [0]), 1)

    query = b.input([batch, shared * group, queries, depth])
    scores = b.node("MatMul", query, swap_last_axes(b, repeat_heads(depth)))
    scores = b.node("Mul", scores, depth**-0.5)
    if b.chance(0.3):
        scores = b.node("Mul", b.node("Tanh", b.node("Div", scores, 2.0)), 2.0)
    last = b.node("Add", b.node("Unsqueeze", count(queries), [1]), b.between(0, 200))
    if flaw == "mask of each head":
        last = b.node("Add", last, np.arange(shared * group).reshape(-1, 1, 1))
    mask = b.node("Where", b.node("LessOrEqual", count(keys), last), 0.0, -np.inf)
    scores = b.node("Add", scores, mask)
    return b.node("MatMul", b.node("Softmax", scores, axis=-1), repeat_heads(b.size()))


@recipe("TfLstmCellFusion", "TfliteLstmCellFusion", weight=0.7)
def lstm_cell(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("uneven", "late weights")
    x, state, joined = start_cell(b, x)
    width = static(b.shape(state)[-1])
    if flaw == "uneven" or b.chance(0.6):
        i, j, f, o = split(b, multiply(b, joined, 4 * width), 4)
    else:
        i, j, f, o = (multiply(b, joined, width) for _ in range(4))
    if b.chance(0.5):
        f = b.node("Add", f, b.number(1, x))
    kept = b.node("Mul", b.input(b.shape(f), b.dtype(x)), b.node("Sigmoid", f))
    cell = b.node("Add", kept, b.node("Mul", b.node("Sigmoid", i), b.node("Tanh", j)))
    return b.node("Mul", b.node("Tanh", cell), b.node("Sigmoid", o))


@recipe("TfBidirectionGruFusion", weight=0.5)
def gru_cell(b: Builder, x: str) -> str:
    b.choose_flaw("late weights")
    x, state, joined = start_cell(b, x)
    width = static(b.shape(state)[-1])
    reset, update = split(b, b.node("Sigmoid", multiply(b, joined, 2 * width)), 2)
    joined = b.node("Concat", x, b.either("Mul", reset, state), axis=-1)
    change = b.node("Sub", b.node("Tanh", multiply(b, joined, width)), state)
    return b.node("Add", state, b.node("Mul", update, change))


@recipe("AffineFusion", "AffineActivationFusion")
def splice(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("uneven", "falling", "late weights")
    first, spacing, count = b.between(0, 1), b.between(1, 3), b.between(2, 3)
    starts = [first + spacing * i + (flaw == "uneven" and i > 1) for i in range(count)]
    shape = [b.extent(3), b.extent(33, 9), b.size(33)][b.between(0, 1) :]
    x = reuse(
        b,
        x,
        lambda s: len(s) in (2, 3) and least(s[-2]) >= 9 and isinstance(s[-1], int),
        shape,
    )
    frames = [b.take(x, -2, start, start - starts[-1] - 1) for start in starts]
    joined = b.node("Concat", *frames[:: -1 if flaw == "falling" else 1], axis=-1)
    return maybe(b, activate, multiply(b, joined))


@recipe("TfliteRelPosMultiHeadAttentionFusion", weight=0.7)
def relative_scores(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("pad after", "drop last")
    x = rows(b, x)
    *batch, queries, depth = b.shape(x)
    keys = b.extent(17, 1)
    length = b.pick(
        keys,
        b.apply(lambda n, q: n + q - 1, keys, queries),
        b.apply(lambda n: n + 2, keys),
    )
    need(least(queries))

    def score(columns: int | tuple[int, ...]) -> str:
        return b.node(
            "MatMul", x, b.operand([depth, columns], b.dtype(x), static(depth) ** -0.5)
        )

    y = b.node(
        "Pad",
        score(length),
        [0, 1] if flaw == "pad after" else [1, 0],
        b.number(b.pick(0, 2), x),
        [-1],
    )
    y = b.reshape(y, [*batch, b.apply(lambda n: n + 1, length), queries])
    y = b.take(y, -2, 0, -1) if flaw == "drop last" else b.take(y, -2, 1, 2**31)
    y = b.node(
        "Slice", b.reshape(y, [*batch, queries, length]), [0], b.sizes([keys]), [-1]
    )
    return b.either("Add", score(keys), y)
