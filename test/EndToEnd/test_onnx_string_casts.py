"""Casts to and from strings."""

import numpy as np
import pytest
from bundles import check_bundles, run_bundles
from harness import Graph, compile_model, integers, save_model
from onnx import TensorProto, helper

INTEGERS = [np.int8, np.uint8, np.int16, np.int32, np.uint32, np.int64, np.uint64]


def strings(*values):
    return np.array(values, object)


def cast_strings(*dtypes):
    g = Graph()
    x = g.input("x", ["n"], object)
    for dtype in dtypes:
        g.result("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    return g


def any_floats(dtype, count):
    """Random bits, so of any exponent."""
    size = np.dtype(dtype).itemsize
    return integers(0, 256, count * size, dtype=np.uint8).view(dtype)


def test_integers_to_strings(tmp_path):
    g, feeds = Graph(), {"bool": np.array([[True], [False]])}
    for dtype in INTEGERS:
        ends = np.iinfo(dtype)
        feeds[dtype.__name__] = dtype(
            [ends.min, ends.max, 0, 9, 10, 100, ends.min // 3]
        )
    for name, value in feeds.items():
        text = g.result(
            "Cast", g.input(name, value.shape, value.dtype), to=TensorProto.STRING
        )
    g.result("CastLike", np.int32(-7), text)
    g.result("CastLike", text, np.uint64(0))
    g.result("Cast", text, to=TensorProto.STRING)
    check_bundles(tmp_path, g, feeds)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats_to_strings(tmp_path, dtype):
    g = Graph()
    g.result("Cast", g.input("x", ["n"], dtype), to=TensorProto.STRING)
    ends = np.finfo(dtype)
    special = [0, -0.0, np.nan, np.inf, -np.inf, ends.max, ends.smallest_subnormal]
    # Exact ties, and numbers that round up to a power of ten.
    special += [123456785, 123456775, 99999999.5, 9.99999996e-5, 1200, -0.5]
    ties = integers(0, 2**12, 2000) / 2.0 ** integers(0, 14, 2000)
    with np.errstate(over="ignore"):
        x = np.concatenate([special, ties, 10.0 ** np.arange(-30, 30)]).astype(dtype)
    check_bundles(tmp_path, g, {"x": np.concatenate([x, any_floats(dtype, 20_000)])})


def test_strings_to_integers(tmp_path):
    texts = ["0", "-1", "+12", " \t42", "007", "300", "100.5", "1e3", "12 monkeys"]
    texts += [str(2**63 - 1), str(-(2**63)), "0" * 30 + "5"]
    g = cast_strings(bool, *INTEGERS)
    compiled = check_bundles(tmp_path, g, {"x": strings(*texts)})
    for text in "", "-", "x1", ".5", str(2**63), str(-(2**63) - 1), "1" + "0" * 25:
        errors = run_bundles(compiled, {"x": strings("1", text)}, status=1)
        assert "(Cast): a string is not an integer" in errors, text


def test_the_largest_unsigned_integer(tmp_path):
    g = cast_strings(np.uint64)
    compiled = check_bundles(tmp_path, g, {"x": strings(str(2**64 - 1))})
    assert "not an integer" in run_bundles(compiled, {"x": strings(str(2**64))}, 1)


def test_strings_to_floats(tmp_path):
    texts = ["0", "-0.0", ".5", "5.", " +1.25e2", "1E-3", "1e", "1e+", "2.5.1", "3 m"]
    texts += ["NaN", "INF", "+inf", "-Infinity", "0e999", "0." + "0" * 40 + "123"]
    g = cast_strings(np.float16, np.float32, np.float64)
    compiled = check_bundles(tmp_path, g, {"x": strings(*texts)})
    for text in "", ".", "e5", "- 1", "in", "0x10":
        errors = run_bundles(compiled, {"x": strings("1", text)}, status=1)
        assert "(Cast): a string is not a decimal number" in errors, text


def test_floats_are_read_to_the_last_bit(tmp_path):
    """Python's `float` rounds correctly. ONNX Runtime refuses what is out of range."""
    numbers = any_floats(np.float64, 5000)
    numbers = numbers[np.isfinite(numbers) & (abs(numbers) > 1e-307)]
    texts = [f"{x:.{digits}e}" for x in numbers for digits in (3, 16, 18, 30)]
    texts += [str(2**53 + 1), str(2**53 + 3), f"{2**53 + 1}.000000001", "1" * 40]
    texts += [
        "4503599627370496.5",
        "1e23",
        "5e-324",
        "1e-400",
        "-1e400",
        "1e" + "9" * 30,
    ]
    compiled = compile_model(save_model(cast_strings(np.float64), tmp_path))
    (found,) = run_bundles(compiled, {"x": strings(*texts)})
    np.testing.assert_array_equal(found, [float(text) for text in texts])
