"""Tests `--emit shared` and `--emit static`, as C programs use them."""

import ctypes as c
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from harness import (
    BIN,
    ROOT,
    Graph,
    assert_matches,
    floats,
    run_arguments,
    run_reference,
    save_model,
    tool,
)

QEMU_ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]

# Every size is static, but the host code takes slots for the scan and the branch.
CONTROL_FLOW = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[37, 50] x) => (float[50] last, float[37, 50] sums, float[37, 50] y) {
  zero = Constant <value_float = 0.0> ()
  first = ReduceMax <axes = [0], keepdims = 0> (x)
  last, sums = Scan (first, x) <num_scan_inputs = 1,
    body = b (float[50] sum, float[50] row) => (float[50] next, float[50] kept) {
      soft = Softmax (sum)
      next = Add (soft, row)
      kept = Sin (next)
    }>
  total = ReduceSum <keepdims = 0> (x)
  positive = Greater (total, zero)
  y = If (positive) <
    then_branch = t () => (float[37, 50] a) { a = Neg (sums) },
    else_branch = e () => (float[37, 50] b) { b = Abs (sums) }>
}
"""

# Runs a model of static shapes on the floats of its standard input, first with malloc
# and then in memory of its own. Its allocators count the C library's calls too.
PROGRAM = r"""
#include "libnet.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static long calls;
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t), *__libc_memalign(size_t, size_t);
void *malloc(size_t n) { return ++calls, __libc_malloc(n); }
void *calloc(size_t n, size_t each) { return ++calls, __libc_calloc(n, each); }
void *realloc(void *old, size_t n) { return ++calls, __libc_realloc(old, n); }
void *memalign(size_t to, size_t n) { return ++calls, __libc_memalign(to, n); }
#define NEED(X) if (!(X)) return fprintf(stderr, "%s: %s\n", #X, net_last_error()), 1

int main(void) {
  static float x[1 << 16];
  static unsigned char memory[1 + NET_MEMORY_BYTES(3) + 64];
  const TenonTensorInfo *info = net_model_input(0);
  TenonTensor input = {info->dtype, info->rank, info->shape, x};
  NEED(fread(x, 1, sizeof x, stdin));
  for (int own = 0; own < 2; ++own)
    for (int threads = 1; threads <= 3; threads += 2) {
      size_t bytes = NET_MEMORY_BYTES(threads);
      net_options options = {sizeof options, threads, own ? memory + 1 : 0, own * bytes};
      net_session *session;
      memset(memory, 0xFF, sizeof memory);
      calls = 0;
      NEED(!net_session_create(&options, &session));
      NEED(own ? threads > 1 || calls == 0 : calls > 0);
      calls = 0;
      for (int run = 0; run < 2; ++run)
        NEED(!net_session_run(session, &input, NET_INPUT_COUNT));
      NEED(calls == 0);
      NEED(net_session_memory_bytes(session) == bytes);
      for (size_t i = 0; i < 64; ++i)
        NEED(memory[0] == 0xFF && memory[1 + bytes + i] == 0xFF);
      for (size_t i = 0; i < NET_OUTPUT_COUNT; ++i) {
        const TenonTensor *y = net_session_output(session, i);
        size_t count = 1;
        for (int axis = 0; axis < y->rank; ++axis)
          count *= y->shape[axis];
        fwrite(y->data, sizeof(float), count, stdout);
      }
      net_session_free(session);
    }
  return 0;
}
"""


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert done.returncode == status, (done.stdout[-2000:], done.stderr)
    return done


def convolutions():
    g = Graph()
    x = g.node("Conv", g.input("x", [1, 3, 19, 19]), floats(22, 3, 3, 3), pads=[1] * 4)
    x = g.node("Conv", g.node("Relu", x), floats(22, 1, 3, 3) / 9, group=22)
    x = g.node("MaxPool", g.node("Sigmoid", x), kernel_shape=[2, 2], strides=[2, 2])
    x = g.node("MatMul", g.node("Flatten", x, axis=2), floats(64, 13) / 8)
    g.result("Softmax", x)
    g.result("Cos", x)
    return g


def emit(model, path, *flags):
    """Makes a library with no other program in reach."""
    kind = "static" if path.suffix == ".a" else "shared"
    command = [BIN / "tenon", "compile", model, "--emit", kind, "-o", path, *flags]
    run(*command, env={"PATH": ""})
    return path


def link(library, compiler="gcc"):
    source, program = library.with_name("main.c"), library.with_name("main")
    source.write_text(PROGRAM)
    libraries = (
        ["-lm", "-pthread"] if library.suffix == ".a" else ["-Wl,-rpath,$ORIGIN"]
    )
    done = run(compiler, *STRICT, source, library, *libraries, "-o", program)
    assert not done.stderr
    return program


def check_program(command, model):
    (info,) = onnx.load(model).graph.input
    x = floats(*(axis.dim_value for axis in info.type.tensor_type.shape.dim))
    expected = np.concatenate([y.ravel() for y in run_reference(model, {"x": x})])
    found = np.frombuffer(run(*command, input=x.tobytes()).stdout, np.float32)
    assert_matches(found, np.tile(expected, 4))


@pytest.mark.parametrize("name", ["libnet.a", "libnet.so"])
@pytest.mark.parametrize("target", ["host", "aarch64"])
def test_static_shapes_run_with_no_allocation(tmp_path, name, target):
    model = save_model(convolutions(), tmp_path)
    library = emit(model, tmp_path / name, "--target", target, "--streams", 2)
    if target == "host":
        check_program([link(library)], model)
    else:
        check_program([*QEMU_ARM, link(library, "aarch64-linux-gnu-gcc")], model)

    table = "--dynamic" if name.endswith(".so") else "--extern-only"
    listing = run("llvm-nm", table, "--format=posix", library, text=True).stdout
    symbols = re.findall(r"^(\S+) (\w) ", listing, re.MULTILINE)
    defined = {symbol for symbol, kind in symbols if kind != "U"}
    assert "net_session_run" in defined
    assert all(symbol.startswith("net_") for symbol in defined)
    assert not any(symbol.startswith(("_Z", "__cxa")) for symbol, _ in symbols)
    if name.endswith(".so"):
        declared = re.findall(r"(net_\w+)\(", (tmp_path / "libnet.h").read_text())
        assert defined == set(declared)
        needed = run("llvm-readelf", "--needed-libs", library, text=True).stdout
        assert needed.split()[2:-1] == ["libc.so.6", "libm.so.6", "libpthread.so.0"]


def test_branches_and_loops_run_with_no_allocation(tmp_path):
    model = save_model(CONTROL_FLOW, tmp_path)
    check_program([link(emit(model, tmp_path / "libnet.a"))], model)


def test_older_processors(tmp_path):
    """QEMU's Nehalem has no AVX, and ends a program that uses it with SIGILL."""
    old, model = (
        ["qemu-x86_64", "-cpu", "Nehalem"],
        save_model(convolutions(), tmp_path),
    )
    library = tmp_path / "libnet.a"
    program = link(emit(model, library, "--target", "x86-64-v3,x86-64-v4"))
    error = run(*old, program, input=bytes(4), status=1).stderr.decode()
    assert "no code for this processor: target 'x86-64-v3' needs avx, avx2," in error
    assert "; target 'x86-64-v4' needs avx, avx2, fma" in error
    program = link(emit(model, library, "--target", "x86-64-v4,x86-64"))
    check_program([*old, program], model)
    check_program([program], model)

    file, feeds = tmp_path / "model.tenon", {"x": floats(1, 3, 19, 19)}
    command = [*old, BIN / "tenon-run", *run_arguments(file, feeds)]
    tool("tenon", "compile", model, "--target", "x86-64-v3,aarch64")
    error = run(*command, status=1).stderr.decode()
    assert "target 'x86-64-v3' needs avx, avx2" in error
    assert "target 'aarch64' needs the aarch64 architecture" in error
    tool("tenon", "compile", model, "--target", "x86-64-v3,aarch64,x86-64")
    run(*command)
    found = np.load(tmp_path / "outputs" / "output_0.npy")
    assert_matches(found, run_reference(model, feeds)[0])


def test_neon_tiles_keep_their_sums_in_registers(tmp_path):
    g = Graph()
    x = g.node(
        "Conv",
        g.input("x", [1, 64, 28, 28]),
        floats(128, 64, 3, 3),
        strides=[2, 2],
        pads=[1] * 4,
    )
    g.result("Conv", g.node("Relu", x), floats(48, 128, 1, 1))
    flags = ["--target", "aarch64", "--emit", "asm", "-o", "-"]
    text = tool("tenon", "compile", save_model(g, tmp_path), *flags).stdout
    loops = re.findall(r"(?m)^(\.LBB\w+):.*\n((?:(?!\.LBB).*\n)*?)\tb\.\w+\t\1\n", text)
    tiles = [body for _, body in loops if len(re.findall(r"fmla\tv\d+\.4s", body)) > 15]
    assert len(tiles) >= 2
    for body in tiles:
        assert not re.search(r"\t(str|stp|stur)\tq", body), body


class Tensor(c.Structure):
    _fields_ = [
        ("dtype", c.c_int32),
        ("rank", c.c_int32),
        ("shape", c.POINTER(c.c_int64)),
        ("data", c.c_void_p),
    ]


class Session:
    """Calls a shared library whose prefix is `net`. A failure raises its message."""

    def __init__(self, path, threads=1, memory_bytes=0):
        self.library, self.handle = c.CDLL(path), c.c_void_p()
        self.library.net_last_error.restype = c.c_char_p
        self.library.net_session_output.restype = c.POINTER(Tensor)
        self.memory = c.create_string_buffer(memory_bytes)
        address = c.addressof(self.memory) if memory_bytes else 0
        options = (c.c_int64 * 4)(32, threads, address, memory_bytes)
        self.check(self.library.net_session_create(options, c.byref(self.handle)))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.library.net_session_free(self.handle)

    def check(self, status):
        if status:
            raise ValueError(f"{status}: {self.library.net_last_error().decode()}")

    def run(self, *arrays):
        """The outputs are views of the session's memory."""
        code = onnx.helper.np_dtype_to_tensor_dtype
        inputs = (Tensor * len(arrays))(
            *(
                Tensor(code(a.dtype), a.ndim, a.ctypes.shape, a.ctypes.data)
                for a in arrays
            )
        )
        count = c.c_size_t(len(arrays))
        self.check(self.library.net_session_run(self.handle, inputs, count))
        outputs = []
        while y := self.library.net_session_output(
            self.handle, c.c_size_t(len(outputs))
        ):
            shape = y[0].shape[: y[0].rank]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(y[0].dtype)
            view = c.c_char * (int(np.prod(shape)) * dtype.itemsize)
            outputs.append(np.ndarray(shape, dtype, view.from_address(y[0].data)))
        return outputs


def test_dynamic_shapes(tmp_path):
    g = Graph()
    x, rows = g.input("x", ["n", 40]), g.input("rows", ["n"], np.int64)
    y = g.result(
        "Tanh", g.node("MatMul", g.node("Gather", x, rows), floats(40, 40) / 6)
    )
    g.result("NonZero", g.node("Greater", x, 1.0))
    model = save_model(g, tmp_path)
    shapes = "--input-shape", "x=nx40", "--input-shape", "rows=n"
    library = emit(model, tmp_path / "libnet.so", *shapes)
    assert "NET_MEMORY_BYTES" not in (tmp_path / "libnet.h").read_text()
    runs = [(floats(n, 40), np.arange(n)[::-1].copy()) for n in (3, 700, 1, 701, 700)]
    answers = [run_reference(model, {"x": x, "rows": rows}) for x, rows in runs]

    def check_all(session):
        with session:
            for inputs, expected in zip(runs, answers, strict=True):
                for found, wanted in zip(session.run(*inputs), expected, strict=True):
                    assert_matches(found, wanted)
            return session.library.net_session_memory_bytes(session.handle)

    with ThreadPoolExecutor(4) as pool:
        (enough,) = set(pool.map(lambda _: check_all(Session(library, 2)), range(8)))
    check_all(Session(library, 2, enough))
    with pytest.raises(ValueError, match=f"^5: .* needs at least {enough} bytes"):
        check_all(Session(library, 2, enough - 1))
    with pytest.raises(ValueError, match=r"^1: the memory has 100 bytes, but"):
        Session(library, 1, 100)
    with pytest.raises(ValueError, match=r"^1: .* from 0 to 1024, but is -1"):
        Session(library, -1)

    x, rows = runs[0]
    with Session(library, 0) as session:
        y = session.run(x, rows)[0]
        for inputs, message in [
            ((y, rows), "1: input 'x' lies in this session's memory"),
            ((x,), "1: the model takes 2 inputs, but got 1"),
            ((x, x), "1: input 'rows' has type float32, but the model expects int64"),
            ((floats(3, 4), rows), "1: .* shape 3x4, but the model expects n x 40"),
            ((x, rows[:2]), r"1: input 'rows' .* \(n = 2\), but input 'x' .* 3x40"),
            ((x, rows + 1), r"4: node 'Gather_0' \(Gather\): .*range"),
        ]:
            with pytest.raises(ValueError, match=f"^{message}"):
                session.run(*inputs)
            assert not session.library.net_session_output(session.handle, c.c_size_t(0))
        assert_matches(session.run(x, rows)[0], answers[0][0])


def test_random_numbers_differ_between_runs(tmp_path):
    g = Graph()
    g.result("RandomUniform", shape=[1000])
    with Session(emit(save_model(g, tmp_path), tmp_path / "libnet.so")) as session:
        first, second = (session.run()[0].copy() for _ in range(2))
    assert abs(first.mean() - 0.5) < 0.1 and (first != second).mean() > 0.9


def test_names_stay_text(tmp_path):
    name = '*/ "x"\n#error @NAME@ ??/\r\u202e\\'
    g = Graph()
    g.result("Neg", g.input(name, ["n\n#error */ \\", 2]))
    emit(save_model(g, tmp_path), tmp_path / "lib2 nets.v1.a")
    header = (tmp_path / "lib2 nets.v1.h").read_bytes()
    assert re.fullmatch(rb"[ -~\n]*", header) and b"#error @NAME@" in header
    (tmp_path / "main.c").write_text(
        '#include "lib2 nets.v1.h"\n#include <stdio.h>\n#include <tenon/Runtime.h>\n'
        "int main(void) { fputs(model_2_nets_v1_model_input(0)->name, stdout); }\n"
    )
    for flags in (STRICT, ["-xc++", "-Wall", "-Werror"]):
        files = ["main.c", "-xnone", "lib2 nets.v1.a", "-lm", "-pthread"]
        run("gcc", *flags, "-I", ROOT / "include", *files, cwd=tmp_path)
        assert run(tmp_path / "a.out").stdout == name.encode()


def test_default_name_and_refusals(tmp_path):
    model = save_model(convolutions(), tmp_path)

    def read_all():
        return {path.name: path.read_bytes() for path in tmp_path.glob("lib*")}

    def refusal(*flags, source=model, status=1):
        command = ["compile", source, "--emit", "shared", "-O0", *flags]
        return tool("tenon", *command, status=status).stderr

    tool("tenon", "compile", model, "--emit", "shared", "-O0")
    before = read_all()
    assert set(before) == {"libmodel.so", "libmodel.h"}
    tool("tenon", "compile", model, "--emit", "shared", "-O0")
    assert "is for one architecture" in refusal("--target", "x86-64,aarch64")
    assert "cannot be 'opencl'" in refusal("--target", "opencl", status=2)
    assert "must be a regular file" in refusal("-o", "-")
    assert "the name of its header" in refusal("-o", tmp_path / "libmodel.h")
    source = model.rename(tmp_path / "net.h")
    assert "would replace the input" in refusal(
        "-o", tmp_path / "net.so", source=source
    )
    assert read_all() == before


def test_tenonfile(tmp_path):
    model, out = save_model(convolutions(), tmp_path), tmp_path / "tenon-out"
    (tmp_path / "Tenonfile").write_text(
        'library(name = "net", src = "model.onnx")\n'
        'library(name = "other", src = "model.onnx", emit = "shared", O0 = True)\n'
    )

    def build():
        flags = ["-f", tmp_path / "Tenonfile", "--cache-dir", tmp_path / "cache"]
        summary = tool("tenon", "build", *flags).stdout.splitlines()[-1]
        return summary, {path.name: path.read_bytes() for path in out.glob("lib*")}

    emit(model, tmp_path / "libnet.a")
    emit(model, tmp_path / "libother.so", "-O0")
    files = {path.name: path.read_bytes() for path in tmp_path.glob("lib*")}
    assert len(files) == 4
    assert build() == ("2 built, 0 cached", files)
    (out / "libnet.h").unlink()
    (out / "libother.h").write_text("changed")
    assert build() == ("0 built, 2 cached", files)


def test_cmake_cross_compiles(tmp_path):
    model = save_model(convolutions(), tmp_path)
    (tmp_path / "main.c").write_text(PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(App C)\n"
        "find_package(Tenon REQUIRED)\n"
        "tenon_add_model(net model.onnx SHARED FLAGS -O0)\n"
        "add_executable(app main.c)\ntarget_link_libraries(app net)\n"
    )
    settings = {
        "SYSTEM_NAME": "Linux",
        "SYSTEM_PROCESSOR": "aarch64",
        "C_COMPILER": "aarch64-linux-gnu-gcc",
        "PREFIX_PATH": os.fspath(ROOT / "build"),
    }
    flags = [f"-DCMAKE_{name}={value}" for name, value in settings.items()]
    run("cmake", "-S", tmp_path, "-B", tmp_path / "build", "-G", "Ninja", *flags)
    run("cmake", "--build", tmp_path / "build")
    check_program([*QEMU_ARM, tmp_path / "build" / "app"], model)
