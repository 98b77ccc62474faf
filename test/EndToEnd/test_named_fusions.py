"""Each fusion that MindSpore Lite names does what the reference page says."""

import json
import re
from collections import namedtuple

import graphdef
import numpy as np
import pytest
from fusion_patterns import PATTERNS, dense
from harness import (
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    reseed,
    run_model,
    run_reference,
    save_model,
    tool,
)

TUPLE_FUSIONS = ["ConvTupleGetItemFusion", "ConvTupleActivationFusion"]
each_pattern = pytest.mark.parametrize("name", PATTERNS)

# The report's lines on one pattern, and each of its outputs as ONNX Runtime, -O0 and
# tuned code give it.
Outcome = namedtuple("Outcome", "report outputs")


def run_together(folder, alike):
    """Compiles one model of all the patterns, or of all the look-alikes."""
    reseed()
    g, parts = Graph(), {}
    for name, pattern in PATTERNS.items():
        nodes, outputs = len(g.nodes), len(g.outputs)
        pattern.build(g, alike)
        parts[name] = {n.name for n in g.nodes[nodes:]}, slice(outputs, len(g.outputs))
    path = save_model(g, folder)
    report = tool("tenon", "compile", path, "--report-fusions").stderr
    lines = re.findall(r"note: node '(\w+)' \(\w+\): (.*)", report)
    files = compile_model(path, "-O0", name="plain"), path.with_suffix(".tenon")
    runs = [run_reference(path, g.feeds), *(run_model(f, g.feeds) for f in files)]
    results = list(zip(*runs, strict=True))
    return {
        name: Outcome([text for node, text in lines if node in nodes], results[outputs])
        for name, (nodes, outputs) in parts.items()
    }


@pytest.fixture(scope="module")
def patterns(tmp_path_factory):
    return run_together(tmp_path_factory.mktemp("patterns"), alike=False)


@pytest.fixture(scope="module")
def look_alikes(tmp_path_factory):
    return run_together(tmp_path_factory.mktemp("look-alikes"), alike=True)


def assert_agree(outputs):
    assert outputs
    for reference, plain, tuned in outputs:
        assert_matches(tuned, plain, "against -O0")
        assert_matches(tuned, reference, "against ONNX Runtime")


def inspect(file):
    summary = json.loads(tool("tenon", "inspect", file, "--json").stdout)
    return summary["fusions"], summary["ops"] | {"kernels": len(summary["kernels"])}


def compile_alone(folder, name, *flags):
    """Checks one pattern's results. Gives whether its fusion fired, and its measure."""
    g, pattern = Graph(), PATTERNS[name]
    pattern.build(g, False)
    path = save_model(g, folder)
    compiled = compile_model(path, *flags)
    outputs = run_model(compiled, g.feeds)
    for found, expected in zip(outputs, run_reference(path, g.feeds), strict=True):
        assert_matches(found, expected)
    fusions, counts = inspect(compiled)
    return name in fusions, counts.get(pattern.measure, 0)


def blacklist(folder, *names):
    config = folder / "converter.cfg"
    config.write_text(f"[registry]\nfusion_blacklists={','.join(names)}\n")
    return "--config", config


@each_pattern
def test_fires(tmp_path, name):
    assert compile_alone(tmp_path, name) == (True, PATTERNS[name].fused)


@each_pattern
def test_stays(tmp_path, name):
    flags = blacklist(tmp_path, name)
    assert compile_alone(tmp_path, name, *flags) == (False, PATTERNS[name].apart)


@each_pattern
def test_results(patterns, name):
    assert f"{name} fired" in patterns[name].report
    assert_agree(patterns[name].outputs)


@each_pattern
def test_look_alike(look_alikes, name):
    report, outputs = look_alikes[name]
    own = [line for line in report if line.startswith(f"{name} ")]
    assert all(line.startswith(f"{name} nearly fired, but ") for line in own)
    reason = PATTERNS[name].reason
    assert any(reason in line for line in own) if reason else not own
    assert_agree(outputs)


@pytest.mark.parametrize("name", TUPLE_FUSIONS)
def test_accepted(tmp_path, name):
    """Where MindSpore Lite would see a tuple, turning these off changes nothing."""
    flags = "--skip", name, *blacklist(tmp_path, name)
    pattern = "ConvActivationFusion"
    assert compile_alone(tmp_path, pattern, *flags) == (True, PATTERNS[pattern].fused)


def test_reference_page():
    page = (ROOT / "build/docs/reference/fusions.md").read_text()
    rows = re.findall(r"^\| \d+ \| `(\w+)` \| (.+) \| (.+) \|$", page, re.MULTILINE)
    assert len(rows) == 40
    assert {name for name, _, _ in rows} == {*PATTERNS, *TUPLE_FUSIONS}
    for name, _, listed in rows:
        tests = {
            f"`{test}[{name}]`"
            for test, function in globals().items()
            for mark in getattr(function, "pytestmark", [])
            if name in mark.args[1]
        }
        assert set(listed.split()) == tests


def test_report_changes_no_byte(tmp_path):
    g = Graph()
    PATTERNS["ConvBatchNormFusion"].build(g, False)
    path = save_model(g, tmp_path)
    quiet = tool("tenon", "compile", path, "-o", tmp_path / "quiet.tenon")
    reported = compile_model(path, "--report-fusions")
    assert not quiet.stderr
    assert reported.read_bytes() == (tmp_path / "quiet.tenon").read_bytes()


def test_weights_are_prepared_without_folding(tmp_path):
    """Only whole nodes stay, or kernels could not pack their weights."""
    g = Graph()
    for name in ("ConstFoldPass", "ConvBatchNormFusion"):
        PATTERNS[name].build(g, False)
    compiled = compile_model(save_model(g, tmp_path), "--skip", "ConstFoldPass")
    assert inspect(compiled)[1].keys() == {"exp", "matmul", "conv", "kernels"}


def test_batch_norm_with_a_large_mean(check):
    """Multiplied out, as in ONNX Runtime, it would lose most of its digits."""
    g, mean = Graph(), np.full(4, 1e5, np.float32)
    x, scale, bias = floats(2, 4) + mean, floats(4), floats(4)
    g.result("BatchNormalization", g.feed(x), scale, bias, mean, [3.0] * 4, epsilon=1.0)
    files = check(g, expected=[(x - mean) / 2 * scale + bias])
    assert "BatchNormToScaleFusion" in inspect(files["tuned"])[0]


def test_dynamic_shapes(check):
    g = Graph()
    x = g.input("x", ["n", "t", 4])
    merged = dense(g, dense(g, x, 4, 24), 24, 4)
    rows = dense(g, g.node("Reshape", merged, [-1, 4]), 4, 4)
    y = g.result("Reshape", rows, g.node("Shape", x))
    # Only a run can tell that `n * t` is even.
    g.result("Reshape", g.node("Reshape", y, [-1, 8]), [-1])
    padded = g.node("Pad", g.node("Transpose", x, perm=[0, 2, 1]), [1, 1], None, [2])
    g.result("Conv", padded, floats(2, 4, 3))
    files = check(g, {"x": floats(2, 3, 4)}, {"x": floats(1, 6, 4)})
    fired = inspect(files["tuned"])[0].keys()
    assert {"FullConnectedFusion", "TensorDotFusion", "ConvPadFusion"} <= fired
    with pytest.raises(AssertionError, match="the input has 12 elements"):
        run_model(files["tuned"], {"x": floats(1, 3, 4)})


def test_tensorflow_graph(tmp_path):
    """The patterns also match in TensorFlow's own ops, and in a function."""
    g = graphdef.Graph()
    x = g.feed(floats(2, 3, 8))
    mean = g.add("Mean", x, [2], keep_dims=True)
    squares = g.add("SquaredDifference", x, g.add("StopGradient", mean))
    variance = g.add("Mean", squares, [2], keep_dims=True)
    factor = g.add("Rsqrt", g.add("AddV2", variance, 1e-3))
    factor = g.add("Mul", factor, floats(8).tolist())
    shift = g.add("Sub", floats(8).tolist(), g.add("Mul", mean, factor))
    x = g.add("AddV2", g.add("Mul", x, factor), shift)
    x = g.add("MatMul", g.add("Reshape", x, [6, 8]), floats(8, 4).tolist())
    x = g.add("Unpack", g.add("Reshape", x, [2, 3, 4]), num=2, axis=0)
    rows = [g.add("MatMul", f"{x}:{i}", floats(4, 4).tolist()) for i in range(2)]
    x = g.add("Reshape", g.add("Pack", *rows, N=2, axis=0), [6, 4])
    g.define(
        "cell",
        ["x", "w"],
        ["cell:z:0"],
        ("one", "Const", [], {"value": np.array(1, np.int32)}),
        ("both", "ConcatV2", ["x", "x", "one:output:0"], {"N": 2}),
        ("all", "MatMul", ["both:output:0", "w"], {}),
        ("gates", "Split", ["one:output:0", "all:product:0"], {"num_split": 4}),
        *(
            (f"g{i}", "Tanh" if i == 1 else "Sigmoid", [f"gates:output:{i}"], {})
            for i in range(4)
        ),
        ("new", "Mul", ["g0:y:0", "g1:y:0"], {}),
        ("old", "Mul", ["g2:y:0", "g3:y:0"], {}),
        ("cell", "AddV2", ["new:z:0", "old:z:0"], {}),
    )
    cell = graphdef.function("cell")
    weights = (floats(8, 16) / 4).tolist()
    g.add("If", np.array(True), x, weights, then_branch=cell, else_branch=cell)
    path = g.save(tmp_path)
    files = compile_model(path, "-O0", name="plain"), compile_model(path)
    plain, tuned = (run_model(file, g.feeds)[0] for file in files)
    assert_matches(tuned, plain)
    assert inspect(files[1])[0].keys() >= {
        "TfNormFusion",
        "TensorDotFusion",
        "BatchMatMulFusion",
        "TfLstmCellFusion",
    }


def test_clamps_in_any_order(tmp_path):
    """Every chain of three gives the bits that -O0 does, signs of zeros included."""
    g = Graph()
    x = np.array([-np.inf, -2, -0.0, 0, 0.5, 2, np.inf, np.nan], np.float32)
    steps = [("Relu",), ("Max", 0.0), ("Max", 1.0), ("Min", 0.0), ("Min", -1.0)]
    chains = []
    for order in np.ndindex(5, 5, 5):
        # An input of its own, so that no two chains share a step.
        y = g.feed(x)
        for op, *bound in (steps[i] for i in order):
            y = g.node(op, y, *bound)
        chains.append(y)
    g.result("Concat", *chains, axis=0)
    path = save_model(g, tmp_path)
    files = compile_model(path, "-O0", name="plain"), compile_model(path)
    plain, tuned = (run_model(file, g.feeds)[0] for file in files)
    assert inspect(files[1])[0]["ActivationFusion"] > 100
    np.testing.assert_array_equal(tuned, plain)
    np.testing.assert_array_equal(
        np.signbit(tuned[plain == 0]), np.signbit(plain[plain == 0])
    )
