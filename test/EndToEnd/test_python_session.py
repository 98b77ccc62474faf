"""tenon.InferenceSession, its cache, and tenon.backend."""

import os
import subprocess
import sys
import tempfile
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
import tenon.backend
from harness import ROOT, Graph, assert_matches, floats, save_model
from onnx import helper
from onnx_backend import CASES, assert_close, describe, load

BUNDLES = """
<ir_version: 10, opset_import: ["" : 21]>
m (float[n, 2] x, seq(float) s, string[k] t, optional(int64[2]) o)
  => (float[n, 2] y, seq(float) longer, string[k] twice, bool has)
{
  y = Neg(x)
  longer = SequenceInsert(s, y)
  twice = StringConcat(t, t)
  has = OptionalHasElement(o)
}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_agrees_with_onnx_runtime(tmp_path):
    path = save_model(BUNDLES, tmp_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    ours, theirs = (
        module.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        for module in (tenon, onnxruntime)
    )

    def signature(session):
        ports = session.get_inputs() + session.get_outputs()
        return [(port.name, port.type, port.shape) for port in ports]

    assert signature(ours) == signature(theirs)
    feed = {"x": floats(3, 2), "s": [floats(2), floats(1, 3)]}
    feed["t"] = np.array(["", "aé", "xyz"], object)
    for names, extra in [(None, {}), (["has", "y"], {"o": np.array([1, 2])})]:
        found, expected = (s.run(names, feed | extra) for s in (ours, theirs))
        assert describe(found) == describe(expected)
        assert_close(found, expected)

    for names, changes, message in [
        (["yy"], {}, "no output named 'yy'"),
        (None, {"t": np.array([1])}, "input 't': the model expects strings"),
        (None, {"t": ["a\0"]}, "a zero byte"),
        (None, {"s": floats(2)}, "input 's': the model expects a sequence"),
        (None, {"s": [np.zeros(2)]}, "member 0 has type float64"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            ours.run(names, feed | changes)


def make_model(folder, weights):
    """Its output is recorded with a wrong shape, of which the compiler warns."""
    g = Graph()
    name = g.node("Add", g.input("x", [100]), weights)
    g.outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1]))
    (folder / "weights").unlink(missing_ok=True)
    external = {
        "save_as_external_data": True,
        "location": "weights",
        "size_threshold": 0,
    }
    onnx.save(g.model(), folder / "model.onnx", **external)
    return folder / "model.onnx"


def assert_adds(path, weights, **options):
    x = floats(100)
    session = tenon.InferenceSession(path, **options)
    assert_matches(session.run(None, {"x": x})[0], x + weights)


def compiles(path, weights, **options):
    """Whether a session compiles the model, which repeats a warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert_adds(path, weights, **options)
    return any(warning.category is tenon.CompileWarning for warning in caught)


def test_cache(tmp_path, cache, monkeypatch):
    weights = floats(100)
    path = make_model(tmp_path, weights)
    for options in [{}, {"O0": True}]:
        assert [compiles(path, weights, **options) for _ in range(2)] == [True, False]
    assert cache.stat().st_mode & 0o077 == 0
    # The model's own file stays the same.
    before, weights = path.read_bytes(), floats(100)
    assert make_model(tmp_path, weights).read_bytes() == before
    assert compiles(path, weights)
    for file in cache.glob("objects/*"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    assert [compiles(path, weights) for _ in range(2)] == [True, False]

    # A write through a mapping need not change any time stamp.
    mapped = np.memmap(tmp_path / "weights", np.float32)
    for value in 1, 2:
        mapped[:] = value
        assert compiles(path, value)
    for folder in ["", "", str(path / "below-a-file")]:
        monkeypatch.setenv("TENON_SESSION_CACHE", folder)
        assert compiles(path, 2)


def test_cache_is_limited(tmp_path, cache):
    old = cache / "objects" / ("0" * 64)
    old.parent.mkdir(parents=True)
    old.touch()
    os.truncate(old, 4 << 30)
    os.utime(old, (0, 0))
    path = make_model(tmp_path, np.ones(100, np.float32))
    assert [compiles(path, 1) for _ in range(2)] == [True, False]
    assert not old.exists()


@pytest.mark.filterwarnings("ignore::tenon.CompileWarning")
def test_cache_follows_links_and_the_working_directory(tmp_path, monkeypatch):
    for value in 1, 2:
        folder = tmp_path / f"v{value}"
        folder.mkdir()
        monkeypatch.chdir(folder)
        make_model(folder, np.full(100, value, np.float32))
        (tmp_path / "next").symlink_to(folder)
        (tmp_path / "next").replace(tmp_path / "current")
        assert_adds(tmp_path / "current/model.onnx", value)
        assert_adds("model.onnx", value)


def test_file_that_changes_during_the_compilation(tmp_path, cache):
    path = make_model(tmp_path, np.ones(100, np.float32))
    # With a lease, the kernel holds the compiler's open until the holder lets go.
    # The configuration is read first, and the tuning file after it.
    config, tuning = tmp_path / "c.cfg", tmp_path / "tuning"
    config.write_text("")
    tuning.write_text("")
    holder = f"""
import fcntl, os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
fcntl.fcntl(os.open({str(tuning)!r}, os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_WRLCK)
print(flush=True)
signal.sigwait([signal.SIGIO])
open({str(config)!r}, "w").write("# changed")
"""
    with subprocess.Popen([sys.executable, "-c", holder], stdout=subprocess.PIPE) as p:
        p.stdout.readline()
        assert compiles(path, 1, config=config, tuning=tuning)
    assert not cache.exists()
    found = [compiles(path, 1, config=config, tuning=tuning) for _ in range(2)]
    assert found == [True, False]


@pytest.mark.filterwarnings("ignore::tenon.CompileWarning")
def test_data_from_memory_never_reaches_the_disk(tmp_path, cache):
    weights = floats(100)
    path = make_model(tmp_path, weights)
    model = onnx.load(path)
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(model.SerializeToString())
        for source in model, model.SerializeToString(), f"/dev/fd/{file.fileno()}":
            assert_adds(source, weights)
    tenon.InferenceSession(path, freeze={"x": floats(100)})
    assert not cache.exists()


def test_a_plugin_is_asked_each_time(tmp_path, cache, monkeypatch):
    text = '<ir_version: 8, opset_import: ["test" : 1]> g (float[1] x) => (y) {%s}'
    path = save_model(text % "y = test.Twice(x)", tmp_path)
    monkeypatch.setenv("PROBE", "twice")
    session = tenon.InferenceSession(
        path, plugins=ROOT / "build/test/Plugin/libprobe.so"
    )
    assert session.run(None, {"x": [1]})[0] == -1
    assert not cache.exists()


@pytest.mark.filterwarnings("ignore::tenon.CompileWarning")
def test_compiled_files(tmp_path, cache):
    weights = floats(100)
    path = make_model(tmp_path, weights)
    for target in "host", "portable":
        tenon.compile(path, target=target).save(tmp_path / "m.tenon")
        assert_adds(tmp_path / "m.tenon", weights)
        assert cache.exists() == (target == "portable")
    with pytest.raises(tenon.Error, match=r"absent\.onnx: error: "):
        tenon.InferenceSession(tmp_path / "absent.onnx")
    with pytest.warns(UserWarning, match="CUDAExecutionProvider is ignored"):
        tenon.InferenceSession(path, providers=[("CUDAExecutionProvider", {})])


@pytest.mark.parametrize(
    "name",
    [
        "test_add_bcast",
        "test_cast_FLOAT_to_FLOAT8E4M3FN",
        "test_identity_opt",
        "test_if_opt",
        "test_loop13_seq",
        "test_optional_has_element_empty_optional_input",
        "test_string_split_basic",
        "test_unsqueeze_two_axes",
    ],
)
def test_backend_cases(name):
    folder = CASES[f"node/{name}"]
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    inputs, expected = (
        [load(data / f"{side}_{i}.pb", value) for i, value in enumerate(values)]
        for side, values in [
            ("input", model.graph.input),
            ("output", model.graph.output),
        ]
    )
    found = tenon.backend.prepare(model, "CPU").run(inputs)
    assert describe(list(found)) == describe(expected)
    assert_close(list(found), expected)


def test_backend_calls():
    x = floats(2, 3)
    node = helper.make_node("Clip", ["x", "", "most"], ["y"])
    found = tenon.backend.run_node(node, [x, np.float32(0.5)], opset_version=13)
    assert_matches(found["y"], np.minimum(x, 0.5))

    g = Graph()
    g.result("Unsqueeze", g.input("x", [2, 3]), g.input("axes", ["n"], np.int64))
    prepared = tenon.backend.prepare(g.model())
    for axes in [(0,), (2, 3), (2, 3)]:
        assert_matches(prepared.run([x, np.array(axes)])[0], np.expand_dims(x, axes))
    assert tenon.backend.is_compatible(g.model())
    assert not tenon.backend.is_compatible(g.model(), "CUDA")
    g.result("Unknown", "x", domain="com.example")
    assert not tenon.backend.is_compatible(g.model())
