"""Variable tensors and resource variables keep their values between runs, as in TFLite."""

from pathlib import Path

import numpy as np
import pytest
import tenon
from harness import LEVELS, assert_matches, compile_model, run_model, tool
from tflite_models import Model, Quantized
from tflite_streams import (
    MODELS,
    float_layers,
    handle,
    reals,
    resource_variables,
    summarize,
)

RECORD = Path(__file__).with_name("Inputs") / "tflite-streams.txt"


def save(build, folder):
    m = Model()
    build(m)
    return m, m.save(folder)


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("build", MODELS)
def test_fifty_calls_are_those_of_tflite(tmp_path, build, level):
    m, path = save(build, tmp_path)
    model = tenon.load(compile_model(path, *LEVELS[level]))
    session, other = model.session(), model.session()

    def run(feeds):
        other.run(m.feeds)
        return list(session.run(feeds).values())

    lines = map(str.split, RECORD.read_text().splitlines())
    expected = [line[2:] for line in lines if line[0] == build.__name__]
    found = [line[2:] for line in summarize(build, m, run)]
    assert_matches(np.array(found), np.float64(expected), rtol=0, atol=0.02)


def test_each_way_to_run_keeps_the_state(tmp_path):
    m, path = save(resource_variables, tmp_path)
    model, session = tenon.compile(path), tenon.InferenceSession(path)
    assert [state.name for state in model.states] == ["ring", "count"]
    for count in (7, 9, 11):
        assert list(model.run(m.feeds, threads=count).values())[1] == count
        assert session.run(None, m.feeds)[1] == count
    np.testing.assert_array_equal(model.session().get_state()["ring"], reals(4, 3))


@pytest.mark.parametrize("build", [float_layers, resource_variables])
def test_with_no_state_every_run_is_the_first(tmp_path, build):
    m, path = save(build, tmp_path)
    first = run_model(compile_model(path), m.feeds)
    model = tenon.compile(path, state="none")
    assert model.states == []
    for _ in range(2):
        for found, wanted in zip(model.run(m.feeds).values(), first, strict=True):
            assert_matches(found, wanted)


def test_the_state_follows_another_batch(tmp_path):
    m, path = save(float_layers, tmp_path)
    shapes = {"in0": [3, "n", 5], "in1": ["n", 5]}
    free, fixed = tenon.compile(path, input_shape=shapes), tenon.compile(path)
    for _ in range(3):
        one = free.run({name: value[..., :1, :] for name, value in m.feeds.items()})
        for name, both in fixed.run(m.feeds).items():
            assert_matches(one[name], both[..., :1, :])


def test_a_cut_keeps_only_the_state_that_it_needs(tmp_path):
    m, path = save(resource_variables, tmp_path)
    name = m.graph["tensors"][m.expected[1].index]["name"]
    model = tenon.compile(path, outputs=name)
    assert [state.name for state in model.states] == ["count"]
    assert [model.run(m.feeds if model.inputs else {})[name] for _ in "ab"] == [7, 9]


def test_a_quantized_variable_is_a_delay_line(tmp_path):
    """As in microWakeWord's models."""
    m = Model()
    first, x = (Quantized(np.int8(v), 0.25, -3) for v in ([-3, 9], [5, 6]))
    once = Model(m)
    once.op("ASSIGN_VARIABLE", [handle(once, "v"), first], ())
    once.returns()
    m.op("CALL_ONCE", [], (), "CallOnce", init_subgraph_index=once.index)
    variable = handle(m, "v")
    old = m.op("READ_VARIABLE", [variable], first)
    m.op("ASSIGN_VARIABLE", [variable, m.feed(x)], ())
    m.returns(old)
    model = tenon.compile(m.save(tmp_path))
    for expected in ([-3, 9], [5, 6]):
        assert [y.tolist() for y in model.run(m.feeds).values()] == [expected]


def test_variables_that_are_not_supported(tmp_path):
    def assert_refused(m, message):
        assert message in tool("tenon", "check", m.save(tmp_path), status=1).stderr

    m, x = Model(), reals(2)
    branch = Model(m)
    branch.returns(branch.op("READ_VARIABLE", [handle(branch, "v")], x))
    indices = {"then_subgraph_index": 1, "else_subgraph_index": 1}
    m.op("IF", [m.feed(True)], x, "If", **indices)
    assert_refused(m, "(VAR_HANDLE): a resource variable in a branch or a loop")

    m = Model()
    variable = handle(m, "v")
    old = m.op("READ_VARIABLE", [variable], x)
    longer = m.op("CONCATENATION", [old, m.feed(x)], reals(4), "Concatenation")
    m.op("ASSIGN_VARIABLE", [variable, longer], ())
    m.returns(old)
    assert_refused(m, "state 'v': it is float32 2, but its next value")
