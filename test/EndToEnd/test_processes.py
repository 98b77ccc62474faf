"""Models in programs that cancel runs, fork, close descriptors and are debugged."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BIN, ROOT, Graph, compile_model, save_model, tool

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
ADD = HEADER + "m (float[n] x) => (y) { y = Add(x, x) }"
MUL = HEADER + "m (float[n] x) => (y) { y = Mul(x, x) }"
# It is endless on zeros. Its body computes nothing.
LOOP = (
    HEADER
    + """m (float[n] x) => (y) <float zero = {0}> {
      most = ReduceMax <keepdims = 0> (x)
      on = Equal(most, zero)
      last = Loop("", on, most) <body = b (int64 i, bool c, float s) => (bool d, float t) {
        d = Identity(c)
        t = Identity(s)
      }>
      y = Add(x, last)
    }"""
)
LINK = ["-I", ROOT / "include", ROOT / "build/lib/libtenon_runtime.so"]
LINK += [f"-Wl,-rpath,{ROOT}/build/lib", "-pthread"]
SOURCE = Path(__file__).parent / "Inputs/Process.c"


def call(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("program") / "process"
    call("gcc", SOURCE, *LINK, "-o", path)
    return path


@pytest.fixture(params=["runtime", "library"])
def play(request, program, tmp_path):
    """Gives what a scenario of Process.c prints."""

    def play(scenario, model, *flags):
        path = save_model(model, tmp_path)
        if request.param == "runtime":
            return call(program, scenario, compile_model(path, *flags))
        library, own = tmp_path / "libnet.a", tmp_path / "process"
        tool("tenon", "compile", path, "--emit=static", "-o", library, *flags)
        link = ["-DLIBRARY", "-I", tmp_path, library, "-lm", "-pthread"]
        call("gcc", SOURCE, *link, "-o", own)
        return call(own, scenario, "-")

    return play


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_another_thread_ends_an_endless_loop(play, flags):
    assert play("loop", LOOP, *flags) == "the run was cancelled, 6"


def test_a_run_can_end_before_any_kernel(play):
    """Sizes and indices come from kernels that a cancelled run has skipped."""
    g = Graph()
    x = g.input("x", ["n"])
    places = g.node("Squeeze", g.node("NonZero", x), [0])
    g.result("Gather", g.node("Add", x, x), places)
    polls, result = play("everywhere", g).split()
    assert int(polls) >= 3 and result == "2"


def test_a_run_can_end_within_a_long_kernel(play):
    """The product has 2^35 operations, and so at least eight slices for two threads."""
    g = Graph()
    rows = g.node("Reshape", g.input("x", [1 << 18]), [512, 512])
    rows = g.node("Tile", rows, [8, 4])
    product = g.node("MatMul", rows, np.ones((2048, 2048), np.float32))
    g.result("Reshape", product, [-1])
    polls, result = play("everywhere", g).split()
    assert int(polls) >= 8 and result == "2048"


def test_a_run_can_end_within_a_kernel_that_is_no_product(play):
    def count_polls(side):
        g, window = Graph(), {"kernel_shape": [side] * 2, "pads": [side // 2] * 4}
        image = g.node("Reshape", g.input("x", [1 << 18]), [1, 16, 128, 128])
        image = g.node("Conv", image, np.ones((16, 16, 1, 1), np.float32))
        g.result("Reshape", g.node("MaxPool", image, **window), [-1])
        polls, result = play("everywhere", g).split()
        assert result == "16"
        return int(polls)

    assert count_polls(64) >= count_polls(2) + 2


def test_a_session_survives_a_fork(play):
    assert play("fork", MUL) == "9"


def test_cancelling_from_cpp(tmp_path):
    (tmp_path / "main.cpp").write_text("""
        #include <cstdio>
        #include <tenon/RuntimeCpp.h>
        using namespace tenon::rt;
        int main(int, char **argv) {
          Session session(Model::fromFile(argv[1]));
          float x = 0;
          int polls = 0;
          try {
            session.run({{&x, {1}}}, [&] { return ++polls > 1000; });
          } catch (const Error &error) {
            std::printf("%d ", error.status() == TENON_CANCELLED);
          }
          try {
            session.run({{&x, {1}}}, []() -> bool { throw 7; });
          } catch (int thrown) {
            std::printf("%d ", thrown);
          }
          x = 2;
          std::printf("%g", *session.run({{&x, {1}}})[0].data<float>());
        }""")
    call("g++", "-std=c++17", tmp_path / "main.cpp", *LINK, "-o", tmp_path / "main")
    assert call(tmp_path / "main", compile_model(save_model(LOOP, tmp_path))) == "1 7 4"


def test_descriptors_belong_to_the_program(program, tmp_path):
    add = compile_model(save_model(ADD, tmp_path), name="add")
    mul = compile_model(save_model(MUL, tmp_path), name="mul")
    assert call(program, "descriptors", add, mul) == "6 9"


@pytest.mark.parametrize("system", ["no-exec", "old-kernel"])
def test_each_rule_for_memory_files(program, tmp_path, system):
    source, compiled = save_model(MUL, tmp_path), tmp_path / "mul.tenon"
    call(program, system, BIN / "tenon", "compile", source, "-o", compiled)
    assert call(program, system, program, "run", compiled) == "9"


def test_under_a_debugger(program, tmp_path):
    compiled = compile_model(save_model(MUL, tmp_path))
    gdb = ["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex", "run"]
    lines = call(*gdb, "--args", program, "run", compiled).splitlines()
    assert "9" in lines and "exited normally" in lines[-1]
