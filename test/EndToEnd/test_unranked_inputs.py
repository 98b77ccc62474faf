"""Inputs for which the model states no rank."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from harness import (
    BIN,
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

MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[3] bias, float[] x) => (float[] y) {
  sum = Add (x, bias)
  y = Softmax (sum)
}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", str(tmp_path / "cache"))


def feed(*shape):
    return {"bias": floats(3), "x": floats(*shape)}


@pytest.mark.parametrize("shape", [(), (3,), (2, 4, 1)])
def test_run_and_bench(tmp_path, shape):
    path, inputs = save_model(MODEL, tmp_path), feed(*shape)
    (expected,) = run_reference(path, inputs)
    tool("tenon", "run", *run_arguments(path, inputs), "--verify")
    assert_matches(np.load(tmp_path / "outputs/output_0.npy"), expected)

    # Files with no name go by their order, and a pipe can be read only once.
    files = ["--input", tmp_path / "input_0.npy", "/dev/stdin"]
    command = [BIN / "tenon", "run", path, *files, "--output-dir", tmp_path]
    subprocess.run(command, input=(tmp_path / "input_1.npy").read_bytes(), check=True)
    assert_matches(np.load(tmp_path / "output_0.npy"), expected)

    given = ["--input", f"x={tmp_path}/input_1.npy", "--runs", 1, "--json"]
    report = json.loads(tool("tenon", "bench", path, *given).stdout)
    assert [port["shape"] for port in report["inputs"]] == [[3], list(shape)]


def test_compile_says_how_to_state_a_rank(tmp_path):
    path, inputs = save_model(MODEL, tmp_path), feed(5, 3)
    assert "--input-shape x=-1x-1" in tool("tenon", "compile", path, status=1).stderr
    compiled = compile_model(path, "--input-shape", "x=-1x-1")
    assert_matches(*run_model(compiled, inputs), *run_reference(path, inputs))


def test_a_raw_file_has_no_shape_either(tmp_path):
    floats(3).tofile(tmp_path / "x.bin")
    arguments = ["--input", f"x={tmp_path}/x.bin", "--output-dir", tmp_path]
    done = tool("tenon", "run", save_model(MODEL, tmp_path), *arguments, status=1)
    assert "input 'x' has no shape to give a raw file" in done.stderr


def test_check_and_inspect(tmp_path):
    path = save_model(MODEL, tmp_path)
    done = tool("tenon", "check", path, "--json")
    assert json.loads(done.stdout)["ok"]
    assert "note: input 'x' has no shape" in done.stderr
    report = json.loads(tool("tenon", "inspect", path, "--json").stdout)
    ports = report["inputs"] + report["outputs"]
    assert [port["shape"] for port in ports] == [[3], None, None]

    path = save_model(MODEL.replace("Softmax", "Hardmin"), tmp_path)
    assert "Hardmin" in tool("tenon", "check", path, status=1).stdout
    with pytest.raises(tenon.Error, match="Hardmin.*not supported"):
        tenon.compile(path)


def test_python_compiles_once_for_each_rank(tmp_path):
    path = save_model(MODEL, tmp_path)
    ours, theirs = tenon.InferenceSession(path), onnxruntime.InferenceSession(path)
    for method in ("get_inputs", "get_outputs"):
        found, expected = (
            [(port.name, port.type, port.shape) for port in getattr(session, method)()]
            for session in (ours, theirs)
        )
        assert found == expected
    compiled = []
    for shape in [(2, 3), (3,), (7, 1), ()]:
        inputs = feed(*shape)
        assert_matches(*ours.run(None, inputs), *theirs.run(None, inputs))
        compiled.append(ours.model._latest)
    assert compiled[0] is compiled[2] and len(set(compiled)) == 3

    with pytest.raises(tenon.Error, match="input 'x' is missing"):
        ours.run(None, {"bias": floats(3)})
    with pytest.raises(tenon.Error, match=r"\(Add\)"):
        ours.run(None, feed(2, 4))
    with pytest.raises(tenon.Error, match=r"input_shape=\{'x': \[None, None\]\}"):
        ours.model.save(tmp_path / "model.tenon")


def test_python_fixes_extents_that_must_be_static(tmp_path):
    g = Graph()
    g.result("Reshape", g.input("x", None), g.input("shape", None, np.int64))
    path = save_model(g, tmp_path)
    model = tenon.compile(onnx.load(path))
    for shape in ([6], [3, 2], [2, 3]):
        inputs = {"x": floats(2, 3), "shape": np.int64(shape)}
        assert_matches(*model.run(inputs).values(), *run_reference(path, inputs))


def test_python_takes_strings_and_lists(tmp_path):
    g = Graph()
    g.result("StringConcat", g.input("a", None, object), g.input("b", None, object))
    (found,) = tenon.compile(g.model()).run({"a": [["x"], ["yz"]], "b": "!"}).values()
    assert found.tolist() == [["x!"], ["yz!"]]
