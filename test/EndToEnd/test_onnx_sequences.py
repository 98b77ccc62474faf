"""Sequences and optionals, inside a model and at its boundary."""

import json

import numpy as np
import onnx
import pytest
from bundles import check_bundles, run_bundles
from harness import compile_model, floats, save_model, tool
from onnx import numpy_helper

HEADER = '<ir_version: 10, opset_import: ["" : 21]>\n'
YES, NO = np.array(True), np.array(False)


def test_lists_leave_no_trace(tmp_path):
    text = """g (float[n, 5] x, float[n, 2] y) => (float[n, 5] joined, float[2, n, 2] both)
    <int64 two = {2}, int64 minus = {-1}, int64 zero = {0}> {
      pieces = SplitToSequence<axis = 1>(x, two)
      more = SequenceInsert(pieces, y, minus)
      fewer = SequenceErase(more, zero)
      joined = ConcatFromSequence<axis = -1>(fewer)
      first = SequenceAt(fewer, zero)
      pair = SequenceConstruct(first, y)
      both = ConcatFromSequence<axis = 0, new_axis = 1>(pair)
    }"""
    run = {"x": floats(3, 5), "y": floats(3, 2)}
    compiled = check_bundles(tmp_path, HEADER + text, run)
    ops = json.loads(tool("tenon", "inspect", compiled, "--json").stdout)["ops"]
    assert set(ops) <= {"slice", "concat", "reshape"}


def test_positions_that_only_a_run_knows(tmp_path):
    text = """g (seq(float[?, 2]) s, float[3] x, int64 at)
    => (float[?, 2] member, seq(float[]) longer, seq(float[]) shorter,
        seq(float[]) appended, seq(float[]) popped, int64 length) {
      member = SequenceAt(s, at)
      longer = SequenceInsert(s, x, at)
      shorter = SequenceErase(s, at)
      appended = SequenceInsert(s, x)
      popped = SequenceErase(s)
      length = SequenceLength(longer)
    }"""
    members = [floats(n, 2) for n in (2, 0, 3, 1)]
    runs = [{"s": members, "x": floats(3), "at": np.array(at)} for at in (0, 1, -2, 3)]
    compiled = check_bundles(tmp_path, HEADER + text, *runs)
    for change, message in [
        ({"at": np.array(4)}, "the position is outside the sequence"),
        ({"at": np.array(-5)}, "the position is outside the sequence"),
        ({"s": []}, "the position is outside the sequence"),
        ({"s": [floats(2, 3)]}, "does not have the shape that the model declares"),
        ({"s": [floats(2, 2, 1)]}, "does not have the shape that the model declares"),
        ({"s": [np.zeros((1, 2))]}, "member 0 has type float64"),
    ]:
        assert message in run_bundles(compiled, runs[0] | change, status=1)


def test_splitting_and_joining_at_run_time(tmp_path):
    text = """g (float[2, n, 3] x, int64[k] sizes, int64 size)
    => (seq(float[]) listed, seq(float[]) even, seq(float[]) single,
        float[2, n, 3] joined, float[?, ?, ?] stacked, float[?, 3] rows) {
      listed = SplitToSequence<axis = 1>(x, sizes)
      even = SplitToSequence<axis = -2>(x, size)
      single = SplitToSequence<axis = 1, keepdims = 0>(x)
      joined = ConcatFromSequence<axis = 1>(listed)
      stacked = ConcatFromSequence<axis = -1, new_axis = 1>(single)
      rows = ConcatFromSequence<axis = 0>(single)
    }"""
    runs = [
        {"x": floats(2, sum(sizes), 3), "sizes": np.array(sizes), "size": np.array(n)}
        for sizes, n in [([2, 0, 4, 1], 3), ([1], 5)]
    ]
    compiled = check_bundles(tmp_path, HEADER + text, *runs)
    wrong = runs[0] | {"sizes": np.array([2, 2])}
    assert "must add up to the axis" in run_bundles(compiled, wrong, status=1)


def test_a_loop_collects_a_sequence(tmp_path):
    text = """g (float[1, 2] x, int64 n, bool p) => (float[?, 2] y, seq(float[]) kept) {
      empty = SequenceEmpty()
      last, all = Loop(n, "", x, empty) <
        body = step (int64 i, bool c, float[?, 2] a, seq(float[?, 2]) s)
        => (bool d, float[?, 2] b, seq(float[?, 2]) t) {
          d = Identity(c)
          twice = Add(a, a)
          b = Concat<axis = 0>(twice, x)
          t = SequenceInsert(s, b)
        }>
      y = ConcatFromSequence<axis = 0>(all)
      kept = If(p) <
        then_branch = yes () => (seq(float[]) u) { u = SequenceEmpty() },
        else_branch = no () => (seq(float[]) v) { v = Identity(all) }>
    }"""
    runs = [
        {"x": floats(1, 2), "n": np.array(n), "p": p} for n, p in [(3, NO), (1, YES)]
    ]
    compiled = check_bundles(tmp_path, HEADER + text, *runs)
    none = runs[0] | {"n": np.array(0)}
    assert "the sequence is empty" in run_bundles(compiled, none, status=1)


def test_sequence_map(tmp_path):
    body = """body = each (float[?] a, float b) => (float[?] c, int64[1] d) {
      c = Mul(a, b)
      d = Shape(a)
    }"""
    text = f"""g (seq(float[?]) s, float k, float[2] x)
    => (seq(float[]) scaled, seq(int64[]) shapes, seq(float[]) few, seq(int64[]) two) {{
      scaled, shapes = SequenceMap(s, k) <{body}>
      pair = SequenceConstruct(x, x)
      few, two = SequenceMap(pair, k) <{body}>
    }}"""
    run = {"s": [floats(n) for n in (3, 1, 4)], "k": floats(), "x": floats(2)}
    check_bundles(tmp_path, HEADER + text, run)


OPTIONALS = """g (optional(float[n]) a, optional(seq(float[2])) s, float[n] x, bool p)
=> (float[?] y, optional(float[?]) maybe, optional(seq(float[2])) same) {
  has = OptionalHasElement(a)
  y = If(has) <
    then_branch = yes () => (float[?] u) { u = OptionalGetElement(a) },
    else_branch = no () => (float[?] v) { v = Neg(x) }>
  maybe = If(p) <
    then_branch = none () => (optional(float[?]) e) { e = Optional<type = float[?]>() },
    else_branch = some () => (optional(float[?]) f) { f = Optional(y) }>
  same = Identity(s)
}"""


def test_optionals(tmp_path):
    runs = [
        {"a": floats(3), "s": [floats(2), floats(2)], "x": floats(3), "p": NO},
        {"a": None, "s": None, "x": floats(3), "p": YES},
    ]
    check_bundles(tmp_path, HEADER + OPTIONALS, *runs)


def test_an_empty_optional_has_no_element(tmp_path):
    text = "g (optional(float[2]) a) => (float[2] y) { y = OptionalGetElement(a) }"
    compiled = compile_model(save_model(HEADER + text, tmp_path))
    errors = run_bundles(compiled, {"a": None}, status=1)
    assert "node 'y' (OptionalGetElement): the optional is empty" in errors


@pytest.mark.parametrize("compiles", [False, True])
def test_the_signature_shows_the_parts(tmp_path, compiles):
    path = save_model(HEADER + OPTIONALS, tmp_path)
    done = tool("tenon", "inspect", compile_model(path) if compiles else path, "--json")
    inputs = json.loads(done.stdout)["inputs"]
    assert [(port["name"], port.get("part")) for port in inputs] == [
        ("a:presence", "presence"),
        ("a", None),
        ("s:presence", "presence"),
        ("s:shapes", "shapes"),
        ("s", "elements"),
        ("x", None),
        ("p", None),
    ]


def test_files(tmp_path):
    text = """g (seq(float[2]) s, float[2] x) => (seq(float[2]) t, float[2] y) {
      t = SequenceInsert(s, x)
      y = Neg(x)
    }"""
    compiled = compile_model(save_model(HEADER + text, tmp_path))
    sequence, tensor, out = (tmp_path / name for name in ("s.pb", "x.pb", "out"))
    data = numpy_helper.from_list([floats(2)]).SerializeToString()
    sequence.write_bytes(data)
    onnx.save_tensor(numpy_helper.from_array(floats(2)), tensor)

    def run(*files, status=1):
        inputs = [word for file in files for word in ("--input", file)]
        return tool("tenon-run", compiled, *inputs, "--output-dir", out, status=status)

    run(sequence, tensor, status=0)
    assert {file.name for file in out.iterdir()} == {"output_0.pb", "output_1.npy"}
    assert "not an ONNX SequenceProto" in run(tensor, tensor).stderr
    assert "input 's' is missing" in run(f"x={tensor}").stderr
    assert "input 's' is given twice" in run(f"s={sequence}", f"s={sequence}").stderr
    sequence.write_bytes(data[:-1])
    assert "not an ONNX SequenceProto" in run(sequence, tensor).stderr
