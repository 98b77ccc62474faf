"""`tenon run-op`."""

import functools

import numpy as np
import pytest
from harness import ROOT, Graph, assert_matches, compile_model, floats, save_model, tool

MODEL = """
<ir_version: 10, opset_import: ["" : 21, "com.example" : 1]>
g (float[n, 4] a, float[n, 4] b) => (float[n, 4] z, float[m] flat)
<float[4] w = {1, 2, 3, 4}, float[2] recorded>
{
  [add_op] c = Add(a, b)
  [turn] t = Transpose(c)
  ["/block/back"] "/block/u" = Transpose(t)
  [scale] z = Mul("/block/u", w)
  [halve] left, right = Split<axis = 1, num_outputs = 2>(z)
  shape = Constant<value_ints = [-1]>()
  [flatten] flat = Reshape(left, shape)
  [pick] best = ArgMax<axis = 1>(c)
  [unknown] recorded, unrecorded = com.example.Mystery(a)
  [mixed] sum = Add(recorded, unrecorded)
}
"""


@pytest.fixture
def run_op(tmp_path):
    model = save_model(MODEL, tmp_path)
    (tmp_path / "ref").mkdir()

    def run(node, status=0, dump="dump", **files):
        for name, value in files.items():
            value.tofile(tmp_path / "ref" / f"{name}.bin")
        folders = "-r", tmp_path / "ref", "-d", tmp_path / dump
        return tool("tenon", "run-op", model, node, *folders, status=status)

    return run


def dumped(folder, name, dtype=np.float32):
    return np.fromfile(folder / "dump" / f"{name}.bin", dtype)


def test_compares_with_the_reference(run_op, tmp_path):
    a, b = floats(3, 4), floats(3, 4)
    a[0, :2] = np.nan, np.inf
    assert "has no reference" in run_op("add_op", a=a, b=b).stdout
    assert_matches(dumped(tmp_path, "add_op"), (a + b).ravel())
    assert "matches" in run_op("add_op", add_op=a + b + np.float32(1e-6)).stdout

    wrong = a + b
    wrong[1, 1] += 0.01
    error = run_op("add_op", status=1, c=wrong).stderr
    assert "c.bin: error: node 'add_op': output 'c': it differs in 1 of 12" in error
    assert "element 5 is" in error
    wrong = np.nan_to_num(a + b, nan=0, posinf=0)
    assert "differs in 2 of 12" in run_op("add_op", status=1, c=wrong).stderr
    assert "the reference has 16" in run_op("add_op", status=1, c=a[0]).stderr


def test_integers_must_be_equal(run_op):
    c = floats(3, 4)
    assert "matches" in run_op("pick", c=c, best=c.argmax(1)).stdout
    assert "differs in 3 of 3" in run_op("pick", status=1, best=c.argmax(1) + 1).stderr


def test_runs_the_node_alone(run_op, tmp_path):
    """The two transposes cancel in the whole model."""
    t = floats(4, 3)
    assert "matches" in run_op("/block/back", t=t, _block_u=t.T).stdout
    assert_matches(dumped(tmp_path, "_block_back"), t.T.ravel())


def test_constants_need_no_file(run_op, tmp_path):
    u = floats(2, 4)
    run_op("scale", _block_u=u)
    assert_matches(dumped(tmp_path, "scale"), (u * np.float32([1, 2, 3, 4])).ravel())
    assert "matches" in run_op("flatten", left=u, flat=u).stdout


def test_several_outputs(run_op, tmp_path):
    z = floats(3, 4)
    assert run_op("halve", z=z, right=z[:, 2:]).stdout.count("matches") == 1
    assert_matches(dumped(tmp_path, "halve"), z[:, :2].ravel())
    assert_matches(dumped(tmp_path, "halve.1"), z[:, 2:].ravel())


def test_after_an_unsupported_node(run_op, tmp_path):
    x, y = floats(2), floats(3, 2)
    error = run_op("mixed", status=1, recorded=x, unrecorded=y).stderr
    assert "does not tell the type and the shape of its input 'unrecorded'" in error
    (tmp_path / "ref" / "unrecorded.bin").unlink()
    np.save(tmp_path / "ref" / "unrecorded.npy", y)
    assert "matches" in run_op("mixed", sum=x + y).stdout


def test_errors(run_op, tmp_path):
    a = floats(1, 4)
    assert "did you mean 'add_op'?" in run_op("add_po", status=1).stderr
    assert "no file for its input 'b'" in run_op("add_op", status=1, a=a).stderr
    assert "needs a multiple of 16" in run_op("add_op", status=1, b=a[0, :3]).stderr
    assert "this op is not supported" in run_op("unknown", status=1).stderr
    assert not (tmp_path / "dump").exists()

    error = run_op("add_op", status=1, dump="ref", b=a, add_op=a).stderr
    assert "the output would replace" in error
    assert (tmp_path / "ref" / "add_op.bin").read_bytes() == a.tobytes()


def test_narrow_floats_may_round_the_other_way(tmp_path):
    text = (
        '<ir_version: 10, opset_import: ["" : 21]> g (float16[2] x) => (float16[2] y)'
    )
    model = save_model(text + "{ y = Neg(x) }", tmp_path)
    np.float16([1, 1]).tofile(tmp_path / "x.bin")
    for steps, status in (1, 0), (2, 1):
        np.float16([-1, -1 - steps * 2**-10]).tofile(tmp_path / "y.bin")
        folders = "-r", tmp_path, "-d", tmp_path / "dump"
        tool("tenon", "run-op", model, "y", *folders, status=status)


# Compiled files

PROBE = ROOT / "build/test/Plugin/libprobe.so"
HEAD = '<ir_version: 10, opset_import: ["" : 21, "test" : 1, "state" : 1]>'
CUSTOM = f"""{HEAD}
g (float[n] x, float[2] b) => (z, lengths)
<float[3] w = {{7, 8, 9}}>
{{
  [act] a = Relu(x)
  [join] joined, lengths = test.Join(a, w, b, b)
  [count] c = test.Counter<step = 0.5>(joined)
  [soft] s = Softmax(c)
  [shift] z = Add(s, s)
}}"""


@pytest.fixture
def compiled(tmp_path):
    """Compiles a model and removes it. Gives a function that runs a node of the result."""

    def make(model, *flags):
        source = save_model(model, tmp_path)
        path = compile_model(source, *flags)
        source.unlink()
        return functools.partial(run_stored, path, tmp_path)

    return make


def run_stored(path, folder, node, *flags, status=0, **files):
    (folder / "ref").mkdir(exist_ok=True)
    for name, value in files.items():
        value.tofile(folder / "ref" / f"{name}.bin")
    folders = "-r", folder / "ref", "-d", folder / "dump"
    return tool("tenon", "run-op", path, node, *folders, *flags, status=status)


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--target", "host,portable"]])
def test_a_custom_op_of_a_compiled_file(compiled, tmp_path, flags):
    plugin = "--plugin", PROBE
    run = compiled(CUSTOM, *plugin, *flags)
    a, b = floats(1), floats(2)
    joined = np.concatenate([a, np.float32([7, 8, 9]), b, b])
    done = run("join", *plugin, a=a, b=b, joined=joined, lengths=np.int64([1, 3, 2, 2]))
    assert done.stdout.count("matches") == 2
    assert_matches(dumped(tmp_path, "join"), joined)
    assert "matches" in run("count", *plugin, c=joined + 0.5).stdout
    assert "differs in 8 of 8" in run("c", *plugin, status=1, c=joined).stderr
    errors = run("join", *plugin, status=1, a=floats(2)).stderr
    assert "node 'join' (Join): the lists have 9 values, but only 8 fit" in errors
    assert "no kernel for the custom op 'test.Counter'" in run("count", status=1).stderr


def test_a_custom_op_between_convolutions(compiled):
    g = Graph()
    x = g.node("Conv", g.input("x", [1, 16, 6, 6]), floats(16, 16, 1, 1))
    x = g.node("Counter", g.node("Relu", x), domain="test", step=2.0)
    g.result("Conv", x, floats(16, 16, 1, 1))
    value = abs(floats(1, 16, 6, 6))
    run = compiled(g, "--plugin", PROBE)
    done = run("Counter_2", "--plugin", PROBE, Relu_1=value, Counter_2=value + 2)
    assert "matches" in done.stdout


def test_a_kernel_with_no_shape_rule(compiled):
    """The ops are in a branch, and the size of their input is a formula."""
    model = f"""{HEAD} g (float[n] x, bool flag) => (y) {{
      d = Concat<axis = 0>(x, x)
      y = If<then_branch = t () => (r) {{ [count] r = state.Count(d)  [log] = state.Log(r) }},
             else_branch = e () => (s) {{ s = Neg(d) }}>(flag) }}"""
    run = compiled(model, "--plugin", PROBE.with_name("libstateful-rules.so"))
    plugin, d = ("--plugin", PROBE.with_name("libstateful.so")), floats(6)
    assert "matches" in run("count", *plugin, d=d, r=d + 1).stdout
    assert run("log", *plugin).stdout == "call 1\n"


def test_generated_code_of_a_compiled_file(compiled):
    run = compiled(CUSTOM, "--plugin", PROBE)
    errors = run("soft", status=1).stderr
    assert "node 'soft' is generated code" in errors and "host,portable" in errors
    assert "did you mean 'count'?" in run("cuont", status=1).stderr
    assert "if compiling removed it, give the source" in run("other", status=1).stderr

    run = compiled(
        HEAD + "g (float[n, 4] a, float[4] b) => (c) { [add] c = Add(a, b) }"
    )
    a, b = floats(3, 4), floats(4)
    assert "matches" in run("add", a=a, b=b, c=a + b).stdout
    assert "do not apply" in run("add", "--input-shape", "a=3x4", status=1).stderr


def test_a_node_of_several_ops_in_a_stored_graph(compiled):
    model = f"""{HEAD} g (float[n, 2] x, float[n, 2] c, bool flag) => (z)
    <float[2, 2] w = {{1, 2, 3, 4}}> {{
      [choice] r = If<then_branch = t () => (p) {{ p = Relu(x) }},
                      else_branch = e () => (q) {{ q = Neg(x) }}>(flag)
      [dense] y = Gemm<alpha = 2.0, beta = 3.0, transB = 1>(r, w, c)
      z = Tanh(y) }}"""
    run = compiled(model, "-O0", "--target", "host,portable")
    x, c = floats(2, 3, 2)
    assert "matches" in run("choice", x=x, flag=np.array(False), r=-x).stdout
    y = 2 * -x @ np.float32([[1, 2], [3, 4]]).T + 3 * c
    for name in "dense", "y":
        assert "matches" in run(name, c=c, y=y).stdout
