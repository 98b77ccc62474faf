"""`tenon run-op`."""

import numpy as np
import pytest
from harness import assert_matches, floats, save_model, tool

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
