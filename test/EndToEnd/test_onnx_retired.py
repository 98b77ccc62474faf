"""The ops of the default domain that only ONNX Runtime defines, or still defines."""

import numpy as np
import onnx
import onnxruntime
import pytest
from harness import Graph, assert_run_fails, floats, save_model


def test_experimental_ops(check):
    g = Graph(8)
    x = g.input("x", ["n", 3, "h", "w"])
    g.result("Affine", x, alpha=2.0, beta=-1.0)
    g.result("Affine", x)
    g.result("Scale", x, scale=0.3)
    g.result("ScaledTanh", x, alpha=1.5, beta=0.7)
    g.result("ParametricSoftplus", x, alpha=0.5, beta=40.0)
    g.result("ThresholdedRelu", x)
    g.result("ImageScaler", x, scale=0.5, bias=[1.0, 2.0, 3.0])
    g.result("Crop", x, border=[1, 2, 3, 0])
    g.result("Crop", x, border=[2, 1, 0, 0], scale=[3, 4])
    g.result("DynamicSlice", x, g.feed([1, -4]), g.feed([9, -1]), [1, 3])
    g.result("DynamicSlice", x, np.int32([0, 1]), np.int32([1, 3]))
    g.result("MeanVarianceNormalization", x)
    g.result("MeanVarianceNormalization", x, across_channels=1)
    g.result("MeanVarianceNormalization", x, normalize_variance=0)
    files = check(g, {"x": floats(2, 3, 5, 7)}, {"x": floats(1, 3, 4, 6)})
    small = g.feeds | {"x": floats(1, 3, 3, 9)}
    assert_run_fails(files["tuned"], small, "Crop", "needs 4 elements on axis 2")


def test_group_normalization_with_a_scale_for_each_group(check):
    g = Graph(18)
    x = g.feed(floats(2, 6, 5))
    g.result("GroupNormalization", x, floats(2), floats(2), num_groups=2)
    check(g)


def test_copies_between_devices(check):
    g, x = Graph(), floats(2, 3)
    g.result("MemcpyToHost", g.node("Neg", g.node("MemcpyFromHost", g.feed(x))))
    check(g, expected=[-x])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layer_normalization_as_the_optimizer_writes_it(check, tmp_path, dtype):
    g = Graph(13)
    x = g.input("x", ["n", 8], dtype)
    centered = g.node("Sub", x, g.node("ReduceMean", x, axes=[-1]))
    variance = g.node("ReduceMean", g.node("Pow", centered, dtype(2)), axes=[-1])
    y = g.node("Div", centered, g.node("Sqrt", g.node("Add", variance, dtype(1e-5))))
    g.result("Add", g.node("Mul", y, floats(8, dtype=dtype)), floats(8, dtype=dtype))
    options, saved = onnxruntime.SessionOptions(), tmp_path / "optimized.onnx"
    options.optimized_model_filepath = str(saved)
    options.log_severity_level = 3
    onnxruntime.InferenceSession(save_model(g, tmp_path), options)
    assert [n.op_type for n in onnx.load(saved).graph.node] == ["LayerNormalization"]
    check(saved, {"x": floats(3, 8, dtype=dtype)})
