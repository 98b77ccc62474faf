"""Compiles linalg on tensors, and compares with NumPy."""

import numpy as np
import pytest
from harness import (
    LEVELS,
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)

from tenon_utils import bench_linalg

PROBE = ROOT / "build" / "lib" / "libprobe.so"
INPUTS = ROOT / "test" / "EndToEnd" / "Inputs"


def compile_body(folder, name, inputs, count, *flags):
    """Compiles the function in Inputs/linalg-NAME.mlir, which has `count` results."""
    g = Graph()
    for input_name, (shape, dtype) in inputs.items():
        g.input(input_name, shape, dtype)
    for _ in range(count):
        g.result("Identity", next(iter(inputs)))
    body = f"probe-body{{file={INPUTS}/linalg-{name}.mlir}}"
    path = save_model(g, folder)
    return compile_model(path, "--plugin", PROBE, "--pass", body, *flags)


def structured(x, w):
    windows = np.lib.stride_tricks.sliding_window_view(x, 2, axis=1)
    return [
        x + 1,
        x * 2,
        x.T,
        x.sum(1) / np.float32(x.shape[1]),
        x @ w,
        x @ w + 2,
        x.max(1, keepdims=True, initial=-np.inf),
        x.argmax(1, keepdims=True),
        windows[:, ::2].sum(2),
        x[:, ::-1],
        x[:, 1:4:2].reshape(-1),
        np.repeat(x, 2, axis=0),
        x @ np.float32([1, 2, 3, 4]),
    ]


@pytest.mark.parametrize("level", LEVELS)
def test_structured_ops(tmp_path, level):
    inputs = {"x": (["n", 4], np.float32), "w": ([4, 3], np.float32)}
    compiled = compile_body(tmp_path, "structured", inputs, 13, *LEVELS[level])
    for n in 1, 5, 3000:
        feeds = {"x": floats(n, 4), "w": floats(4, 3)}
        outputs = run_model(compiled, feeds, "--threads", 2)
        expected = structured(**feeds)
        for i, pair in enumerate(zip(outputs, expected, strict=True)):
            assert_matches(*pair, f"result {i} for n = {n}")


@pytest.mark.parametrize("target", ["x86-64", "host"])
def test_math(tmp_path, target):
    inputs = {"x": ([6], np.float32)}
    compiled = compile_body(tmp_path, "math", inputs, 1, "--target", target)
    x = np.float32([0.5, 1.25, 2.5, 3.75, 4.5, 7])
    terms = np.exp2(x), np.log2(x), np.log10(x), np.cbrt(x), 1 / np.sqrt(x)
    terms += np.trunc(x), np.floor(x + 0.5), np.rint(x), x * x + x, np.arctan2(x, x)
    assert_matches(run_model(compiled, {"x": x})[0], sum(terms))


def test_swiglu_gets_the_kernels_of_built_in_ops(tmp_path):
    feeds = {"x": floats(9, 24)}
    sources = [
        bench_linalg.write_model(tmp_path, f, 24, 40) for f in bench_linalg.FORMS
    ]
    built_in, lowered = (
        compile_model(path, "--plugin", bench_linalg.PLUGIN, name=path.stem)
        for path in sources
    )
    kernels = bench_linalg.list_kernels(lowered)
    assert kernels == bench_linalg.list_kernels(built_in)
    assert sorted(name for name, _ in kernels) == ["gate", "up"]
    assert_matches(run_model(lowered, feeds)[0], run_reference(sources[0], feeds)[0])


def test_checks_at_run_time(tmp_path):
    inputs = {"table": (["n"], np.int32), "at": (["m"], np.int32)}
    inputs["by"] = (["k"], np.int32)
    compiled = compile_body(tmp_path, "checks", inputs, 1)

    def feeds(at, by):
        values = [7, -7, -(2**31)], at, by
        return dict(zip(inputs, map(np.int32, values), strict=True))

    found = run_model(compiled, feeds([1, 0, 0], [2, 2, -2]))[0]
    assert_matches(found, np.int32([-4, 3, -4]))
    for at, by, message in [
        ([3], [1], "an index is out of range"),
        ([-1], [1], "an index is out of range"),
        ([0], [0], "an integer is divided by 0"),
        ([2], [-1], "an integer division overflows"),
        ([0, 1], [1], "an axis has 1 elements, but its loop has 2 steps"),
    ]:
        arguments = run_arguments(compiled, feeds(at, by))
        assert message in tool("tenon-run", *arguments, status=1).stderr
