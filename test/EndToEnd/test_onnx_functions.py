"""Local functions, and the standard's own definitions of ops by other ops."""

import json

import numpy as np
from harness import ROOT, Graph, floats, save_model, tool

HEADER = '<ir_version: 10, opset_import: ["" : 21, "my" : 1]>\n'
FUNCTION = '<domain: "my", opset_import: ["" : 21, "my" : 1]>\n'


def model(graph, *functions):
    return HEADER + graph + "".join(f"\n{FUNCTION}{text}" for text in functions)


def test_attributes_and_nesting(check):
    text = model(
        """g (float[n, 3] x) => (float[n, 3] a, float[n, 3] b, float[n, 3] c) {
          a = my.Outer<slope = 0.5, shift = float[3] {1, 2, 3}>(x)
          b = my.Outer<shift = float[1] {7}>(a)
          c = my.Inner(x)
        }""",
        """Outer<shift, slope: float = 0.25>(x) => (y) {
          t = my.Inner<alpha: float = @slope>(x)
          s = Constant<value: tensor = @shift>()
          y = Sub(t, s)
        }""",
        "Inner<alpha>(x) => (t) { t = LeakyRelu<alpha: float = @alpha>(x) }",
    )
    check(text, {"x": floats(4, 3)})


def test_inputs_and_outputs_that_are_left_out(check):
    text = model(
        """g (float[6] x, float bound) => (float[6] a, float[6] b, float[6] c) {
          a = my.Both(x, bound)
          "", b = my.Both(x, "", bound)
          c = my.Both(x)
        }""",
        "Both(x, low, high) => (y, z) { y = Clip(x, low, high)  z = Neg(y) }",
    )
    x, bound = floats(6), np.float32(0.1)
    expected = [np.maximum(x, bound), -np.minimum(x, bound), x]
    check(text, {"x": x, "bound": bound}, expected=expected)


def test_overloads(check):
    text = HEADER + (
        """g (float[3] x) => (float[3] a, float[3] b) { a = my.F(x)  b = my.F:two(x) }
        <domain: "my", opset_import: ["" : 21]>
        F(x) => (y) { y = Neg(x) }
        <domain: "my", overload: "two", opset_import: ["" : 21]>
        F(x) => (y) { y = Add(x, x) }"""
    )
    # ONNX Runtime calls the last overload both times.
    x = floats(3)
    check(text, {"x": x}, expected=[-x, x + x])


def test_a_function_keeps_its_own_opset(check):
    text = HEADER + (
        """g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = my.F(x) }
        <domain: "my", opset_import: ["" : 11]>
        F(x) => (y) { y = Softmax(x) }"""
    )
    x = floats(2, 3, 4)
    check(text, {"x": x}, expected=[np.exp(x) / np.exp(x).sum((1, 2), keepdims=True)])


def test_standard_definitions(check):
    """Ops with no parser are read as the graphs that the standard defines them by."""
    page = (ROOT / "build/docs/reference/onnx-ops.md").read_text()
    assert "`FlexAttention`*" in page
    g, (q, k, v) = Graph(27), floats(3, 2, 2, 4, 9)
    heads = [g.feed(x) for x in (q, k, v)]

    def attend(scale):
        weights = np.exp(q @ k.mT * scale)
        return weights / weights.sum(3, keepdims=True) @ v

    # The definition depends on the attributes.
    g.result("FlexAttention", *heads, domain="ai.onnx.preview")
    g.result("FlexAttention", *heads, domain="ai.onnx.preview", scale=0.5)
    check(g, expected=[attend(1 / 3), attend(0.5)])


def test_calls_nest_only_so_deep(tmp_path):
    chain = [f"F{i}(a) => (b) {{ b = my.F{i + 1}(a) }}" for i in range(150)]
    text = model("g (float[3] x) => (float[3] y) { y = my.F0(x) }", *chain)
    done = tool("tenon", "compile", save_model(text, tmp_path), status=1)
    assert "(F100): functions nest more than 100 deep" in done.stderr


def test_check_looks_into_functions(tmp_path):
    text = model(
        "g (float[3] x) => (float[3] z) { y = my.F(x)  z = my.F(y) }",
        "F(x) => (y) { t = Celu(x)  y = my.Odd(t) }",
    )
    done = tool("tenon", "check", save_model(text, tmp_path), "--json", status=1)
    (op,) = json.loads(done.stdout)["unsupported"]
    assert {"y/y", 2} <= set(op.values())
