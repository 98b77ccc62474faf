"""Back ends and emitters from plugins, of both kinds."""

import json
import os
import re
import subprocess
import xml.etree.ElementTree as xml

import numpy as np
import pytest
import tenon
from harness import (
    BIN,
    LEVELS,
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)
from onnx import helper

BACKENDS = ROOT / "build/test/Plugin/libbackends.so"
TARGETS = ROOT / "build/lib/libtargets.so"
PLUGIN = ["--plugin", BACKENDS]


def inspect(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)


def on(compiled, device):
    """The nodes of each kernel on `device`."""
    return [k["nodes"] for k in inspect(compiled)["kernels"] if k["device"] == device]


def check(folder, g, *runs, flags):
    """Compares each level with ONNX Runtime, and gives the tuned file."""
    path = save_model(g, folder)
    for level, level_flags in LEVELS.items():
        compiled = compile_model(path, *PLUGIN, *level_flags, *flags, name=level)
        for run in runs or [g.feeds]:
            outputs = run_model(compiled, run, *PLUGIN)
            for found, wanted in zip(outputs, run_reference(path, run), strict=True):
                assert_matches(found, wanted, level, atol=1e-4)
    return compiled


def named(g, name, op, *inputs, **attributes):
    result = g.node(op, *inputs, **attributes)
    g.nodes[-1].name = name
    return result


def residual(shape=(1, 3, 10, 9), second="second"):
    """A block of a ResNet, with channels that fill no tile."""
    g = Graph()
    x = g.input("x", shape)
    pads = {"pads": [1, 1, 1, 1]}
    first = named(
        g, "first", "Conv", x, floats(12, 3, 3, 3) / 4, strides=[2, 2], **pads
    )
    weights = floats(12, 12, 3, 3) / 8
    main = named(g, second, "Conv", g.node("Relu", first), weights, floats(12), **pads)
    side = named(g, "side", "Conv", x, floats(12, 3, 1, 1), strides=[2, 2])
    pooled = g.node("GlobalAveragePool", g.node("Relu", g.node("Add", main, side)))
    flat = g.node("Flatten", pooled)
    g.output(named(g, "head", "Gemm", flat, floats(12, 5), floats(5)))
    return g


X = {"x": np.random.default_rng(1).standard_normal((1, 3, 10, 9), np.float32)}


def test_convolutions_and_matmuls_run_on_two_streams(tmp_path):
    compiled = check(tmp_path, residual(), X, flags=["--target", "npu", "--verify"])
    assert sorted(on(compiled, "npu")) == [["first"], ["head"], ["second"], ["side"]]
    report = inspect(compiled)
    there = [k for k in report["kernels"] if k["device"] == "npu"]
    assert {(k["stream"], k["emitter"]) for k in there} == {(0, "npu"), (1, "npu")}
    assert all(k["reason"] for k in report["kernels"])
    assert report["targets"][0]["device"]["kind"] == "npu"


def test_dynamic_sizes(tmp_path):
    runs = [{"x": floats(*shape)} for shape in [(2, 3, 7, 12), (1, 3, 1, 1)]]
    check(tmp_path, residual(("n", 3, "h", "w")), *runs, flags=["--target", "npu"])


def test_a_partition_holds_a_chain(tmp_path):
    g = Graph()
    x = g.input("x", ["n", 9, 8, 8])
    for name, channels in [("a", (17, 9)), ("b", (4, 17))]:
        weights = floats(*channels, 3, 2) / 8
        x = named(g, name, "Conv", x, weights, dilations=[1, 2], pads=[0, 1, 2, 0])
    g.output(named(g, "c", "MatMul", x, floats(6, 11)))
    runs = [{"x": floats(n, 9, 8, 8)} for n in (3, 0)]
    compiled = check(tmp_path, g, *runs, flags=["--target", "npu"])
    assert on(compiled, "npu") == [["a", "b"], ["c"]]


def expression():
    g = Graph()
    x, y = g.feed(floats(3, 4, 5)), g.feed(floats(3, 4, 5))
    total = named(g, "sum", "Add", x, y)
    g.output(named(g, "top", "Add", named(g, "product", "Mul", total, x), total))
    return g


def test_a_partition_holds_a_graph_with_several_inputs(tmp_path):
    flags = ["--target", "stack", "--no-fallback", "--verify"]
    compiled = check(tmp_path, expression(), flags=flags)
    assert on(compiled, "stack") == [["sum", "product", "top"]]


def test_a_partition_in_a_loop(tmp_path):
    body = Graph()
    body.input("i", [], np.int64)
    go, carried = body.input("go", [], bool), body.input("carried", [2, 70])
    body.output(body.node("Identity", go))
    body.output(body.node("Tanh", body.node("MatMul", carried, floats(70, 70) / 8)))
    graph = body.model().graph
    g = Graph()
    trips, x = g.feed(np.int64(3)), g.feed(floats(2, 70))
    g.nodes.append(helper.make_node("Loop", [trips, "", x], ["y"], body=graph))
    g.output("y")
    assert len(on(check(tmp_path, g, flags=["--target", "npu"]), "npu")) == 1


def test_placement(tmp_path):
    flags = ["--target", "npu", "--place", "second=cpu", "--streams", "1"]
    compiled = check(tmp_path, residual(), X, flags=flags)
    assert sorted(on(compiled, "npu")) == [["first"], ["head"], ["side"]]

    def refusal(*flags, status=1):
        command = ["compile", tmp_path / "model.onnx", *PLUGIN, *flags]
        return tool("tenon", *command, status=status).stderr

    obstacle = "it is neither a convolution nor a matmul"
    assert f"rules out the CPU: {obstacle}" in refusal("--target=npu", "--no-fallback")
    assert f"pinned there: {obstacle}" in refusal("--target=npu", "--place=Relu_1=npu")
    assert "on npu, which is not a target" in refusal("--place=first=npu", status=2)
    assert "opencl, cuda, npu, faulty and stack" in refusal("--target=tpu", status=2)


def test_other_targets_in_the_file(tmp_path):
    path = save_model(residual(), tmp_path)
    (expected,) = run_reference(path, X)
    both = compile_model(path, *PLUGIN, "--target", "host,npu+x86-64")
    assert tenon.load(both, plugins=[BACKENDS]).target == "npu+x86-64"
    assert tenon.load(both, plugins=[BACKENDS], device="cpu").target != "npu+x86-64"
    # With no plugin there is no driver.
    assert "npu" in tool("tenon-run", *run_arguments(both, X)).stderr
    assert_matches(run_model(both, X)[0], expected, atol=1e-4)
    alone = compile_model(path, *PLUGIN, "--target", "npu", name="alone")
    assert "npu" in tool("tenon-run", *run_arguments(alone, X), status=1).stderr


def test_weights_load_once_for_all_sessions(tmp_path, capfd):
    path = save_model(residual(), tmp_path)
    compiled = compile_model(path, *PLUGIN, "--target", "npu")
    model = tenon.load(compiled, plugins=[BACKENDS])
    loading = capfd.readouterr().err
    assert (loading.count("npu: open"), loading.count("npu: load")) == (1, 4)
    # Each number of threads gets a session of its own.
    for threads in [1, 2, 3]:
        (found,) = model.run(X, threads=threads).values()
        assert_matches(found, run_reference(path, X)[0], atol=1e-4)
    assert capfd.readouterr().err.splitlines() == ["npu: stream"] * 6


def test_pictures_and_profiles(tmp_path):
    compiled = compile_model(save_model(residual(), tmp_path), *PLUGIN, "--target=npu")
    tool("tenon", "inspect", compiled, "--svg", tmp_path / "plan.svg")
    assert "npu" in "".join(xml.parse(tmp_path / "plan.svg").getroot().itertext())
    flags = ["--profile", "--json", "--runs", "2"]
    report = json.loads(tool("tenon", "bench", compiled, *PLUGIN, *flags).stdout)
    assert {"first", "second", "side", "head"} <= {k["name"] for k in report["kernels"]}


def test_verify_names_the_wrong_partition(tmp_path):
    path = save_model(residual(second="wrong"), tmp_path)
    flags = [*PLUGIN, "--target", "faulty", "--verify-dir", tmp_path]
    messages = tool("tenon", "compile", path, "--verify", *flags, status=1).stderr
    assert "in the code of kernel 'wrong' on faulty: node 'wrong' (Conv)" in messages
    assert not path.with_suffix(".tenon").exists()
    command = re.search("to repeat it: (.*)", messages)[1].split()
    assert "kernel 'wrong' on faulty" in tool(*command, status=1).stderr


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("throws_claiming", "faulty: no licence (in plugin"),
        ("throws_compiling", "faulty: out of registers (in plugin"),
        ("short_layout", "faulty: a layout has 2 axes, but its tensor has 4"),
        ("repeated_axis", "faulty: a layout's order must name each axis once"),
        ("empty_tile", "faulty: a layout's tile must be from 1 to 65536, but one is 0"),
        ("no_code", "faulty has compiled it to no bytes"),
        ("edits", "faulty: this kind of callback cannot"),
    ],
)
def test_a_fault_names_its_node(tmp_path, node, message):
    path = save_model(residual(second=node), tmp_path)
    done = tool("tenon", "compile", path, *PLUGIN, "--target", "faulty", status=1)
    assert f"node '{node}' (Conv): {message}" in done.stderr


@pytest.mark.parametrize("name", ["cpu", "host", "aarch64", "portable", "a+b", "NPU"])
def test_a_name_with_another_meaning_is_refused(tmp_path, name):
    done = subprocess.run(
        [BIN / "tenon", "compile", save_model(expression(), tmp_path), *PLUGIN],
        env=os.environ | {"BACKEND_NAME": name},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert re.search(f"libbackends.so': .*back end.* '{re.escape(name)}'", done.stderr)


def test_an_mlir_back_end_runs_its_passes(tmp_path):
    flags = ["--plugin", TARGETS, "--target", "arith", "--verify"]
    compiled = check(tmp_path, expression(), flags=flags)
    assert on(compiled, "arith") == [["sum"], ["top"]]

    path = tmp_path / "model.onnx"
    compile_model(path, *flags[:-1], "--dump-ir", tmp_path / "ir")
    (dump,) = (tmp_path / "ir").glob("*-nested-passes.mlir")
    assert "arith.addf" in dump.read_text()
    pipeline = tool("tenon", "compile", path, *flags[:-1], "--print-pipeline").stdout
    assert "exec.executable(builtin.module(func.func(targets-to-arith)))" in pipeline


def emitters(compiled):
    return [kernel["emitter"] for kernel in inspect(compiled)["kernels"]]


def test_a_plugins_emitter_goes_first_where_it_matches(tmp_path):
    g = Graph()
    x = g.feed(floats(5, 7))
    g.result("Relu", g.node("MatMul", x, floats(7, 21)))
    g.result("MatMul", x, g.feed(floats(7, 3)))
    # It takes no views, so this slice must be copied.
    g.result("MatMul", g.node("Slice", x, [1], [5], [1]), floats(4, 2))
    compiled = check(tmp_path, g, flags=["--plugin", TARGETS, "--verify"])
    assert emitters(compiled) == ["row-gemm", "gemm", "map", "row-gemm"]


def test_a_plugins_gpu_emitter(tmp_path):
    g = Graph()
    g.result("Neg", g.feed(floats(3, 100)))
    flags = ["--plugin", TARGETS, "--target", "opencl"]
    assert emitters(check(tmp_path, g, flags=flags)) == ["negation"]


def test_an_emitter_that_throws_is_named(tmp_path):
    g = Graph()
    g.result("Sin", g.feed(floats(3)))
    command = ["compile", save_model(g, tmp_path), "--plugin", TARGETS]
    done = tool("tenon", *command, status=1)
    assert "threw 'no registers' in the emitter 'thrower'" in done.stderr
