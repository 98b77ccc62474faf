"""--precision, --weight-type and --max-error, against ONNX Runtime in float32."""

import json
import re

import ml_dtypes
import numpy as np
import pytest
import tenon
from harness import (
    TARGETS,
    Graph,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_reference,
    save_model,
    tool,
)
from test_libraries import QEMU_ARM, emit, link, run

# The least and the most relative error of one layer. Rounding to steps of s has a standard
# deviation of 0.29 s, and a normal distribution spans about 7 standard deviations.
ERRORS = {"int16": (1e-5, 3e-4), "bfloat16": (5e-4, 4e-3), "int8": (3e-3, 2.5e-2)}


def distance(found, expected):
    return np.linalg.norm(np.float64(found) - expected) / np.linalg.norm(expected)


def inspect(path):
    return json.loads(tool("tenon", "inspect", path, "--json").stdout)


def get_precisions(path):
    kernels = inspect(path)["kernels"]
    return [kernel["precision"] for kernel in kernels if kernel["precision"]]


def save_samples(folder, samples):
    for index, sample in enumerate(samples):
        np.savez(folder / f"sample{index}.npz", **sample)
    return ["--calibration", *(folder / f"sample{i}.npz" for i in range(len(samples)))]


def layers(batch="n"):
    """Odd sizes, a long K, groups, padding, and a concatenation that is read in place."""
    g = Graph()
    x = g.input("x", [batch, 18, 9, 11])
    g.result("Conv", x, floats(21, 18, 3, 3), floats(21), pads=[1] * 4, strides=[2, 1])
    g.result("Conv", x, floats(10, 9, 1, 3), group=2, dilations=[1, 2])
    g.result(
        "Conv", g.node("Concat", x, g.node("Relu", x), axis=1), floats(40, 36, 1, 1)
    )
    g.result("Gemm", g.node("Flatten", x), floats(37, 1782), floats(37), transB=1)
    g.result("MatMul", x, floats(11, 5))
    return g


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("precision", ERRORS)
def test_each_precision_has_its_own_error(tmp_path, precision, target):
    path = save_model(layers(), tmp_path)
    compiled = compile_model(path, "--precision", precision, "--target", target)
    assert get_precisions(compiled) == [precision] * 5
    model, (least, most) = tenon.load(compiled), ERRORS[precision]
    for batch in (1, 7):
        feed = {"x": floats(batch, 18, 9, 11)}
        alone, together = (list(model.run(feed, threads=n).values()) for n in (1, 3))
        np.testing.assert_equal(together, alone)
        for found, expected in zip(alone, run_reference(path, feed), strict=True):
            assert least < distance(found, expected) < most
    assert all(y.size == 0 for y in model.run({"x": floats(0, 18, 9, 11)}).values())


@pytest.mark.parametrize("target", ["aarch64", "aarch64-dotprod", "aarch64-i8mm"])
@pytest.mark.parametrize("precision", ERRORS)
def test_arm(tmp_path, precision, target):
    path, x = save_model(layers(3), tmp_path), floats(3, 18, 9, 11)
    flags = "--target", target, "--precision", precision
    program = link(emit(path, tmp_path / "libnet.a", *flags), "aarch64-linux-gnu-gcc")
    found = np.frombuffer(run(*QEMU_ARM, program, input=x.tobytes()).stdout, np.float32)
    least, most = ERRORS[precision]
    for expected in run_reference(path, {"x": x}):
        own, found = np.split(found, [expected.size])
        assert least < distance(own, expected.ravel()) < most


@pytest.mark.parametrize(
    ("target", "precision", "instruction"),
    [
        ("x86-64-v3", "int16", r"vpmaddwd.*ymm"),
        ("x86-64-v3", "int8", r"vpmaddubsw.*ymm"),
        ("x86-64-v3-vnni", "int16", r"\{vex\}\s+vpdpwssd.*ymm"),
        ("x86-64-v4-vnni", "int16", r"vpdpwssd.*zmm"),
        ("x86-64-v4-vnni", "int8", r"vpdpbusd.*zmm"),
        ("x86-64-v4-bf16", "bfloat16", r"vdpbf16ps.*zmm"),
        ("aarch64-i8mm", "bfloat16", "bfdot"),
        ("aarch64-i8mm", "int8", "smmla"),
    ],
)
def test_instructions(tmp_path, target, precision, instruction):
    flags = "--target", target, "--precision", precision, "--emit=asm", "-o", "-"
    text = tool("tenon", "compile", save_model(layers(), tmp_path), *flags).stdout
    assert re.search(instruction, text)


def matmul(weights):
    g = Graph()
    g.result("MatMul", g.input("x", ["n", len(weights)], weights.dtype), weights)
    return g


@pytest.mark.parametrize("precision", ERRORS)
def test_rows_do_not_disturb_each_other(tmp_path, precision):
    """Equal signs and magnitudes give the largest sums, which must not overflow."""
    weights = np.concatenate([np.ones((1500, 20), "f"), floats(1500, 20) * 1e-6], 1)
    x = floats(8, 1500)
    x[0], x[1], x[2], x[3] = 1, x[1] * 1e30, x[2] * 1e-17, 0
    x[4, 7], x[5, 9], x[6, 1:] = np.nan, np.inf, 0
    model = tenon.compile(save_model(matmul(weights), tmp_path), precision=precision)
    (found,) = model.run({"x": x}).values()
    assert not found[3].any() and not np.isfinite(found[4:6]).any()
    for row in (0, 1, 2, 6, 7):
        terms = np.linalg.norm(np.float64(x[row])) * np.linalg.norm(weights, axis=0)
        error = abs(found[row] - np.float64(x[row]) @ weights)
        assert (error <= terms * ERRORS[precision][1]).all()


def test_calibration_evens_out_the_channels(tmp_path):
    g, sizes = Graph(), np.float32([1000] + [1] * 31).reshape(32, 1, 1)
    x = g.node("Conv", g.input("x", [1, 32, 8, 8]), floats(32, 32, 1, 1) / sizes)
    g.result("Conv", g.node("Relu", x), floats(32, 1, 3, 3), group=32, pads=[1] * 4)
    path = save_model(g, tmp_path)
    feed, *samples = ({"x": floats(1, 32, 8, 8) * sizes} for _ in range(17))
    (expected,) = run_reference(path, feed)
    errors = []
    for more in ([], save_samples(tmp_path, samples)):
        compiled = compile_model(path, "--precision=int8", *more)
        assert get_precisions(compiled) == ["int8"] * (2 if more else 1)
        errors.append(distance(*tenon.load(compiled).run(feed).values(), expected))
    assert errors[0] > 0.5 and errors[1] < 0.05


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("kind", "share", "most"),
    [("float16", 0.5, 4e-4), ("int8", 0.25, 0.012), ("int4", 0.22, 0.11)],
)
def test_weight_types(tmp_path, kind, share, most, target):
    g = Graph()
    x = g.node("Gather", floats(512, 256), g.input("ids", ["n"], np.int64))
    y = g.result("Gemm", x, floats(256, 1000), floats(1000))
    image = g.node("Reshape", y, [1, 40, 25, -1])
    g.result("Conv", image, floats(100, 40, 3, 1), floats(100), strides=[2, 1])
    path = save_model(g, tmp_path)
    compiled = compile_model(path, "--weight-type", kind, "--target", target)
    # SSE2 has no instruction that widens float16.
    if (kind, target) != ("float16", "x86-64"):
        size = inspect(compiled)["targets"][0]["weight_bytes"]
        assert size < 1.06 * share * path.stat().st_size
    for count in (1, 30):
        feed = {"ids": integers(0, 512, count)}
        found = tenon.load(compiled).run(feed).values()
        for y, expected in zip(found, run_reference(path, feed), strict=True):
            assert most / 4 < distance(y, expected) < most * 1.3


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_half_model_keeps_its_size_and_its_numbers(tmp_path, dtype):
    weights = floats(700, 300).astype(dtype)
    weights[0, :2] = 2**-24, -0.0
    g = Graph()
    x = g.node("MatMul", g.input("x", ["n", 700], dtype), weights)
    g.result("Cast", x, to=1)
    path = save_model(g, tmp_path)
    compiled = compile_model(path)
    assert compiled.stat().st_size < 1.1 * path.stat().st_size
    for x in (np.eye(1, 700), floats(1, 700), floats(40, 700)):
        (found,) = tenon.load(compiled).run({"x": x.astype(dtype)}).values()
        expected = np.float64(x.astype(dtype)) @ np.float64(weights)
        assert_matches(found, np.float32(expected), rtol=1e-5, atol=1e-4 * abs(x).std())


@pytest.fixture
def network(tmp_path):
    """Layer 'MatMul_0' is nearly all of the output, and two others a small part."""
    g = Graph()
    x = g.input("x", [64, 512])
    main = g.node("MatMul", x, floats(512, 512))
    side = g.node(
        "MatMul",
        g.node("Relu", g.node("MatMul", x, floats(512, 1024))),
        floats(1024, 512) / 500,
    )
    g.result("Add", g.node("Abs", main), g.node("Abs", side))
    return save_model(g, tmp_path)


def draw(count):
    return [{"x": floats(64, 512)} for _ in range(count)]


VNNI = "--target=x86-64-v3-vnni"


@pytest.mark.parametrize(
    ("budget", "chosen"),
    [
        (1e-6, ["float32"] * 3),
        (3e-5, ["float32", "int16", "int16"]),
        (5e-4, ["int16"] * 3),
        (4e-3, ["int16", "int8", "int8"]),
        (0.05, ["int8"] * 3),
    ],
)
def test_a_budget_goes_to_the_layers_that_can_bear_it(network, budget, chosen):
    flags = [f"--max-error={budget}", *save_samples(network.parent, draw(8))]
    said = tool("tenon", "compile", network, VNNI, *flags).stderr
    assert re.findall(r"^  (\w+) .* MatMul_\d$", said, re.MULTILINE) == chosen
    assert float(re.search(r"the error is (\S+) on 2 samples", said)[1]) <= budget

    model, (feed,) = tenon.load(compile_model(network, *flags)), draw(1)
    assert distance(*model.run(feed).values(), *run_reference(network, feed)) < budget


def test_an_offset_hides_no_error(tmp_path):
    """int8 is about 1e-2 of the spread off, which is 2e-3 of these values."""
    g = Graph()
    logits = g.node("MatMul", g.input("x", [64, 512]), floats(512, 512))
    g.result("Sub", logits, np.float32(110))
    flags = [VNNI, "--max-error=5e-3", *save_samples(tmp_path, draw(4))]
    said = tool("tenon", "compile", save_model(g, tmp_path), *flags).stderr
    assert re.findall(r"^  (\w+) .* MatMul_\d$", said, re.MULTILINE) == ["int16"]


def test_a_choice_is_reproducible_and_can_be_edited(network):
    folder, file = network.parent, network.with_name("choice.txt")
    flags = [VNNI, "--max-error=4e-3", *save_samples(folder, draw(4))]
    first = compile_model(network, *flags, "--save-layer-precisions", file, name="a")
    assert compile_model(network, *flags, name="b").read_bytes() == first.read_bytes()
    assert str(folder).encode() not in first.read_bytes()

    def get_ir(*more):
        return tool("tenon", "compile", network, *more, "--emit=mlir", "-o", "-").stdout

    stored = VNNI, "--layer-precisions", file
    assert get_ir(*stored) == get_ir(*flags)
    text = file.read_text().replace("int8 MatMul_1", " bfloat16\tMatMul_1 ")
    for end in ("\n", "\r\n", "\r"):
        file.write_bytes(text.replace("\n", end).encode("utf-8-sig"))
        edited = compile_model(network, *stored)
        assert sorted(get_precisions(edited)) == ["bfloat16", "int16", "int8"]
    assert "in bfloat16" in tool("tenon", "inspect", edited).stdout
    tool("tenon", "inspect", edited, "--svg", folder / "picture.svg")
    assert "matmul:int8" in (folder / "picture.svg").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("int8 MatMul_7", "line 1: the model has no layer 'MatMul_7'; did you mean"),
        ("#\nint7 MatMul_0", "line 2: 'int7' is none of float32, int16,"),
        ("signed 1", "a range must follow a layer"),
        ("int8 MatMul_0\nsigned 1 2", "has 512 input channels, but the range has 2"),
        ("int8 MatMul_0\nsigned" + " nan" * 512, "'nan' is not a magnitude"),
    ],
    ids=range(5),
)
def test_a_bad_choice(network, text, message):
    network.with_name("choice.txt").write_text(text)
    flags = "--layer-precisions", network.with_name("choice.txt")
    assert message in tool("tenon", "compile", network, *flags, status=1).stderr


def test_bad_samples_and_budgets(network):
    def refuse(*flags, status=1):
        said = tool("tenon", "compile", network, *flags, status=status).stderr
        assert not network.with_suffix(".tenon").exists()
        return said

    def given(*samples):
        return "--max-error=0.01", *save_samples(network.parent, samples)

    good, other = draw(2)
    assert "needs samples" in refuse("--max-error=0.01", status=2)
    assert "above 0 and below 1" in refuse("--max-error=2%", status=2)
    assert "cannot be met" in refuse(
        *given(good, other)[1:], "--max-error=1e-9", status=2
    )
    assert "needs --max-error" in refuse(*given(good)[1:], status=2)
    assert "at least 2 samples" in refuse(*given(good))
    assert "missing.npz" in refuse(*given(good), network.with_name("missing.npz"))
    assert re.search("sample 2: .*64x3", refuse(*given(good, {"x": floats(64, 3)})))
    poisoned = {"x": np.full((64, 512), np.inf, "f")}
    assert "sample 2: input 'x' has a value that is not" in refuse(
        *given(good, poisoned)
    )
    assert "cannot be met" in refuse(*given(good, other), "--weight-type=int4")


@pytest.mark.parametrize(
    "flag",
    [
        "--precision=int16",
        "--precision=bfloat16",
        "--precision=int8",
        "--weight-type=int4",
        "--max-error=0.02",
    ],
)
def test_verify_accepts_the_declared_tolerance(network, flag):
    samples = save_samples(network.parent, draw(4)) if "max" in flag else []
    assert (
        "verified"
        in tool("tenon", "compile", network, "--verify", flag, *samples).stderr
    )


def test_python_and_a_tenonfile_take_the_same_options(network, monkeypatch):
    samples = draw(4)
    save_samples(network.parent, samples)
    model = tenon.compile(network, max_error=0.05, calibration=samples)
    model.save(network.with_name("python.tenon"))
    files = [f"sample{i}.npz" for i in range(4)]
    rule = f'model(name = "m", src = "model.onnx", max_error = 0.05, calibration = {files})'
    network.with_name("Tenonfile").write_text(rule)
    monkeypatch.chdir(network.parent)
    tool("tenon", "build")
    built = network.parent / "tenon-out/m.tenon"
    assert get_precisions(built)
    assert built.read_bytes() == network.with_name("python.tenon").read_bytes()


def test_a_model_with_state_and_a_loop(tmp_path):
    g = Graph()
    x, h = g.input("x", [4, 64, 256]), g.input("h0", [1, 64, 256])
    x = g.node("MatMul", x, floats(256, 256) / 16)
    weights = floats(1, 256, 256) / 16, floats(1, 256, 256) / 32
    y, last = g.node("RNN", x, *weights, None, None, h, hidden_size=256, outputs=2)
    g.output(y, last)
    path, samples = save_model(g, tmp_path), [{"x": floats(4, 64, 256)} for _ in "abc"]
    expected = run_reference(path, samples[0] | {"h0": np.zeros((1, 64, 256), "f")})
    for options in ({"max_error": 0.03, "calibration": samples}, {"precision": "int8"}):
        model = tenon.compile(path, state={"h0": last}, **options)
        assert 1e-5 < distance(model.run(samples[0])[y], expected[0]) < 0.03


@pytest.mark.parametrize("target", ["portable", "opencl"])
def test_other_back_ends_take_the_result(network, target):
    compiled = compile_model(network, "--precision=int8", "--target", target)
    model = (tenon.compile if target == "portable" else tenon.load)(compiled)
    (feed,) = draw(1)
    error = distance(*model.run(feed).values(), *run_reference(network, feed))
    assert ERRORS["int8"][0] < error < ERRORS["int8"][1]
