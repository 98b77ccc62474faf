"""tenon.InferenceSession, its cache, and tenon.backend."""

import numpy as np
import onnx
import onnxruntime
import pytest
import tenon
import tenon.backend
from harness import Graph, assert_matches, floats, save_model
from onnx import helper
from onnx_backend import DATA, assert_close, describe, load
from tenon import _cache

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


@pytest.fixture
def compilations(monkeypatch):
    calls, original = [], _cache.compile_source
    monkeypatch.setattr(
        _cache, "compile_source", lambda *given: calls.append(0) or original(*given)
    )
    return calls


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
    g = Graph()
    g.result("Add", g.input("x", [100]), weights)
    (folder / "weights").unlink(missing_ok=True)
    external = {
        "save_as_external_data": True,
        "location": "weights",
        "size_threshold": 0,
    }
    onnx.save(g.model(), folder / "model.onnx", **external)
    return folder / "model.onnx"


def test_cache(tmp_path, cache, compilations, monkeypatch):
    x, weights = floats(100), floats(100)

    def check(count, **options):
        session = tenon.InferenceSession(path, **options)
        assert_matches(session.run(None, {"x": x})[0], x + weights)
        assert len(compilations) == count

    path = make_model(tmp_path, weights)
    check(1)
    check(1)
    check(2, O0=True)
    check(2, O0=True)
    # The model's own file stays the same.
    before, weights = path.read_bytes(), floats(100)
    assert make_model(tmp_path, weights).read_bytes() == before
    check(3)
    for file in cache.glob("*.tenon"):
        file.write_bytes(file.read_bytes()[:-1] + b"?")
    check(4)
    check(4)
    monkeypatch.setattr(_cache, "MOST_BYTES", 1)
    check(5, streams=2)
    assert len(list(cache.glob("*.tenon"))) == 1
    for count, folder in enumerate(["", "", str(path / "below-a-file")], 6):
        monkeypatch.setenv("TENON_SESSION_CACHE", folder)
        check(count)


def test_compiled_files(tmp_path, compilations):
    x, weights = floats(100), floats(100)
    path = make_model(tmp_path, weights)
    for target, count in [("host", 0), ("portable", 1)]:
        tenon.compile(path, target=target).save(tmp_path / "m.tenon")
        session = tenon.InferenceSession(tmp_path / "m.tenon")
        assert_matches(session.run(None, {"x": x})[0], x + weights)
        assert len(compilations) == count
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
    folder = DATA / "node" / name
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
