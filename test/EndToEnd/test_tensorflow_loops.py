"""TensorFlow's lists of tensors, and its loops in both of their forms."""

import numpy as np
import pytest
from graphdef import Graph, Raw, function, node, refusal
from harness import (
    assert_matches,
    assert_run_fails,
    compile_model,
    floats,
    run_model,
    tool,
)

F, I32 = np.float32, np.int32
FLOATS = {"element_dtype": F}


def number(name, value):
    return name, "Const", [], {"value": np.array(value, I32)}


def test_list_ops(tmp_path):
    g, x, row = Graph(), floats(3, 2), floats(2)
    zero = np.zeros(2)

    def stacks_to(expected, *op, **attributes):
        members = g.add(*op, **attributes, **FLOATS)
        g.expect(expected, "TensorListStack", members, -1, **FLOATS)
        return members

    rows = stacks_to(x, "TensorListFromTensor", x, [2], shape_type=I32)
    g.expect(x[2], "TensorListGetItem", rows, np.array(2, I32), -1)
    g.expect(x[[2, 0]], "TensorListGather", rows, [2, 0], -1)
    g.expect(I32(3), "TensorListLength", rows)
    g.expect((x.ravel(), np.full(3, 2)), "TensorListConcat", rows)
    g.expect(x.ravel(), "TensorListConcatV2", rows, -1, [0])
    stacks_to([x[0], row, x[2]], "TensorListSetItem", rows, 1, row)
    grows = {"resize_if_index_out_of_bounds": True}
    stacks_to([*x, zero, row], "TensorListSetItem", rows, 4, row, **grows)
    stacks_to([*x, zero], "TensorListResize", rows, 4)
    popped = stacks_to(x[:2], "TensorListPopBack", rows, -1)
    g.expect(x[2], "Identity", popped + ":1")
    stacks_to([x[1], x[2], zero, x[0]], "TensorListScatter", x, [3, 0, 1], -1)
    stacks_to([*x[::-1], zero], "TensorListScatterV2", x, [2, 1, 0], [-1], 4)
    stacks_to(x[::-1], "TensorListScatterIntoExistingList", rows, x, [2, 1, 0])
    stacks_to(x[:, None], "TensorListSplit", x, -1, [1, 1, 1])
    empty = g.add("EmptyTensorList", -1, -1, **FLOATS)
    stacks_to([row], "TensorListPushBack", empty, row)
    stacks_to([zero] * 3, "TensorListReserve", [2], 3)
    blank = g.add("TensorListReserve", -1, 3, **FLOATS)
    g.expect(zero, "TensorListGetItem", blank, 0, [2])
    g.check(tmp_path)


def test_array_ops(tmp_path):
    g, x, row = Graph(), floats(3, 2), floats(2)
    array = g.add("TensorArrayV3", 3, dtype=F, dynamic_size=True)
    flow = g.add("TensorArrayScatterV3", array, [2, 1, 0], x, array + ":1")
    flow = g.add("TensorArrayWriteV3", array, 3, row, flow)
    members = np.array([*x[::-1], row])
    g.expect(I32(4), "TensorArraySizeV3", array, flow)
    g.expect(x[0], "TensorArrayReadV3", array, 2, flow, dtype=F)
    g.expect(members[[3, 0]], "TensorArrayGatherV3", array, [3, 0], flow)
    g.expect(members.ravel(), "TensorArrayConcatV3", array, flow)
    other = g.add("TensorArrayV3", 3, dtype=F)
    flow = g.add("TensorArraySplitV3", other, x, [1, 1, 1], other + ":1")
    g.expect(x[1:2], "TensorArrayReadV3", other, 1, flow)
    g.check(tmp_path)


def over_rows(g, x, sink, *steps):
    """A While in which `steps` make the list `put` of the list `s`, and row `i`."""
    fed = g.feed(x, [-1, *x.shape[1:]])
    rows = g.add("TensorListFromTensor", fed, -1)
    length = ("n", "TensorListLength", ["r"], {})
    g.define("more", "irs", ["m"], length, ("m", "Less", ["i", "n"], {}))
    g.define(
        "step",
        "irs",
        ["j", "r", "put"],
        number("one", 1),
        number("any", -1),
        ("j", "AddV2", ["i", "one"], {}),
        ("row", "TensorListGetItem", ["r", "i", "any"], {}),
        *steps,
    )
    sink = sink(g.add("TensorListLength", rows))
    loop = g.add("While", 0, rows, sink, cond=function("more"), body=function("step"))
    return loop + ":2"


def reserver(g, shape=-1, length=None):
    return lambda n: g.add("TensorListReserve", shape, length or n, **FLOATS)


SET_ROW = "put", "TensorListSetItem", ["s", "i", "row"], {}


@pytest.mark.parametrize("shape", [-1, [-1], [3]])
@pytest.mark.parametrize("length", [0, 4])
def test_a_loop_fills_a_list(tmp_path, shape, length):
    g, x = Graph(), floats(length, 3)
    g.expect(x, "TensorListStack", over_rows(g, x, reserver(g, shape), SET_ROW), -1)
    g.check(tmp_path)


def test_a_loop_that_only_writes_does_not_copy_its_list(tmp_path):
    g = Graph()
    g.add("TensorListStack", over_rows(g, floats(4, 3), reserver(g), SET_ROW), -1)
    text = tool("tenon-translate", g.save(tmp_path)).stdout
    main, body = text.split("func.func private")
    assert "nn.scatter" in main and "nn.scatter" not in body
    # Of its three inputs, the loop carries only the counter.
    assert "num_carried = 1" in main


def test_a_list_of_one_member_keeps_the_last_write(tmp_path):
    g, x = Graph(), floats(4, 3)
    steps = number("zero", 0), ("put", "TensorListSetItem", ["s", "zero", "row"], {})
    g.expect(x[3:], "TensorListStack", over_rows(g, x, reserver(g, -1, 1), *steps), -1)
    g.check(tmp_path)


def test_a_loop_reads_what_it_wrote(tmp_path):
    g, x = Graph(), floats(5, 3)
    sink = over_rows(
        g,
        x,
        reserver(g),
        ("first", "TensorListSetItem", ["s", "i", "row"], {}),
        ("all", "TensorListStack", ["first", "any"], {}),
        number("axis", 0),
        ("sum", "Sum", ["all", "axis"], {}),
        ("put", "TensorListSetItem", ["first", "i", "sum"], {}),
    )
    expected = np.zeros_like(x)
    for i, row in enumerate(x):
        expected[i] = row + expected.sum(0)
    g.expect(expected, "TensorListStack", sink, -1)
    g.check(tmp_path)


def test_a_loop_appends_twice(tmp_path):
    g, x = Graph(), floats(3, 2)
    sink = over_rows(
        g,
        x,
        lambda _: g.add("EmptyTensorList", -1, -1, **FLOATS),
        ("first", "TensorListPushBack", ["s", "row"], {}),
        ("minus", "Neg", ["row"], {}),
        ("put", "TensorListPushBack", ["first", "minus"], {}),
    )
    g.expect(np.stack([x, -x], 1).reshape(6, 2), "TensorListStack", sink, -1)
    g.check(tmp_path)


@pytest.mark.parametrize("appends_if", [True, False])
def test_a_branch_in_a_loop_appends(tmp_path, appends_if):
    g, x = Graph(), np.array([1, 0, 0, 3, 4], F)
    g.define("push", "sx", ["p"], ("p", "TensorListPushBack", ["s", "x"], {}))
    g.define("keep", "sx", ["s"])
    names = ["keep", "push"] if appends_if else ["push", "keep"]
    branches = {"else_branch": function(names[0]), "then_branch": function(names[1])}
    sink = over_rows(
        g,
        x,
        lambda _: g.add("EmptyTensorList", -1, -1, **FLOATS),
        ("put", "If", ["row", "s", "row"], branches),
    )
    g.expect(x[(x != 0) == appends_if], "TensorListStack", sink, -1)
    g.check(tmp_path)


@pytest.mark.parametrize(
    "index, item, message",
    [
        (-1, floats(2), "an index is negative"),
        (3, floats(2), "out of range"),
        (0, floats(1), "must have one shape"),
    ],
)
def test_a_bad_write_ends_the_run(tmp_path, index, item, message):
    g = Graph()
    rows = g.add("TensorListFromTensor", floats(3, 2), -1)
    put = g.add("TensorListSetItem", rows, np.array(index, I32), g.feed(item, [-1]))
    g.add("TensorListStack", put, -1)
    assert_run_fails(
        compile_model(g.save(tmp_path)), g.feeds, "TensorListSetItem", message
    )


def test_a_list_is_not_a_tensor(tmp_path):
    g = Graph()
    blank = g.add("TensorListReserve", -1, 3, **FLOATS)
    assert "it gives a list of tensors" in refusal(g.save(tmp_path))
    g.add("TensorListStack", blank, -1)
    assert "before anything gives its members a shape" in refusal(g.save(tmp_path))
    wrong = g.add("TensorListLength", floats(2))
    assert "expected a list" in refusal(g.save(tmp_path), "--outputs", wrong)


class Frame:
    """A loop of Enter and NextIteration."""

    def __init__(self, g, name):
        self.g, self.name, self.condition = g, name, f"{name}/go"

    def enter(self, x, constant=True):
        return self.g.add("Enter", x, frame_name=self.name, is_constant=constant)

    def run(self, initial, test, step):
        g, later = self.g, [f"{self.name}/next{i}" for i in range(len(initial))]
        merges = [
            g.add("Merge", self.enter(x, False), again)
            for x, again in zip(initial, later, strict=True)
        ]
        g.parts.append(node(self.condition, "LoopCond", test(*merges)))
        switches = [g.add("Switch", x, self.condition) for x in merges]
        results = step(*(g.add("Identity", x + ":1") for x in switches))
        for again, x in zip(later, results, strict=True):
            g.parts.append(node(again, "NextIteration", x))
        return [g.add("Exit", x) for x in switches]

    def repeat(self, count, initial, step):
        """`step` takes the iteration's number first."""
        g = self.g

        def advance(i, *rest):
            one = g.add("Const", "^" + i, value=np.array(1, I32))
            return [g.add("AddV2", i, one), *step(i, *rest)]

        start = g.add("Sub", count, count)
        limit = self.enter(count)
        return self.run(
            [start, *initial], lambda i, *_: g.add("Less", i, limit), advance
        )[1:]


def test_a_recurrent_layer_of_tensorflow_1(tmp_path):
    g, x, w = Graph(), floats(4, 2, 3), floats(3, 3)
    frame, steps, order = Frame(g, "rnn"), g.operand(4), [0, 1, 2, 3]
    source, sink = (g.add("TensorArrayV3", steps, dtype=F) for _ in range(2))
    filled = g.add("TensorArrayScatterV3", source, order, x, source + ":1")

    def step(i, state, flow):
        row = g.add("TensorArrayReadV3", frame.enter(source), i, frame.enter(filled))
        mixed = g.add("MatMul", state, frame.enter(w.tolist()))
        state = g.add("Tanh", g.add("AddV2", mixed, row))
        return state, g.add("TensorArrayWriteV3", frame.enter(sink), i, state, flow)

    _, flow = frame.repeat(steps, [[[0.0] * 3] * 2, sink + ":1"], step)
    g.add("TensorArrayGatherV3", sink, order, flow)
    states = [np.zeros((2, 3), F)]
    for row in x:
        states.append(np.tanh(states[-1] @ w + row))
    # The Exit nodes that nothing reads are not outputs.
    (y,) = run_model(compile_model(g.save(tmp_path)), g.feeds)
    assert_matches(y, states[1:])


@pytest.mark.parametrize("runs", [False, True])
def test_loops_and_conditionals_nest(tmp_path, runs):
    g, x = Graph(), floats(3)
    outer, inner, flag = Frame(g, "outer"), Frame(g, "inner"), g.feed(np.array(runs))

    def inner_step(j, value):
        switch = g.add("Switch", value, g.add("Cast", j, DstT=np.bool_))
        doubled = g.add("AddV2", switch + ":1", switch + ":1")
        return [g.add("Merge", g.add("Neg", switch), doubled)]

    switch, count = g.add("Switch", x, flag), g.add("Switch", 4, flag) + ":1"
    (result,) = outer.repeat(
        count, [switch + ":1"], lambda i, value: inner.repeat(i, [value], inner_step)
    )
    g.expect(x * -1 * -2 * -4 if runs else x, "Merge", switch, result)
    g.check(tmp_path)


def test_an_assert_in_a_frame_runs(tmp_path):
    g = Graph()
    frame, count = Frame(g, "loop"), g.feed(np.array(3, I32))

    def step(i, value):
        check = g.add("Assert", g.add("Less", i, frame.enter(3)))
        return [g.add("Neg", value, "^" + check)]

    (result,) = frame.repeat(count, [1.0], step)
    g.expect(-1.0, "Identity", result)
    g.check(tmp_path)
    compiled = compile_model(g.save(tmp_path), "--outputs", result)
    assert_run_fails(
        compiled, {count: np.array(4, I32)}, "Assert", "the assertion failed"
    )


def test_a_faulty_frame_is_refused_where_it_is_needed(tmp_path):
    g, x = Graph(), floats(2)
    broken = g.add("Exit", Frame(g, "loop").enter(1.0))
    g.expect(-x, "Neg", x)
    g.check(tmp_path)
    assert "one LoopCond" in refusal(g.save(tmp_path), "--outputs", broken)


def test_placeholders_that_freezing_leaves_are_not_inputs(tmp_path):
    g, x = Graph(), floats(2)
    scalar = {"dtype": F, "shape": Raw("shape {}")}
    g.parts.append(node("unused_control_flow_input_1", "Placeholder", **scalar))
    g.add("Neg", x)
    (y,) = run_model(compile_model(g.save(tmp_path)), g.feeds)
    assert_matches(y, -x)


def test_a_function_skips_nodes_that_only_a_control_edge_reaches(tmp_path):
    g, x = Graph(), floats(2)
    g.define(
        "noisy",
        "a",
        ["n:y:0"],
        ("text", "StringFormat", ["a"], {}),
        ("print", "PrintV2", ["text:output:0"], {}),
        ("n", "Neg", ["a", "^print"], {}),
    )
    g.expect(-x, "StatefulPartitionedCall", x, f=function("noisy"))
    branches = {"then_branch": function("noisy"), "else_branch": function("noisy")}
    g.expect(-x, "If", np.array(True), x, **branches)
    g.check(tmp_path)
