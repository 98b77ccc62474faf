"""Builds the plugins of docs/examples as their pages say, and runs them."""

import functools
import json
import shutil
import subprocess

import numpy as np
import pytest
from harness import (
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_model,
    run_reference,
    save_model,
    tool,
)
from onnx import helper
from tflite_models import SCHEMA, Model, Quantized

EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture(scope="module", params=["g++", "clang++"])
def build(request, tmp_path_factory):
    """Builds an example once with each compiler."""
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not installed")

    @functools.cache
    def build_example(name, file=None):
        library = tmp_path_factory.mktemp(name) / (file or f"lib{name}.so")
        flags = ["-std=c++17", "-shared", "-fPIC", "-I", "include"]
        sources = sorted((EXAMPLES / name).glob("*.cpp"))
        done = subprocess.run(
            [request.param, *flags, *sources, "-o", library],
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return library

    return build_example


def copy_model(name, folder):
    (model,) = (EXAMPLES / name).glob("model.*")
    return folder / shutil.copy(model, folder)


def with_domain(graph, domain, folder):
    model = graph.model()
    model.opset_import.append(helper.make_opsetid(domain, 1))
    return save_model(model, folder)


def inspect(path):
    return json.loads(tool("tenon", "inspect", path, "--json").stdout)


@pytest.mark.parametrize(
    "name", ["custom-relu", "custom-op", "add-to-custom", "kernel-by-name"]
)
def test_under_50_lines(name):
    texts = [file.read_text() for file in (EXAMPLES / name).glob("*.cpp")]
    assert 0 < "".join(texts).count("\n") < 50


def test_custom_relu(build, tmp_path):
    flags = ["--plugin", build("custom-relu")]
    compiled = compile_model(copy_model("custom-relu", tmp_path), *flags)
    x = floats(1, 2, 4, 4)
    features = np.einsum("oc,nchw->nohw", np.float32([[1, -2], [0.5, 3]]), x)
    (y,) = run_model(compiled, {"x": x})
    assert_matches(y, np.where(features >= 0, features * 2, features * 3))
    report = inspect(compiled)
    assert report["fusions"]["ConvActivationFusion"] == 1
    assert ["conv", "act"] in [kernel["nodes"] for kernel in report["kernels"]]

    g = Graph()
    x = g.feed(np.float32([-np.inf, -2, 0, 2, np.inf, np.nan]))
    g.result("CustomRelu", x, domain="com.example", beta=0.5)
    compiled = compile_model(with_domain(g, "com.example", tmp_path), *flags)
    expected = np.float32([-np.inf, -1, 0, 2, np.inf, np.nan])
    assert_matches(run_model(compiled, g.feeds)[0], expected)

    g.result("CustomRelu", x, domain="com.example", alpha=0.5)
    done = tool(
        "tenon", "compile", with_domain(g, "com.example", tmp_path), *flags, status=1
    )
    assert "(CustomRelu): the attribute 'beta' is missing" in done.stderr


def test_custom_op(build, tmp_path):
    flags = ["--plugin", build("custom-op")]
    compiled = compile_model(copy_model("custom-op", tmp_path), *flags)
    for x in floats(0, 4), floats(1000, 4):
        assert_matches(run_model(compiled, {"x": x}, *flags)[0], x + 11)

    g = Graph()
    x = np.int64([2**60 + 1, -5])
    g.result("Template", g.feed(x), domain="custom_domain", add=-3)
    compiled = compile_model(with_domain(g, "custom_domain", tmp_path), *flags)
    assert_matches(run_model(compiled, g.feeds, *flags)[0], x - 3)


def test_add_to_custom(build, tmp_path):
    flags = ["--plugin", build("add-to-custom")]
    compiled = compile_model(copy_model("add-to-custom", tmp_path), *flags)
    assert "add" not in inspect(compiled)["ops"]
    a, b = floats(3, 4), floats(4)
    assert_matches(run_model(compiled, {"a": a, "b": b}, *flags)[0], a + b)

    g = Graph()
    rows, columns = g.input("rows", ["n", 1]), g.input("columns", ["m"])
    g.result("Add", g.node("Add", rows, columns), 1.5)
    g.result("Add", g.feed(integers(-9, 9, 2, 3)), integers(-9, 9, 3))
    g.result("Sum", rows, rows)
    path = save_model(g, tmp_path)
    compiled = compile_model(path, *flags)
    assert inspect(compiled)["ops"]["custom"] == 3
    feeds = g.feeds | {"rows": floats(2, 1), "columns": floats(5)}
    outputs = run_model(compiled, feeds, *flags)
    for found, expected in zip(outputs, run_reference(path, feeds), strict=True):
        assert_matches(found, expected)


def test_the_mindspore_lite_tutorial(build, tmp_path):
    example = EXAMPLES / "add-to-custom"
    library = shutil.copy(build("add-to-custom"), tmp_path)
    config = shutil.copy(example / "converter.cfg", tmp_path)
    flatc = ["flatc", "--no-warnings", "-b", SCHEMA, example / "add.json"]
    subprocess.run(flatc, cwd=tmp_path, check=True)
    convert = ["convert", "--fmk=TFLITE", f"--configFile={config}"]
    convert.append(f"--outputFile={tmp_path}/add")
    tool("tenon", *convert, f"--modelFile={tmp_path}/add.bin")
    compiled = tmp_path / "add.tenon"
    ops = inspect(compiled)["ops"]
    assert ops["custom"] == 1 and "add" not in ops
    a, b = floats(3, 4), floats(4)
    (found,) = run_model(compiled, {"a": a, "b": b}, "--plugin", library)
    assert_matches(found, a + b)

    m, quantized = Model(), Quantized(np.int8([1, 2]), 0.5)
    m.op("ADD", [m.feed(quantized), quantized], quantized)
    done = tool("tenon", *convert, f"--modelFile={m.save(tmp_path)}", status=1)
    assert "the attribute 'input0.scale' is not supported" in done.stderr


@pytest.mark.parametrize("variable", ["TENON_PLUGIN_PATH", "LD_LIBRARY_PATH"])
def test_kernel_by_name(build, tmp_path, monkeypatch, variable):
    library = build("kernel-by-name", "libtenon_op_my_add.so")
    if variable == "TENON_PLUGIN_PATH":
        # The other path comes second, so this is never opened.
        (tmp_path / library.name).write_text("not a library")
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv(variable, f"{tmp_path / 'absent'}:{library.parent}")

    g = Graph()
    values = [floats(3, 50) for _ in range(5)]
    names = [g.feed(value) for value in values]
    for count in 1, 2, 5:
        g.result("my_add", *names[:count], domain="com.example")
    compiled = compile_model(with_domain(g, "com.example", tmp_path))
    for count, found in zip((1, 2, 5), run_model(compiled, g.feeds), strict=True):
        assert_matches(found, sum(values[:count]))

    a = np.arange(1, 17, dtype=np.float32)
    for name, value in {"a": a, "b": a, "c": a + a}.items():
        value.tofile(tmp_path / f"{name}.bin")
    model, dump = copy_model("kernel-by-name", tmp_path), tmp_path / "dump"
    for file in model, compile_model(model):
        tool("tenon", "run-op", file, "add_op", "-r", tmp_path, "-d", dump)
        assert (dump / "add_op.bin").read_bytes() == (a + a).tobytes()
        (dump / "add_op.bin").unlink()


def test_stages(build, tmp_path):
    flags = ["--plugin", build("stages")]
    path = copy_model("stages", tmp_path)
    done = tool("tenon", "compile", path, *flags, "--dump-ir", tmp_path / "ir")
    assert done.stderr == "an output has the shape [batch, 3]\n" * 2
    compiled = path.with_suffix(".tenon")
    report = inspect(compiled)
    assert report["ops"] == {"add": 1, "mul": 1}
    assert [kernel["stream"] for kernel in report["kernels"]] == [0, 1]
    (dump,) = (tmp_path / "ir").glob("*-PutConstantsLast.mlir")
    assert "nn.mul %arg0, " in dump.read_text()

    feeds = {"x": np.float32([[0, -0.0, np.inf], [1, -2, 0.5], [3e38, 1e-40, 7]])}
    plain = run_model(compile_model(path, name="plain"), feeds)
    for found, expected in zip(run_model(compiled, feeds), plain, strict=True):
        assert found.tobytes() == expected.tobytes()

    # tenon-opt repeats the compilation, from the printed text or by name.
    imported = tmp_path / "model.mlir"
    tool("tenon-translate", path, "-o", imported)
    pipeline = tool("tenon", "compile", path, *flags, "--print-pipeline").stdout
    wanted = tool("tenon", "compile", path, *flags, "--emit=mlir", "-o", "-").stdout
    for how in f"--pass-pipeline={pipeline.strip()}", "--tenon-pipeline":
        assert tool("tenon-opt", imported, *flags, how).stdout == wanted


def test_model_parser(build, tmp_path):
    flags = ["--plugin", build("model-parser")]
    path = copy_model("model-parser", tmp_path)
    x = floats(5, 3)
    hidden = x @ np.float32([[1, -1], [0.5, 2], [-2, 0.25]]) + np.float32([0.1, 0.2])
    powers = np.exp(np.maximum(hidden, 0))
    (scores,) = run_model(compile_model(path, *flags), {"x": x})
    assert_matches(scores, powers / powers.sum(1, keepdims=True))

    cut = ["--format=layers", "--outputs=hidden", "--input-shape=x=5x3"]
    compiled = compile_model(path, *flags, *cut)
    assert inspect(compiled)["outputs"][0]["shape"] == [5, 2]
    assert_matches(run_model(compiled, {"x": x})[0], hidden)

    text = path.read_text()
    path.write_text(text + "pool smaller\n")
    assert "pool" in tool("tenon", "check", path, *flags, status=1).stdout
    path.write_text(text[:40])
    errors = tool("tenon", "compile", path, *flags, status=1).stderr
    assert f"error: expected a weight (in plugin '{flags[1]}')" in errors
