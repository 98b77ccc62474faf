"""The calls that ONNX Runtime's clients make, against ONNX Runtime's own answers."""

import json
import os
import pty
import queue
import re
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


def bind(session, feed, outputs):
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    for name, array in outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return binding


@pytest.mark.parametrize("op", ["MatMul", "Softmax", "Transpose", "Exp", "Conv"])
def test_bound_output_has_no_alignment_and_no_slack(op):
    g = Graph()
    x = floats(1, 3, 7, 13)
    weights = {"MatMul": [floats(13, 5)], "Conv": [floats(5, 3, 3, 3)]}.get(op, [])
    g.output(g.node(op, g.input("x", x.shape), *map(g.constant, weights)))
    source = g.model().SerializeToString()
    (expected,) = onnxruntime.InferenceSession(source).run(None, {"x": x})
    memory = np.full(expected.size + 33, 7, np.float32)
    y, session = memory[1:-32].reshape(expected.shape), tenon.InferenceSession(source)
    name = session.get_outputs()[0].name
    session.run_with_iobinding(bind(session, {"x": x}, {name: y}))
    np.testing.assert_allclose(y, expected, 1e-5, 1e-5)
    assert memory[0] == 7 and (memory[-32:] == 7).all()
    # A later run does not write there.
    kept = y.copy()
    session.run(None, {"x": x * 2})
    np.testing.assert_array_equal(y, kept)


@pytest.mark.parametrize("y_row, z_row", [(3, 9), (9, 3), (4, 9), (9, 1), (0, 6)])
def test_bound_output_may_overlap_an_input(path, y_row, z_row):
    memory, session = np.zeros((12, 4), np.float32), tenon.InferenceSession(path)
    x, y, z = (memory[row : row + 3] for row in (3, y_row, z_row))
    x[:] = X
    session.run_with_iobinding(bind(session, {"x": x}, {"y": y, "z": z}))
    np.testing.assert_array_equal([y, z], [np.maximum(X, 0), -X])


BOUND = """
import sys, numpy, tenon
def count_pages():
    return int(open("/proc/self/statm").read().split()[1])
session = tenon.InferenceSession(sys.argv[1])
x, y, z = numpy.ones((3, 1 << 22, 4), "f")
binding = session.io_binding()
binding.bind_cpu_input("x", x)
binding.bind_ortvalue_output("y", tenon.OrtValue.ortvalue_from_numpy(y))
binding.bind_ortvalue_output("z", tenon.OrtValue.ortvalue_from_numpy(z))
before = count_pages()
session.run_with_iobinding(binding)
print((count_pages() - before) * 4096 / z.nbytes, z.max())
"""


def test_bound_output_has_no_copy(path):
    printed = subprocess.check_output([sys.executable, "-c", BOUND, path])
    growth, largest = map(float, printed.split())
    assert growth < 0.25 and largest == -1


TEMPORARIES = """
import resource, sys, numpy, tenon
session = tenon.InferenceSession(sys.argv[1])
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    [numpy.ones((320, 320, 3)) for _ in range(4)]
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def test_temporary_arrays_of_a_client_reuse_their_pages(path):
    # The arrays have 2,400 pages.
    assert int(subprocess.check_output([sys.executable, "-c", TEMPORARIES, path])) < 240


FAILURES = """
import json, pickle, sys, numpy, onnxruntime as ort
from onnxruntime.capi import onnxruntime_pybind11_state as state
names = "Fail InvalidArgument InvalidGraph InvalidProtobuf NoSuchFile NotImplemented"
kinds = {name: getattr(state, name) for name in names.split()} | {"ValueError": ValueError}
session, stop = ort.InferenceSession(sys.argv[1]), ort.RunOptions()
stop.terminate = True
def feed(index, dtype="int64"):
    return {"i": numpy.array([index], dtype)}
for fail in [
    lambda: ort.InferenceSession(sys.argv[1] + ".missing"),
    lambda: ort.InferenceSession(b"no model"),
    lambda: session.run(None, {}),
    lambda: session.run(["other"], feed(0)),
    lambda: session.run(None, feed(0, "int32")),
    lambda: session.run(None, feed(9)),
    lambda: session.run(None, feed(0), stop),
]:
    try:
        fail()
    except Exception as error:
        error = pickle.loads(pickle.dumps(error))
        print(json.dumps([name for name in kinds if isinstance(error, kinds[name])]))
"""


def test_exception_classes(tmp_path):
    g = Graph()
    g.output(g.node("Gather", g.constant(X), g.input("i", [1], np.int64)))
    onnx.save(g.model(), tmp_path / "m.onnx")
    (tmp_path / "client.py").write_text(FAILURES)

    def list_classes(*flags):
        command = [sys.executable, *flags, tmp_path / "client.py", tmp_path / "m.onnx"]
        lines = subprocess.check_output(command).splitlines()
        return [set(json.loads(line)) for line in lines]

    found, expected = list_classes("-m", "tenon.onnxruntime"), list_classes()
    assert len(expected) == 7 and all(expected)
    assert all(ours >= theirs for ours, theirs in zip(found, expected, strict=True))
    assert found[0] == {"NoSuchFile"} and found[6] == {"Fail"}
    assert "InvalidArgument" not in found[1]
    assert found[2] == found[3] == found[4] == {"InvalidArgument", "ValueError"}


def test_import_after_the_cpp_library_of_the_system(path):
    """PyPI's PyTorch loads that library."""
    listed = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    (library, *_) = re.findall(r"libstdc\+\+\.so\.6 \(libc6,x86-64.*=> (.*)", listed)
    script = (
        "import ctypes, sys; ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL); import tenon;"
        "print(tenon.compile(sys.argv[2]).run({'x': [[1, 2, 3, 4]]})['z'])"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, library, path])
    assert printed == b"[[-1. -2. -3. -4.]]\n"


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


def test_what_fastembed_and_insightface_read(ort, path):
    options, run = ort.SessionOptions(), ort.RunOptions()
    options.add_session_config_entry("a", "1")
    run.add_run_config_entry("b", "2")
    assert options.get_session_config_entry("a") == "1"
    assert run.get_run_config_entry("b") == "2"
    with pytest.raises(RuntimeError):
        ort.RunOptions().get_run_config_entry("b")
    session = ort.InferenceSession(path, options, ["CPUExecutionProvider"])
    assert session._providers == ["CPUExecutionProvider"]
    assert session._provider_options == {"CPUExecutionProvider": {}}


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
