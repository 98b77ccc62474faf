"""Tensors whose rank a run decides, and branches that only some inputs may take."""

import itertools
import json

import graphdef
import numpy as np
import pytest
import tenon
from bundles import check_bundles
from harness import (
    assert_matches,
    assert_run_fails,
    compile_model,
    floats,
    run_model,
    save_model,
    tool,
)

YES, NO = np.array(True), np.array(False)
CONSTANTS = """<int64 zero = {0}, int64[1] first = {0}, int64[1] one = {1},
  int64[1] last = {-1}, float nil = {0}"""


def model(signature, body, constants=""):
    header = '<ir_version: 10, opset_import: ["" : 21]>'
    return f"{header}\ng {signature} {CONSTANTS}{constants}> {{ {body} }}"


def squeeze(y, x, axis="one"):
    """`y = x.squeeze(axis)`, as PyTorch exports it for a dynamic axis."""
    return f"""
      {y}_shape = Shape({x})
      {y}_extent = Gather({y}_shape, {axis})
      {y}_test = Equal({y}_extent, one)
      {y} = If({y}_test) <
        then_branch = drop () => (float[] {y}_a) {{ {y}_a = Squeeze({x}, {axis}) }},
        else_branch = keep () => (float[] {y}_b) {{ {y}_b = Identity({x}) }}>
    """


def runs(*shapes):
    return [{"x": floats(*shape)} for shape in shapes]


def count_ops(folder, text, op):
    """In the imported graph."""
    return tool("tenon-translate", save_model(text, folder)).stdout.count(f"nn.{op} ")


def test_an_output_of_either_rank(check):
    text = model(
        "(float[n, m] x) => (float[] y, float[n, m] z, float[] s)",
        squeeze("s", "x") + "y = Sigmoid(s)  z = Neg(x)",
    )
    files = check(text, *runs((3, 1), (3, 2), (1, 1), (0, 1), (2, 0)))
    ports = json.loads(tool("tenon", "inspect", files["tuned"], "--json").stdout)
    names = [port["name"] for port in ports["outputs"]]
    assert names == ["y", "z", "s", "y:rank", "s:rank"]

    loaded = tenon.load(files["tuned"])
    assert [info.shape for info in loaded.outputs] == [None, ("n", "m"), None]
    for shape, squeezed in [((3, 1), (3,)), ((3, 2), (3, 2))]:
        x = floats(*shape)
        assert_matches(loaded.run({"x": x})["s"], x.reshape(squeezed))


@pytest.mark.parametrize(
    ("body", "op", "good", "bad"),
    [
        ("c = Unsqueeze(s, one)  y = Conv(c, w)", "Conv", [(2, 9), (1, 4)], (2, 1)),
        ("y = Transpose<perm = [0]>(s)", "Transpose", [(3, 1)], (3, 2)),
    ],
)
def test_a_rank_that_is_not_valid(check, tmp_path, body, op, good, bad):
    """It costs no branch, and is an error in a run."""
    weights = ", float[2, 1, 2] w = {1, 2, 3, 4}"
    text = model("(float[n, m] x) => (float[] y)", squeeze("s", "x") + body, weights)
    files = check(text, *runs(*good))
    assert_run_fails(files["tuned"], {"x": floats(*bad)}, op, "rank")
    assert count_ops(tmp_path, text, "if") == 0


@pytest.mark.parametrize("shape", ["a, 1, 3, b", "a, a, 2", "a, b, 2, c, d"])
def test_squeeze_with_no_axes(check, shape):
    """`dims` and `sums` depend on where each axis has gone."""
    text = model(
        f"(float[{shape}] x) => (float[] y, int64[?] dims, float[] sums)",
        "y = Squeeze(x)  dims = Shape(y)  sums = ReduceSum(y, first)",
    )
    axes = shape.split(", ")
    names = sorted(filter(str.isalpha, set(axes)))
    shapes = []
    for values in itertools.product(*([1, 3 + i] for i in range(len(names)))):
        sizes = dict(zip(names, values, strict=True))
        shapes.append([sizes.get(axis) or int(axis) for axis in axes])
    check(text, *runs(*shapes))


def test_shape_arithmetic_stays_known(check):
    """The rank picks an axis, and a branch."""
    body = """s = Squeeze(x)  dims = Shape(s)  rank = Shape(dims)
      axis = Sub(rank, one)
      top = ReduceMax<keepdims = 0>(s, axis)
      flat = Equal(rank, one)
      y = If(flat) <
        then_branch = t () => (float[] a) { a = Unsqueeze(top, first) },
        else_branch = e () => (float[] b) { b = Transpose<perm = [0]>(top) }>"""
    check(model("(float[n, 4] x) => (float[n] y)", body), *runs((1, 4), (3, 4)))


def test_branches_of_different_ranks(check, tmp_path):
    """The two results go together, and one has an extent that its branch binds."""
    body = """u, v = If(p) <
        then_branch = t () => (float[] a, float[] b) {
          found = NonZero(x)  a = Cast<to = 1>(found)  b = ReduceMax<keepdims = 0>(x) },
        else_branch = e () => (float[] c, float[] d) {
          c = ReduceSum<keepdims = 0>(x, one)  d = Unsqueeze(x, one) }>
      y = Add(v, u)"""
    text = model("(float[n, 3] x, bool p) => (float[] y)", body)
    x = np.maximum(floats(3, 3), 0)
    check(text, {"x": x, "p": YES}, {"x": x, "p": NO})
    assert count_ops(tmp_path, text, "add") == 2


def test_a_rank_leaves_and_enters_subgraphs(check):
    body = f"""{squeeze("s", "x")}
      y = If(p) <
        then_branch = t () => (float[] a) {{ a = Neg(s) }},
        else_branch = e () => (float[] b) {{ b = Squeeze(x) }}>"""
    feeds = [
        run | {"p": p}
        for run in runs((1, 1), (1, 2), (2, 1), (2, 3))
        for p in (YES, NO)
    ]
    check(model("(float[n, m] x, bool p) => (float[] y)", body), *feeds)


def chain(count, step):
    """Each `step` reads `s`, which is the last result without its axis 1."""
    body = "t0 = Identity(x)"
    for i in range(count):
        body += squeeze(f"s{i}", f"t{i}") + step.format(i=i, j=i + 1)
    return body + f" y = Identity(t{count})"


@pytest.mark.parametrize(
    "step",
    [
        # The variants join in one rank, with an extent that is new each time.
        """f{i} = Flatten(s{i})  m{i} = ReduceMax<keepdims = 0>(f{i}, first)
           k{i} = Greater(m{i}, nil)  c{i} = Compress<axis = 1>(f{i}, k{i})
           t{j} = Tanh(c{i})""",
        # They never join.
        """u{i} = Unsqueeze(s{i}, one)  q{i} = Squeeze(u{i})
           e{i} = Expand(q{i}, pair)  t{j} = Tanh(e{i})""",
    ],
)
def test_many_squeezes_in_a_row(check, tmp_path, step):
    def build(count):
        pair = ", int64[2] pair = {1, 1}"
        return model("(float[n, m] x) => (float[] y)", chain(count, step), pair)

    check(build(4), *runs((3, 1), (3, 4), (1, 1), (1, 5)))
    short, long = (count_ops(tmp_path, build(n), "tanh") for n in (20, 60))
    assert long <= 4 * short


def test_many_squeezes_side_by_side(check, tmp_path):
    count = 12
    inputs = ", ".join(f"float[2, m{i}] x{i}" for i in range(count))
    body = "".join(squeeze(f"s{i}", f"x{i}") for i in range(count))
    body += "".join(f" y{i} = Tanh(s{i})" for i in range(count))
    outputs = ", ".join(f"float[] y{i}" for i in range(count))
    text = model(f"({inputs}) => ({outputs})", body)
    check(text, {f"x{i}": floats(2, 1 + i % 3) for i in range(count)})
    assert count_ops(tmp_path, text, "tanh") == 2 * count

    # In one node they pass the limit. What is compiled has them all alike.
    body += f" z = Concat<axis = 0>({', '.join(f'y{i}' for i in range(count))})"
    text = model(f"({inputs}) => (float[] z)", body)
    check(text, *({f"x{i}": floats(2, m) for i in range(count)} for m in (1, 3)))
    stderr = tool("tenon-translate", save_model(text, tmp_path)).stderr
    assert "combine in more than 128 ways" in stderr


@pytest.mark.parametrize("op", ["Reshape", "Expand", "Unsqueeze", "ConstantOfShape"])
def test_a_list_of_dynamic_length(check, op):
    operands = "list" if op == "ConstantOfShape" else "x, list"
    text = model("(float[6] x, int64[k] list) => (float[] y)", f"y = {op}({operands})")
    lists = {
        "Reshape": [[6], [2, -1], [0, 1, 1]],
        "Expand": [[], [2, 1], [2, 3, 6]],
        "Unsqueeze": [[0], [2, 0], [1, 2, -1]],
        "ConstantOfShape": [[], [2], [1] * 8],
    }[op]
    feeds = [{"x": floats(6), "list": np.array(each, np.int64)} for each in lists]
    files = check(text, *feeds)
    too_long = feeds[0] | {"list": np.ones(9, np.int64)}
    assert_run_fails(files["tuned"], too_long, op, "more than 8 values")


def loop(trips, body, carried="float[] sum", results="float[] next"):
    return f"""Loop({trips}) <body = step (int64 i, bool go, {carried})
      => (bool again, {results}) {{ again = Identity(go)  {body} }}>"""


def test_a_sum_that_starts_as_a_scalar(check):
    body = "row = Gather(x, i)  next = Add(sum, row)"
    text = model(
        "(float[4, n, 3] x, int64 trips) => (float[] y, float[n, 3] z)",
        f"""y = {loop('trips, "", nil', body)}  z = {loop('four, "", nil', body)}""",
        ", int64 four = {4}",
    )
    files = check(
        text, *({"x": floats(4, 2, 3), "trips": np.array(n)} for n in range(4))
    )
    # A loop that surely runs gives the rank that its body does.
    assert [o.shape is None for o in tenon.load(files["tuned"]).outputs] == [
        True,
        False,
    ]


def test_a_rank_that_grows_in_a_loop(check):
    body = "y = " + loop('trips, "", x', "next = Unsqueeze(sum, first)")
    text = model("(float[2] x, int64 trips) => (float[] y)", body)
    files = check(text, *({"x": floats(2), "trips": np.array(n)} for n in (0, 3, 8)))
    feeds = {"x": floats(2), "trips": np.array(9)}
    assert_run_fails(files["tuned"], feeds, "Loop", "more than 9 ranks")


def test_a_loop_collects_what_it_squeezes(check):
    step = f"row = Gather(x, i) {squeeze('s', 'row')} more = SequenceInsert(list, s)"
    collect = loop(
        'three, "", none', step, "seq(float[]) list", "seq(float[]) more, float[] s"
    )
    body = f"""none = SequenceEmpty()  all, y = {collect}
      z = ConcatFromSequence<axis = 0, new_axis = 1>(all)"""
    text = model(
        "(float[3, 2, m] x) => (float[] y, float[] z)", body, ", int64 three = {3}"
    )
    check(text, *runs((3, 2, 1), (3, 2, 4)))


def test_a_scan_whose_values_change_rank(check):
    body = f"""y, z = Scan(nil, x) <num_scan_inputs = 1, scan_output_axes = [1],
      body = step (float[] sum, float[] row) => (float[] next, float[] s) {{
        next = Add(sum, row)  {squeeze("s", "row")} }}>"""
    text = model("(float[3, 2, m] x) => (float[] y, float[] z)", body)
    for x in floats(3, 2, 1), floats(3, 2, 4):
        stack = x.swapaxes(0, 1)
        stack = stack[..., 0] if x.shape[2] == 1 else stack
        check(text, {"x": x}, expected=[x.sum(0), stack])


@pytest.mark.parametrize(
    "read",
    [
        """later = Greater(i, zero)
           state = If(later) <
             then_branch = t () => (float[] a) {
               before = SequenceAt(list, minus)  a = Add(before, row) },
             else_branch = e () => (float[] b) { b = Identity(row) }>""",
        """state = Loop(i, "", row) <body = inner (int64 j, bool c, float[] sum)
           => (bool d, float[] next) {
             d = Identity(c)  before = SequenceAt(list, j)  next = Add(sum, before) }>""",
    ],
)
def test_a_loop_reads_its_own_list(check, tmp_path, read):
    step = f"row = Gather(x, i) {read} more = SequenceInsert(list, state)"
    body = f"""none = SequenceEmpty()
      all = {loop('four, "", none', step, "seq(float[]) list", "seq(float[]) more")}
      y = ConcatFromSequence<axis = 0, new_axis = 1>(all)"""
    constants = ", int64 four = {4}, int64 minus = {-1}"
    text = model("(float[4, n] x) => (float[4, n] y)", body, constants)
    check(text, *runs((4, 3), (4, 1)))
    assert tool("tenon-translate", save_model(text, tmp_path)).stderr == ""


def test_pieces_of_a_repeated_size_are_static(check):
    """As PyTorch exports `repeat_interleave`."""
    step = """row = SequenceAt(rows, i)  count = SequenceAt(counts, i)
      shape = Concat<axis = 0>(count, one)  piece = Expand(row, shape)
      more = SequenceInsert(list, piece)"""
    body = f"""n = Shape(repeats)  ones = ConstantOfShape<value = int64[1] {{1}}>(n)
      rows = SplitToSequence(x, ones)  counts = SplitToSequence(repeats, ones)
      trips = Squeeze(n)  none = SequenceEmpty()
      all = {loop('trips, "", none', step, "seq(float[]) list", "seq(float[]) more")}
      y = ConcatFromSequence<axis = 0>(all)"""
    text = model("(float[n, 2] x, int64[n] repeats) => (float[?, 2] y)", body)
    files = check(text, {"x": floats(3, 2), "repeats": np.array([2, 0, 3])})
    assert tenon.load(files["tuned"]).outputs[0].shape[1] == 2


def test_a_member_of_any_rank(tmp_path):
    body = "y = SequenceAt(s, i)  z = SequenceConstruct(y)"
    text = model("(seq(float[]) s, int64 i) => (seq(float[]) z)", body)
    members = [floats(2, 3), np.array(5, np.float32), floats(1, 4, 1)]
    check_bundles(tmp_path, text, *({"s": members, "i": np.array(i)} for i in range(3)))


BRANCHES = model(
    "(float[a] x, float[b] past, int64 i, bool p) => (float[] y)",
    """y = If(p) <
      then_branch = t () => (float[] u) {
        [sum] both = Add(x, past)  picked = Gather(past, i)  u = Mul(both, picked) },
      else_branch = e () => (float[] v) { v = Neg(x) }>""",
)


@pytest.mark.parametrize("shapes", [[], ["x=2", "past=3"], ["x=2", "past=0"]])
def test_a_branch_that_is_not_taken_requires_nothing(check, shapes):
    flags = [word for shape in shapes for word in ("--input-shape", shape)]
    past = floats(0 if "past=0" in shapes else 3)
    feeds = {"x": floats(2), "past": past, "i": np.array(7), "p": NO}
    files = check(BRANCHES, feeds, flags=flags)
    assert_run_fails(files["tuned"], feeds | {"p": YES}, "Add", "do not broadcast")


def test_a_branch_that_can_only_fail_is_a_warning(tmp_path):
    flags = ["--input-shape", "x=2", "--input-shape", "past=3"]
    stderr = tool("tenon-translate", save_model(BRANCHES, tmp_path), *flags).stderr
    assert "warning: node 'sum' (Add): extents 2 and 3 do not broadcast" in stderr


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("batch", [1, 3])
def test_tensorflow(tmp_path, batch, dtype):
    g, x = graphdef.Graph(), floats(batch, 1, 4, dtype=dtype)
    fed = g.feed(x, [-1, 1, 4])
    g.expect(-x.squeeze(), "Neg", g.expect(x.squeeze(), "Squeeze", fed))

    axis = ("axis", "Const", [], {"value": np.array(0, np.int32)})
    g.define("same", "a", ["a"])
    g.define(
        "taller",
        "a",
        ["t:output:0"],
        axis,
        ("t", "ExpandDims", ["a", "axis:output:0"], {}),
    )
    branches = {
        "then_branch": graphdef.function("taller"),
        "else_branch": graphdef.function("same"),
    }
    g.expect(x[None] if batch == 1 else x, "If", np.array(batch == 1), fed, **branches)
    g.check(tmp_path)


def test_a_stored_graph_keeps_its_ranks(tmp_path):
    text = model("(float[n, 2] x) => (float[] y)", "s = Squeeze(x)  y = Neg(s)")
    stored = compile_model(
        save_model(text, tmp_path), "--target", "portable", name="stored"
    )
    again = compile_model(stored, "--verify", name="again")
    for x in floats(1, 2), floats(3, 2):
        assert_matches(run_model(again, {"x": x})[0], -x.squeeze())
