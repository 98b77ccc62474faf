"""The target `portable`, whose file is a source model."""

import numpy as np
import pytest
import tenon
from harness import (
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_reference,
    save_model,
    tool,
)

FLOW = """
<ir_version: 10, opset_import: ["" : 21]>
m (float[n, 3] x, bool c, string[k] t) => (y, where, same, again, twice) {
  y = If(c) <then_branch = a () => (p) { p = Concat<axis = 0>(x, x) },
             else_branch = b () => (q) { q = Neg(x) }>
  positive = Relu(y)
  where = NonZero(positive)
  same = Identity(x)
  again = Identity(y)
  twice = StringConcat(t, t)
}
"""


@pytest.fixture
def net(tmp_path):
    g, weights = Graph(), floats(8, 3, 3, 3)
    conv = g.node("Conv", g.input("x", ["n", 3, 6, 6]), weights)
    rows = g.node("Flatten", g.node("Relu", conv))
    g.result("Add", g.node("MatMul", rows, floats(128, 5)), g.input("bias", [5]))
    g.output(g.constant(weights))
    return save_model(g, tmp_path)


def check(model, source, feed, **frozen):
    found = model.run(feed).values()
    for pair in zip(found, run_reference(source, feed | frozen), strict=True):
        assert_matches(*pair, atol=1e-4)


def test_commands(net, tmp_path):
    stored = compile_model(net, "--target=portable", name="stored")
    assert compile_model(net, "--target=portable").read_bytes() == stored.read_bytes()
    feed = {"x": floats(2, 3, 6, 6), "bias": floats(5)}
    check(tenon.load(compile_model(stored)), net, feed)
    assert "Target: portable" in tool("tenon", "inspect", stored).stdout

    arguments = run_arguments(stored, feed)
    assert "'tenon compile'" in tool("tenon-run", *arguments, status=1).stderr
    tool("tenon", "run", *arguments)
    found = np.load(tmp_path / "outputs/output_0.npy")
    assert_matches(found, run_reference(net, feed)[0], atol=1e-4)

    both = compile_model(net, "--target=portable,host", name="both")
    assert tenon.load(both).targets[1:] == ["portable"]
    check(tenon.compile(both, target=["x86-64", "host"]), net, feed)
    stored.write_bytes(stored.read_bytes()[:-100] + b"?" * 100)
    refusal = tool("tenon", "compile", stored, "-o", both, status=1).stderr
    assert "the checksum of its weights is wrong" in refusal


def test_import_flags(net):
    stored = compile_model(net, "--target=portable")
    x, bias = floats(2, 3, 6, 6), floats(5)
    model = tenon.compile(stored, input_shape={"x": x.shape}, freeze={"bias": bias})
    assert model.outputs[0].shape == (2, 5)
    check(model, net, {"x": x}, bias=bias)

    front = tenon.compile(stored, outputs="Relu_1").run({"x": x})
    back = tenon.compile(stored, input_shape={"Relu_1": ["rows", 8, 4, 4]})
    check_feed = {"x": x, "bias": bias}
    found = back.run(front | {"bias": bias})["Add_4"]
    assert_matches(found, run_reference(net, check_feed)[0], atol=1e-4)
    with pytest.raises(tenon.Error, match=r"'Conv_0' .* the graph was stored for"):
        tenon.compile(stored, input_shape={"x": [1, 3, 8, 8]})


@pytest.mark.parametrize("shapes", [{}, {"x": [2, 3]}, {"x": ["rows", 3]}])
def test_control_flow_and_strings(tmp_path, shapes):
    source = save_model(FLOW, tmp_path)
    stored = compile_model(source, "--target=portable")
    model = tenon.compile(stored, input_shapes=shapes)
    for c in (True, False):
        feed = {"x": floats(2, 3), "c": np.array(c), "t": np.array(["a", "bc"], object)}
        check(model, source, feed)
