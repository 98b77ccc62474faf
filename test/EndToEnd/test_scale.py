"""Long graphs, large weights and many runs: small versions of utils/bench-scale."""

import mmap
import re
import subprocess
import sys

import numpy as np
import pytest
from harness import Graph, assert_run_fails, compile_model, floats, save_model, tool
from onnx import TensorProto, helper

from tenon_utils.scale import graphs, runs

SHAPES = {
    "chain": (1, 8, 12, 12),
    "transformer": (2, 5, 32),
    "wide": (4, 16),
    "outputs": (3, 16),
}


@pytest.mark.parametrize("kind", graphs.KINDS)
def test_each_kind_of_graph(check, kind):
    check(graphs.KINDS[kind](300), {"x": floats(*SHAPES[kind])}, atol=1e-4)


def test_no_host_function_grows_with_the_graph(tmp_path):
    def longest_function(ops):
        path = save_model(graphs.make_outputs(ops), tmp_path)
        text = tool("tenon", "compile", path, "--emit=mlir", "-o", "-").stdout
        host = re.findall(r"@(?:tenon_main|part\d+)\(.*?\n      }", text, re.S)
        return max(function.count("\n") for function in host)

    assert longest_function(1200) < 1.2 * longest_function(400)


def stir(g, x, other, steps):
    """Kernels that do not fuse, each of which reads `other`."""
    for _ in range(steps):
        x = g.node("Softmax", g.node("Add", x, other))
    return x


def test_values_pass_between_the_parts_of_long_bodies(check):
    def subgraph(build, *inputs):
        first = len(g.nodes)
        outputs = [helper.make_empty_tensor_value_info(name) for name in build()]
        nodes = g.nodes[first:]
        # Later nodes take their names from the length of the list.
        g.nodes[first:] = [None] * len(nodes)
        nodes = [node for node in nodes if node]
        return helper.make_graph(nodes, "body", inputs, outputs)

    def loop_body():
        counter = g.node("Cast", "i", to=TensorProto.FLOAT)
        y = g.node("Add", stir(g, "carried", kept, 70), counter)
        y = g.node(
            "If",
            g.node("Greater", counter, 0.5),
            then_branch=subgraph(lambda: [stir(g, y, early, 70)]),
            else_branch=subgraph(lambda: [g.node("Neg", y)]),
        )
        y = g.node("Add", stir(g, y, y, 70), g.node("Cast", "i", to=TensorProto.FLOAT))
        return g.node("Identity", "on"), y, g.node("Abs", y)

    g = Graph()
    x = g.input("x", ["n", 5])
    kept = g.node("Compress", x, g.input("mask", ["n"], bool), axis=0)
    early = g.node("Sin", kept)
    scalars = [("i", TensorProto.INT64, []), ("on", TensorProto.BOOL, [])]
    ports = [*scalars, ("carried", TensorProto.FLOAT, [None, 5])]
    body = subgraph(loop_body, *(helper.make_tensor_value_info(*p) for p in ports))
    start = stir(g, early, kept, 70)
    last, _ = g.result("Loop", np.int64(3), True, start, body=body, outputs=2)
    row = g.input("row", [], np.int64)
    g.result("Gather", stir(g, last, early, 70), row)
    g.nodes = [node for node in g.nodes if node]

    def feeds(*mask):
        return {"x": floats(len(mask), 5), "mask": np.bool(mask), "row": np.array(1)}

    for compiled in check(g, feeds(1, 0, 1), feeds(1, 1, 0, 1, 1, 1)).values():
        assert_run_fails(compiled, feeds(0, 1), "Gather", "out of range")


def bench(*flags):
    """The lines of a benchmark that keeps its limits."""
    command = [sys.executable, "-P", "-m", "tenon_utils.scale", *map(str, flags)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.splitlines()


def test_weights_are_held_less_than_twice():
    # With less, the compiler's own 150 MB would hide a second copy.
    assert len(bench("--only", "weights", "--gigabytes", 0.4)) == 9


def test_runs_do_not_grow_the_process():
    assert len(bench("--only", "runs", "--runs", 10_000)) == 2


def test_a_leak_would_show(tmp_path):
    run = runs.open_model(compile_model(save_model(runs.MODEL, tmp_path)))
    leaked = []

    def leak(inputs):
        leaked.append(mmap.mmap(-1, 4096))
        return run(inputs)

    assert max(runs.measure_growth(leak, 100)[1:]) >= 100 * 4096
