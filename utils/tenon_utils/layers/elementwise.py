"""Layers that compute each element by itself."""

from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from tenon_utils.layers.layer import Layer, Recipe


def unary(op: str, low: float, high: float, g: Layer, **attributes: Any) -> None:
    shape = g.matrix_shape()
    g(op, g.feed(g.uniform(low, high, *shape), shape), **attributes)


def binary(op: str, dtype: type, g: Layer) -> None:
    shape = g.matrix_shape()
    g(op, g.input(*shape, dtype=dtype), g.input(*shape, dtype=dtype))


def by_channel(op: str, g: Layer) -> None:
    shape = g.image_shape()
    g(op, g.input(*shape), g.normal(shape[1], 1, 1))


def power(g: Layer) -> None:
    shape = g.matrix_shape()
    g("Pow", g.feed(g.uniform(0.1, 4, *shape), shape), g.input(*shape))


def where(g: Layer) -> None:
    shape = g.matrix_shape()
    g("Where", g.input(*shape, dtype=bool), g.input(*shape), g.input(*shape))


def cast(source: type, target: int, g: Layer) -> None:
    g("Cast", g.input(*g.matrix_shape(), dtype=source), to=target)


def swiglu(g: Layer) -> None:
    shape = g.matrix_shape()
    gate = g.input(*shape)
    g("Mul", g("Mul", gate, g("Sigmoid", gate)), g.input(*shape))


def on_integers(op: str, g: Layer) -> None:
    g(op, g.input(*g.matrix_shape(), dtype=np.int64), np.array(7))


ZERO_POINT = np.array(128, np.uint8)
ANYWHERE = (
    "Relu LeakyRelu Elu Selu Celu Sigmoid HardSigmoid HardSwish Tanh Softplus Softsign "
    "Mish Gelu Erf Exp Sin Cos Tan Atan Sinh Asinh Round Sign Reciprocal"
)

LAYERS: dict[str, Recipe] = {
    **{op: partial(unary, op, -6, 6) for op in ANYWHERE.split()},
    **{op: partial(unary, op, 1, 50) for op in ("Log", "Sqrt", "Acosh")},
    **{op: partial(unary, op, -0.99, 0.99) for op in ("Acos", "Atanh")},
    "Gelu tanh": partial(unary, "Gelu", -6, 6, approximate="tanh"),
    **{op: partial(binary, op, np.float32) for op in ("Add", "Div", "Max", "Less")},
    "Add int64": partial(binary, "Add", np.int64),
    "Mul float64": partial(binary, "Mul", np.float64),
    "Add float16": partial(binary, "Add", np.float16),
    "And": partial(binary, "And", bool),
    "Mul by channel": partial(by_channel, "Mul"),
    "PRelu": partial(by_channel, "PRelu"),
    "Pow": power,
    "Pow 2": lambda g: g("Pow", g.input(*g.matrix_shape()), 2.0),
    "Div int64": partial(on_integers, "Div"),
    "Mod int64": partial(on_integers, "Mod"),
    "Clip": lambda g: g("Clip", g.input(*g.matrix_shape()), 0.0, 6.0),
    "Where": where,
    "SwiGLU": swiglu,
    "Cast to float16": partial(cast, np.float32, TensorProto.FLOAT16),
    "Cast to int64": partial(cast, np.float32, TensorProto.INT64),
    "Cast from uint8": partial(cast, np.uint8, TensorProto.FLOAT),
    "QuantizeLinear": lambda g: g(
        "QuantizeLinear", g.input(*g.matrix_shape()), 2.0**-5, ZERO_POINT
    ),
    "DequantizeLinear": lambda g: g(
        "DequantizeLinear", g.input(*g.matrix_shape(), dtype=np.uint8), 0.1, ZERO_POINT
    ),
}
