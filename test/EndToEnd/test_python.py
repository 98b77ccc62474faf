"""tenon.compile, tenon.load and Model."""

import ctypes
import os
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
import tenon
from harness import ROOT, Graph, assert_matches, floats, run_reference, save_model, tool

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
SCALE = HEADER + "m (float[n, k] x, float[k] s) => (y) { p = Mul(x, s) y = Relu(p) }"


def parse(text):
    return onnx.parser.parse_model(text)


@pytest.fixture(scope="module")
def scale():
    return tenon.compile(parse(SCALE))


def run_scale(model, x):
    return model.run({"x": x, "s": np.full(x.shape[1], 2, np.float32)})["y"]


def test_sources_give_the_tool_s_bytes(tmp_path):
    g = Graph()
    g.result("Conv", g.input("x", ["n", 3, 8, 8]), floats(8, 3, 3, 3))
    path, saved = save_model(g, tmp_path), tmp_path / "saved.tenon"
    flags = ["--input-shape=x=batchx3x8x8", "--skip=cse,canonicalize", "--streams=2"]
    tool("tenon", "compile", path, "--disable-fusion", *flags)
    for source in (path, str(path), path.read_bytes(), g.model()):
        tenon.compile(
            source,
            input_shapes={"x": ["batch", 3, np.int64(8), 8]},
            skip=["cse", "canonicalize"],
            streams=2,
            disable_fusion=True,
            O0=False,
            config=None,
        ).save(saved)
        assert saved.read_bytes() == path.with_suffix(".tenon").read_bytes()

    feed = {"x": floats(2, 3, 8, 8)}
    for model in (tenon.load(saved), tenon.load(saved.read_bytes())):
        assert model.inputs == [tenon.ValueInfo("x", "float32", ("batch", 3, 8, 8))]
        assert_matches(model.run(feed)["Conv_0"], run_reference(path, feed)[0])


def test_freezing_an_array_and_choosing_outputs():
    s, x = floats(3), floats(2, 3)
    model = tenon.compile(parse(SCALE), freeze={"s": s}, outputs=["p", "y"])
    outputs = model.run({"x": x})
    assert list(outputs) == ["p", "y"]
    assert_matches(outputs["p"], x * s)


def test_a_model_for_another_machine_can_be_saved(tmp_path):
    model = tenon.compile(parse(SCALE), target="aarch64")
    model.save(tmp_path / "arm.tenon")
    assert [info.name for info in model.inputs] == ["x", "s"]
    with pytest.raises(tenon.Error, match="needs the aarch64 architecture"):
        run_scale(model, floats(1, 1))


def test_errors_have_the_tool_s_text(tmp_path, capfd):
    broken = HEADER + "m (float[2] a, float[3] b) => (c) { [sum] c = Add(a, b) }"
    path = save_model(broken, tmp_path)
    for source, flags, options, status in [
        (path, [], {}, 1),
        (tmp_path / "absent.onnx", [], {}, 1),
        (path, ["--plugin=absent.so"], {"plugin": "absent.so"}, 1),
        (path, ["--target=z80"], {"target": "z80"}, 2),
        (path, ["--streams=0"], {"streams": 0}, 2),
    ]:
        with pytest.raises(tenon.Error) as caught:
            tenon.compile(source, **options)
        printed = tool("tenon", "compile", source, *flags, status=status).stderr
        assert f"{caught.value}\n" == printed
    with pytest.raises(tenon.Error) as caught:
        tenon.load(path)
    printed = tool("tenon-run", path, "--output-dir", tmp_path, status=1).stderr
    assert f"{caught.value}\n" == printed
    assert capfd.readouterr() == ("", "")


def test_warnings():
    stale = parse(HEADER + "m (float[2] x) => (float[5] y) { y = Relu(x) }")
    with pytest.warns(tenon.CompileWarning, match="warning: tensor 'y'") as record:
        tenon.compile(stale)
    assert record[0].filename == __file__


def test_wrong_calls(scale, tmp_path):
    with pytest.raises(TypeError, match="no option 'traget'; did you mean 'target'"):
        tenon.compile(b"", traget="host")
    with pytest.raises(TypeError, match="must be True or False"):
        tenon.compile(b"", O0="no")
    with pytest.raises(TypeError, match="not int"):
        tenon.compile(3)
    for call in (tenon.compile, tenon.load):
        with pytest.raises(tenon.Error, match="the file is empty"):
            call(b"")
    with pytest.raises(tenon.Error, match=r"absent/m\.tenon: error: "):
        scale.save(tmp_path / "absent/m.tenon")
    x, s = floats(2, 3), floats(3)
    for feed, message in [
        ({"x": x}, "input 's' is missing"),
        ({"x": x, "s": s, "xx": x}, "no input named 'xx'; did you mean 'x'"),
        ({"x": x.astype(float), "s": s}, "has type float64, but the model expects"),
        ({"x": x.astype(complex), "s": s}, "input 'x': the type complex128"),
        ({"x": "text", "s": s}, "input 'x': the type str"),
        ({"x": x, "s": floats(4)}, r"\(Mul\): extents 3 and 4 do not broadcast"),
    ]:
        with pytest.raises(tenon.Error, match=f"^<model>: error: .*{message}"):
            scale.run(feed)
    with pytest.raises(tenon.Error, match="the number of threads"):
        scale.run({"x": x, "s": s}, threads=-1)


class Foreign:
    """A tensor that offers only DLPack, and with `code`, relabels its type."""

    def __init__(self, array, dtype="", code=None):
        self.array, self.dtype, self.code = array, dtype, code

    def __dlpack__(self, **_):
        capsule = self.array.__dlpack__()
        if self.code:
            get = ctypes.pythonapi.PyCapsule_GetPointer
            get.restype, get.argtypes = (
                ctypes.c_void_p,
                [ctypes.py_object, ctypes.c_char_p],
            )
            # DLTensor has a pointer, a device and a rank before its type.
            ctypes.c_uint8.from_address(
                get(capsule, b"dltensor") + 20
            ).value = self.code
        return capsule

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_forms_of_input(scale):
    x, s = floats(4, 6), floats(6)
    fixed = x.copy()
    fixed.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(4, 6)
    forms = [np.asfortranarray(x), x.astype(">f4"), x.tolist(), fixed, unaligned]
    for form in [*forms, Foreign(x), Foreign(x[::-1].copy()[::-1])]:
        assert_matches(scale.run({"x": form, "s": s})["y"], np.maximum(x * s, 0))
    assert run_scale(scale, floats(0, 6)).shape == (0, 6)


def test_every_element_type():
    g = Graph(opset=25)
    names = ["bool", "uint8", "int16", "uint64", "float16", "float64"]
    narrow = (
        "bfloat16 float8_e4m3fn float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn int4 uint2"
    )
    for dtype in [*names, *(getattr(ml_dtypes, name) for name in narrow.split())]:
        g.result("Identity", g.feed(np.array([1, 2]).astype(dtype)))
    g.result("Identity", g.feed(np.float32(3)))
    model = tenon.compile(g.model())
    bits = g.feeds["in6"].view(np.uint16)
    for feed in (g.feeds, g.feeds | {"in6": Foreign(bits, "torch.bfloat16", code=4)}):
        for found, given in zip(
            model.run(feed).values(), g.feeds.values(), strict=True
        ):
            assert (found.dtype, found.shape) == (given.dtype, given.shape)
            assert found.tobytes() == given.tobytes()


def test_large_tensors_are_not_copied(scale):
    x = floats(1024, 1024)
    tracemalloc.start()
    first = run_scale(scale, x)
    second = scale.run({"x": Foreign(first), "s": np.ones(1024, np.float32) * 3})["y"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    # Each array stays its own, and its memory serves again once it has died.
    assert_matches(first, np.maximum(x * 2, 0))
    assert_matches(np.from_dlpack(second), first * 3)
    assert len({run_scale(scale, x).ctypes.data for _ in range(20)}) <= 2


def test_outputs_outlive_the_model():
    x = floats(256, 256)
    y = run_scale(tenon.compile(parse(SCALE)), x)
    y += 1
    assert_matches(y, np.maximum(x * 2, 0) + 1)


def test_threads_share_a_model(scale):
    def work(index):
        model = tenon.compile(parse(SCALE)) if index < 3 else scale
        x = np.full((200, 100 + index), index, np.float32)
        return all((run_scale(model, x) == 2 * index).all() for _ in range(20))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_the_gil_is_released(scale):
    """With no forced switches, another thread runs only while this one lets go."""
    ticks, done = [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(0)
            time.sleep(0.0001)

    source, x = parse(SCALE).SerializeToString(), floats(2048, 2048)
    feed = {"x": x, "s": x[0]}
    scale.run(feed)
    interval, thread = sys.getswitchinterval(), threading.Thread(target=tick)
    sys.setswitchinterval(100)
    thread.start()
    try:
        for call in (lambda: tenon.compile(source), lambda: scale.run(feed)):
            before = len(ticks)
            assert any(call() and len(ticks) > before for _ in range(200))
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()


def test_a_forked_child_can_run(tmp_path):
    script = """if True:
        import os, sys, numpy as np, tenon
        model = tenon.compile(sys.argv[1])
        feed = {"x": np.ones((999, 999), "f"), "s": np.ones(999, "f")}
        model.run(feed, threads=2)
        if child := os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        assert model.run(feed, threads=2)["y"].all()
    """
    command = [sys.executable, "-c", script, save_model(SCALE, tmp_path)]
    subprocess.run(command, check=True, timeout=120)


def test_paths():
    assert tenon.get_include() == str(ROOT / "include")
    assert tenon.get_cmake_dir() == str(ROOT / "build/lib/cmake/Tenon")
    assert tool("tenon", "--version").stdout.split()[1] == tenon.__version__


def test_the_stub_names_what_the_module_has():
    stub = {}
    with open(os.path.join(tenon.__path__[0], "_native.pyi")) as file:
        exec(
            "from __future__ import annotations\n"
            + file.read().replace("[Scope]", "[Any]"),
            stub,
        )

    def public(names):
        return {name for name in names if not name.startswith("_")}

    for kind in ("Model", "Scope"):
        assert public(dir(stub[kind])) == public(dir(getattr(tenon._native, kind)))
    assert public(dir(tenon._native)) <= {*stub, *stub["__annotations__"]}
