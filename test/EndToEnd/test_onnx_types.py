"""The element types that NumPy lacks, float16, and casts between all types.

Expected values come from ml_dtypes, and from the tables in Cast's specification.
"""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from harness import (
    LEVELS,
    Graph,
    check_bits,
    compile_model,
    floats,
    integers,
    save_model,
    tool,
)
from onnx import helper, numpy_helper

F16, BF16 = np.float16, ml_dtypes.bfloat16
FNUZ = [ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2fnuz]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, *FNUZ]
E8M0, F4 = ml_dtypes.float8_e8m0fnu, ml_dtypes.float4_e2m1fn
SUB_BYTE = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2]
NARROW = [F16, BF16, *FLOAT8, E8M0, F4, *SUB_BYTE]

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def every(dtype):
    """Each bit pattern of the type."""
    bits = (ml_dtypes.iinfo if dtype in SUB_BYTE else ml_dtypes.finfo)(dtype).bits
    return np.arange(1 << bits, dtype=f"u{np.dtype(dtype).itemsize}").view(dtype)


def ties(dtype):
    """The float32s halfway between neighbours, and the one where overflow starts."""
    values = np.unique(np.abs(every(dtype).astype(np.float64)))
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])
    halfway = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    return np.concatenate([halfway, -halfway])


def around(values):
    return np.concatenate(
        [np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)]
    )


def test_every_value_widens(tmp_path):
    g, expected = Graph(25), []
    for dtype in NARROW:
        x = g.feed(every(dtype))
        for to in (np.float32, np.float64, np.bool_):
            g.result("Cast", x, to=code(to))
            expected.append(every(dtype).astype(np.float32).astype(to))
    check_bits(tmp_path, g, expected)


def test_narrowing_rounds_once_to_even(tmp_path):
    g, expected = Graph(25), []
    extremes = np.float32([np.inf, -np.inf, np.nan, 3.4e38, 1e-45, -1e-45, -0.0])
    noise = integers(0, 1 << 32, 50000, dtype=np.uint32).view(np.float32)
    others = np.concatenate([extremes, noise[~np.isnan(noise)]])
    for dtype in (F16, BF16, *FLOAT8, F4):
        exact = every(dtype).astype(np.float32)
        singles = np.concatenate([around(ties(dtype)), exact[exact == exact], others])
        # These lie on the same sides of the ties, but float32 would put them on it.
        doubles = singles.astype(np.float64)
        doubles[: 3 * len(ties(dtype))] = around(ties(dtype).astype(np.float64))
        for x in (singles, doubles):
            g.result("Cast", g.feed(x), to=code(dtype), saturate=0)
            expected.append(singles.astype(dtype))
    check_bits(tmp_path, g, expected)


def test_wide_integers_round_once(tmp_path):
    g, expected = Graph(25), []
    for dtype in (np.int32, np.uint32, np.int64, np.uint64):
        info, halfway = np.iinfo(dtype), ties(BF16)
        halfway = halfway[(abs(halfway) > 1024) & (halfway > info.min)]
        halfway = halfway[halfway < info.max]
        x = np.array([int(t) + step for step in (-1, 0, 1) for t in halfway], dtype)
        g.result("Cast", g.feed(x), to=code(BF16))
        expected.append(around(halfway).astype(BF16))
    check_bits(tmp_path, g, expected)


@pytest.mark.parametrize("opset", [21, 24])
def test_saturation(tmp_path, opset):
    g, expected = Graph(opset), []
    x = np.float32([np.inf, -np.inf, 1e9, -1e9, np.nan, -0.0, 3])
    for dtype in FLOAT8:
        top = float(ml_dtypes.finfo(dtype).max)
        limit = np.nan if dtype in FNUZ and opset < 24 else top
        g.result("CastLike", g.feed(x), g.feed(np.zeros(0, dtype)))
        expected.append(np.float32([limit, -limit, top, -top, *x[4:]]).astype(dtype))
        g.result("Cast", g.feed(np.int64([1 << 62, -(1 << 62), 3])), to=code(dtype))
        expected.append(np.float32([top, -top, 3]).astype(dtype))
    check_bits(tmp_path, g, expected)


def test_rounding_to_powers_of_two(tmp_path):
    g, expected = Graph(25), []
    exponents = np.arange(-127, 127)
    fractions = np.array([[1], [1 + 2**-20], [1.5 - 2**-20], [1.5], [2 - 2**-20]])
    carries = {"down": [0] * 5, "nearest": [0, 0, 0, 1, 1], "up": [0, 1, 1, 1, 1]}
    outside = [0, 2.0**-129, 1.1 * 2**127, np.inf, np.nan]
    for dtype, mode, saturate in itertools.product("fd", carries, (0, 1)):
        x = np.append(fractions * 2.0**exponents, outside).astype(dtype)
        g.result("Cast", g.feed(x), to=code(E8M0), round_mode=mode, saturate=saturate)
        inside = exponents + 127 + np.array(carries[mode])[:, None]
        limits = [0, 0, 254, 254, 255] if saturate else [255] * 5
        expected.append(np.append(inside, limits).astype(np.uint8).view(E8M0))
    check_bits(tmp_path, g, expected)


def test_sub_byte_integers_keep_their_low_bits(tmp_path):
    g, expected = Graph(25), []
    for to, source in itertools.product(SUB_BYTE, ["i1", "u2", "f2", "f4", *SUB_BYTE]):
        x = np.arange(-19, 20).astype(source)
        g.result("Cast", g.feed(x), to=code(to))
        expected.append(x.astype(np.int64).astype(to))
    check_bits(tmp_path, g, expected)


def test_bit_cast(tmp_path):
    g, expected = Graph(26), []
    pairs = [(F16, BF16), (BF16, np.int16), (FLOAT8[0], np.uint8), (F4, SUB_BYTE[0])]
    for x, to in [
        *((every(source), to) for source, to in pairs),
        (floats(40), np.uint32),
        (integers(0, 1 << 62, 3), np.float64),
        (np.array([True, False]), np.uint8),
        (np.int8([0, 1]), np.bool_),
    ]:
        g.result("BitCast", g.feed(x), to=code(to))
        expected.append(x.view(to))
    check_bits(tmp_path, g, expected)


def test_constants_in_each_encoding_move_and_fold(tmp_path):
    g, expected = Graph(25), []
    for dtype in NARROW:
        # An odd count leaves part of the last packed byte unused.
        x = np.resize(every(dtype)[1:4], (5, 21))
        typed = helper.make_tensor(f"t{code(dtype)}", code(dtype), x.shape, x.ravel())
        g.initializers.append(typed)
        for source in (g.feed(x), g.constant(x), typed.name):
            joined = g.node("Concat", source, x[:, :1], axis=1)
            g.result("Transpose", g.node("Gather", joined, [4, 0, 1]))
            expected.append(np.hstack([x, x[:, :1]])[[4, 0, 1]].T)
        g.result("Where", g.feed([True, False]), x[0, :1], x[0, 1:3])
        expected.append(x[0, [0, 2]])
    check_bits(tmp_path, g, expected)


def test_packed_external_data(tmp_path):
    g, x = Graph(25), np.resize(every(ml_dtypes.int4), 333)
    g.result("Cast", x, to=code(np.int8))
    path = tmp_path / "external.onnx"
    onnx.save(g.model(), path, save_as_external_data=True, size_threshold=0)
    check_bits(tmp_path, path, [x.astype(np.int8)])


@pytest.mark.parametrize("half", [F16, BF16])
def test_nodes_compute_in_float32_and_outputs_round_once(tmp_path, half):
    g = Graph(22)
    # Whole numbers have exact sums in float32, which the halves cannot hold.
    a, b = (integers(-60, 60, *s).astype(half) for s in [(9, 70), (70, 37)])
    wide = a.astype(np.float32)
    product = wide @ b.astype(np.float32)
    result = g.result("MatMul", g.feed(a), b)
    g.result("Div", result, half(3))
    g.result("ReduceSum", g.feed(abs(a)), [1], keepdims=0)
    g.result("Pow", g.feed(a), np.int64(2))
    g.result("Pow", g.feed(wide), half(2))
    g.result(
        "Equal", g.feed(np.array([0, np.nan], half)), np.array([-0.0, np.nan], half)
    )
    g.result("Range", half(1), half(9), half(2.5))
    expected = [
        product.astype(half),
        (product / 3).astype(half),
        abs(wide).sum(1).astype(half),
        (wide**2).astype(half),
        wide**2,
        np.array([True, False]),
        np.array([1, 3.5, 6, 8.5], half),
    ]
    check_bits(tmp_path, g, expected)


def test_outputs_take_the_types_of_the_specification(check):
    g = Graph()
    x = g.feed(floats(3, 40, dtype=F16))
    g.result("LayerNormalization", x, floats(40, dtype=F16), outputs=3)
    g.result("Softmax", x)
    image, weights = floats(1, 8, 9, 9, dtype=F16), floats(20, 8, 3, 3, dtype=F16)
    g.result("Conv", g.feed(image), weights, pads=[1] * 4)
    check(g, rtol=2e-3, atol=1e-4)


def test_casts_of_weights_fold(tmp_path):
    g = Graph()
    g.result(
        "MatMul",
        g.input("x", [2, 100]),
        g.node("Cast", floats(100, 90, dtype=F16), to=1),
    )
    compiled = compile_model(save_model(g, tmp_path), *LEVELS["tuned"])
    assert '"cast"' not in tool("tenon", "inspect", compiled, "--json").stdout


def test_raw_files_hold_a_byte_for_each_element(tmp_path):
    g = Graph(25)
    g.result("Identity", g.input("x", ["n"], ml_dtypes.int4))
    compiled = compile_model(save_model(g, tmp_path))
    np.int8([-8, -1, 7]).tofile(tmp_path / "x.bin")
    run = [compiled, "--input", tmp_path / "x.bin", "--output-dir", tmp_path]
    tool("tenon-run", *run, "--output-format", "bin")
    assert (tmp_path / "output_0.bin").read_bytes() == bytes([8, 15, 7])
    tool("tenon-run", *run, "--output-format", "pb")
    found = numpy_helper.to_array(onnx.load_tensor(tmp_path / "output_0.pb"))
    assert found.tolist() == [-8, -1, 7]
    assert "no type for int4" in tool("tenon-run", *run, status=1).stderr


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [F16, "f4"], {}, "one element type, but are float16 and float32"),
        ("Add", [BF16, F16], {}, "one element type, but are bfloat16 and float16"),
        ("Neg", [FLOAT8[0]], {}, "float8e4m3fn must be cast to a wider type first"),
        ("BitCast", [F16], {"to": 1}, "float16 and float32 differ in width"),
        ("Cast", [F16], {"to": code(E8M0), "round_mode": "odd"}, "'round_mode' must"),
    ],
)
def test_refusal(tmp_path, op, inputs, attributes, message):
    g = Graph(26)
    g.result(op, *(g.feed(np.ones(2, dtype)) for dtype in inputs), **attributes)
    assert message in tool("tenon", "check", save_model(g, tmp_path), status=1).stderr
