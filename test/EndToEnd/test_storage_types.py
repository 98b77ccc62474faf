"""float16 and bfloat16 are storage types: between two ops a value is float32.

Most tests square numbers whose squares float16 cannot hold, and take the root again.
"""

import graphdef
import ml_dtypes
import numpy as np
import pytest
import tflite_models
from harness import Graph, check_bits, compile_model, floats, integers, save_model, tool
from onnx import TensorProto, helper

F16, F32 = np.float16, np.float32
HALF, FLOAT = TensorProto.FLOAT16, TensorProto.FLOAT
# The first square vanishes in float16, the last two overflow.
X = F16([2**-14, 3, 300, 60000])
SQUARES = X.astype(F32) ** 2
ROUNDED = F16([0, 9, np.inf, np.inf])


def test_rms_norm_spelt_out(check):
    g, x = Graph(), (floats(4, 64) * 400).astype(F16)
    given = g.feed(x)
    mean = g.node("ReduceMean", g.node("Pow", given, F16(2)), [-1])
    g.result("Div", given, g.node("Sqrt", g.node("Add", mean, F16(1e-5))))
    expected = x / np.sqrt((x.astype(float) ** 2).mean(-1, keepdims=True))
    check(g, expected=[expected.astype(F16)], rtol=2**-10)


def test_bfloat16_keeps_its_precision(tmp_path):
    g, x = Graph(22), np.array([1, 3], ml_dtypes.bfloat16)
    large = np.array(4096, x.dtype)
    g.result("Sub", g.node("Add", g.feed(x), large), large)
    check_bits(tmp_path, g, [x])


def test_through_ops_that_move_data(tmp_path):
    g = Graph()
    x = g.feed(X)
    y = g.node("Mul", x, x)
    g.output(y)
    y = g.node("Transpose", g.node("Expand", g.node("Identity", y), [2, 4]))
    y = g.node("Concat", g.node("Reshape", y, [-1]), g.feed(F16([16])), axis=0)
    y = g.node("Gather", g.node("Pad", y, [1, 0]), [1, 3, 5, 7, 9, 0])
    y = g.node("Where", g.feed([True] * 5 + [False]), y, F16(25))
    halves = g.node("SplitToSequence", y, g.constant(3))
    g.result("Sqrt", g.node("ConcatFromSequence", halves, axis=0))
    check_bits(tmp_path, g, [ROUNDED, F16([*X, 4, 5])])


def test_a_cast_before_arithmetic_keeps_the_range(tmp_path):
    g = Graph()
    for source in g.feed(SQUARES), g.feed(SQUARES.astype(float)), g.constant(SQUARES):
        narrow = g.node("Cast", source, to=HALF)
        g.result("Sqrt", narrow)
        g.result("Sqrt", g.node("Transpose", narrow))
    g.result("Sqrt", g.node("CastLike", g.feed([90000]), X))
    check_bits(tmp_path, g, [X] * 6 + [F16([300])])


def test_a_cast_after_arithmetic_keeps_the_range(tmp_path):
    g = Graph()
    x = g.feed(X)
    y = g.node("Mul", x, x)
    g.result("Cast", y, to=FLOAT)
    g.result("Cast", y, to=TensorProto.INT64)
    check_bits(tmp_path, g, [SQUARES, SQUARES.astype(np.int64)])


def test_a_cast_that_is_widened_again_rounds(tmp_path):
    g, x = Graph(), F32([1.0004, 1e-9, 1e5])
    for source in g.feed(x), g.constant(x):
        narrow = g.node("Cast", source, to=HALF)
        g.result("Cast", narrow, to=FLOAT)
        g.result("Cast", g.node("Transpose", narrow), to=FLOAT)
    check_bits(tmp_path, g, [F32([1, 0, np.inf])] * 4)


def test_is_inf_sees_what_an_output_would_hold(check):
    g = Graph()
    x = g.feed(X)
    g.result("IsInf", g.node("Mul", x, x))
    check(g, expected=[np.isinf(ROUNDED)])


def test_dequantized_values(tmp_path):
    g = Graph()
    y = g.node("DequantizeLinear", g.feed(np.int8([100, 1])), F16(900))
    g.result("Sqrt", y)
    check_bits(tmp_path, g, [F16([300, 30])])


def test_dequantized_weights_stay_codes(tmp_path):
    g = Graph()
    codes = integers(-100, 100, 256, 256, dtype=np.int8)
    weights = g.node("DequantizeLinear", codes, F16(0.01))
    g.result("MatMul", g.input("x", [2, 256], F16), weights)
    assert compile_model(save_model(g, tmp_path)).stat().st_size < 2 * codes.size


FLOW = """
<ir_version: 10, opset_import: ["" : 21, "own" : 1]>
g (float16[4] x, bool c, int64 n) => (a, b, d, e, f, rounded, stored) {
  s = own.square(x)
  chosen, inner = If(c) <
    then_branch = t () => (y, z) { y = Mul(x, x) z = Sqrt(s) },
    else_branch = e () => (y, z) { y = Identity(s) z = Identity(x) }>
  a = Sqrt(chosen)
  b = Identity(inner)
  last, stack = Loop(n, , s) <body = l (i, go, v) => (on, w, u) {
    on = Identity(go)
    root = Sqrt(v)
    w = Mul(root, x)
    u = If(c) <then_branch = t () => (y) { y = Identity(v) },
               else_branch = e () => (y) { y = Identity(s) }> }>
  d = Sqrt(last)
  e = Sqrt(stack)
  f = Scan(s) <num_scan_inputs = 1, body = m (v) => (y) { y = Sqrt(v) }>
  narrow = If(c) <then_branch = t () => (y) { w = Cast<to = 1>(s) y = Cast<to = 10>(w) },
                  else_branch = e () => (y) { w = Cast<to = 1>(s) y = Cast<to = 10>(w) }>
  rounded = Cast<to = 1>(narrow)
  stored = Identity(last)
}
<domain: "own", opset_import: ["" : 21]>
square (v) => (y) { y = Mul(v, v) }
"""


@pytest.mark.parametrize("condition", [False, True])
def test_through_functions_branches_and_loops(check, condition):
    feeds = {"x": X, "c": np.array(condition), "n": np.array(2)}
    expected = [X, X, X, np.stack([X, X]), X, ROUNDED.astype(F32), ROUNDED]
    check(FLOW, feeds, expected=expected, rtol=0, atol=0)


def test_a_table_stays_narrow(tmp_path):
    g = Graph()
    rows = g.node("Gather", floats(100, 8, dtype=F16), g.input("ids", [3], np.int64))
    g.result("Neg", rows)
    text = tool("tenon-translate", save_model(g, tmp_path)).stdout
    assert "100x8xf16" in text and "100x8xf32" not in text


def test_a_sequence_that_a_loop_builds(check):
    g = Graph()
    x = g.feed(X)
    names = [
        [helper.make_empty_tensor_value_info(n) for n in ns] for ns in ("igs", "ht")
    ]
    nodes = [
        helper.make_node("Identity", ["g"], ["h"]),
        helper.make_node("Mul", [x, x], ["square"]),
        helper.make_node("SequenceInsert", ["s", "square"], ["t"]),
    ]
    empty = g.node("SequenceEmpty", dtype=HALF)
    body = helper.make_graph(nodes, "body", *names)
    members = g.node("Loop", g.feed(2), None, empty, body=body)
    g.result("Sqrt", g.node("ConcatFromSequence", members, axis=0))
    check(g, expected=[np.tile(X, 2)], rtol=0, atol=0)


def test_tensorflow(tmp_path):
    g = graphdef.Graph()
    square = g.add("Square", X)
    g.expect(X, "Sqrt", g.add("Reshape", square, [4]))
    g.expect(ROUNDED, "Identity", square)
    g.expect(np.isfinite(ROUNDED), "IsFinite", square)
    narrow = g.add("Cast", SQUARES, DstT=F16)
    g.expect(X, "Sqrt", narrow)
    g.expect(ROUNDED.astype(F32), "Cast", narrow, DstT=F32)
    g.define("root", "a", ["n:y:0"], ("n", "Sqrt", ["a"], {}))
    root = graphdef.function("root")
    g.expect(X, "If", np.array(True), square, then_branch=root, else_branch=root)
    g.check(tmp_path)


def test_tflite(tmp_path):
    m = tflite_models.Model()
    square = m.op("SQUARE", [m.feed(X)], ROUNDED)
    m.op("SQRT", [m.op("REVERSE_V2", [square, [0]], ROUNDED[::-1])], X[::-1])
    m.op("DEQUANTIZE", [square], SQUARES)
    narrow = m.op("CAST", [m.feed(SQUARES)], ROUNDED)
    m.op("SQRT", [narrow], X)
    m.op("CAST", [narrow], ROUNDED.astype(F32))
    m.check(tmp_path)
