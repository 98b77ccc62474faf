"""Usage: speed.py tenon|genai FOLDER THREADS. Prints tokens a second, as JSON.

It runs in the environment of onnxruntime-genai.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator

import numpy as np

PROMPT, CONTEXTS, STEPS, REPEATS = 512, (100, 2000), 32, 3
# Gives the tokens that follow a prompt, without end.
Stream = Callable[[list[int]], Iterator[int]]


def open_tenon(folder: str, threads: int) -> Stream:
    import tenon

    model = tenon.Generator(folder, threads=threads)
    return lambda prompt: tenon.generate(model, prompt, stop=[])


def open_genai(folder: str, threads: int) -> Stream:
    import onnxruntime_genai as genai

    config = genai.Config(folder)
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    most = max(CONTEXTS) + 2 * STEPS
    parameters.set_search_options(max_length=most, min_length=most, do_sample=False)
    generator = genai.Generator(model, parameters)
    last: list[int] = []

    def stream(prompt: list[int]) -> Iterator[int]:
        # Like Tenon, it keeps the cache of a prompt that is repeated.
        kept = len(prompt) - 1 if prompt == last else 0
        last[:] = prompt
        generator.rewind_to(kept)
        generator.append_tokens(prompt[kept:])
        while True:
            generator.generate_next_token()
            yield int(generator.get_next_tokens()[0])

    return stream


def time_tokens(tokens: Iterator[int], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        next(tokens)
    return time.perf_counter() - start


def measure(stream: Stream) -> dict[str, float]:
    random = np.random.default_rng(0)

    def draw(count: int) -> list[int]:
        return [int(token) for token in random.integers(100, 40000, count)]

    least = min(time_tokens(stream(draw(PROMPT)), 1) for _ in range(REPEATS))
    speeds = {"prompt": PROMPT / least}
    for context in CONTEXTS:
        prompt, times = draw(context), []
        for _ in range(REPEATS):
            tokens = stream(prompt)
            next(tokens)
            times.append(time_tokens(tokens, STEPS))
        speeds[str(context)] = STEPS / min(times)
    return speeds


if __name__ == "__main__":
    opener = open_tenon if sys.argv[1] == "tenon" else open_genai
    print(json.dumps(measure(opener(sys.argv[2], int(sys.argv[3])))))
