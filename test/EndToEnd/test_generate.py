"""`tenon.generate`, and the chat examples."""

import itertools
import json
import os
import subprocess

import numpy as np
import onnx
import pytest
import tenon
from decoders import (
    WIDTH,
    WORDS,
    decode_greedily,
    get_logits,
    group_query_decoder,
    name_output,
    spelt_decoder,
)
from harness import ROOT, Graph, compile_model, floats, integers, save_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def decoder(tmp_path):
    return save_model(group_query_decoder(), tmp_path)


def generate(*arguments, **options):
    return list(tenon.generate(*arguments, **options))


@pytest.mark.parametrize("build", [group_query_decoder, spelt_decoder])
def test_greedy_tokens_are_those_of_onnx_runtime(tmp_path, build):
    path, prompt = save_model(build(), tmp_path), integers(0, WORDS, 23)
    expected = decode_greedily(path, prompt, 30)
    compiled = compile_model(path, "--state=auto", name="compiled")
    for model in (tmp_path, path, compiled, tenon.load(compiled)):
        assert generate(model, prompt, max_new_tokens=30, chunk=5) == expected


def test_a_generator_keeps_what_prompts_share(decoder, monkeypatch):
    model, counts = tenon.Generator(decoder), []
    run = tenon.Session.run
    monkeypatch.setattr(
        tenon.Session,
        "run",
        lambda self, feed: counts.append(feed["input_ids"].size) or run(self, feed),
    )
    first = list(integers(0, WORDS - 1, 20))
    answer = generate(model, first, max_new_tokens=3)
    for prompt, fresh in [
        ([*first, *answer, 5, 6], 3),
        ([*first[:12], WORDS - 1, 1], 2),
        (first[:12], 1),
        ([WORDS - 1, 3], 2),
    ]:
        counts.clear()
        assert generate(model, prompt, max_new_tokens=4) == decode_greedily(
            decoder, prompt, 4
        )
        assert counts == [fresh, 1, 1, 1]

    earlier = tenon.generate(model, first)
    next(earlier)
    with pytest.raises(tenon.Error, match="out of range"):
        generate(model, [*first, WORDS])
    with pytest.raises(tenon.Error, match="a later call has taken"):
        next(earlier)
    assert generate(model, first, max_new_tokens=3) == answer


def test_stop_tokens_and_the_exporters_configuration(decoder):
    free = generate(decoder, [1, 2], max_new_tokens=12)
    cut = free[: free.index(free[6])]
    assert generate(decoder, [1, 2], stop=[free[6]]) == cut
    config = decoder.with_name("generation_config.json")
    config.write_text(json.dumps({"eos_token_id": [WORDS, free[6]]}))
    assert generate(decoder, [1, 2]) == cut
    assert generate(decoder, [1, 2], stop=[], max_new_tokens=12) == free
    config.write_text(json.dumps({"suppress_tokens": free}))
    assert not set(generate(decoder, [1, 2], max_new_tokens=12)) & set(free)
    config.write_text("{")
    with pytest.raises(tenon.Error, match=r"generation_config\.json: error"):
        generate(decoder, [1, 2])


@pytest.mark.parametrize(
    "options", [{"temperature": 4.0}, {"top_k": 3}, {"temperature": 5.0, "top_p": 0.6}]
)
def test_samples_follow_the_distribution(decoder, options):
    logits = np.float64(get_logits(decoder, [[4, 9]])[0, -1])
    shares = np.exp(logits / options.get("temperature", 1))
    order = np.argsort(-shares)
    before = (shares[order].cumsum() - shares[order]) / shares.sum()
    shares[order[before >= options.get("top_p", 2)]] = 0
    shares[order[options.get("top_k", WORDS) :]] = 0
    shares /= shares.sum()

    model, count = tenon.Generator(decoder, threads=1), 3000
    drawn = [
        next(tenon.generate(model, [4, 9], seed=seed, **options))
        for seed in range(count)
    ]
    deviations = abs(np.bincount(drawn, minlength=WORDS) - count * shares)
    assert (deviations <= 4 * np.sqrt(count * shares) + 2 * (shares > 0)).all()
    twice = [generate(model, [4], seed=1, max_new_tokens=20, **options) for _ in "ab"]
    assert twice[0] == twice[1]


def test_an_encoder_and_a_decoder(tmp_path):
    g = Graph()
    name_output(
        g, g.node("Tanh", g.input("features", ["batch", "frames", WIDTH])), "hidden"
    )
    onnx.save(g.model(), tmp_path / "encoder_model.onnx")
    first = tmp_path / "decoder_model.onnx"
    onnx.save(spelt_decoder(has_past=False, crosses=True).model(), first)
    onnx.save(
        spelt_decoder(crosses=True).model(), tmp_path / "decoder_with_past_model.onnx"
    )
    (tmp_path / "config.json").write_text('{"decoder_start_token_id": 3}')
    model = tenon.Generator(tmp_path)
    for frames, prompt in itertools.product((11, 40), ([], [3, 8, 1])):
        features = floats(1, frames, WIDTH)
        hidden = {"encoder_hidden_states": np.tanh(features)}
        found = generate(model, prompt, inputs={"features": features}, max_new_tokens=9)
        assert found == decode_greedily(first, prompt or [3], 9, **hidden)


def test_errors(decoder, tmp_path):
    for options in [{"temperature": -1}, {"top_p": 0}, {"top_k": -1}, {"chunk": 0}]:
        with pytest.raises(ValueError, match="not"):
            tenon.generate(decoder, [1], **options)
    with pytest.raises(ValueError, match="the prompt needs a token"):
        tenon.generate(decoder, [])
    with pytest.raises(tenon.Error, match="compile it with --state auto"):
        tenon.generate(tenon.compile(decoder), [1])
    with pytest.raises(tenon.Error, match="the folder has no decoder"):
        tenon.generate(tmp_path / "cache", [1])


def test_the_chat_in_c(decoder):
    program = decoder.with_name("chat")
    command = "clang -Wall -Werror $0 $(pkg-config --cflags --libs tenon) -o $1"
    folders = {"PKG_CONFIG_PATH": "lib/pkgconfig", "LD_LIBRARY_PATH": "lib"}
    environment = os.environ | {k: f"{ROOT}/build/{v}" for k, v in folders.items()}
    source = ROOT / "docs/examples/chat/chat.c"
    subprocess.run(["sh", "-c", command, source, program], env=environment, check=True)
    first = decode_greedily(decoder, [5, 6, 7], 8)
    stop = first[-1]
    first = first[: first.index(stop)]
    second = decode_greedily(decoder, [5, 6, 7, *first, stop, 9], 5)
    printed = subprocess.check_output(
        [program, compile_model(decoder, "--state=auto", "--last-token"), str(stop)],
        input="5 6 7\n9\n",
        env=environment,
        text=True,
    )
    answers = [[*map(int, line.split())] for line in printed.splitlines()]
    assert (
        answers[0] == first and [*answers[1], stop][:5] == second[: len(answers[1]) + 1]
    )
