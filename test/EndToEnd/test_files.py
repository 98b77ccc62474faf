"""Odd paths and names work, bad files are refused, and no failure costs an older output."""

import json
import os
import resource
import signal
import struct
import subprocess
import xml.etree.ElementTree as ET
import zipfile

import numpy as np
import onnx
import pytest
from harness import BIN, Graph, compile_model, floats, save_model, tool

X = np.arange(600, dtype=np.float32).reshape(2, 300)


def make_model(name="x", weights=1.0):
    g = Graph()
    g.result("Add", g.input(name, [name, 300]), np.full(300, weights, np.float32))
    g.nodes[0].name = g.nodes[0].output[0] = g.outputs[0].name = name + "!"
    return g.model()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The current folder, with model.onnx, model.tenon and x.npy."""
    monkeypatch.chdir(tmp_path)
    compile_model(save_model(make_model(), tmp_path))
    np.save("x.npy", X)
    return tmp_path


def list_files(folder):
    return {path for path in folder.rglob("*") if path.is_file()}


def refusal(file, model="model.tenon"):
    return tool(
        "tenon-run", model, "--input", file, "--output-dir", "out", status=1
    ).stderr


@pytest.mark.parametrize(
    "name", ["my módel 模型 (1)", 'it\'s "a,b" $x=%s {0}', "\udce9t\udce9"]
)
def test_any_path_and_any_extension(tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    source, compiled, tensor, config = (
        tmp_path / name / f"{name}{end}" for end in [".txt", "", ".onnx", ".npy"]
    )
    source.write_bytes(make_model().SerializeToString())
    config.write_text("[registry]\ndisable_fusion=on\n")
    with tensor.open("wb") as file:
        np.save(file, np.asfortranarray(X.astype(">f4")))

    tool(
        "tenon",
        "compile",
        source,
        "-o",
        compiled,
        "--config",
        config,
        "--dump-ir",
        f"{name} ir",
    )
    assert list((tmp_path / name / f"{name} ir").glob("*.mlir"))
    for index, model in enumerate([source, compiled]):
        out = tmp_path / name / f"{name} {index}"
        tool("tenon", "run", model, "--input", f"x={tensor}", "--output-dir", out)
        np.testing.assert_array_equal(np.load(out / "output_0.npy"), X + 1)
    tool("tenon", "inspect", compiled, "--svg", f"{name} picture")
    ET.parse(f"{name} picture")


def test_names_stay_text_in_json_and_out_of_file_names(folder, monkeypatch):
    name = '../up/"}], \\u0 </svg> */ %n\n\x1b é'
    (folder / "in").mkdir()
    monkeypatch.chdir("in")
    model = make_model(name).SerializeToString()
    # Nothing makes a name be UTF-8.
    (folder / "model.onnx").write_bytes(model.replace("é".encode(), b"\xffe"))
    shown = name.replace("é", "\ufffde")
    raw = name.replace("é", "\udcffe")
    stem = raw.replace("/", "_")
    np.save(folder / f"{stem}.npy", X)
    before = list_files(folder)

    def strict_json(*arguments):
        return json.loads(
            subprocess.check_output([BIN / "tenon", *arguments, "--json"]).decode()
        )

    tool("tenon", "compile", "../model.onnx", "-o", "m", "--dump-ir", "ir")
    for path in ["../model.onnx", "m"]:
        assert strict_json("inspect", path)["inputs"][0]["name"] == shown
    bench = strict_json(
        "bench", "m", "--input", "../x.npy", "--runs", "1", "--trace", "trace"
    )
    assert bench["inputs"][0]["name"] == shown
    events = json.loads((folder / "in/trace").read_text())["traceEvents"]
    assert shown + "!" in events[0]["args"]["nodes"][0]
    tool("tenon-opt", max((folder / "in/ir").iterdir()))
    tool("tenon", "run", "m", "--input", "../x.npy", "--output-dir", "out")
    tool("tenon", "run-op", "../model.onnx", raw + "!", "-r", "..", "-d", "dump")

    made = {str(path.relative_to(folder)) for path in list_files(folder) - before}
    made = {path for path in made if not path.startswith("in/ir/")}
    assert made == {"in/m", "in/trace", "in/out/output_0.npy", f"in/dump/{stem}!.bin"}


WRITERS = {
    "compile": "tenon compile model.onnx -o out/model.tenon",
    "mlir": "tenon compile model.onnx --emit mlir -o out/model.mlir",
    "library": "tenon compile model.onnx --emit static -o out/libmodel.a",
    "dump": "tenon compile model.onnx --dump-ir out -o /dev/null",
    "convert": "tenon convert --fmk=ONNX --modelFile=model.onnx --outputFile=out/model",
    "run": "tenon-run model.tenon --input x.npy --output-dir out",
    "run-op": "tenon run-op model.onnx x! -r . -d out",
    "trace": "tenon bench model.tenon --input x.npy --runs 1 --trace out/trace.json",
    "picture": "tenon inspect model.tenon --svg out/model.svg",
    "translate": "tenon-translate model.onnx -o out/model.mlir",
}


@pytest.mark.parametrize("command", WRITERS.values(), ids=WRITERS)
def test_outputs_replace_older_ones_whole(folder, command):
    (folder / "out").mkdir()
    tool(*command.split())
    outputs = list((folder / "out").iterdir())
    assert outputs
    for path in outputs:
        # A header must stay one that Tenon wrote.
        path.write_bytes(path.read_bytes() + b"old")
        os.link(path, folder / f"held-{path.name}")
    tool(*command.split())
    assert sorted((folder / "out").iterdir()) == sorted(outputs)
    for path in outputs:
        assert not path.read_bytes().endswith(b"old")
        assert (folder / f"held-{path.name}").read_bytes().endswith(b"old")


@pytest.mark.parametrize("kills", [False, True])
def test_a_write_that_stops_halfway(folder, kills):
    """A limit on file size fails a write as a full disk does, or else kills the writer."""
    g = Graph()
    g.result("Add", g.input("x", [1 << 18]), floats(1 << 18))
    onnx.save(g.model(), "large.onnx")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL if kills else signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    old = (folder / "model.tenon").read_bytes()
    command = [BIN / "tenon", "compile", "large.onnx", "-o", "model.tenon"]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True)
    assert done.returncode != 0
    assert (
        kills
        or "model.tenon: error: cannot write the file: File too large" in done.stderr
    )
    assert (folder / "model.tenon").read_bytes() == old


def test_compiles_to_one_path(folder):
    whole = {(folder / "model.tenon").read_bytes()}
    for index in range(3):
        onnx.save(make_model("x" * (1 + 500 * index), index), f"{index}.onnx")
        whole.add(compile_model(folder / f"{index}.onnx", name=index).read_bytes())
    before = set(folder.iterdir())
    compiles = [
        subprocess.Popen(
            [BIN / "tenon", "compile", f"{index}.onnx", "-o", "model.tenon"]
        )
        for index in range(3)
    ]
    for process in compiles:
        while process.poll() is None:
            assert (folder / "model.tenon").read_bytes() in whole
        assert process.returncode == 0
    assert (folder / "model.tenon").read_bytes() in whole
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        ("\ufeff\n<!DOCTYPE html>\n<html></html>\n", "a web page"),
    ],
)
def test_failed_downloads_are_named(folder, text, kind):
    for name in ["bad.tenon", "bad.npy"]:
        (folder / name).write_text(text)
    assert f"this is {kind}, not a model" in refusal("x.npy", "bad.tenon")
    assert f"this is {kind}, not a tensor" in refusal("bad.npy")


def test_tensors_of_too_many_axes(folder):
    for rank, message in [(64, "but the model expects"), (65, "more than 64 axes")]:
        with open("deep.npy", "wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (1,) * rank}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(bytes(4))
        onnx.save_tensor(onnx.helper.make_tensor("x", 1, [1] * rank, [0]), "deep.pb")
        assert message in refusal("deep.npy")
        assert message in refusal("deep.pb")


def test_archives_that_would_fill_the_memory(folder):
    with zipfile.ZipFile("shared.npz", "w") as archive:
        archive.write("x.npy")
        archive.filelist *= 100
    assert "truncated or damaged" in refusal("shared.npz")

    with zipfile.ZipFile("large.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "abc":
            archive.write("x.npy", name)
            archive.getinfo(name).file_size = 3 << 30
    assert "expands to more than 8 GiB" in refusal("large.npz")


def test_a_stored_graph_that_nests_without_end(folder):
    g = Graph()
    g.result("Relu", g.input("x", [1]))
    g.nodes[0].name = "N" * 400_000
    data = bytearray(compile_model(save_model(g, folder)).read_bytes())
    start = data.index(b'[{"')
    data[start : start + 400_000] = b"[" * 400_000
    (size,) = struct.unpack_from("<Q", data, 16)
    data[12:16] = struct.pack("<I", crc32c(data[:12] + data[16:size]))
    (folder / "model.tenon").write_bytes(data)
    done = tool("tenon", "inspect", "model.tenon", "--svg", "picture", status=1)
    assert "holds no graph that can be drawn" in done.stderr


def crc32c(data):
    table = list(range(256))
    for _ in range(8):
        table = [value >> 1 ^ (0x82F63B78 if value & 1 else 0) for value in table]
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ table[(crc ^ byte) & 255]
    return crc ^ 0xFFFFFFFF


def test_a_tenonfile_that_is_too_large(folder):
    (folder / "Tenonfile").write_text("\n" * (17 << 20))
    assert "more than 16 MiB" in tool("tenon", "build", status=1).stderr
