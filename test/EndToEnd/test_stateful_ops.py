"""A custom op runs once for each node. See test/Plugin/Inputs/Stateful.cpp."""

import shutil

import numpy as np
import onnx
import pytest
import tenon
from harness import ROOT, compile_model, run_arguments, save_model, tool

FOLDER = ROOT / "build/test/Plugin"
KERNELS, RULES = FOLDER / "libstateful.so", FOLDER / "libstateful-rules.so"
FEEDS = {"x": np.float32([1, 2]), "c": np.array(True)}
IMPORTS = 'opset_import: ["" : 21, "state" : 1, "local" : 1]'
MODEL = f"""
<ir_version: 10, {IMPORTS}>
m (float[n] x, bool c) => (y) <float[2] k = {{1, 2}}, int64 three = {{3}}> {{ %s }}
<domain: "local", {IMPORTS}>
Quiet (p) => (q) {{ dropped = state.Count(p) q = Neg(p) }}
"""
TWINS = "a = state.Count(x) b = state.Count(x) y = Add(a, b)"
# The nodes, and for each op the number of its calls in one run.
CASES = {
    "twins": (TWINS, [1, 1]),
    "constant input": ("a = state.Count(k) b = state.Count(k) y = Add(a, b)", [1, 1]),
    "unused": ("r = Relu(x) a = state.Count(r) b = Neg(a) y = Neg(x)", [1]),
    "no output": ("y = Neg(x) = state.Log(x)", [1]),
    "only its shape": ("a = state.Count(x) y = Shape(a)", [1]),
    "from a parser": ("a = state.Parsed(x) b = state.Parsed(x) y = Neg(a)", [1, 1]),
    "in a function": ("a = local.Quiet(x) y = local.Quiet(x)", [1, 1]),
    "loop invariant": (
        """y = Loop(three, c, x) <body = g (int64 i, bool go, float[n] v) => (on, w) {
             on = Identity(go) a = state.Count(k) b = state.Count(k)
             s = ReduceSum(a) w = Add(v, s) }>""",
        [3, 3],
    ),
    "unused loop": (
        """z = Loop(three, c, x) <body = g (int64 i, bool go, float[n] v) => (on, w) {
             on = Identity(go) w = state.Count(v) }>
           y = Neg(x)""",
        [3],
    ),
    "unused branch": (
        """z = If(c) <then_branch = t () => (a) { a = state.Count(x) b = state.Count(x) },
                      else_branch = e () => (d) { d = state.Count(x) }>
           y = Neg(x)""",
        [1, 1],
    ),
}


def make_model(nodes):
    # ONNX's text has no way to write a node without outputs.
    model = onnx.parser.parse_model(
        MODEL % nodes.replace(" = state.Log", " z = state.Log")
    )
    for node in model.graph.node:
        if node.op_type == "Log":
            del node.output[:]
    return model


def assert_calls(compiled, counts):
    arguments = run_arguments(compiled, FEEDS)
    lines = tool("tenon-run", *arguments, "--plugin", KERNELS).stdout.splitlines()
    expected = [f"call {i + 1}" for count in counts for i in range(count)]
    assert sorted(line for line in lines if line.startswith("call")) == sorted(expected)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("flags", [[], ["-O0"], ["--pass=3=canonicalize,cse"]], ids=str)
def test_each_node_runs_once(tmp_path, case, flags):
    nodes, counts = CASES[case]
    path = save_model(make_model(nodes), tmp_path)
    assert_calls(compile_model(path, "--plugin", RULES, *flags), counts)


@pytest.mark.parametrize("case", CASES)
def test_from_a_portable_graph(tmp_path, case):
    nodes, counts = CASES[case]
    path = save_model(make_model(nodes), tmp_path)
    graph = compile_model(path, "--plugin", RULES, "--target=portable", name="graph")
    for flags in [[], ["--input-shape=x=2"]]:
        assert_calls(compile_model(graph, *flags), counts)


def test_outputs_cut_off_what_they_do_not_need(tmp_path):
    path = save_model(make_model(TWINS), tmp_path)
    graph = compile_model(path, "--plugin", RULES, "--target=portable", name="graph")
    for source in path, graph:
        compiled = compile_model(source, "--plugin", RULES, "--outputs=b")
        lines = tool("tenon", "inspect", compiled).stdout
        assert lines.count("needs a kernel for") == 1


def test_python_plugin_and_state_between_runs(tmp_path):
    plugin = tenon.Plugin("rules")
    plugin.shape_rule("state", "Count")(
        lambda op: op.add_output(op.inputs[0].dtype, op.inputs[0].shape)
    )

    @plugin.graph_pass()
    def drop_negation(graph):
        for op in graph.ops("neg"):
            graph.replace(op, op.inputs[0])

    source = make_model(
        "z = state.Count(x) " + TWINS.replace("y =", "s =") + " y = Neg(s)"
    )
    compiled = tmp_path / "m.tenon"
    tenon.compile(source, plugins=[plugin]).save(compiled)
    assert_calls(compiled, [1, 1, 1])
    model = tenon.load(compiled, plugins=KERNELS)
    assert [model.run(FEEDS)["y"].tolist() for _ in range(2)] == [[4, 6], [6, 8]]


def test_a_pass_replaces_an_op_by_taking_its_users(tmp_path):
    plugin = tenon.Plugin("bypass")

    @plugin.graph_pass()
    def bypass(graph):
        op = next(graph.ops("custom"))
        graph.replace(op.outputs[0], op.inputs[0])

    compiled = tmp_path / "m.tenon"
    tenon.compile(make_model(TWINS), plugins=[RULES, plugin]).save(compiled)
    assert_calls(compiled, [1])


def test_a_replaced_plugin_is_loaded_anew(tmp_path):
    compiled = compile_model(save_model(make_model(TWINS), tmp_path), "--plugin", RULES)
    plugin = shutil.copy(KERNELS, tmp_path / "plugin.so")
    first = tenon.load(compiled, plugins=plugin)
    shutil.copy(RULES, tmp_path / "next.so").replace(plugin)
    with pytest.raises(tenon.Error, match="there is no kernel"):
        tenon.load(compiled, plugins=plugin)
    assert first.run(FEEDS)["y"].tolist() == [4, 6]
