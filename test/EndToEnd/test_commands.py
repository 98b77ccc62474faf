"""Tests of the `tenon` program that need binary files, numbers or a terminal."""

import json
import os
import pty
import resource
import select
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest

BIN = Path(__file__).resolve().parents[2] / "build" / "bin"


def tool(name, *arguments, status=0, **options):
    done = subprocess.run(
        [BIN / name, *arguments], capture_output=True, timeout=120, **options
    )
    assert done.returncode == status, done.stderr.decode()
    return done


def save(path, text, **weights):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(v, k) for k, v in weights.items()
    )
    onnx.save(model, path)
    return path


@pytest.fixture
def add(tmp_path):
    text = "g (float[n, 3] x, float[3] b) => (float[n, 3] y) { [sum] y = Add(x, b) }"
    np.save(tmp_path / "x.npy", np.float32([[1, 2, 3], [4, 5, 6]]))
    np.save(tmp_path / "b.npy", np.float32([10, 20, 30]))
    return save(tmp_path / "add.onnx", text)


@pytest.fixture
def net(tmp_path):
    """Has weights to fold, to fuse and to pack, a dynamic extent and two branches."""
    text = """g (float[n, 8, 6, 6] x) => (float[n, 10] y, float[n, 8, 6, 6] z) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w)
        normal = BatchNormalization(c, k, k, k, k)
        r = Relu(normal)
        p = GlobalAveragePool(r)
        f = Flatten(p)
        t = Transpose(dense)
        y = MatMul(f, t)
        z = Tanh(x)
    }"""
    random = np.random.default_rng(0).random
    shapes = {"w": (16, 8, 3, 3), "k": 16, "dense": (10, 16)}
    weights = {name: random(shape, np.float32) for name, shape in shapes.items()}
    return save(tmp_path / "net.onnx", text, **weights)


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ([], ""),
        (["-O0"], "O0"),
        (["--disable-fusion", "--target=x86-64-v4"], "disable-fusion target=x86-64-v4"),
        (
            [
                "--skip=cse,ConvActivationFusion",
                "--streams=2",
                "--pass=after-fusion=cse,sccp",
            ],
            "skip=cse,ConvActivationFusion streams=2 after-fusion={cse,sccp}",
        ),
    ],
)
def test_tenon_opt_gives_the_ir_of_compile(net, flags, options):
    expected = tool("tenon", "compile", net, "--emit=mlir", "-o", "-", *flags).stdout
    assert b"llvm.func @tenon_main" in expected
    pipeline = (
        tool("tenon", "compile", net, "--print-pipeline", *flags)
        .stdout.decode()
        .strip()
    )
    imported = tool("tenon-translate", net).stdout
    for passes in [f"--pass-pipeline={pipeline}", f"--tenon-pipeline={options}"]:
        assert tool("tenon-opt", passes, input=imported).stdout == expected


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_compiling_twice_gives_the_same_bytes_and_needs_no_path(net, tmp_path, flags):
    tool("tenon", "compile", net, *flags)
    other = tmp_path / "other"
    other.mkdir()
    (other / "renamed.onnx").write_bytes(net.read_bytes())
    tool("tenon", "compile", "renamed.onnx", *flags, cwd=other, env={"PATH": ""})
    assert (other / "renamed.tenon").read_bytes() == net.with_suffix(
        ".tenon"
    ).read_bytes()


@pytest.mark.parametrize(
    "arguments",
    [
        ["add.tenon", "--input", "x.npy", "--input", "b.npy"],
        ["add.onnx", "--input", "b=b.npy", "--input", "x=x.npy"],
        ["add.onnx", "-O0", "--freeze", "b=b.npy", "--input", "x.npy"],
    ],
)
def test_run(add, tmp_path, arguments):
    tool("tenon", "compile", add)
    tool("tenon", "run", *arguments, "--output-dir", "out", cwd=tmp_path)
    assert np.load(tmp_path / "out" / "output_0.npy").tolist() == [
        [11, 22, 33],
        [14, 25, 36],
    ]


def test_bench_compiles_with_the_flags_of_compile(add):
    flags = ["--json", "--runs=3", "--threads=1", "--input-shape=x=5x3"]
    report = json.loads(tool("tenon", "bench", add, *flags).stdout)
    assert (report["runs"], report["threads"], report["inputs"][0]["shape"]) == (
        3,
        1,
        [5, 3],
    )


def test_inspect_as_json(net):
    source = json.loads(tool("tenon", "inspect", net, "--json").stdout)
    assert source["inputs"] == [
        {"name": "x", "dtype": "float32", "shape": ["n", 8, 6, 6]}
    ]
    assert [output["shape"] for output in source["outputs"]] == [
        ["n", 10],
        ["n", 8, 6, 6],
    ]
    assert source["ops"]["batch_norm"] == 1
    assert "constant" not in source["ops"]

    tool("tenon", "compile", net)
    compiled = json.loads(
        tool("tenon", "inspect", net.with_suffix(".tenon"), "--json").stdout
    )
    assert (compiled["inputs"], compiled["outputs"]) == (
        source["inputs"],
        source["outputs"],
    )
    assert "batch_norm" not in compiled["ops"]
    assert compiled["fusions"]["ConvBatchNormFusion"] == 1
    assert {(k["device"], k["stream"]) for k in compiled["kernels"]} == {("cpu", 0)}
    assert compiled["arena_bytes"] is None
    assert "n" in compiled["arena_formula"]

    tool("tenon", "compile", net, "--input-shape=x=1x8x6x6")
    fixed = json.loads(
        tool("tenon", "inspect", net.with_suffix(".tenon"), "--json").stdout
    )
    assert fixed["arena_bytes"] >= 16 * 6 * 6 * 4


@pytest.mark.parametrize("command", ["compile", "bench", "inspect", "check"])
@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_truncated_model(net, command, share):
    whole = net.read_bytes()
    net.write_bytes(whole[: int(len(whole) * share)])
    errors = tool("tenon", command, net, status=1).stderr.decode()
    assert errors.startswith(f"{net}: error: ")
    assert "truncated" in errors or "cut short" in errors
    assert not net.with_suffix(".tenon").exists()


def test_input_of_the_wrong_shape(add, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2, 4), np.float32))
    inputs = ["--input=x.npy", "--input=b.npy", "--output-dir=out"]
    errors = tool("tenon", "run", add, *inputs, status=1, cwd=tmp_path).stderr.decode()
    assert all(part in errors for part in ["error: ", "input 'x'", "2x4", "n x 3"])
    assert not (tmp_path / "out").exists()


def test_lack_of_memory_is_an_error(tmp_path):
    # The weight alone takes 64 MiB.
    text = "g (float[1] x) => (float[?] y) { y = Add(x, w) }"
    model = save(tmp_path / "big.onnx", text, w=np.zeros(1 << 24, np.float32))

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (48 << 20, 48 << 20))

    errors = tool("tenon", "compile", model, status=1, preexec_fn=limit).stderr.decode()
    assert errors.startswith(f"{model}: error: ")
    assert "memory" in errors
    assert list(tmp_path.iterdir()) == [model]


def read_for(descriptor, seconds, until):
    """Reads until the text appears, the other end closes or the time is up."""
    text, deadline = b"", time.monotonic() + seconds
    while until not in text:
        if not select.select([descriptor], [], [], max(0, deadline - time.monotonic()))[
            0
        ]:
            break
        try:
            more = os.read(descriptor, 4096)
        except OSError:  # How a pseudo-terminal ends.
            break
        if not more:
            break
        text += more
    return text


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_on_a_terminal_only(add, tmp_path, terminal):
    ours, theirs = pty.openpty() if terminal else os.pipe()
    # The compilation lasts as long as the model is held back.
    with subprocess.Popen(
        [BIN / "tenon", "compile", "/dev/stdin", "-o", tmp_path / "out.tenon"],
        stdin=subprocess.PIPE,
        stderr=theirs,
        env={"TERM": "xterm"},
    ) as process:
        os.close(theirs)
        shown = read_for(ours, 60 if terminal else 2, until=b"/dev/stdin")
        process.communicate(add.read_bytes(), timeout=60)
    shown += read_for(ours, 60, until=b"\0")
    os.close(ours)
    assert process.returncode == 0
    if terminal:
        assert b" s] reading: /dev/stdin" in shown
        assert shown.endswith(b"\r\033[K")
    else:
        assert shown == b""
