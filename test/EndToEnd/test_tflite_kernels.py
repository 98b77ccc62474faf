"""Quantized ops give the very integers of TFLite's reference kernels."""

from pathlib import Path

import numpy as np
import pytest
from harness import LEVELS, assert_run_fails, compile_model, run_model
from tflite_kernels import GROUPS, add, summarize
from tflite_models import Model, Quantized

RECORD = Path(__file__).with_name("Inputs") / "tflite-kernels.txt"


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("build", GROUPS)
def test_results_are_those_of_tflite(tmp_path, build, level):
    m = Model()
    build(m)
    outputs = run_model(compile_model(m.save(tmp_path), *LEVELS[level]), m.feeds)
    lines = RECORD.read_text().splitlines()
    expected = [line for line in lines if line.split()[0] == build.__name__]
    assert summarize(build, m, outputs) == expected


def test_a_scale_that_tflite_refuses_is_computed_in_floats(tmp_path):
    m, x = Model(), Quantized(np.int8([[0, 0, 0, 0], [9, -128, 9, -128]]), 0.5)
    y = Quantized(np.int8([[25] * 4, [50, 0, 50, 0]]), 0.01)
    m.op("SOFTMAX", [m.feed(x)], y, "Softmax", beta=1)
    m.check(tmp_path)


@pytest.mark.parametrize(
    ("op", "count", "message"),
    [("DIV", 2, "a divisor is 0"), ("RSQRT", 1, "no square root")],
)
def test_an_input_out_of_the_domain_ends_the_run(tmp_path, op, count, message):
    m = Model()
    add(m, op, [Quantized(np.int8([2, 3, 4]), 0.5, 3)] * count, np.int8, 0.5, 0)
    assert_run_fails(compile_model(m.save(tmp_path)), m.feeds, op, message)
