"""What Tenon has read stays as it was, and what it hands out holds no more than itself."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon
from harness import BIN, Graph, compile_model, save_model, whole


def make_product(weights):
    g = Graph()
    g.result("MatMul", g.input("x", [3, len(weights)]), weights)
    return g


def is_mapped(path):
    return str(path) in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("side", [256, 16])
@pytest.mark.parametrize(
    "load", [tenon.load, lambda p: tenon.InferenceSession(p).model]
)
def test_copying_over_a_loaded_file(tmp_path, load, side):
    x, w = whole(3, 256), whole(256, 256)
    live = compile_model(save_model(make_product(w), tmp_path), name="live")
    new = compile_model(save_model(make_product(whole(side, side)), tmp_path))
    model, before = load(live), live.read_bytes()
    assert not is_mapped(live)
    shutil.copyfile(new, live)
    np.testing.assert_array_equal(*model.run({"x": x}).values(), x @ w)
    model.save(live)
    assert live.read_bytes() == before


def test_mapping_is_an_option(tmp_path):
    x, w = whole(3, 256), whole(256, 256)
    path = compile_model(save_model(make_product(w), tmp_path))
    model = tenon.load(path, map_file=True)
    assert is_mapped(path)
    np.testing.assert_array_equal(*model.run({"x": x}).values(), x @ w)


@pytest.mark.parametrize("maps", [False, True])
@pytest.mark.parametrize("program", ["tenon", "tenon-run"])
def test_copying_over_the_model_of_a_command(tmp_path, program, maps):
    """A command has loaded its model by the time that it opens its input."""
    x, w = whole(3, 256), whole(256, 256)
    path = compile_model(save_model(make_product(w), tmp_path))
    os.mkfifo(pipe := tmp_path / "x.bin")
    command = [BIN / program, "run", path, "--input", pipe, "--output-dir", tmp_path]
    command += ["--map-file"] * maps
    with subprocess.Popen(command) as process, open(pipe, "wb") as file:
        assert (str(path) in Path(f"/proc/{process.pid}/maps").read_text()) == maps
        if not maps:
            path.write_bytes(b"short")
        file.write(x.tobytes())
    assert process.returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "output_0.npy"), x @ w)


@pytest.mark.parametrize("share", [1, 0])
def test_copying_over_a_source_while_it_compiles(tmp_path, share):
    x, w = whole(3, 256), whole(256, 256)
    path, plugin = tmp_path / "model.onnx", tenon.Plugin("copies")
    model = make_product(w).model()
    onnx.save(model, path, save_as_external_data=True, location="data")

    @plugin.graph_pass()
    def overwrite(graph):
        for file in (path, tmp_path / "data"):
            file.write_bytes(bytes(file.stat().st_size * share))

    outputs = tenon.compile(path, plugins=[plugin]).run({"x": x})
    np.testing.assert_array_equal(*outputs.values(), x @ w)


def test_external_tensors_may_overlap(tmp_path):
    """Each is freed once it is packed, while later ones are still to be read."""
    data, x, g = whole(512, 256), whole(3, 256), Graph()
    data.tofile(tmp_path / "data")
    starts = [64, 0, 64, 256, 128]
    g.input("x", [3, 256])
    for index, start in enumerate(starts):
        tensor = onnx.TensorProto(
            name=f"w{index}",
            dims=[256, 256],
            data_type=onnx.TensorProto.FLOAT,
            data_location=onnx.TensorProto.EXTERNAL,
        )
        tensor.external_data.add(key="location", value="data")
        tensor.external_data.add(key="offset", value=str(data[:start].nbytes))
        g.initializers.append(tensor)
        g.result("MatMul", "x", tensor.name)
    (path := tmp_path / "model.onnx").write_bytes(g.model().SerializeToString())
    outputs = tenon.compile(path).run({"x": x})
    for start, found in zip(starts, outputs.values(), strict=True):
        np.testing.assert_array_equal(found, x @ data[start : start + 256])


@pytest.mark.parametrize("reader", ["product", "addend", "later", "earlier"])
def test_a_large_matrix_with_another_reader(reader):
    """Packing frees a matrix of over 16 MiB on the way, unless that is read again."""
    side, g = 2100, Graph()
    w, x = whole(side, side), whole(side if reader == "addend" else 3, side)
    name, row = g.constant(w), g.input("row", [], np.int64)
    if reader == "earlier":
        g.result("Gather", name, row)
    product = g.node("MatMul", g.input("x", x.shape), name)
    g.output(g.node("Add", product, name) if reader == "addend" else product)
    if reader == "later":
        g.result("Gather", name, row)
    expected = {
        "product": [x @ w],
        "addend": [x @ w + w[: len(x)]],
        "later": [x @ w, w[5]],
        "earlier": [w[5], x @ w],
    }[reader]
    outputs = tenon.compile(g.model()).run({"x": x, "row": 5})
    for found, wanted in zip(outputs.values(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def read_resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf(
        "SC_PAGESIZE"
    )


@pytest.mark.parametrize("rows", [64, 1000])
def test_a_small_output_keeps_no_large_buffer(rows):
    g = Graph()
    g.result("Neg", g.input("x", ["n", 256]))
    model, kept = tenon.compile(g.model()), []
    large, small = np.ones((32_000, 256), np.float32), whole(rows, 256)
    before = read_resident_bytes()
    for _ in range(10):
        model.run({"x": large})
        for _ in range(2):
            kept += model.run({"x": small}).values()
    assert read_resident_bytes() - before < 4 * large.nbytes
    np.testing.assert_array_equal(kept, [-small] * 20)


def test_a_member_keeps_no_other_of_its_sequence():
    g = Graph()
    g.result("SequenceConstruct", g.input("x", ["n"]), g.input("y", ["m"]))
    model, large = tenon.compile(g.model()), np.ones(8 << 20, np.float32)
    before = read_resident_bytes()
    feed = {"x": large, "y": [1, 2]}
    kept = [next(iter(model.run(feed).values()))[1] for _ in range(10)]
    assert read_resident_bytes() - before < 6 * large.nbytes
    np.testing.assert_array_equal(kept, [[1, 2]] * 10)
