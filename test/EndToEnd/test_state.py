"""State in a session: `--state`, and what the runtimes do with it."""

import json
import subprocess

import numpy as np
import pytest
import tenon
from decoders import (
    SHARED,
    SIZE,
    WORDS,
    get_logits,
    group_query_decoder,
    spelt_decoder,
)
from harness import (
    LEVELS,
    assert_matches,
    compile_model,
    floats,
    integers,
    run_reference,
    save_model,
    tool,
)

HEAD = '<ir_version: 8, opset_import: ["" : 17]>\n'
# The history grows along its second axis, and the run fails after both updates.
COUNTER = (
    HEAD
    + """
g (float[n, t] x, int64 pick, float[n, past] history, float[?, 1] sum)
    => (y, longer, next) {
  longer = Concat <axis = 1> (history, x)
  axes = Constant <value_ints = [1]> ()
  part = ReduceSum (x, axes)
  next = Add (sum, part)
  picked = Gather <axis = 1> (longer, pick)
  column = Unsqueeze (picked, axes)
  y = Add (next, column)
}"""
)
PAIRS = {"history": "longer", "sum": "next"}
FLAGS = [f"--state={name}={output}" for name, output in PAIRS.items()]
TARGETS = pytest.mark.parametrize("target", ["host", "opencl"])


def inspect(path):
    return json.loads(tool("tenon", "inspect", path, "--json").stdout)


def step(session, x, pick=0):
    return session.run({"x": x, "pick": pick})["y"]


@pytest.fixture
def counter(tmp_path):
    return save_model(COUNTER, tmp_path)


@pytest.mark.parametrize(
    "flags",
    [
        *LEVELS.values(),
        ["--target=opencl"],
        ["--verify"],
        ["--target=opencl", "--verify"],
    ],
)
def test_state_is_kept_read_set_cut_and_reset(counter, flags):
    model = tenon.load(compile_model(counter, *FLAGS, *flags))
    assert [
        [port.name for port in ports] for ports in (model.inputs, model.outputs)
    ] == [
        ["x", "pick"],
        ["y"],
    ]
    session, x = model.session(threads=1), floats(3, 700)
    for start, end in [(0, 2), (2, 3), (3, 3), (3, 90), (90, 700)]:
        y = step(session, x[:, start:end], end // 2)
        assert_matches(
            y, x[:, :end].sum(1, keepdims=True) + x[:, [end // 2]], atol=1e-4
        )
    state = session.get_state()
    assert_matches(state["history"], x, rtol=0, atol=0)

    other = model.session()
    assert other.get_state()["history"].shape == (0, 0)
    other.set_state({"history": x[:2, :5], "sum": [[1.0], [2.0]]})
    assert_matches(step(other, x[:2, :0], 4), x[:2, [4]] + np.float32([[1], [2]]))
    np.testing.assert_equal(session.get_state(), state)

    with pytest.raises(tenon.Error, match=r"cut state 'sum'.* does not grow"):
        session.truncate(4)
    with pytest.raises(tenon.Error, match=r"state 'history' has shape 3x700 \(n = 3\)"):
        step(session, x[:1])
    session.reset()
    assert_matches(step(session, x[:1, :1]), 2 * x[:1, :1])


@TARGETS
def test_a_run_that_fails_changes_nothing(counter, target):
    session = tenon.compile(counter, state=PAIRS, target=target).session()
    with pytest.raises(tenon.Error, match="Gather"):
        step(session, floats(5, 2), 9)
    step(session, floats(2, 3))
    before = session.get_state()
    with pytest.raises(tenon.Error, match="Gather"):
        step(session, floats(2, 5000), 9000)
    with pytest.raises(tenon.Error, match="cancelled"):
        session.run({"x": floats(2, 1), "pick": 0}, is_cancelled=lambda: True)
    with pytest.raises(tenon.Error, match="state 'sum' has shape 2x2"):
        session.set_state({"sum": floats(2, 2)})
    np.testing.assert_equal(session.get_state(), before)


@TARGETS
def test_rows_that_are_replaced_in_place_come_back(tmp_path, target):
    text = """
    g (float[t, 2] x, int64[1] kept, int64 pick, float[past, 2] cache) => (y, cache_out) {
      zero = Constant <value_ints = [0]> ()
      first = Slice (cache, zero, kept)
      cache_out = Concat <axis = 0> (first, x)
      y = Gather (cache_out, pick)
    }"""
    path = save_model(HEAD + text, tmp_path)
    session = tenon.compile(path, state="auto", target=target).session()
    old, new = floats(2, 6, 2)
    session.run({"x": old, "kept": [0], "pick": 0})
    with pytest.raises(tenon.Error, match="Gather"):
        session.run({"x": new, "kept": [2], "pick": 99})
    assert_matches(session.run({"x": new[:0], "kept": [6], "pick": 3})["y"], old[3])
    assert_matches(session.get_state()["cache"], old)
    session.run({"x": new[:1], "kept": [2], "pick": 0})
    assert_matches(session.get_state()["cache"], np.concatenate([old[:2], new[:1]]))


@TARGETS
def test_the_old_value_is_read_after_the_update(tmp_path, target):
    text = """
    g (float[t, 8] x, float[n, 8] past) => (y, present) {
      present = Concat <axis = 0> (past, x)
      both = Concat <axis = 0> (present, past)
      y = ReduceSum <keepdims = 0> (both)
    }"""
    path, total = save_model(HEAD + text, tmp_path), 0
    model = tenon.compile(path, state="auto", target=target)
    for rows in (1, 1000, 100000):
        assert model.run({"x": np.ones((rows, 8), "f")})["y"] == 8 * (2 * total + rows)
        total += rows


@pytest.mark.parametrize("flags", [*LEVELS.values(), ["--target=opencl"]])
@pytest.mark.parametrize("build", [group_query_decoder, spelt_decoder])
def test_a_decoder_gives_the_logits_of_one_long_run(tmp_path, build, flags):
    path, tokens = save_model(build(), tmp_path), integers(0, WORDS, 2, 300)
    compiled = compile_model(path, "--state=auto", *flags)
    model, expected = tenon.load(compiled), get_logits(path, tokens)
    assert model.states[0].shape == ("batch", SHARED, "past", SIZE)
    session = model.session()

    def check(rows, start, end):
        feed = {"input_ids": tokens[rows, start:end]}
        if len(model.inputs) > 1:
            feed["attention_mask"] = np.ones_like(tokens[rows, :end])
        logits = session.run(feed)["logits"]
        assert_matches(logits, expected[rows, start:end], rtol=1e-3, atol=1e-3)

    for start, end in [(0, 5), (5, 6), (6, 9), (9, 290), (290, 291)]:
        check(slice(2), start, end)
    session.truncate(100)
    check(slice(2), 100, 101)
    with pytest.raises(tenon.Error, match="length of 102: it has 101"):
        session.truncate(102)
    session.reset()
    check(slice(1, 2), 0, 40)


def test_prompts_of_different_lengths_share_a_cache(tmp_path):
    path, tokens = save_model(group_query_decoder(), tmp_path), integers(0, WORDS, 2, 9)
    session, expected = tenon.compile(path, state="auto"), get_logits(path, tokens)
    lengths = np.array([[6], [3]])
    session.run(
        {"input_ids": tokens[:, :6], "attention_mask": 1 * (np.arange(6) < lengths)}
    )
    for total in (7, 8, 9):
        ids, lengths = np.take_along_axis(tokens, lengths, 1), lengths + 1
        feed = {"input_ids": ids, "attention_mask": 1 * (np.arange(total) < lengths)}
        wanted = np.take_along_axis(expected, lengths[..., None] - 1, 1)
        assert_matches(session.run(feed)["logits"], wanted, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("build", [group_query_decoder, spelt_decoder])
def test_a_step_moves_no_more_than_it_must(tmp_path, build):
    """Only the attention reads the cache, and it has no mask of all scores."""
    path = save_model(build(), tmp_path)
    tool("tenon", "compile", path, "--state=auto", "--dump-ir", tmp_path / "ir")
    text = next(tmp_path.glob("ir/*plan-memory.mlir")).read_text()
    states = len(inspect(path.with_suffix(".tenon"))["states"])
    appends = [line for line in text.splitlines() if "nn.append" in line]
    assert len(appends) == states and all("state = " in line for line in appends)
    attentions = [line for line in text.splitlines() if "nn.attention" in line]
    assert len(attentions) == states // 2
    assert all("has_spans" in line and line.count("%") == 5 for line in attentions)
    assert "nn.softmax" not in text and "nn.broadcast" not in text


@pytest.mark.parametrize("build", [group_query_decoder, spelt_decoder])
def test_only_the_last_token_gets_logits(tmp_path, build):
    path, tokens = save_model(build(), tmp_path), integers(0, WORDS, 2, 7)
    model = tenon.compile(path, state="auto", last_token=True)
    feed = {"input_ids": tokens, "attention_mask": np.ones_like(tokens)}
    logits = model.run({port.name: feed[port.name] for port in model.inputs})["logits"]
    assert_matches(logits, get_logits(path, tokens)[:, -1:], rtol=1e-3, atol=1e-3)
    text = tool("tenon-translate", path, "--last-token").stdout
    products = [line for line in text.splitlines() if "matmul" in line]
    assert f"-> tensor<?x1x{WORDS}xf32" in products[-1]


def test_a_tied_embedding_is_stored_once(tmp_path):
    path = save_model(group_query_decoder(), tmp_path)
    tied, apart = (
        inspect(compile_model(path, *flags))["targets"][0]["weight_bytes"]
        for flags in ([], ["--skip=TiedEmbeddingFusion"])
    )
    assert apart - tied == WORDS * (32 + 2 * 4)


def test_a_portable_graph_keeps_its_state(counter):
    stored = compile_model(counter, *FLAGS, "--target=portable", name="graph")
    assert [state["name"] for state in inspect(stored)["states"]] == list(PAIRS)
    for flags in ([], ["--input-shape=x=2x1"], ["--outputs=y"]):
        model = tenon.load(compile_model(stored, *flags))
        assert [step(model, [[1.0], [2.0]])[1, 0] for _ in "abc"] == [4, 6, 8]
    later = compile_model(compile_model(counter, "--target=portable"), *FLAGS, name="b")
    assert inspect(later)["states"] == inspect(stored)["states"]
    assert inspect(later)["states"][0]["length_axis"] == 1


@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("past_key_values.3.key", "present.3.key"),
        ("past_key_self_0", "present_key_self_0"),
        ("state", "stateN"),
        ("h0", "hn"),
        ("input_state", "output_state"),
        ("conv_cache", "new_conv_cache"),
        ("c_in", "c_out"),
    ],
)
def test_the_usual_names_are_found(tmp_path, name, output):
    text = f"""
    g (float[2] audio_in, float[2] "{name}") => (audio_out, "{output}") {{
      "{output}" = Add (audio_in, "{name}")
      audio_out = Neg ("{output}")
    }}"""
    model = tenon.compile(save_model(HEAD + text, tmp_path), state="auto")
    assert [model.run({"audio_in": [1.0, 2.0]})["audio_out"][1] for _ in "ab"] == [
        -2,
        -4,
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--state=auto"], "no input and output have the usual names"),
        (["--state=histori=longer"], "no such input; did you mean 'history'?"),
        (["--state=history=long"], "the output 'long' is not a tensor"),
        (["--state=pick=next"], "it is int64 scalar, but its next value 'next' is"),
        (["--state=sum=next", "--state=sum=y"], "it is given twice"),
        ([*FLAGS, "--state=x=y"], "every output is state"),
        (["--last-token"], "the logits must be [batch, tokens, vocabulary]"),
    ],
)
def test_errors(counter, flags, message):
    assert message in tool("tenon", "compile", counter, *flags, status=1).stderr


def test_a_tenonfile_takes_states(counter, monkeypatch):
    monkeypatch.chdir(counter.parent)
    rule = (
        'model(name = "m", src = "model.onnx", state = ["history=longer", "sum=next"])'
    )
    counter.with_name("Tenonfile").write_text(rule)
    tool("tenon", "build")
    assert len(inspect(next(counter.parent.glob("*/m.tenon")))["states"]) == 2


PROGRAM = r"""
#include "libnet.h"
#include <stdio.h>
#define NEED(X) if (!(X)) return fprintf(stderr, "%s: %s\n", #X, net_last_error()), 1

static TenonStatus step(net_session *session, int64_t columns, int64_t pick) {
  static float x[1 << 15] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, columns};
  TenonTensor inputs[] = {{TENON_FLOAT32, 2, shape, x}, {TENON_INT64, 0, 0, &pick}};
  return net_session_run(session, inputs, 2);
}

int main(void) {
  static char memory[1 << 16];
  for (int own = 0; own < 2; ++own) {
    net_options options = {sizeof options, 1, own ? memory : 0, own * sizeof memory};
    net_session *session;
    const TenonTensor *state;
    NEED(NET_STATE_COUNT == 1 && net_model_state(0) && !net_model_state(1));
    NEED(!net_session_create(&options, &session));
    for (int i = 0; i < 40; ++i)
      NEED(!step(session, 3, 0));
    NEED(step(session, 3, 999) == TENON_RUN_FAILED);
    NEED(!own || step(session, 1 << 14, 0) == TENON_OUT_OF_RESOURCES);
    NEED(net_session_truncate(session, 121) == TENON_INVALID_ARGUMENT);
    NEED(!net_session_truncate(session, 4) && !step(session, 1, 0));
    NEED(!net_session_get_state(session, 0, &state));
    NEED(!net_session_set_state(session, 0, state) && !step(session, 1, 0));
    NEED(!net_session_get_state(session, 0, &state));
    for (int i = 0; i < state->shape[0] * state->shape[1]; ++i)
      printf("%g ", ((const float *)state->data)[i]);
    net_session_reset(session);
    NEED(step(session, 1, 1) == TENON_RUN_FAILED);
    net_session_free(session);
  }
  return 0;
}
"""


def test_a_library_keeps_state_in_its_own_memory_or_the_callers(counter):
    folder = counter.parent
    np.save(folder / "sum.npy", np.zeros((1, 1), np.float32))
    flags = FLAGS[0], "--outputs=y", f"--freeze=sum={folder}/sum.npy", "--emit=static"
    tool("tenon", "compile", counter, *flags, "-o", folder / "libnet.a")
    (folder / "main.c").write_text(PROGRAM)
    command = ["clang", "main.c", "libnet.a", "-lm", "-pthread", "-o", "main"]
    subprocess.run(command, cwd=folder, check=True)
    printed = subprocess.check_output(folder / "main", text=True)
    assert printed == 2 * "1 2 3 1 1 1 4 5 6 4 2 2 "


def test_sizes_that_depend_on_data_share_memory(tmp_path):
    layers = "".join(f"v{i + 1} = CumSum (v{i}, axis) " for i in range(20))
    text = f"""g (float[n] x, bool[n] keep) => (v20) {{
      axis = Constant <value_int = 0> ()  v0 = Compress (x, keep) {layers} }}"""
    path = save_model(HEAD + text, tmp_path)
    compiled = compile_model(path, "--dump-ir", tmp_path / "ir")
    plan = next(tmp_path.glob("ir/*plan-memory.mlir")).read_text()
    assert plan.count("plan.alloc") >= 20 and "plan.alloc in 2" not in plan
    assert inspect(compiled)["has_run_time_buffers"]
    feeds = {"x": floats(9), "keep": floats(9) > 0}
    assert_matches(
        tenon.load(compiled).run(feeds)["v20"], run_reference(path, feeds)[0]
    )
