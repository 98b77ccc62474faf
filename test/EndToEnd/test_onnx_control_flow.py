"""If, Loop and Scan."""

import numpy as np
import pytest
from harness import assert_run_fails, floats

YES, NO = np.array(True), np.array(False)


def model(text, opset=21):
    return f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}'


def test_branches_capture_and_differ_in_shape(check):
    text = """g (float[n, 3] x, bool p, bool[1] q) => (float[?, 3] y, float[n, 3] z)
    <float[3] w = {1, 2, 3}> {
      y, z = If(p) <
        then_branch = yes () => (float[?, 3] a, float[n, 3] b)
        <float[3] own = {4, 5, 6}> {
          a = Concat<axis = 0>(x, late)
          b = If(q) <
            then_branch = both () => (float[n, 3] c) { c = Mul(late, own) },
            else_branch = one () => (float[n, 3] d) { d = Add(x, w) }>
        },
        else_branch = no () => (float[?, 3] e, float[n, 3] f) {
          e = Sub(x, w)
          f = Identity(late)
        }>
      late = Relu(x)
    }"""
    runs = [
        {"x": floats(n, 3), "p": p, "q": q.reshape(1)}
        for n, p, q in [(2, YES, YES), (4, YES, NO), (1, NO, YES), (0, YES, NO)]
    ]
    check(model(text), *runs)


def test_a_known_condition_takes_one_branch(check):
    text = """g (float[n, 1] x) => (float[n] y) <int64[1] one = {1}> {
      width = Shape<start = 1>(x)
      p = Equal(width, one)
      y = If(p) <
        then_branch = yes () => (float[n] a) { a = Squeeze(x, one) },
        else_branch = no () => (float[?] b) { b = Transpose<perm = [2, 1, 0]>(x) }>
    }"""
    x = floats(3, 1)
    check(model(text), {"x": x}, expected=[x[:, 0]])


def test_loop(check):
    """The body shadows `x`, has weights, grows a value and stops by itself."""
    text = """g (float[n, 2] x, int64 trips, bool go, float limit)
    => (float[n, 2] y, float[?, 2] grown, float[?] sums) <float[2] b = {0.5, 1}> {
      y, grown, sums = Loop(trips, go, x, x) <
        body = step (int64 i, bool c, float[n, 2] x, float[?, 2] all)
        => (bool again, float[n, 2] next, float[?, 2] longer, float sum)
        <float[2, 2] w = {0.5, -1, 1, 0.25}> {
          product = MatMul(x, w)
          next = Add(product, b)
          longer = Concat<axis = 0>(all, next)
          sum = ReduceSum<keepdims = 0>(longer)
          count = Cast<to = 1>(i)
          again = Less(count, limit)
        }>
    }"""
    runs = [
        {
            "x": floats(n, 2),
            "trips": np.array(trips),
            "go": go,
            "limit": np.array(limit, np.float32),
        }
        for n, trips, go, limit in [
            (2, 4, YES, 9),
            (3, 9, YES, 2),
            (1, 0, YES, 9),
            (1, -3, YES, 9),
            (2, 5, NO, 9),
        ]
    ]
    check(model(text), *runs)


def test_nested_loops_and_a_function(check):
    text = """<ir_version: 10, opset_import: ["" : 21, "my" : 1]>
    g (float[2] x, int64 n) => (float[2] y) {
      y = Loop(n, "", x) <
        body = outer (int64 i, bool c, float[2] a) => (bool c2, float[2] b) {
          c2 = Identity(c)
          b = my.Repeat<step = 0.5>(a, i)
        }>
    }
    <domain: "my", opset_import: ["" : 21]>
    Repeat<step>(start, times) => (end) {
      end = Loop(times, "", start) <
        body = inner (int64[1] j, bool[1] d, float[2] u) => (bool[1] d2, float[2] v) {
          d2 = Identity(d)
          k = Constant<value_float: float = @step>()
          scaled = Mul(start, k)
          v = Add(u, scaled)
        }>
    }"""
    check(text, {"x": floats(2), "n": np.array(4)})


def test_loops_with_one_limit(check):
    text = """g (float x, int64 n, bool go) => (float counted, float doubled)
    <float limit = {100}> {
      counted = Loop(n, "", x) <
        body = a (int64 i, bool c, float u) => (bool stop, float v) {
          stop = Not(c)
          v = Add(u, u)
        }>
      doubled = Loop("", go, x) <
        body = b (int64 i, bool c, float u) => (bool again, float v) {
          v = Add(u, u)
          again = Less(v, limit)
        }>
    }"""
    # With a trip count alone the specification ignores the body's condition.
    # ONNX Runtime obeys it.
    run = {"x": np.float32(1), "n": np.array(3), "go": YES}
    check(model(text), run, expected=[np.float32(8), np.float32(128)])


def test_scan(check):
    text = """g (float[2] start, float[2, n] a, float[m, 2] b)
    => (float[2] last, float[2, n] forward, float[n, 2] backward) {
      last, forward, backward = Scan(start, a, b) <
        num_scan_inputs = 2, scan_input_axes = [-1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1, 0], scan_output_directions = [0, 1],
        body = step (float[2] s, float[2] u, float[2] v)
        => (float[2] t, float[2] p, float[2] q) {
          p = Mul(s, u)
          t = Add(p, v)
          q = Sub(t, start)
        }>
    }"""
    runs = [{"start": floats(2), "a": floats(2, n), "b": floats(n, 2)} for n in (1, 5)]
    files = check(model(text), *runs)
    uneven = runs[1] | {"b": floats(6, 2)}
    assert_run_fails(files["tuned"], uneven, "Scan", "must have one length")


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_of_batches(check, direction):
    text = f"""g (int64[3] lengths, float[3, 2] start, float[3, 4, 2] x)
    => (float[3, 2] last, float[3, 4, 2] all) {{
      last, all = Scan(lengths, start, x) <
        num_scan_inputs = 1, directions = [{direction}],
        body = step (float[2] s, float[2] u) => (float[2] t, float[2] p) {{
          t = Add(s, u)
          p = Mul(t, u)
        }}>
    }}"""
    run = {"lengths": np.array([4, 1, 3]), "start": floats(3, 2), "x": floats(3, 4, 2)}
    files = check(model(text, 8), run)
    run["lengths"][1] = 5
    assert_run_fails(files["tuned"], run, "Scan", "length is out of range")
