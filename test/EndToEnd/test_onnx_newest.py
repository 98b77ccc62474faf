"""What ONNX has added since the toolchain's release, on dynamic shapes.

Expected values come from the newest onnx package's evaluator, or from the specification.
"""

import pickle
import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenon
from harness import (
    ROOT,
    Graph,
    assert_run_fails,
    check_bits,
    compile_model,
    floats,
    integers,
    save_model,
    tool,
)
from onnx import TensorProto, helper

EVALUATE = """
import pickle, sys
from onnx.reference import ReferenceEvaluator
model, feeds = pickle.load(sys.stdin.buffer)
pickle.dump(ReferenceEvaluator(model).run(None, feeds), sys.stdout.buffer)
"""


def specified(g: Graph, feeds: dict | None = None) -> list[np.ndarray]:
    question = pickle.dumps((g.model().SerializeToString(), g.feeds | (feeds or {})))
    command = [ROOT / "utils/setup/newest-onnx", "-c", EVALUATE]
    return pickle.loads(subprocess.check_output(command, input=question))


def test_a_model_saved_with_the_defaults(check, tmp_path):
    script = """
import onnx, sys
from onnx import helper
x, y = (helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, [3]) for n in "xy")
graph = helper.make_graph([helper.make_node("Neg", ["x"], ["y"])], "g", [x], [y])
onnx.save(helper.make_model(graph), sys.argv[1])
"""
    path, x = tmp_path / "saved.onnx", floats(3)
    subprocess.run([ROOT / "utils/setup/newest-onnx", "-c", script, path], check=True)
    check(path, {"x": x}, expected=[-x])


def test_elementwise_ops(check):
    g = Graph(29)
    a, b = g.input("a", ["n", 37]), g.input("b", ["n", 37])
    g.result("Expm1", a)
    g.result("Log1p", g.node("Abs", a))
    g.result("SwiGLU", a, b, alpha=1.5)
    g.result("GeGLU", a, b, approximate="tanh")
    g.result("MeanVarianceNormalization", a, axes=[1], epsilon=0.5)
    g.result("HammingWindow", np.int64(9), alpha=0.6, beta=0.3)
    g.result("Gemm", g.feed(floats(2, 4, 3)), floats(4, 5), floats(5), transA=1)
    g.result("Gemm", g.feed(floats(4)), floats(5, 4), transB=1)
    feeds = {"a": floats(3, 37), "b": floats(3, 37)}
    check(g, feeds, expected=specified(g, feeds))


def test_zeros_keep_their_signs(tmp_path):
    g, zeros = Graph(29), np.float32([0, -0.0] * 20)
    divisors = np.float32([-2, 2, 2, -2] * 10)
    g.result("Expm1", g.feed(zeros))
    g.result("Log1p", "in0")
    g.result("Mod", "in0", g.feed(divisors))
    g.result("Mod", g.feed(-2 * divisors), "in1")
    check_bits(tmp_path, g, [zeros, zeros, 0 * divisors, 0 * divisors])


def test_log_softmax_keeps_a_tiny_result(check):
    g, x = Graph(29), np.float32([[0, -20, -25], [3, 3, -1]])
    g.result("LogSoftmax", g.feed(x))
    wide = x.astype(float)
    expected = wide - np.logaddexp.reduce(wide, 1, keepdims=True)
    check(g, expected=[expected.astype(np.float32)], atol=0)


def test_log_cum_sum_exp(check):
    g, x = Graph(29), floats(3, 200, 4) * 100
    x[0, :5], x[1, 7, 0], x[2, 9, 1] = -np.inf, np.inf, np.nan
    g.result("LogCumSumExp", g.input("x", ["b", "t", 4]), axis=1)
    with np.errstate(invalid="ignore"):
        expected = np.logaddexp.accumulate(x.astype(float), 1).astype(np.float32)
    check(g, {"x": x}, expected=[expected])


def test_attention_windows(check):
    g = Graph(25)
    q, k = g.input("q", ["b", 4, "s", 8]), g.input("k", ["b", 2, "l", 8])
    past, valid = g.input("past", ["b", 2, "p", 8]), g.input("valid", ["b"], np.int64)
    # The last queries are too far from every key.
    g.result("Attention", q, k, k, left_window_size=1, right_window_size=2)
    options = {"left_window_size": 3, "is_causal": 1}
    g.result("Attention", q, k, k, None, past, past, outputs=3, **options)
    g.result("Attention", q, k, k, None, None, None, valid, right_window_size=1)
    feeds = {"q": floats(2, 4, 9, 8), "k": floats(2, 2, 5, 8)}
    feeds |= {"past": floats(2, 2, 3, 8), "valid": np.int64([5, 3])}
    check(g, feeds, expected=specified(g, feeds))


@pytest.mark.parametrize("length", [0, 1, 6])
def test_layers_with_state(check, length):
    g = Graph(29)
    widths = {"q": 6, "k": 6, "v": 8, "decay": 12, "beta": 4}
    q, k, v, decay, beta = (g.input(n, ["b", "t", w]) for n, w in widths.items())
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "v_num_heads": 4}
    g.result("LinearAttention", q, k, v, None, decay, beta, outputs=3, **heads)
    x, past = g.input("x", ["b", 3, "t"]), g.input("past", ["b", 3, 4])
    operands = x, floats(3, 1, 3), floats(3), past
    g.result("CausalConvWithState", *operands, outputs=2, dilation=2, activation="silu")
    feeds = {name: floats(2, length, width) / 2 for name, width in widths.items()}
    feeds |= {"x": floats(2, 3, length), "past": floats(2, 3, 4)}
    check(g, feeds, expected=specified(g, feeds))


def test_grouped_matmul(check):
    g = Graph(29)
    x, chosen = g.input("x", ["m", 20]), g.input("chosen", ["m", "s"], np.int32)
    g.result("GroupedMatMul", x, floats(9, 20, 33), chosen, floats(9, 33))
    g.result("GroupedMatMul", x, g.feed(floats(9, 5, 20)), chosen, transB=1)
    feeds = {"x": floats(11, 20), "chosen": integers(2, 8, 11, 3, dtype=np.int32)}
    files = check(g, feeds, expected=specified(g, feeds))
    feeds["chosen"][4, 1] = -1
    assert_run_fails(files["tuned"], g.feeds | feeds, "GroupedMatMul", "out of range")


def test_a_scattered_mean_does_not_overflow(check):
    g, expected = Graph(29), []
    for dtype in (np.int8, np.int64, np.uint64):
        for value in (np.iinfo(dtype).max - 1, np.iinfo(dtype).min + 1):
            x, updates = np.full(2, value, dtype), np.full(2, value - 1, dtype)
            g.result("ScatterElements", g.feed(x), [0, -2], updates, reduction="mean")
            expected.append(np.array([value - 1, value], dtype))
    for dtype in (np.float32, np.float64):
        x = np.full((2, 3), np.finfo(dtype).max, dtype)
        g.result("ScatterND", g.feed(x), np.int32([[1]]), x[:1] / 2, reduction="mean")
        expected.append(x * np.array([[1], [0.75]], dtype))
    check(g, expected=expected)


def test_pack_and_unpack(check):
    g, feeds = Graph(29), {"count": np.int64(67)}
    count = g.input("count", [], np.int64)
    forms = [{"bits": bits} for bits in (1, 3, 8)]
    forms += [{"radix": r, "group_size": n} for r, n in [(3, 5), (3, 39), (255, 7)]]
    for number, form in enumerate(forms):
        x = g.input(f"x{number}", ["n", 2], np.uint8)
        radix = form.get("radix") or 1 << form["bits"]
        feeds[x] = integers(0, radix, 67, 2, dtype=np.uint8)
        for word in (2, 12):
            packed = g.result("Pack", x, axis=0, output_type=word, **form)
            g.result("Unpack", packed, count, axis=0, **form)
    files = check(g, feeds, expected=specified(g, feeds))
    assert_run_fails(files["tuned"], feeds | {count: np.int64(99)}, "Unpack", "words")


# The elements and the bytes of a block.
# fmt: off
GGUF = {
    "q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20),
    "q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36),
    "q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176),
    "q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136),
    "tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36),
}
# fmt: on


def test_every_gguf_format(check):
    g = Graph(29)
    for name, (elements, size) in GGUF.items():
        blocks = integers(0, 256, 256, size, dtype=np.uint8)
        # That is the scale of the FP4 formats.
        blocks[:, 0] = range(256)
        options = {"format": f"gguf:{name}", "shape": [128, 2 * elements]}
        g.result("DequantizePacked", g.feed(blocks.ravel()), **options)
    check(g, expected=specified(g), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("code", "dtype"), [(27, ml_dtypes.float6_e2m3fn), (28, ml_dtypes.float6_e3m2fn)]
)
def test_six_bit_floats(check, code, dtype):
    g, codes = Graph(28), np.arange(64 + 3, dtype=np.uint8) % 64
    numbers = codes.view(dtype).astype(np.float32)
    stream = np.unpackbits(codes[:, None], 1, 6, "little")
    packed = np.packbits(stream, bitorder="little").tobytes()
    for name, data in {"raw_data": packed, "int32_data": codes}.items():
        fields = {"name": name, "data_type": code, "dims": [len(codes)], name: data}
        g.initializers.append(TensorProto(**fields))
        g.result("DequantizeLinear", name, 2.0)
    ordered = np.sort(numbers)
    x = np.concatenate([(ordered[1:] + ordered[:-1]) / 2, floats(50) * 20])
    g.result("Cast", g.node("Cast", g.feed(x), to=code), to=1)
    quantized = g.node("QuantizeLinear", "in0", 0.5, output_dtype=code)
    g.result("DequantizeLinear", quantized, 0.5)
    rounded = [(x * n).astype(dtype).astype(np.float32) / n for n in (1, 2)]
    check(g, expected=[numbers * 2, numbers * 2, *rounded], rtol=0, atol=0)


@pytest.mark.parametrize("typed", [False, True])
def test_six_bit_floats_in_and_out(tmp_path, typed):
    g, codes = Graph(28), [1, 63, 32, 17, 42]

    def pack(values):
        return sum(v << 6 * i for i, v in enumerate(values)).to_bytes(4, "little")

    g.inputs.append(helper.make_tensor_value_info("x", 28, [5]))
    g.result("Gather", "x", [4, 3, 2, 1, 0])
    data = {"int32_data": codes} if typed else {"raw_data": pack(codes)}
    onnx.save_tensor(TensorProto(data_type=28, dims=[5], **data), tmp_path / "x.pb")
    compiled = compile_model(save_model(g, tmp_path))
    flags = ["--output-dir", tmp_path, "--output-format", "pb"]
    tool("tenon-run", compiled, "--input", tmp_path / "x.pb", *flags)
    found = onnx.load_tensor(tmp_path / "output_0.pb")
    assert (found.data_type, found.raw_data) == (28, pack(codes[::-1]))
    x = np.uint8(codes).view(ml_dtypes.float6_e3m2fn)
    (y,) = tenon.load(compiled).run({"x": x}).values()
    assert (y.dtype, y.tobytes()) == (x.dtype, x[::-1].tobytes())


BYTES, ROW = np.zeros(18, np.uint8), np.zeros((1, 2, 4), np.float32)
Q4, HEADS = {"format": "gguf:q4_0"}, {"q_num_heads": 2, "kv_num_heads": 2}

# fmt: off
REFUSALS = [
    (28, "Expm1", [ROW], {}, "supported in version 29"),
    (24, "Attention", [ROW] * 3, {"left_window_size": 1}, "Unrecognized attribute"),
    (25, "Attention", [ROW] * 3, HEADS | {"left_window_size": -2}, "at least -1"),
    (28, "SwiGLU", [ROW, ROW[:, :1]], {}, "must be 1x2x4, but is 1x1x4"),
    (28, "Gemm", [ROW, ROW[0].T], {}, "must be a matrix"),
    (28, "ScatterND", [ROW, [[0]], ROW], {"reduction": "mean"}, "but is 'mean'"),
    (29, "ScatterND", [[True], [[0]], [True]], {"reduction": "mean"}, "no mean"),
    (29, "Pack", [BYTES], {"bits": 2, "radix": 4}, "either 'bits', or both"),
    (29, "Pack", [BYTES], {"radix": 2, "group_size": 63}, "fit into an int64"),
    (29, "Pack", [BYTES], {"bits": 2, "output_type": 7}, "uint8 or uint32"),
    (29, "Unpack", [BYTES, 5], {"bits": 8}, "has 18 words, but the codes take 5"),
    (29, "DequantizePacked", [BYTES], Q4 | {"shape": [2, 16]}, "whole blocks of 32"),
    (29, "DequantizePacked", [BYTES], Q4 | {"shape": [64]}, "must be 36, but is 18"),
    (29, "DequantizePacked", [BYTES], {"format": "gguf:iq1_s", "shape": [256]}, "'gguf:iq1_s' is not supported"),
    (29, "LinearAttention", [ROW] * 3, HEADS | {"outputs": 2}, "takes a decay and a beta"),
    (29, "LinearAttention", [ROW] * 3, HEADS | {"outputs": 2, "v_num_heads": 3}, "a multiple of"),
    (29, "CausalConvWithState", [ROW, ROW.reshape(2, 1, 4)], {"outputs": 2, "dilation": 0}, "'dilation'"),
]
# fmt: on


@pytest.mark.parametrize(("opset", "op", "inputs", "attributes", "message"), REFUSALS)
def test_refusal(tmp_path, opset, op, inputs, attributes, message):
    g = Graph(opset)
    g.result(op, *inputs, **attributes)
    stderr = tool("tenon-translate", save_model(g, tmp_path), status=1).stderr
    assert f"({op}): " in stderr and message in stderr, stderr
