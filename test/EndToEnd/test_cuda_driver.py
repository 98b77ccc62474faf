"""The runtime's CUDA driver, against a mock that ends a run which breaks a rule."""

import collections
import subprocess
import sys

import numpy as np
import pytest
from harness import (
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_reference,
    save_model,
    tool,
)

from tenon_utils import ptx

pytestmark = pytest.mark.usefixtures("mock_cuda")


def test_declarations_agree_with_cuda_h():
    headers = ptx.find_toolkit() / "targets/x86_64-linux/include"
    flags = ["-std=c++20", "-fsyntax-only", f"-I{headers}", f"-I{ROOT}/lib", "-xc++"]
    source = ROOT / "test/Runtime/MockCuda/CheckDeclarations.cu"
    subprocess.run(["clang++", *flags, source], check=True)


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """A model with two branches, and so with two streams."""
    g = Graph()
    x = g.input("x", [8, 16])
    sides = (g.node("Softmax", g.node("MatMul", x, floats(16, 16))) for _ in range(2))
    g.result("Add", *sides)
    monkeypatch.setenv("MOCK_CUDA_LOG", str(tmp_path / "calls"))
    return compile_model(save_model(g, tmp_path), "--target", "cuda", "--no-fallback")


def read_calls(compiled):
    return compiled.with_name("calls").read_text().split()


# Runs one session several times, each on other values and in another thread.
REPEAT = """
import sys, threading, numpy as np
from pathlib import Path
from tenon_utils.runtime import Session
compiled = Path(sys.argv[1])
x, results = np.zeros((8, 16), np.float32), []
session = Session(compiled, 1, {"x": x})
for x[:] in np.load(compiled.with_name("all.npy")):
    thread = threading.Thread(target=session.run)
    thread.start()
    thread.join()
    results += session.outputs()
session.close()
np.save(compiled.with_name("results.npy"), results)
"""


def repeat(compiled):
    inputs = floats(5, 8, 16)
    np.save(compiled.with_name("all.npy"), inputs)
    subprocess.run([sys.executable, "-c", REPEAT, compiled], check=True)
    for x, found in zip(
        inputs, np.load(compiled.with_name("results.npy")), strict=True
    ):
        (expected,) = run_reference(compiled.with_suffix(".onnx"), {"x": x})
        assert_matches(found, expected)
    return collections.Counter(read_calls(compiled))


def test_later_runs_replay_a_graph(compiled):
    counts = repeat(compiled)
    assert counts["cuModuleLoadDataEx"] == counts["cuGraphCreate"] == 1
    assert counts["cuGraphAddKernelNode"] == counts["cuLaunchKernel"]
    assert counts["cuStreamCreate"] >= 2 and counts["cuGraphLaunch"] >= 3
    calls = read_calls(compiled)
    later = calls[calls.index("cuGraphLaunch") :]
    assert "cuLaunchKernel" not in later and "cuMemAlloc" not in later


@pytest.mark.parametrize("seed", range(1, 9))
def test_a_graph_keeps_the_waits_of_any_streams(compiled, seed):
    shuffle = f"after-stream-assignment=tenon-assign-streams{{streams=3 seed={seed}}}"
    compile_model(compiled.with_suffix(".onnx"), "--target=cuda", "--pass", shuffle)
    assert repeat(compiled)["cuGraphLaunch"] >= 3


@pytest.mark.parametrize(
    "call",
    ["cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags"],
)
def test_runs_go_on_if_no_graph_can_be_made(compiled, monkeypatch, call):
    monkeypatch.setenv("MOCK_CUDA_FAIL", f"{call}:1:801")
    assert repeat(compiled)[call] >= 1


def fail(compiled, monkeypatch, failure):
    monkeypatch.setenv("MOCK_CUDA_FAIL", failure)
    arguments = run_arguments(compiled, {"x": floats(8, 16)})
    return tool("tenon-run", *arguments, status=1).stderr


def test_each_failed_call_is_an_error_and_leaks_nothing(compiled, monkeypatch):
    tool("tenon-run", *run_arguments(compiled, {"x": floats(8, 16)}))
    calls = read_calls(compiled)
    assert calls[0] == "cuInit" and calls[-1] == "cuDevicePrimaryCtxRelease"
    # After the output has arrived, the runtime only tidies up.
    last = calls.index("cuStreamSynchronize", calls.index("cuMemcpyDtoHAsync"))
    for index, call in enumerate(calls[: last + 1]):
        if not call.endswith(("Destroy", "Free")):
            number = calls[: index + 1].count(call)
            stderr = fail(compiled, monkeypatch, f"{call}:{number}:719")
            assert "error: " in stderr and f"({call} returned 719)" in stderr


def test_messages(compiled, monkeypatch):
    assert "the device is out of memory" in fail(
        compiled, monkeypatch, "cuMemAlloc:1:2"
    )
    assert "'MatMul_0'" in fail(compiled, monkeypatch, "cuLaunchKernel:1:701")
    assert "assembler's log" in fail(compiled, monkeypatch, "cuModuleLoadDataEx:1:218")
    monkeypatch.setenv("MOCK_CUDA_MAJOR", "7")
    assert "'Mock GPU' has compute capability 7" in fail(compiled, monkeypatch, "")


# Runs 32 threads of a kernel on a buffer of 128 bytes.
LAUNCH = """
import ctypes, sys
from ctypes import byref, c_int, c_size_t, c_void_p
cuda, device = ctypes.CDLL("libcuda.so.1"), c_int()
context, module, kernel, buffer, stream = (c_void_p() for _ in range(5))
cuda.cuInit(0)
cuda.cuDeviceGet(byref(device), 0)
cuda.cuDevicePrimaryCtxRetain(byref(context), device)
cuda.cuCtxPushCurrent_v2(context)
options = 2, (c_int * 2)(5, 6), (c_void_p * 2)()
cuda.cuModuleLoadDataEx(byref(module), sys.argv[1].encode(), *options)
cuda.cuModuleGetFunction(byref(kernel), module, b"k")
cuda.cuMemAlloc_v2(byref(buffer), c_size_t(128))
cuda.cuStreamCreate(byref(stream), 1)
parameters = byref(c_void_p(ctypes.addressof(buffer)))
cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, parameters, None)
cuda.cuStreamSynchronize(stream)
"""


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        ("ld.global.b32 %v, [%own+4];", "outside the kernel's buffers"),
        ("ld.global.v2.b32 {%v, %w}, [%own];", "misaligned"),
        ("ld.shared.b32 %v, [s];", "unwritten"),
        ("st.shared.b32 [%slot], %t; ld.shared.b32 %v, [s];", "a race"),
        ("setp.eq.b32 %p, %t, 0; @%p bra END; bar.sync 0; END:", "not every thread"),
        ("ex2.approx.f32 %v, %t;", "ex2.approx.f32 is not known"),
        # The kernel is right, but the script frees nothing.
        ("st.shared.b32 [%slot], %t; bar.sync 0; ld.shared.b32 %v, [s];", "released"),
    ],
)
def test_the_mock_notices_faults(code, complaint):
    text = f""".entry k(.param .u64 k_param_0) {{
        .shared .b8 s[128];
        mov.u32 %t, %tid.x; mad.wide.u32 %slot, %t, 4, s;
        ld.param.b64 %base, [k_param_0]; mad.wide.u32 %own, %t, 4, %base;
        {code} ret;\n}}"""
    command = [sys.executable, "-c", LAUNCH, text]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 99 and complaint in done.stderr, done.stderr


def test_the_folder_for_a_gpu_tells_right_from_wrong(compiled, tmp_path):
    folder = tmp_path / "folder"
    prepare = ["--prepare", folder, compiled.with_suffix(".onnx")]
    subprocess.run([ROOT / "utils/check-cuda", *prepare], check=True)
    assert (folder / "models/model/layers.txt").read_text() == "gemm 1 8 16 16 32\n" * 2
    done = subprocess.run(
        [folder / "run", "--no-times"], capture_output=True, text=True
    )
    assert done.returncode == 0 and done.stdout.endswith("1 passed, 0 failed\n")

    expected = folder / "models/model/expected.bin"
    (np.fromfile(expected, np.float32) * np.float32(1.001)).tofile(expected)
    assert subprocess.run([folder / "run", "--no-times"]).returncode == 1
