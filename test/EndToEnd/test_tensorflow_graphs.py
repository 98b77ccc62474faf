"""TensorFlow's files, functions and control flow, and cuts in a graph."""

import harness
import numpy as np
import pytest
from graphdef import Graph, Raw, field, function, node, refusal
from harness import assert_matches, compile_model, floats, run_model, tool

F = np.float32


def binary_graph():
    dtype = field(5, field(1, "dtype"), field(2, b"\x30\x01"))
    x = field(1, field(1, "x"), field(2, "PlaceholderV2"), dtype)
    return x + field(1, field(1, "y"), field(2, "Neg"), field(3, "x:0"))


def test_binary_file(tmp_path):
    path, x = tmp_path / "model.pb", floats(2, 3)
    path.write_bytes(binary_graph())
    assert "--input-shape x=" in refusal(path)
    (y,) = run_model(compile_model(path, "--input-shape", "x:0=2x3"), {"x": x})
    assert_matches(y, -x)
    path.write_bytes(binary_graph()[:-2])
    assert "may be truncated" in refusal(path)


def test_both_placeholders(tmp_path):
    g, a, b = Graph(), floats(2), floats(2)
    second = g.add("PlaceholderV2", dtype=F, shape=Raw("shape { dim { size: -1 } }"))
    g.feeds[second] = b
    g.expect(a - b, "Sub", a, second)
    g.check(tmp_path)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_a_comment_ends_with_its_line(tmp_path, newline):
    path, x = tmp_path / "model.pbtxt", floats(2)
    parts = [node("x", "Const", value=x), node("y", "Abs", "x"), node("z", "Neg", "y")]
    path.write_text("".join(f"# A note\n{part}" for part in parts), newline=newline)
    (z,) = run_model(compile_model(path), {})
    assert_matches(z, -abs(x))


def test_saved_model(tmp_path):
    path = tmp_path / "saved" / "saved_model.pb"
    path.parent.mkdir()
    path.write_bytes(b"\x08\x01" + field(2, field(2, binary_graph())))
    for given in [path, path.parent]:
        assert "convert_variables_to_constants_v2" in refusal(given)


def test_the_last_value_of_a_constant_repeats(tmp_path):
    g = Graph()
    for expected, values in [
        (np.array([1, 2, 2], F), "DT_FLOAT float_val: [1, 2]"),
        (np.array([-3] * 3, np.int8), "DT_INT8 int_val: -3"),
        (np.ones(3, np.float16), "DT_HALF half_val: 15360"),
        (np.zeros(3, np.int64), "DT_INT64"),
    ]:
        tensor = f"tensor {{ dtype: {values} tensor_shape {{ dim {{ size: 3 }} }} }}"
        g.expect(expected, "Const", value=Raw(tensor))
    g.check(tmp_path)


@pytest.mark.parametrize("flag", [False, True])
def test_functions(tmp_path, flag):
    g, x = Graph(), floats(4)
    one = ("one", "Const", [], {"value": np.array(1, np.int32)})
    g.define(
        "best",
        "a",
        ["top:indices:0"],
        one,
        ("top", "TopKV2", ["a", "one:output:0"], {}),
    )
    g.define("same", "a", ["a"])
    g.define("minus", "a", ["n:y:0"], ("n", "Neg", ["a"], {}))
    g.define("more", "ia", ["m:z:0"], one, ("m", "Greater", ["i", "one:output:0"], {}))
    g.define(
        "step",
        "ia",
        ["j:z:0", "b:z:0"],
        one,
        ("j", "Sub", ["i", "one:output:0"], {}),
        ("b", "AddV2", ["a", "a"], {}),
    )
    for op in ["PartitionedCall", "StatefulPartitionedCall"]:
        g.expect(np.array([x.argmax()], np.int32), op, x, f=function("best"))
    g.expect(-x, "minus", x)
    branches = {"then_branch": function("minus"), "else_branch": function("same")}
    for op, condition in {"If": np.array(flag), "StatelessIf": flag}.items():
        g.expect(-x if flag else x, op, condition, x, **branches)
    loop = {"cond": function("more"), "body": function("step")}
    for op in ["While", "StatelessWhile"]:
        count = np.array(4 if flag else 1, np.int32)
        g.expect((np.int32(1), x * 8 if flag else x), op, count, x, **loop)
    g.check(tmp_path)


@pytest.mark.parametrize("outer", [False, True])
@pytest.mark.parametrize("inner", [False, True])
def test_switch_and_merge(tmp_path, outer, inner):
    g, x = Graph(), floats(3)
    p = g.feed(np.array(outer))
    first = g.add("Switch", x, p)
    q = g.add("Switch", np.array(inner), g.add("Identity", p)) + ":1"
    second = g.add("Switch", first + ":1", q)
    nested = g.add("Merge", g.add("Exp", second + ":1"), g.add("Neg", second))
    # Only a control edge ties a constant to its branch.
    ones = g.add("Const", "^" + g.add("Identity", first), value=np.ones(2, F))
    g.expect((np.exp(x) if inner else -x) if outer else [1.0, 1], "Merge", ones, nested)
    g.check(tmp_path)


def test_a_random_op_is_not_copied_for_two_merges(tmp_path):
    g = Graph()
    switch = g.add("Switch", floats(3), g.feed(np.array(True)))
    shape = g.add("Shape", switch + ":1")
    noise = g.add("RandomUniform", shape, dtype=np.float32)
    first = g.add("Merge", switch, noise)
    compile_model(g.save(tmp_path))
    g.add("Sub", first, g.add("Merge", switch, noise))
    assert "(RandomUniform): it must run once" in refusal(g.save(tmp_path))


def test_a_training_flag_drops_its_branch(tmp_path):
    g, x = Graph(), floats(3)
    flag = g.add("PlaceholderWithDefault", False, dtype=np.bool_, shape=Raw("shape {}"))
    switch = g.add("Switch", x, flag)
    g.expect(-x, "Merge", g.add("Neg", switch), g.add("Unknown", switch + ":1"))
    g.check(tmp_path)
    np.save(tmp_path / "true.npy", True)
    assert "(Unknown)" in refusal(
        g.save(tmp_path), f"--freeze={flag}={tmp_path}/true.npy"
    )


def test_cut_at_both_ends(tmp_path):
    g, x = Graph(), np.arange(4, dtype=np.int32)
    decoded = g.add("Decode", floats(1), dtype=np.int32)
    g.add("Encode", g.expect(-x, "Neg", decoded))
    assert "(Decode)" in refusal(g.save(tmp_path))
    assert "Encode" in tool("tenon", "check", g.save(tmp_path), status=1).stdout
    g.feeds = {decoded: x}
    g.check(tmp_path, "--input-shape", f"{decoded}=4")


def test_a_cut_finds_the_type_in_any_format(tmp_path):
    g, x = harness.Graph(), np.arange(3)
    inner = g.node("Cast", g.input("x", [2]), to=7)
    g.result("Neg", inner)
    path = harness.save_model(g, tmp_path)
    (y,) = run_model(compile_model(path, "--input-shape", f"{inner}=3"), {inner: x})
    assert_matches(y, -x)


CALL = node("call", "f", "x")
RECURSIVE = (
    'signature { name: "f" input_arg { name: "a" } output_arg { name: "b" } } '
    'ret { key: "b" value: "again" } ' + node("again", "f", "a", field="node_def")
)


@pytest.mark.parametrize(
    "text, message",
    [
        (node("y", "Neg", "z"), "'z', which nothing defines"),
        (node("y", "Neg", "x", colour=1), "'colour' is not supported"),
        (node("y", "Add", "x"), "it needs 2 inputs"),
        (node("x", "Neg", "x"), "two nodes are named 'x'"),
        (node("y", "Merge", "x", "x"), "not the two branches"),
        (node("y", "Conv2D", "x", "x"), "must have rank 4"),
        (node("v", "VariableV2") + node("y", "Neg", "v"), "freeze the graph"),
        (node("y", "PartitionedCall", "x", f=function("g")), "no function 'g'"),
        (CALL + f"library {{ function {{ {RECURSIVE} }} }}", "calls itself"),
        ('node { nam: "y" }', "line 6"),
    ],
)
def test_refusals(tmp_path, text, message):
    path = tmp_path / "model.pbtxt"
    path.write_text(node("x", "Const", value=floats(2)) + "\n" + text)
    flags = ["--outputs", "call"] if CALL in text else []
    assert message in refusal(path, *flags)
