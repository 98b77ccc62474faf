"""The calls that ONNX Runtime's clients make, against ONNX Runtime's own answers."""

import json
import os
import pty
import queue
import subprocess
import sys
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
from harness import Graph, floats, tool

X = floats(3, 4)
FIELDS = [
    "custom_metadata_map",
    "producer_name",
    "graph_name",
    "domain",
    "description",
    "graph_description",
    "version",
]


def make_model():
    g = Graph()
    x = g.input("x", ["n", 4])
    for op, name in [("Relu", "y"), ("Neg", "z")]:
        g.node(op, x)
        g.nodes[-1].output[0] = name
        g.output(name)
    return g.model()


@pytest.fixture
def path(tmp_path):
    onnx.save(make_model(), tmp_path / "m.onnx")
    return str(tmp_path / "m.onnx")


@pytest.fixture(params=[tenon, onnxruntime], ids=["tenon", "onnxruntime"])
def ort(request):
    return request.param


def read_metadata(session):
    return {name: getattr(session.get_modelmeta(), name) for name in FIELDS}


@pytest.mark.parametrize("is_described", [False, True])
def test_metadata(tmp_path, is_described):
    model, path = make_model(), tmp_path / "m.onnx"
    custom = {"character": "é\n\x1b[0m" * 50, "": "x"} if is_described else {}
    if is_described:
        onnx.helper.set_model_props(model, custom)
        model.producer_name, model.domain, model.doc_string = "p", "d", "about"
        model.graph.doc_string, model.model_version = "graph", 7
    onnx.save(model, path)
    expected = read_metadata(onnxruntime.InferenceSession(path))
    assert read_metadata(tenon.InferenceSession(path)) == expected
    tool("tenon", "compile", path, "--target=portable", "-o", tmp_path / "a.tenon")
    tool("tenon", "compile", tmp_path / "a.tenon", "-o", tmp_path / "b.tenon")
    assert read_metadata(tenon.InferenceSession(tmp_path / "b.tenon")) == expected
    for file in (path, tmp_path / "b.tenon"):
        report = json.loads(tool("tenon", "inspect", file, "--json").stdout)
        assert report["custom_metadata"] == custom
        text = tool("tenon", "inspect", file).stdout
        assert ("character" in text) == is_described and "\x1b" not in text


def test_metadata_of_a_model_that_waits_for_a_rank():
    model = make_model()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.helper.set_model_props(model, {"a": "b"})
    assert tenon.compile(model).metadata == {"a": "b"}


def test_io_binding(ort, path):
    session = ort.InferenceSession(path)
    x, y, binding = X.copy(), np.zeros_like(X), session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    for _ in range(2):
        # The input is read where it is.
        x *= -2
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        np.testing.assert_array_equal(y, np.maximum(x, 0))
        np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), [-x, y])
    assert binding.get_outputs()[1].data_ptr() == y.ctypes.data

    binding.bind_cpu_input("x", X[:2])
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    z = ort.OrtValue.ortvalue_from_shape_and_type([2, 4], np.float32)
    binding.bind_ortvalue_output("z", z)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(z.numpy(), -X[:2])


def test_ort_values(ort, path):
    x = X.copy()
    value = ort.OrtValue.ortvalue_from_numpy(x)
    assert value.data_ptr() == x.ctypes.data and value.is_tensor()
    assert (value.shape(), value.data_type()) == ([3, 4], "tensor(float)")
    assert (value.device_name(), value.element_type()) == ("cpu", 1)
    value.update_inplace(X * 2)
    session = ort.InferenceSession(path)
    (z,) = session.run_with_ort_values(["z"], {"x": value})
    np.testing.assert_array_equal(z.numpy(), X * -2)
    np.testing.assert_array_equal(session.run(["z"], {"x": value})[0], X * -2)


def test_run_async(ort, path):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(path, options)
    session.run_async(["z"], {"x": X}, lambda *call: calls.put(call), "mine")
    outputs, data, error = calls.get(timeout=60)
    assert (data, error) == ("mine", "")
    np.testing.assert_array_equal(outputs, [-X])
    session.run_async(["z"], {"x": X.T.copy()}, lambda *call: calls.put(call), None)
    outputs, _, error = calls.get(timeout=60)
    assert not outputs and error


def test_providers_that_clients_list_draw_no_warning(path):
    lists = [
        ["AzureExecutionProvider", "CPUExecutionProvider"],
        ["CUDAExecutionProvider", "CPUExecutionProvider"],
        [("CPUExecutionProvider", {"arena_extend_strategy": "kSameAsRequested"})],
    ]
    with warnings.catch_warnings(action="error"):
        for providers in lists:
            session = tenon.InferenceSession(path, providers=providers)
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    assert tenon.get_device() == "CPU"


CLIENT = """
import importlib.metadata, importlib.util, sys
import numpy, onnxruntime as ort, helper
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument
assert importlib.util.find_spec("onnxruntime") and __name__ == "__main__"
assert importlib.metadata.version("onnxruntime") and ort.__version__
ort.set_default_logger_severity(3)
options = ort.SessionOptions()
options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
session = ort.InferenceSession(sys.argv[1], options, ort.get_available_providers())
ort.IOBinding(session).bind_output("y")
print(type(session.model).__name__, session.run(["z"], {"x": numpy.ones((1, 4), "f")})[0])
try:
    session.run(None, {"x": numpy.ones(9)})
except InvalidArgument:
    sys.exit(3)
"""


@pytest.mark.parametrize("is_installed", [True, False])
def test_script_that_is_not_edited(path, tmp_path, is_installed):
    (tmp_path / "client.py").write_text(CLIENT)
    (tmp_path / "helper.py").touch()
    command, environment = [sys.executable], dict(os.environ)
    if not is_installed:
        # Without its site folder, Python has only these.
        (tmp_path / "site").mkdir()
        for package in (np, tenon):
            (tmp_path / "site" / package.__name__).symlink_to(package.__path__[0])
        command.append("-S")
        environment["PYTHONPATH"] = str(tmp_path / "site")
    command += ["-m", "tenon.onnxruntime", tmp_path / "client.py", path]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Model [[-1. -1. -1. -1.]]\n", "")
    assert done.returncode == 3


SLOW = """
import sys, time, tenon
plugin = tenon.Plugin("slow")
@plugin.graph_pass(stage="after-fusion")
def wait(graph):
    time.sleep(1.5)
tenon.compile(sys.argv[1], plugins=[plugin])
"""


def test_slow_compilation_says_so_only_on_a_terminal(path):
    command = [sys.executable, "-c", SLOW, path]
    assert subprocess.run(command, check=True, capture_output=True).stderr == b""
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        subprocess.run(command, check=True, stderr=terminal)
        terminal.write(b"end")
        terminal.flush()
        assert screen.read(999).startswith(f"Tenon is compiling {path}".encode())
