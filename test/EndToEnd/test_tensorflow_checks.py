"""Assert and its kin end a run wherever TensorFlow would run them."""

import numpy as np
import pytest
from graphdef import Graph, Raw, function, node, shape_of
from harness import (
    LEVELS,
    assert_matches,
    assert_run_fails,
    compile_model,
    run_model,
)

GOOD, BAD = np.float32([1, 2]), np.float32([1, -2])
TEXT = Raw('tensor { dtype: DT_STRING tensor_shape {} string_val: "not positive" }')
# These make `ok`, which says whether all of `a` is positive, in a function.
TEST = [
    ("zero", "Const", [], {"value": np.array(0, np.float32)}),
    ("axis", "Const", [], {"value": np.array(0, np.int32)}),
    ("each", "Greater", ["a", "zero:output:0"], {}),
    ("ok", "All", ["each:z:0", "axis:output:0"], {}),
    ("text", "Const", [], {"value": TEXT}),
]
ASSERT = ("check", "Assert", ["ok:output:0", "text:output:0", "a"], {"summarize": 3})


def start():
    """A graph, its input, and whether all of that is positive."""
    g = Graph()
    x = g.feed(GOOD)
    return g, x, g.add("All", g.add("Greater", x, 0.0), 0)


def add_assert(g, condition, *more):
    text = g.add("Const", value=TEXT)
    return g.add("Assert", condition, text, g.add("StringFormat"), *more, summarize=3)


def check(folder, g, x, op="Assert", message="the assertion failed: not positive"):
    """The graph has the one output `-x`."""
    for flags in LEVELS.values():
        compiled = compile_model(g.save(folder), *flags)
        (y,) = run_model(compiled, g.feeds)
        assert_matches(y, -GOOD)
        assert_run_fails(compiled, g.feeds | {x: BAD}, op, message)


@pytest.mark.parametrize("path", ["direct", "NoOp", "Const", "unsupported"])
def test_a_control_edge_runs_an_assert(tmp_path, path):
    g, x, ok = start()
    edge = "^" + add_assert(g, ok)
    if path == "Const":
        g.add("Mul", x, g.add("Const", edge, value=np.array(-1, np.float32)))
    elif path == "unsupported":
        g.add("Neg", x, "^" + g.add("PrintV2", g.add("AsString", x, edge)))
    else:
        g.add("Neg", x, "^" + g.add("NoOp", edge) if path == "NoOp" else edge)
    check(tmp_path, g, x)


@pytest.mark.parametrize("op", ["CheckNumerics", "CheckNumericsV2"])
def test_a_control_edge_runs_check_numerics(tmp_path, op):
    g = Graph()
    x = g.feed(GOOD)
    checked = g.add(op, g.add("Sqrt", x), message="root")
    g.add("Neg", x, "^" + g.add("Identity", checked))
    check(tmp_path, g, x, op, "root: the tensor holds NaN")


def test_a_control_edge_runs_ensure_shape(tmp_path):
    g = Graph()
    x = g.feed(GOOD, [-1])
    g.add("Neg", x, "^" + g.add("EnsureShape", x, shape=Raw(f"shape {shape_of([2])}")))
    compiled = compile_model(g.save(tmp_path))
    assert_matches(*run_model(compiled, g.feeds), -GOOD)
    assert_run_fails(compiled, {x: GOOD[:1]}, "EnsureShape", "")


def test_an_assert_goes_before_what_it_guards(tmp_path):
    g, x, ok = start()
    g.add("CheckNumerics", g.add("Neg", g.add("Exp", g.add("Log", x)), "^late"))
    g.parts.insert(0, node("late", "Assert", ok))
    assert_run_fails(compile_model(g.save(tmp_path)), {x: BAD}, "Assert", "failed")


def test_an_assert_that_no_output_needs_does_not_run(tmp_path):
    g, x, ok = start()
    add_assert(g, ok)
    guarded = g.add("Identity", x, "^" + add_assert(g, ok))
    inner = g.expect(-BAD, "Neg", x)
    g.feeds[x] = BAD
    g.check(tmp_path)

    # Neither does one behind a cut.
    g.expected, g.feeds = {}, {guarded: BAD}
    assert g.expect(-BAD, "Neg", guarded) != inner
    g.check(tmp_path, "--input-shape", f"{guarded}=2")


def test_the_assert_guard_of_tensorflow_1(tmp_path):
    g, x, ok = start()
    switch = g.add("Switch", ok, ok)
    on_false, on_true = g.add("Identity", switch), g.add("Identity", switch + ":1")
    failure = add_assert(g, g.add("Switch", ok, ok), "^" + on_false)
    passed = g.add("Identity", on_true, "^" + g.add("NoOp", "^" + on_true))
    merge = g.add("Merge", g.add("Identity", on_false, "^" + failure), passed)
    g.add("Neg", x, "^" + merge)
    check(tmp_path, g, x)


@pytest.mark.parametrize("is_constant", [False, True])
def test_an_assert_runs_only_with_its_branch(tmp_path, is_constant):
    for taken in False, True:
        g, x, ok = start()
        switch = g.add("Switch", x, taken if is_constant else np.array(taken))
        inside = add_assert(g, ok, "^" + g.add("Identity", switch + ":1"))
        factor = g.add("Const", "^" + inside, value=np.array(-1, np.float32))
        g.expect(-BAD, "Merge", g.add("Neg", switch), g.add("Mul", x, factor))
        if taken:
            check(tmp_path, g, x)
        else:
            g.feeds[x] = BAD
            g.check(tmp_path)


def test_a_branch_needs_an_assert_from_outside(tmp_path):
    g, x, ok = start()
    switch = g.add("Switch", x, np.array(False))
    on_true = g.add("Identity", switch + ":1", "^" + add_assert(g, ok))
    g.add("Merge", g.add("Neg", switch), on_true)
    check(tmp_path, g, x)


@pytest.mark.parametrize("results", [[], ["a"]])
@pytest.mark.parametrize("op", ["StatefulPartitionedCall", "If"])
def test_a_function_that_only_asserts(tmp_path, op, results):
    g = Graph()
    x = g.feed(GOOD)
    g.define("verify", "a", results, *TEST, ASSERT, ("end", "NoOp", ["^check"], {}))
    g.define("skip", "a", results)
    if op == "If":
        branches = {"then_branch": function("verify"), "else_branch": function("skip")}
        call = g.add("If", np.array(True), x, **branches)
    else:
        call = g.add(op, x, f=function("verify"))
    g.add("Neg", x, "^" + (g.add("Identity", call) if results else call))
    check(tmp_path, g, x)


def test_an_assert_in_a_loop(tmp_path):
    g = Graph()
    x = g.feed(GOOD)
    g.define("more", "ia", ["i"])
    one = ("one", "Const", [], {"value": np.array(1, np.int32)})
    less = ("j", "Sub", ["i", "one:output:0"], {})
    g.define("step", "ia", ["j:z:0", "a"], one, less, *TEST, ASSERT)
    loop = {"cond": function("more"), "body": function("step")}
    g.add("Neg", g.add("While", np.array(2, np.int32), x, **loop) + ":1")
    check(tmp_path, g, x)


def test_a_control_output_of_a_function_with_a_switch(tmp_path):
    g = Graph()
    x = g.feed(GOOD)
    nodes = [
        ("switch", "Switch", ["ok:output:0"] * 2, {}),
        ("no", "Identity", ["switch:output_false:0"], {}),
        ("check", "Assert", ["no:output:0", "text:output:0"], {}),
        ("after", "Identity", ["no:output:0", "^check"], {}),
        ("merge", "Merge", ["after:output:0", "switch:output_true:0"], {}),
    ]
    g.define("verify", "a", ["a"], *TEST, *nodes)
    control = 'control_ret { key: "c" value: "merge" } signature {'
    g.library[0] = g.library[0].replace("signature {", control)
    g.add("Neg", g.add("verify", x))
    check(tmp_path, g, x)
