"""Which device a model gets: limits, the caller's choice, and forked processes.

The mock of OpenCL changes what PoCL says of itself. The numbers are those of CL/cl.h.
"""

import ctypes
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ROOT,
    Graph,
    compile_model,
    floats,
    run_arguments,
    run_model,
    save_model,
    tool,
    whole,
)

TYPE, MAX_WORK_GROUP_SIZE, MAX_WORK_ITEM_SIZES = 0x1000, 0x1004, 0x1005
MAX_MEM_ALLOC_SIZE, SINGLE_FP_CONFIG, GLOBAL_MEM_SIZE = 0x1010, 0x101B, 0x101F
LOCAL_MEM_SIZE, DOUBLE_FP_CONFIG, KERNEL_WORK_GROUP_SIZE = 0x1023, 0x1032, 0x11B0
GPU, DENORM, INF_NAN, ROUND_TO_NEAREST, ROUNDED_DIVISION = 4, 1, 2, 4, 128
IEEE = DENORM | INF_NAN | ROUND_TO_NEAREST

X = np.arange(64 * 64, dtype=np.float32).reshape(64, 64) % 7


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    """Programs see a GPU. This sets the answer to another query."""
    ctypes.CDLL("libOpenCL.so.1")
    mapped = Path("/proc/self/maps").read_text().split()
    real = next(path for path in mapped if "/libOpenCL.so" in path)
    monkeypatch.setenv("MOCK_OPENCL_REAL", real)
    monkeypatch.setenv("MOCK_OPENCL_LOG", str(tmp_path / "calls"))
    folders = (
        ROOT / "build/test/Runtime" / name for name in ("MockOpenCL", "MockCuda")
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(map(str, folders)))

    def pretend(query, answer):
        monkeypatch.setenv(f"MOCK_OPENCL_{query:04X}", str(answer))

    pretend(TYPE, GPU)
    return pretend


def square(folder, target, rows=64):
    g = Graph()
    g.result("MatMul", g.input("x", [rows, 64]), X)
    return compile_model(save_model(g, folder), f"--target={target}", name=target)


def chosen(compiled, *flags):
    """The target that `tenon-run` takes, with its notes."""
    np.testing.assert_array_equal(run_model(compiled, {"x": X}, *flags)[0], X @ X)
    done = tool("tenon-run", "bench", compiled, "--runs=1", "--json", *flags)
    return json.loads(done.stdout)["target"], done.stderr


def refusal(compiled, *flags, x=X):
    arguments = run_arguments(compiled, {"x": x})
    return tool("tenon-run", *arguments, *flags, status=1).stderr


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


# Limits


@pytest.mark.parametrize(
    ("query", "answer", "message"),
    [
        (MAX_WORK_GROUP_SIZE, 128, "limit is 128 (CL_DEVICE_MAX_WORK_GROUP_SIZE)"),
        (MAX_WORK_ITEM_SIZES, 255, "limit is 255 (CL_DEVICE_MAX_WORK_ITEM_SIZES)"),
        (KERNEL_WORK_GROUP_SIZE, 64, "limit is 64 (CL_KERNEL_WORK_GROUP_SIZE)"),
        (LOCAL_MEM_SIZE, 8192, "limit is 8192 (CL_DEVICE_LOCAL_MEM_SIZE)"),
        # The weights have 16384 bytes, and the arena twice as many.
        (MAX_MEM_ALLOC_SIZE, 16000, "its limit is 16000 bytes"),
        (MAX_MEM_ALLOC_SIZE, 20000, "its limit is 20000 bytes"),
        (GLOBAL_MEM_SIZE, 40000, "' has 40000"),
        (SINGLE_FP_CONFIG, DENORM | ROUND_TO_NEAREST, "lacks infinity, NaN"),
    ],
)
def test_limits_of_opencl(tmp_path, pretend, query, answer, message):
    both = square(tmp_path, "opencl,x86-64")
    assert chosen(both) == ("opencl", "")
    pretend(query, answer)
    target, note = chosen(both)
    assert target == "x86-64" and message in note
    assert message in refusal(square(tmp_path, "opencl"))


@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("THREADS", 128, "256 threads in a block, but the limit is 128"),
        ("SHARED", 8192, "bytes of shared memory, but the limit is 8192"),
        ("MEMORY", 40000, "' has 40000"),
    ],
)
def test_limits_of_cuda(tmp_path, mock_cuda, monkeypatch, setting, value, message):
    monkeypatch.setenv(f"MOCK_CUDA_{setting}", str(value))
    target, note = chosen(square(tmp_path, "cuda,x86-64"))
    assert target == "x86-64" and message in note
    assert message in refusal(square(tmp_path, "cuda"))


@pytest.mark.parametrize("kind", ["opencl", "cuda"])
def test_limits_hold_for_released_files(tmp_path, pretend, monkeypatch, kind):
    pretend(KERNEL_WORK_GROUP_SIZE, 64)
    monkeypatch.setenv("MOCK_CUDA_THREADS", "64")
    stored = ROOT / f"test/Frozen/format-1-host-1-ops-1/{kind}.tenon"
    assert "but the limit is 64" in tool("tenon-run", "bench", stored, status=1).stderr


GROW = """
import os, sys, numpy as np, tenon
model, weights = tenon.load(sys.argv[1]), np.load(sys.argv[2])
for rows in 2, 4000, 3:
    x = np.ones((rows, 64), np.float32)
    before = os.path.getsize(sys.argv[3])
    (y,) = model.run({"x": x}).values()
    assert (y == x @ weights).all()
    calls = open(sys.argv[3]).read()[before:]
    print("cuLaunchKernel" in calls or "clEnqueueNDRangeKernel" in calls)
del model
"""


@pytest.mark.parametrize("kind", ["opencl", "cuda"])
def test_the_cpu_takes_a_run_that_is_too_large(tmp_path, pretend, monkeypatch, kind):
    pretend(MAX_MEM_ALLOC_SIZE, 100_000)
    monkeypatch.setenv("MOCK_CUDA_MEMORY", "100000")
    monkeypatch.setenv("MOCK_CUDA_LOG", str(tmp_path / "calls"))
    both = square(tmp_path, f"{kind},x86-64", "n")
    np.save(tmp_path / "weights.npy", X)
    on_device = run_python(GROW, both, tmp_path / "weights.npy", tmp_path / "calls")
    assert on_device.split() == ["True", "False", "True"]
    large = np.ones((4000, 64), np.float32)
    assert "cannot allocate" in refusal(both, f"--device={kind}", x=large)


def test_a_device_with_no_float64(tmp_path, pretend):
    pretend(DOUBLE_FP_CONFIG, 0)
    g, x = Graph(), floats(100, dtype=np.float64)
    g.result("Neg", g.input("x", [100], np.float64))
    source = save_model(g, tmp_path)
    assert "float64" in refusal(compile_model(source, "--target=opencl"), x=x)
    both = compile_model(source, "--target=opencl,x86-64")
    assert "cl_khr_fp64" in tool("tenon-run", *run_arguments(both, {"x": x})).stderr
    np.testing.assert_array_equal(run_model(both, {"x": x})[0], -x)


# What OpenCL is asked for


def read_calls(folder):
    return [line.split(" ", 1) for line in (folder / "calls").read_text().splitlines()]


def test_a_session_has_one_queue(tmp_path, pretend):
    g = Graph()
    left, right = g.feed(whole(9, 9)), g.feed(whole(9, 9))
    g.result("MatMul", g.node("MatMul", left, left), g.node("MatMul", right, right))
    compiled = compile_model(save_model(g, tmp_path), "--target=opencl")
    report = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)
    assert len({kernel["stream"] for kernel in report["kernels"]}) == 2
    (found,) = run_model(compiled, g.feeds)
    np.testing.assert_array_equal(found, np.matmul(*(x @ x for x in g.feeds.values())))
    calls = read_calls(tmp_path)
    assert len({queue for call, queue in calls if call.startswith("clEnqueue")}) == 1


@pytest.mark.parametrize("has_option", [True, False])
def test_division_and_roots_round_correctly(tmp_path, pretend, has_option):
    pretend(SINGLE_FP_CONFIG, IEEE | ROUNDED_DIVISION * has_option)
    specials = [0, -0.0, np.inf, -np.inf, np.nan, 2.0**-149, 2.0**-126, 2.0**127]
    powers = np.exp2(np.linspace(-60, 60, 600).round())
    x = np.float32([*floats(600) * powers, *range(1, 200), *specials])
    g = Graph()
    g.result("Div", g.feed(x[:, None]), g.feed(x))
    g.result("Sqrt", g.feed(np.abs(floats(100, 1) * x[:-1])))
    g.result("Sqrt", "in1")
    compiled = compile_model(save_model(g, tmp_path), "--target=opencl")
    with np.errstate(all="ignore"):
        expected = [x[:, None] / x, np.sqrt(g.feeds["in2"]), np.sqrt(x)]
    for found, wanted in zip(run_model(compiled, g.feeds), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)
        assert (np.signbit(found) == np.signbit(wanted))[wanted == 0].all()
    options = dict(read_calls(tmp_path))["clBuildProgram"]
    assert ("-cl-fp32-correctly-rounded-divide-sqrt" in options) == has_option
    assert ("-DTENON_INEXACT_DIVISION" in options) != has_option


# The choice


def test_cpu_code_beats_opencl_on_a_cpu(tmp_path, monkeypatch):
    both = square(tmp_path, "opencl,x86-64")
    assert chosen(both) == ("x86-64", "")
    assert chosen(square(tmp_path, "opencl,portable")) == ("opencl", "")
    for device in "opencl", "opencl:0", "cuda,opencl,cpu":
        assert chosen(both, f"--device={device}") == ("opencl", "")
    monkeypatch.setenv("TENON_OPENCL_DEVICE", "0")
    assert chosen(both) == ("opencl", "")
    assert chosen(both, "--device=cpu") == ("x86-64", "")


def test_cpu_code_beats_a_gpu_with_no_subnormals(tmp_path, pretend):
    pretend(SINGLE_FP_CONFIG, IEEE - DENORM)
    both = square(tmp_path, "opencl,x86-64")
    target, note = chosen(both)
    assert target == "x86-64" and "flushes subnormal numbers" in note
    assert chosen(both, "--device=opencl") == ("opencl", "")


def test_a_device_that_is_not_there(tmp_path, mock_cuda):
    every = square(tmp_path, "cuda,opencl,x86-64")
    assert "no device 1, as CUDA has 1 device" in refusal(every, "--device=cuda:1")
    assert "not the number of a device: 0 is '" in refusal(every, "--device=opencl:9")
    target, note = chosen(every, "--device=cuda:1,auto")
    assert target == "x86-64" and "no device 1" in note
    assert chosen(every, "--device=cuda:1,cuda:0")[0] == "cuda"
    for device in (
        "gpu",
        "cuda:",
        "cuda:-1",
        "cuda:1x",
        "cuda:99999999999",
        "cpu:0",
        "cpu,",
    ):
        assert "is not a device; expected" in refusal(every, f"--device={device}")
    error = refusal(square(tmp_path, "x86-64"), "--device=cuda")
    assert "no code for the device 'cuda'; its targets are x86-64" in error
    arguments = run_arguments(every.with_name("model.onnx"), {"x": X})
    flags = ["--target=cuda", "--device=cuda:3"]
    assert "no device 3" in tool("tenon", "run", *arguments, *flags, status=1).stderr


CHOOSE = """
import sys, warnings, tenon
source, compiled, cuda = *sys.argv[1:], "CUDAExecutionProvider"
print(tenon.load(compiled).device)
print(tenon.load(compiled, device="cuda:1").device)
print(tenon.compile(source, target="cuda", device="cuda:2").device)
print(tenon.InferenceSession(compiled, device="cuda:2").model.device)
print(tenon.InferenceSession(compiled, None, [cuda], [{"device_id": "1"}]).model.device)
# The second comes from the cache.
for index in 1, 2:
    providers = [(cuda, {"device_id": index}), "CPUExecutionProvider"]
    print(tenon.InferenceSession(source, providers=providers, target="cuda").model.device)
with warnings.catch_warnings(record=True) as caught:
    print(tenon.InferenceSession(compiled, providers=[cuda]).get_providers()[0])
    session = tenon.InferenceSession(compiled, providers=[(cuda, {"device_id": 3})])
(warning,) = caught
print(session.model.target, "there is no device 3" in str(warning.message))
"""


def test_python_chooses_a_gpu(tmp_path, mock_cuda, monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_DEVICES", "3")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    compiled = square(tmp_path, "cuda,x86-64")
    lines = run_python(CHOOSE, tmp_path / "model.onnx", compiled).splitlines()
    assert lines == [
        "Mock GPU",
        *(f"Mock GPU {index}" for index in (1, 2, 2, 1, 1, 2)),
        "CUDAExecutionProvider",
        "x86-64 True",
    ]


# Forked processes

FORK = """
import os, signal, sys, numpy as np, tenon
from pathlib import Path
from tenon_utils.runtime import Session
alone, both = map(Path, sys.argv[1:])
feeds = {"x": np.ones((64, 64), np.float32)}
models = [tenon.load(alone), tenon.load(both)]
(wanted,) = models[0].run(feeds).values()
session = Session(alone, 1, feeds)
session.run()

def attempt(action):
    try:
        (found,) = action().values()
        print("right" if (found == wanted).all() else "wrong", flush=True)
    except (tenon.Error, SystemExit) as error:
        print("refused" if "forked" in str(error) else error, flush=True)

if os.fork() == 0:
    # Ends a child that hangs.
    signal.alarm(300)
    attempt(session.run)
    attempt(lambda: models[0].run(feeds))
    attempt(lambda: tenon.load(alone).run(feeds))
    attempt(lambda: tenon.load(both).run(feeds))
    attempt(lambda: models[1].run(feeds))
    session.close()
    del models
    sys.exit()
assert os.wait()[1] == 0
attempt(lambda: models[0].run(feeds))
session.close()
del models
"""


@pytest.mark.parametrize("kind", ["opencl", "cuda"])
def test_a_forked_child_never_hangs(tmp_path, pretend, kind):
    files = square(tmp_path, kind), square(tmp_path, f"{kind},x86-64")
    assert run_python(FORK, *files).split() == ["refused"] * 3 + ["right"] * 3


FORK_FIRST = """
import ctypes, os, signal, sys, tenon
if sys.argv[2] == "used":
    cl, platform, device = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    cl.clGetDeviceIDs(platform, ctypes.c_uint64(0xFFFFFFFF), 1, ctypes.byref(device), None)
if os.fork() == 0:
    signal.alarm(300)
    model = tenon.load(sys.argv[1], device="opencl,cpu")
    model.run({"x": [[1.0] * 64] * 64})
    print(model.target, "forked" in model.fallback)
    sys.exit()
assert os.wait()[1] == 0
"""


def test_a_fork_before_loading(tmp_path):
    both = square(tmp_path, "opencl,x86-64")
    assert run_python(FORK_FIRST, both, "unused") == "opencl False\n"
    assert run_python(FORK_FIRST, both, "used") == "x86-64 True\n"
