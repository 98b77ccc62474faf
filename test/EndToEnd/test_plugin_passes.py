"""Options, subgraphs and read-only graphs, through test/Plugin/Inputs/Passes.cpp and Python."""

import json
import subprocess

import numpy as np
import onnx
import pytest
import tenon
from harness import (
    BIN,
    ROOT,
    assert_matches,
    compile_model,
    floats,
    run_model,
    save_model,
    tool,
)
from tenon.plugin import Option

LIBRARY = ROOT / "build/test/Plugin/libpasses.so"
PLUGIN = ["--plugin", LIBRARY]
HEAD = '<ir_version: 8, opset_import: ["" : 17, "test" : 1]>'
RELU = HEAD + "g (float[n, 3] x) => (y) { s = Softmax(x)  [act] y = Relu(s) }"
X = np.float32([[1, -2, 3], [-4, 5, 0.25]])
SOFTMAX = np.exp(X) / np.exp(X).sum(1, keepdims=True)


@pytest.fixture(autouse=True)
def no_probe(monkeypatch):
    monkeypatch.delenv("PROBE", raising=False)


@pytest.fixture
def relu(tmp_path):
    return save_model(RELU, tmp_path)


def compiler(path, passes, *flags, status=0):
    return tool(
        "tenon", "compile", path, *PLUGIN, "--pass", passes, *flags, status=status
    )


def compile_with(plugin, text, **options):
    return tenon.compile(onnx.parser.parse_model(text), plugins=[plugin], **options)


# Options

DEFAULTS = ["0", "3", "0.25", "none", "[<0><-1>]", "[]", "[<x>]"]


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("", {}),
        ("{}", {}),
        ("{threshold=0.5 names=a,b}", {2: "0.5", 6: "[<a><b>]"}),
        (" { verbose  count=-7 threshold=2 }", {0: "1", 1: "-7", 2: "2"}),
        ("{verbose=false label=/a/b:0=c}", {3: "/a/b:0=c"}),
        ("""{label="it's (a, b" names='a,b',c}""", {3: "it's (a, b", 6: "[<a,b><c>]"}),
        (
            "{label={a b} axes={1, 2} scales=1e-3}",
            {3: "a b", 4: "[<1><2>]", 5: "[<0.001>]"},
        ),
        ("{label= names= axes={}}", {3: "", 4: "[]", 6: "[]"}),
    ],
)
def test_option_values(relu, text, changes):
    printed = compiler(relu, f"after-fusion=cse,show-options{text},cse").stdout
    assert printed.splitlines() == [changes.get(*pair) for pair in enumerate(DEFAULTS)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{treshold=1}", "it has no option 'treshold'; did you mean 'threshold'?"),
        ("{z=1}", "it has no option 'z'; its options are verbose, count, threshold,"),
        ("{count=1.5}", "the option 'count' must be an integer, but it is '1.5'"),
        ("{count=99999999999999999999}", "the option 'count' must be an integer"),
        ("{threshold=0,5}", "the option 'threshold' must be a float, but it is '0,5'"),
        ("{threshold=}", "the option 'threshold' must be a float, but it is ''"),
        ("{verbose=yes}", "the option 'verbose' must be true or false"),
        ("{axes=1,x}", "the option 'axes' must be a list of integers, but it is '1,x'"),
        ("{count}", "the option 'count' needs a value: write count=<integer>"),
        ("{count=1 count=2}", "the option 'count' is given twice"),
        ("{count=1", "a bracket or a quote is not closed"),
        ("{label=it's}", "a bracket or a quote is not closed"),
        ("{label=a[}", "a bracket or a quote is not closed"),
        ("{label='}'}", "braces must come in pairs"),
        ("{count=1}cse", "a comma must follow its options"),
    ],
)
def test_wrong_options_are_found_before_the_model_is_read(tmp_path, text, message):
    errors = compiler(tmp_path / "absent.onnx", f"show-options{text}", status=2).stderr
    assert f"cannot use the pass 'show-options{text}': {message}" in errors


def test_wrong_declarations(relu, monkeypatch):
    assert "it takes none" in compiler(relu, "idle{a=1}", status=2).stderr
    errors = compiler(relu, "undeclared", status=1).stderr
    assert "'cuont', which it has not declared; did you mean 'count'?" in errors
    for mode, message in {
        "twice": "'a' of its pass 'idle' is declared twice",
        "name": "'a=b' of its pass 'idle' needs a name of letters",
        "type": "'a' of its pass 'idle' must be a bool, a number or a string",
    }.items():
        monkeypatch.setenv("PROBE", mode)
        assert message in compiler(relu, "idle", status=1).stderr


def test_each_run_has_its_own_options(relu):
    passes = ["--pass", "scale-relu{factor=3},scale-relu,scale-relu{factor=0.25}"]
    passes += ["--pass", "after-stream-assignment=one-stream{stream=7}"]
    compiled = compile_model(relu, *PLUGIN, *passes)
    assert_matches(run_model(compiled, {"x": X})[0], SOFTMAX * 1.5)
    report = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)
    assert {kernel["stream"] for kernel in report["kernels"]} == {7}


def test_verify_repeats_a_pass_with_its_options(relu, tmp_path):
    flags = ["--verify", "--verify-dir", tmp_path / "reproducer"]
    compiler(relu, "after-fusion=scale-relu{factor=1}", *flags)
    errors = compiler(
        relu, "after-fusion=scale-relu{factor=3}", *flags, status=1
    ).stderr
    assert "pass 'scale-relu' of plugin" in errors


def test_options_in_tenon_opt(relu):
    imported, text = relu.with_suffix(".mlir"), "show-options{count=9 names=a,b}"
    tool("tenon-translate", relu, "-o", imported)
    expected = [{1: "9", 6: "[<a><b>]"}.get(*pair) for pair in enumerate(DEFAULTS)]
    for flag in (
        "--show-options=count=9 names=a,b",
        f"--pass-pipeline=builtin.module({text})",
        f"--tenon-stage=name=after-fusion passes={{{text}}}",
        f"--tenon-pipeline=after-fusion={{{text}}}",
        "--pass-pipeline=" + compiler(relu, text, "--print-pipeline").stdout.strip(),
    ):
        done = tool("tenon-opt", imported, *PLUGIN, flag, "-o", "/dev/null")
        assert done.stdout.splitlines() == expected, flag
    errors = tool("tenon-opt", imported, *PLUGIN, "--show-options=cont=1", status=1)
    assert "did you mean 'count'?" in errors.stderr
    listed = " ".join(tool("tenon-opt", *PLUGIN, "--help").stdout.split())
    assert "--threshold=<float> - The least that counts. (default: 0.25)" in listed


def test_options_in_a_tenonfile(relu, tmp_path):
    def build(options):
        (tmp_path / "Tenonfile").write_text(
            f"""model(name = "net", src = "model.onnx", plugins = ["{LIBRARY}"],
                      stages = {{"after-fusion": ["scale-relu{options}"]}})"""
        )
        command = [BIN / "tenon", "build", "--cache-dir", tmp_path / "cache"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    for factor in 3, 5:
        done = build(f"{{factor={factor}}}")
        assert done.returncode == 0, done.stderr
        (compiled,) = tmp_path.glob("*/net.tenon")
        assert_matches(run_model(compiled, {"x": X})[0], SOFTMAX * factor)
    done = build("{facter=3}")
    assert done.returncode and "did you mean 'factor'?" in done.stderr


def test_options_in_python():
    plugin, seen = tenon.Plugin(), []
    options = [
        Option("dry-run", bool, False, "Changes nothing."),
        Option("threshold", float, 1, "The least that counts."),
        Option("names", list[str], [], "Which nodes."),
    ]

    @plugin.graph_pass("after-fusion", options=options)
    def note(graph, dry_run, threshold, names):
        seen.append((dry_run, threshold, names))

    @plugin.stream_pass(options=[Option("stream", int, 0, "")], scheduled=False)
    def move(kernels, stream):
        seen.append(stream)

    passes = {
        "after-optimize": "note{dry-run threshold=0.5 names=a,b}",
        "after-stream-assignment": "move{stream=2}",
    }
    compile_with(plugin, RELU, passes=passes)
    assert repr(seen) == "[(False, 1.0, []), (True, 0.5, ['a', 'b']), 2]"
    with pytest.raises(tenon.Error, match="did you mean 'names'"):
        compile_with(plugin, RELU, passes={"after-fusion": "note{name=a}"})
    for kind, default in (dict, {}), (int, 0.5), (list[str], "a"), (str, ["a"]):
        with pytest.raises(TypeError, match="the option 'a' cannot have"):
            plugin.graph_pass(options=[Option("a", kind, default, "")])(note)


# Subgraphs

NESTED = f"""{HEAD}
g (float[3] x, float[3] a, bool flag, int64 count, float[3] last) => (y) {{
  [loop] y = Loop<body = b (int64 i, bool go, float[3] v) => (bool on, w) {{
    on = Identity(go)
    [choice] w = If<
      then_branch = t () => (r) {{ r = Relu(v) }},
      else_branch = e () => (s) {{ s = Sub(v, a) }}>(flag)
  }}>(count, , x)
}}"""


def nested_runs():
    x, a, last = floats(3, 3)
    for flag in True, False:
        yield {
            "x": x,
            "a": a,
            "flag": np.array(flag),
            "count": np.array(2),
            "last": last,
        }


def test_a_pass_reads_subgraphs(tmp_path):
    printed = compiler(save_model(NESTED, tmp_path), "after-optimize=print-tree").stdout
    assert printed.splitlines() == [
        "loop",
        " body: 2 in, 2 out, captures 'flag' 'a'",
        "  if",
        "   then_branch: 0 in, 1 out, captures '' 'a'",
        "    relu",
        "   else_branch: 0 in, 1 out, captures '' 'a'",
        "    sub",
    ]


@pytest.mark.parametrize("stage", ["before-infer-shape", "after-optimize"])
def test_a_capture_through_two_levels(tmp_path, stage):
    passes = f"{stage}=add-last-input"
    compiled = compile_model(save_model(NESTED, tmp_path), *PLUGIN, "--pass", passes)
    for feeds in nested_runs():
        y = feeds["x"]
        for _ in range(2):
            y = y.clip(0) + feeds["last"] if feeds["flag"] else y - feeds["a"]
        assert_matches(run_model(compiled, feeds)[0], y)


def test_subgraphs_in_python():
    plugin = tenon.Plugin()

    @plugin.graph_pass("after-infer-shape")
    def read(graph):
        (loop,) = graph.ops("loop")
        (body,) = loop.subgraphs
        (branch,) = body.ops("if")
        (sub,) = branch.subgraph("else_branch").ops("sub")
        assert (sub.parent, branch.parent, loop.parent) == (branch, loop, None)
        carried, outside = (value.outer for value in sub.inputs)
        assert (carried, outside.outer) == (body.inputs[1], graph.inputs[1])
        assert (carried.outer, carried.producer, sub.subgraphs) == (None, None, [])
        assert body.outputs[1].producer == branch and loop.attrs["num_carried"] == 1
        assert body.capture(graph.inputs[1]) == outside

    compile_with(plugin, NESTED)


def test_erasing_a_branch_erases_its_bodies():
    plugin = tenon.Plugin()

    @plugin.graph_pass()
    def drop(graph):
        for branch in graph.ops("if"):
            graph.replace(branch, -branch.parent.subgraph("body").inputs[1])
        assert not [*graph.ops("relu"), *graph.ops("sub")]

    @plugin.graph_pass()
    def check(graph):
        assert not [*graph.ops("relu"), *graph.ops("sub")]

    feeds = next(nested_runs()) | {"count": np.array(3)}
    assert_matches(compile_with(plugin, NESTED).run(feeds)["y"], -feeds["x"])


def test_a_new_type_flows_through_captures():
    text = f"""{HEAD} g (float[3] x, bool flag) => (y) {{
      y = If<then_branch = t () => (r) {{ n = Neg(x)  r = Cast<to = 6>(n) }},
             else_branch = e () => (s) {{ s = Cast<to = 6>(x) }}>(flag) }}"""
    plugin = tenon.Plugin()

    @plugin.graph_pass("after-infer-shape")
    def widen(graph):
        x = graph.inputs[0]
        graph.replace(x, graph.create("cast", x, to=np.float64))
        graph.infer_shapes()
        assert [op.outputs[0].dtype for op in graph.ops("neg")] == [np.float64]

    found = compile_with(plugin, text).run({"x": X[0], "flag": np.array(True)})
    assert_matches(found["y"], np.int32([-1, 2, -3]))


def use_outer(graph, relu):
    relu.set_input(0, graph.inputs[0])


def capture_sibling(graph, relu):
    relu.parent.subgraph("else_branch").capture(relu.outputs[0])


def capture_own_result(graph, relu):
    relu.set_input(0, relu.parent.subgraph("then_branch").capture(graph.outputs[0]))


def use_erased(graph, relu):
    body = relu.parent.subgraph("then_branch")
    graph.replace(relu.parent, relu.inputs[0].outer)
    return body.inputs


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (use_outer, "a subgraph reads an outer value through `capture`"),
        (capture_sibling, "can capture only a value of a graph around it"),
        (capture_own_result, "does not dominate"),
        (use_erased, "a subgraph that is null or has been erased was used"),
        (lambda _, relu: relu.parent.attr("then_branch"), "is a subgraph; read it"),
        (lambda _, relu: relu.subgraph("body"), "'relu' has no subgraph 'body'"),
    ],
)
def test_misused_subgraphs(misuse, message):
    plugin = tenon.Plugin()
    plugin.graph_pass(name="wrong")(
        lambda graph: misuse(graph, next(graph.ops("relu")))
    )
    with pytest.raises(tenon.Error, match=f"pass 'wrong'.*{message}"):
        compile_with(plugin, NESTED)


REPEAT = f"""{HEAD} g (float[n, 3] x, float[3] a) => (y) {{
  y = test.Repeat<times = 3, body = b (v) => (w) {{ w = Mul(v, a) }}>(x) }}"""


def test_a_parser_inlines_a_subgraph(tmp_path):
    feeds = {"x": X, "a": X[0]}
    compiled = compile_model(save_model(REPEAT, tmp_path), *PLUGIN)
    assert_matches(run_model(compiled, feeds)[0], X * X[0] ** 3)
    for old, new, message in [
        ("body =", "other =", "the attribute 'body' must be a graph"),
        (">(x)", ">(x, a)", "'body' must have 2 inputs, but has 1"),
    ]:
        path = save_model(REPEAT.replace(old, new), tmp_path)
        errors = tool("tenon", "compile", path, *PLUGIN, status=1).stderr
        assert f"node 'y' (Repeat): {message}" in errors

    plugin = tenon.Plugin()

    @plugin.node_parser("onnx", "test", "Repeat")
    def scale(node):
        return node.inline_subgraph("body", node.inputs)[0] * node.attr("times")

    assert_matches(compile_with(plugin, REPEAT).run(feeds)["y"], X * X[0] * 3)


# The stream stage

STAGE = "after-stream-assignment"


@pytest.mark.parametrize("flags", [[], ["-O0"]])
@pytest.mark.parametrize(
    ("name", "action"),
    [
        *(
            (name, "create ops")
            for name in ("create", "custom", "constant", "scalar", "extents")
        ),
        ("replace", "replace a value"),
        ("input", "set an input"),
        ("attribute", "set an attribute"),
        ("erase", "erase an op"),
        ("caught", "erase an op"),
        ("device", "pin an op to a device"),
    ],
)
def test_an_edit_at_the_stream_stage_is_an_error(relu, flags, name, action):
    errors = compiler(relu, f"{STAGE}=edit-{name}", *flags, status=1).stderr
    assert (
        f"stage '{STAGE}': pass 'edit-{name}' of plugin '{LIBRARY}' failed: node '"
        in errors
    )
    assert f"the pass tried to {action}, but only stream numbers may change" in errors


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_a_pass_reads_through_kernels(relu, flags):
    assert compiler(relu, f"{STAGE}=edit-nothing", *flags).stdout == "act -> output\n"


@pytest.mark.parametrize(
    "edit",
    [
        lambda graph, relu: graph.replace(relu, relu.inputs),
        lambda graph, relu: relu.outputs[0] * 2,
        lambda graph, relu: relu.parent.subgraphs[0].capture(graph.inputs[-1]),
    ],
)
def test_a_python_edit_at_the_stream_stage_is_an_error(edit):
    plugin = tenon.Plugin("mine")

    @plugin.graph_pass(STAGE)
    def late(graph):
        for relu in graph.ops("relu"):
            edit(graph, relu)

    with pytest.raises(
        tenon.Error, match=r"'late' of plugin 'mine' failed.*only stream"
    ):
        compile_with(plugin, NESTED)
