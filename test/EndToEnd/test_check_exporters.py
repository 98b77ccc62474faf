"""utils/check-exporters must notice each kind of difference."""

import numpy as np
import onnx
import pytest

from tenon_utils.exporters.compare import compare, judge
from tenon_utils.exporters.model import Precision, run_onnx


@pytest.mark.parametrize(
    ("want", "same", "different"),
    [
        (np.float32([10, 0]), np.float32([10, 9e-4]), np.float32([10, 2e-3])),
        (np.float32([-1e9, 1]), np.float32([-1.00001e9, 1]), np.float32([-1e9, 1.01])),
        (np.float32([np.inf, 1]), np.float32([np.inf, 1]), np.float32([np.inf, 2])),
        (np.float32([np.nan]), np.float32([np.nan]), np.float32([0])),
        (np.float32([1]), np.float32([1]), np.float32([np.nan])),
        (np.float32([1]), np.float32([1]), np.float64([1])),
        (np.float32([1]), np.float32([1]), np.float32([[1]])),
        (np.array(1, np.float32), np.array(1, np.float32), np.array(2, np.float32)),
        (np.int8([5]), np.int8([5]), np.int8([6])),
        (np.array(["a"], object), np.array(["a"]), np.array(["b"], object)),
        ([np.int64([1])], [np.int64([1])], []),
        ([{"a": 0.5}], [{"a": 0.50001}], [{"a": 0.51}]),
        ([{1: 0.5}], [{1: 0.5}], [{"1": 0.5}]),
        ([{1: 0.5}], [{1: 0.5}], np.float32([[0.5]])),
    ],
)
def test_compare(want, same, different):
    assert not list(compare(same, want, Precision.FLOAT))
    assert list(compare(different, want, Precision.FLOAT))


def test_a_quantized_output_may_be_off_by_one_step():
    want = np.uint8([0, 255])
    assert not list(compare(np.uint8([1, 254]), want, Precision.QUANTIZED))
    assert list(compare(np.uint8([255, 255]), want, Precision.QUANTIZED))


def test_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", "")
    path = tmp_path / "model.onnx"
    text = """<ir_version: 10, opset_import: ["" : 21]>
        m (float[n] x) => (float[n] y) { y = Neg(x) }"""
    onnx.save(onnx.parser.parse_model(text), path)
    model = run_onnx(path, [{"x": np.ones(n, np.float32)} for n in (1, 3)])
    assert judge(model) == ("matched", "")

    model.runs[1].outputs["y"][2] = 7
    reason = "run 1: output 'y' differs in 1 of 3 values, first -1.0 for 7.0"
    assert judge(model) == ("wrong", reason)

    path.write_bytes(b"no model")
    assert judge(model)[0] == "refused"
