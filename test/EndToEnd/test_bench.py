"""Profiles and traces, the compiler's memory, and utils/bench."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from harness import BIN, Graph, compile_model, floats, integers, save_model, tool

from tenon_utils.bench import programs, suite


def profile(folder, graph, feeds, *flags):
    np.savez(folder / "inputs.npz", **feeds)
    compiled = compile_model(save_model(graph, folder))
    arguments = [compiled, "--input", folder / "inputs.npz", "--runs", 3, "--json"]
    return json.loads(tool("tenon-run", "bench", *arguments, *flags).stdout)


def test_a_profile_counts_work_at_the_shapes_of_the_run(tmp_path):
    g = Graph()
    g.result("MatMul", g.input("x", ["n", 24]), floats(24, 40))
    g.result("Conv", g.input("image", ["n", 8, 9, 9]), floats(6, 4, 3, 3), group=2)
    g.result("Gather", floats(1000, 16), g.input("ids", ["n"], np.int64))
    feeds = {"x": floats(5, 24), "image": floats(5, 8, 9, 9), "ids": integers(0, 9, 5)}
    found = profile(tmp_path, g, feeds, "--profile")

    def total(node, key):
        return sum(k[key] for k in found["kernels"] if node in k["nodes"])

    product, convolution = 2 * 5 * 24 * 40, 2 * (5 * 6 * 7 * 7) * (4 * 3 * 3)
    assert total("MatMul_0", "operations") == product
    assert total("MatMul_0", "bytes") == 4 * (5 * 24 + 24 * 40 + 5 * 40)
    assert total("Conv_1", "operations") == convolution
    assert total("Gather_2", "bytes") == 8 * 5 + 2 * 4 * 5 * 16
    assert found["operations"] == product + convolution
    assert found["memory_gb_per_s"] > 0
    rate = found["operations"] / found["mean_ms"] / 1e6
    share = rate / found["peak_gflop_per_s"]
    assert 0 < share < 1 and found["share_of_peak"] == pytest.approx(share, 0.01, 1e-6)


def test_a_profile_has_totals_by_node_and_op_type(tmp_path):
    g = Graph()
    x = g.input("x", [1, 8, 9, 9])
    g.result("Relu", g.node("Conv", x, floats(6, 8, 1, 1)))
    g.result("Conv", g.input("y", [1, 8, 9, 9]), floats(6, 8, 3, 3))
    g.result("Softmax", x)
    found = profile(tmp_path, g, dict.fromkeys("xy", floats(1, 8, 9, 9)), "--profile")
    kinds = {(k["emitter"], k["ops"]) for k in found["kernels"]}
    assert {("gemm", "conv relu"), ("softmax", "softmax")} <= kinds
    nodes, types = ({r["name"]: r for r in found[k]} for k in ("nodes", "op_types"))
    assert nodes["Conv_0"]["operations"] == 2 * 81 * 6 * 8
    assert types["Conv"]["operations"] == found["operations"]
    total = sum(kernel["mean_ms"] for kernel in found["kernels"])
    for table in nodes, types:
        assert sum(r["mean_ms"] for r in table.values()) == pytest.approx(
            total, abs=1e-4
        )


def test_the_sweep_times_a_layer_at_two_sizes():
    command = [sys.executable, "-m", "tenon_utils.layers", "^Elu$", "--seconds=0"]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    rows = [line.split("|") for line in printed.stdout.splitlines() if "Elu, " in line]
    small, large = (np.prod(list(map(int, row[2].split("x")))) for row in rows)
    assert large > 10 * small and all(float(row[4]) > 0 for row in rows)


def test_a_trace_has_each_launch_of_a_loop(tmp_path):
    model = """
        <ir_version: 10, opset_import: ["": 21]>
        g (int64 n, float[4, 4] x) => (float[4, 4] y) {
          y = Loop (n, "", x) <body = b (int64 i, bool go, float[4, 4] v) => (bool on, float[4, 4] w) {
            on = Identity (go)
            w = MatMul (v, x)
          }>
        }"""
    trace = tmp_path / "trace.json"
    feeds = {"n": np.int64(7), "x": floats(4, 4)}
    found = profile(tmp_path, model, feeds, "--trace", trace)
    events = json.loads(trace.read_text())["traceEvents"]
    assert len(events) == found["launches"]
    work = [e["args"]["operations"] for e in events if e["args"]["operations"]]
    assert work == [2 * 4**3] * 7
    times = [time for e in events for time in (e["ts"], e["ts"] + e["dur"])]
    assert times == sorted(times) and times[-1] <= 1000 * found["min_ms"]

    arguments = [tmp_path / "model.tenon", "--runs", 1, "--trace", tmp_path / "no/t"]
    assert "cannot write" in tool("tenon-run", "bench", *arguments, status=1).stderr


def test_a_packed_weight_stays_for_its_other_readers(check):
    g = Graph()
    x, weight = g.feed(floats(3, 32)), g.constant(floats(32, 32))
    twice = floats(32, 32)
    g.result("MatMul", g.node("MatMul", x, weight), twice)
    g.result("MatMul", g.feed(floats(3, 16)), g.node("Reshape", weight, [16, 64]))
    g.result("Gather", weight, g.feed(integers(0, 32, 5)))
    g.result("Identity", twice.reshape(4, 256))
    check(g)
    check(g, flags=["--target", "x86-64,host"])


@pytest.mark.parametrize("folded", [False, True])
def test_large_weights_are_never_held_twice(tmp_path, folded):
    layers, side = 48, 1536
    g = Graph()
    value = g.input("x", [1, side])
    with open(tmp_path / "data", "wb") as data:
        for layer in range(layers):
            name = f"w{layer}"
            tensor = onnx.TensorProto(name=name, dims=[side, side], data_type=1)
            tensor.data_location = tensor.EXTERNAL
            tensor.external_data.add(key="location", value="data")
            tensor.external_data.add(key="offset", value=str(data.tell()))
            g.initializers.append(tensor)
            # Each layer rotates the vector by its own amount.
            np.eye(side, dtype=np.float32)[np.arange(side) - layer].tofile(data)
            value = g.node("MatMul", value, g.node("Neg", name) if folded else name)
    g.output(value)
    path, x = tmp_path / "model.onnx", floats(1, side)
    path.write_bytes(g.model().SerializeToString())
    np.save(tmp_path / "x.npy", x)

    files = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path]
    cost = programs.measure("program", BIN / "tenon", "run", path, *files)
    (tmp_path / "data").unlink()
    assert cost.peak_bytes < 2 * layers * side * side * 4
    expected = np.roll(x, -sum(range(layers)))
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), expected, 1e-6)


def test_the_rules_for_outputs_refuse_wrong_ones():
    exact = floats(1000)
    rounded, other = (exact + 0.01 * floats(1000) for _ in range(2))
    quantized = suite.Workload("m", Path(), {}, {}, [rounded], [exact])
    assert quantized.judge([other])[1]
    assert not quantized.judge([rounded * np.float32(1.02)])[1]
    assert not quantized.judge([rounded * np.nan])[1]
    plain = suite.Workload("m", Path(), {}, {}, [exact], None)
    assert plain.judge([exact + 1e-5])[1] and not plain.judge([exact + 1e-3])[1]


def test_the_benchmark_writes_its_table_and_plot(tmp_path):
    g = Graph()
    g.result("MatMul", g.input("x", ["batch", "length", 64]), floats(64, 64))
    path = save_model(g, tmp_path)
    flags = ["--peers=ort", "--threads=1", "--seconds=0", "--output", tmp_path]
    command = [sys.executable, "-m", "tenon_utils.bench", path, *flags]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True)
    assert printed.stdout == (tmp_path / "bench.md").read_text()

    def find_row(name):
        line = next(x for x in printed.stdout.splitlines() if x.startswith(f"| {name}"))
        return [cell.strip() for cell in line.split("|")[2:]]

    ours, theirs, speed = map(float, find_row(path.stem)[:3])
    assert speed == pytest.approx(theirs / ours, rel=0.05, abs=0.01)
    assert float(find_row("Geometric mean")[2]) == speed
    labels = [
        element.text for element in ElementTree.parse(tmp_path / "bench.svg").iter()
    ]
    assert f"{speed:.2f}" in labels
