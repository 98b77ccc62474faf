"""The vector forms of the math functions, against float64 over the whole range."""

import math

import numpy as np
import pytest
from harness import Graph, compile_model, floats, run_model, save_model

erfc = np.vectorize(math.erfc)

FUNCTIONS = {
    "Exp": np.exp,
    "Erf": np.vectorize(math.erf),
    "Tanh": np.tanh,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Gelu": lambda x: x / 2 * erfc(-x / math.sqrt(2)),
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Log": np.log,
    **{op: getattr(np, op.lower()) for op in ("Sin", "Cos", "Tan", "Sinh", "Cosh")},
    **{
        op: getattr(np, "arc" + op[1:])
        for op in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")
    },
}
SPECIALS = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan, 1e-45, 3.4e38]


def run(folder, flags, op, *inputs):
    g = Graph()
    g.result(op, *map(g.feed, inputs))
    return run_model(compile_model(save_model(g, folder), *flags), g.feeds)[0]


def assert_close(x, found, expected, rtol=1e-6):
    close = np.isclose(found, expected, rtol, atol=2e-44, equal_nan=True)
    assert close.all(), (x[~close], found[~close], expected[~close])


@pytest.mark.parametrize("op", FUNCTIONS)
def test_over_the_whole_range(tmp_path, flags, op):
    # Every 40009th float, the busy middle, and where a result overflows or cancels.
    every = np.arange(0, 0x7F800000, 40009, dtype=np.uint32).view(np.float32)
    edges = [88.72, 88.73, 89.41, 89.42, 103.9, 104.1, 2.0**20, 7.729179e28]
    near_one = 1 + np.arange(-50, 50) * 2.0**-24
    half = [every, np.linspace(0, 17, 17001), np.arange(9999) * np.pi / 2, near_one]
    half = np.concatenate([*half, edges, SPECIALS]).astype(np.float32)
    x = np.concatenate([half, -half])
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(np.float32)
    rtol = 1e-6
    if op == "Gelu":
        # x / sqrt(2) and its square are rounded, and the tail magnifies that by x^2.
        rtol += 2**-23 * np.clip(np.nan_to_num(x), -15, 0) ** 2
    found = run(tmp_path, flags, op, x)
    assert_close(x, found, expected, rtol)
    if op in ("Tanh", "Erf", "Sigmoid"):
        assert np.nanmax(abs(found)) == 1 and (found[x > 20] == 1).all()
    if op in ("Sin", "Tan", "Asin", "Atan", "Sinh", "Tanh", "Asinh", "Atanh", "Erf"):
        assert (np.signbit(found[x == 0]) == np.signbit(x[x == 0])).all()


def test_power(tmp_path, flags):
    notable = [*SPECIALS, 2, -2, 3, -3, 0.5, -0.5, 10, 127, -149, 2**24 + 2, 1 + 2**-23]
    x, y = (grid.ravel() for grid in np.meshgrid(notable, notable))
    bases = np.exp(floats(50000) * 20)
    x = np.concatenate([x, bases]).astype(np.float32)
    y = np.concatenate([y, floats(50000) * 40 / np.log(bases)]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), y).astype(np.float32)
    assert_close(x, run(tmp_path, flags, "Pow", x, y), expected)


def test_a_power_that_float32_holds_is_exact(tmp_path, flags):
    x, y = np.float32(np.meshgrid(np.arange(-15, 16), np.arange(7)))
    expected = (x.astype(np.int64) ** y.astype(np.int64)).astype(np.float32)
    np.testing.assert_array_equal(run(tmp_path, flags, "Pow", x, y), expected)
