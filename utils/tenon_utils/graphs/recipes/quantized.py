"""Recipes for quantized graphs.

Most scales are powers of two. Float arithmetic on dequantized codes is then exact, so
that every runtime must give the same codes, also where a value is halfway between two.
"""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from tenon_utils.graphs import steps
from tenon_utils.graphs.builder import Builder, Shape, static
from tenon_utils.graphs.layers import (
    describe_filters,
    image_shape,
    rows,
    swap_last_axes,
)
from tenon_utils.graphs.recipes.table import recipe
from tenon_utils.graphs.rounding import ROUNDING
from tenon_utils.graphs.values import need

FLAWS = "late scale", "late weights", "other axis"
# Sums of this many products of codes are exact in float32.
DEEPEST = 250


@dataclass
class Coding:
    """`scale` and `zero` are tensors. `step` is the smallest scale."""

    scale: str
    zero: str
    step: float
    axis: int = 1

    @property
    def is_exact(self) -> bool:
        return math.log2(self.step).is_integer()

    def quantize(self, b: Builder, x: str) -> str:
        if not self.is_exact:
            # A quotient that only rounding makes a tie may go either way.
            tensors = b.graph.tensors
            for values, scales in zip(
                tensors[x].values, cycle(tensors[self.scale].values)
            ):
                finite = values[np.isfinite(values)].astype(np.float64)
                quotients = np.divide.outer(finite, np.unique(scales))
                need(
                    (
                        abs(quotients % 1 - 0.5)
                        > ROUNDING * np.minimum(abs(quotients), 256)
                    ).all()
                )
        return b.node("QuantizeLinear", x, self.scale, self.zero, axis=self.axis)

    def dequantize(self, b: Builder, codes: str) -> str:
        return b.node("DequantizeLinear", codes, self.scale, self.zero, axis=self.axis)


def make_coding(
    b: Builder, step: float, dtype: Any = None, count: int = 0, axis: int = 1
) -> Coding:
    """With a scale near `step`, or with `count` of them along `axis`."""
    dtype, shape = (
        np.dtype(dtype or b.pick(np.uint8, np.int8)),
        [count] if count else [],
    )
    step = 2.0 ** round(math.log2(step)) * (0.7 if b.chance(0.1) else 1)
    scale = b.constant(
        step * 2.0 ** b.numbers.integers(0, 2 if count else 1, shape), np.float32
    )
    b.graph.tensors[scale].is_constant = b.flaw != "late scale" or b.chance(0.5)
    middle, spread = 128 if dtype == np.uint8 else 0, b.pick(0, 20, 127)
    zero = b.numbers.integers(middle - spread, middle + spread + 1, shape)
    return Coding(scale, b.constant(zero, dtype), step, axis)


def get_codes(b: Builder, x: str, shape: Shape) -> tuple[str, Coding]:
    """Of `x` if it has the rank of `shape`, or else new ones."""
    if x and len(b.shape(x)) == len(shape) and b.dtype(x) in (np.uint8, np.int8):
        return x, make_coding(b, 1 / 32, b.dtype(x))
    coding = make_coding(b, 1 / 32)
    if x and len(b.shape(x)) == len(shape) and b.dtype(x) == np.float32:
        return coding.quantize(b, x), coding
    need(not x or b.chance(0.15))
    return b.source(shape, b.dtype(coding.zero)), coding


def make_weights(b: Builder, shape: list[int], axis: int) -> tuple[str, Coding]:
    """Their outputs lie along `axis`."""
    need(0 < math.prod(shape) <= DEEPEST * shape[axis])
    step = (shape[axis] / math.prod(shape)) ** 0.5 / 128
    axis = 1 - axis if b.flaw == "other axis" else axis
    coding = make_coding(b, step, count=shape[axis] if b.chance(0.5) else 0, axis=axis)
    dtype = b.dtype(coding.zero)
    return b.input(shape, dtype) if b.flaw == "late weights" else b.weights(
        *shape, dtype=dtype
    ), coding


def make_bias(b: Builder, count: int, step: float) -> str:
    """In whole steps of the sums, or in halves."""
    codes = b.numbers.integers(-3000, 3000, count).astype(np.int32)
    if b.chance(0.5):
        return b.node("DequantizeLinear", codes, step)
    return b.constant(codes * step / 2, np.float32)


def finish(b: Builder, y: str) -> str:
    """What follows an integer product."""
    y = b.node("Relu", y) if b.chance(0.2) else y
    if b.chance(0.2):
        return y
    coding = make_coding(b, 1 / 16)
    y = coding.quantize(b, y)
    if b.chance(0.25):
        other = make_coding(b, 1 / 16)
        residual = other.dequantize(b, b.source(b.shape(y), b.dtype(other.zero)))
        total = b.either(
            "Add",
            coding.dequantize(b, y),
            residual,
            exact=coding.is_exact and other.is_exact,
        )
        return make_coding(b, 1 / 8).quantize(b, total)
    return coding.dequantize(b, y) if b.chance(0.3) else y


def use_operator_form(
    b: Builder,
    op: str,
    x: str,
    coding: Coding,
    w: str,
    weights: Coding,
    *bias: Any,
    **attributes: Any,
) -> str:
    if b.chance(0.4):
        return b.node(f"{op}Integer", x, w, coding.zero, weights.zero, **attributes)
    result = make_coding(b, 1 / 16, b.dtype(x))
    need(coding.is_exact and weights.is_exact and result.is_exact)
    inputs = (
        x,
        coding.scale,
        coding.zero,
        w,
        weights.scale,
        weights.zero,
        result.scale,
        result.zero,
    )
    return b.node(f"QLinear{op}", *inputs, *bias, **attributes)


@recipe("QuantizedConvFusion", weight=3)
def quantized_conv(b: Builder, x: str) -> str:
    flaw = b.choose_flaw(*FLAWS, "operator")
    x, coding = get_codes(b, x, image_shape(b))
    need(all(e != 0 for e in b.shape(x)[1:]))
    shape, attributes = describe_filters(b, b.shape(x))
    w, weights = make_weights(b, shape, 0)
    if flaw == "operator":
        codes = b.numbers.integers(-3000, 3000, shape[0]).astype(np.int32)
        return use_operator_form(b, "Conv", x, coding, w, weights, codes, **attributes)
    bias = [make_bias(b, shape[0], coding.step * weights.step)] if b.chance(0.6) else []
    exact = coding.is_exact and weights.is_exact
    inputs = coding.dequantize(b, x), weights.dequantize(b, w), *bias
    return finish(b, b.node("Conv", *inputs, exact=exact, **attributes))


@recipe("QuantizedMatMulFusion", weight=2)
def quantized_product(b: Builder, x: str) -> str:
    flaw = b.choose_flaw(*FLAWS, "operator")
    x, coding = get_codes(b, x, [*b.any_shape(b.pick(2, 2, 3, 4))[:-1], b.size(130)])
    depth, columns = static(b.shape(x)[-1]), b.size(130)
    is_turned = flaw != "operator" and b.chance(0.3)
    w, weights = make_weights(
        b, [columns, depth] if is_turned else [depth, columns], 1 - is_turned
    )
    if flaw == "operator":
        return use_operator_form(b, "MatMul", x, coding, w, weights)
    exact, w = coding.is_exact and weights.is_exact, weights.dequantize(b, w)
    y = b.node(
        "MatMul",
        coding.dequantize(b, x),
        swap_last_axes(b, w) if is_turned else w,
        exact=exact,
    )
    if b.chance(0.6):
        y = b.either(
            "Add", y, make_bias(b, columns, coding.step * weights.step), exact=exact
        )
    return finish(b, y)


@recipe("QuantizedMoveFusion", weight=2)
def quantized_moves(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("late scale", "other scale")
    if b.chance(0.2):
        shape, axis = [b.size(17), b.size()], b.between(0, 1)
        coding = make_coding(b, 1 / 32, count=b.pick(0, shape[axis]), axis=axis)
        return steps.gather(
            b, coding.dequantize(b, b.weights(*shape, dtype=b.dtype(coding.zero)))
        )
    x, coding = get_codes(b, x, image_shape(b))
    y = coding.dequantize(b, x)
    for _ in range(b.pick(0, 1, 1, 2)):
        y = b.pick(
            steps.pool,
            steps.transpose,
            steps.reshape,
            steps.take,
            steps.gather,
            steps.concatenate,
        )(b, y)
    return (make_coding(b, 1 / 16) if flaw == "other scale" else coding).quantize(b, y)


@recipe("WeightOnlyMatMulFusion", weight=1.5)
def weight_only_product(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("odd block", "other axis", "late scale")
    x = rows(b, x)
    depth, columns, is_turned = static(b.shape(x)[-1]), b.size(), b.chance(0.3)
    shape, along = ([columns, depth], 1) if is_turned else ([depth, columns], 0)
    along = 1 - along if flaw == "other axis" else along
    code = b.pick(
        TensorProto.INT8, TensorProto.UINT8, TensorProto.INT4, TensorProto.UINT4
    )
    dtype, bits = (
        helper.tensor_dtype_to_np_dtype(code),
        8 if code in (TensorProto.INT8, TensorProto.UINT8) else 4,
    )
    lowest = -(1 << bits - 1) if code in (TensorProto.INT8, TensorProto.INT4) else 0

    def draw(sizes: list[int]) -> str:
        return b.constant(
            b.numbers.integers(lowest, lowest + (1 << bits), sizes).astype(dtype)
        )

    block = 3 if flaw == "odd block" else b.pick(0, 8, 16, 32)
    own = (
        [
            -(-size // block) if axis == along else size
            for axis, size in enumerate(shape)
        ]
        if block
        else b.pick([], [shape[1 - along]])
    )
    attributes = {"axis": along, "block_size": block} if block else {"axis": 1 - along}
    scale = b.constant(
        b.numbers.uniform(0.5, 2, own) / (1 << bits) / depth**0.5, np.float32
    )
    b.graph.tensors[scale].is_constant = flaw != "late scale"
    w = b.node("DequantizeLinear", draw(shape), scale, draw(own), **attributes)
    y = b.node("MatMul", x, swap_last_axes(b, w) if is_turned else w)
    return b.either("Add", y, b.weights(columns)) if b.chance(0.4) else y


@recipe("TiedEmbeddingFusion", weight=0.5)
def tied_embedding(b: Builder, x: str) -> str:
    flaw = b.choose_flaw("two tables")
    words, blocks, block = b.size(), b.between(1, 3), b.pick(16, 32, 64)
    depth = blocks * block

    def draw_table() -> tuple[str, str]:
        codes = b.numbers.integers(0, 256, (words, blocks, block // 2), np.uint8)
        scales = 2.0 ** b.numbers.integers(-6, -3, (words, blocks))
        return b.constant(codes), b.constant(scales, np.float32)

    codes, scales = table = draw_table()
    tokens = b.feed(
        [b.extent(least=1)], lambda sizes, _: b.numbers.integers(0, words, sizes)
    )
    attributes: dict[str, Any] = {"domain": "com.microsoft", "block_size": block}
    flat = b.node("Reshape", codes, [words, depth // 2])
    y = b.node("GatherBlockQuantized", flat, tokens, scales, exact=True, **attributes)
    table = draw_table() if flaw else table
    return b.node("MatMulNBits", y, *table, K=depth, N=words, bits=4, **attributes)
