"""How a prototxt and a caffemodel become a graph, and what is refused."""

import numpy as np
import pytest
from caffe_nets import check_net, encode_weights, save
from harness import floats, tool

INPUT = 'input: "x" input_dim: [1, 2, 4, 4]\n'
PRODUCT = 'type: "InnerProduct" inner_product_param { num_output: 3 }'


def one_layer(fields):
    return INPUT + f'layer {{ name: "it" bottom: "x" top: "y" {fields} }}'


def test_v1_training_network(tmp_path):
    text = """\ufeff# A comment\r
    layers { type: DATA top: "x" top: "label" transform_param { mirror: true } }
    layers < name: 'a' type: INNER_PRODUCT bottom: "x" top: "y" blobs_lr: 1 param: "w"
      inner_product_param: { num_output: 3; bias_term: false weight_filler { std: 1 } } >
    layers { name: "b" type: INNER_PRODUCT bottom: "y" top: "z" param: "w"
      inner_product_param { num_output: 3, bias_term: false } }
    layers { name: "relu" type: RELU bottom: "z" top: "z" }
    layers { type: SOFTMAX_LOSS bottom: "z" bottom: "label" top: "loss" }
    """
    x, w = floats(2, 3), floats(3, 3)
    expected = {"z": (x @ w.T @ w.T).clip(0)}
    flags = ["--input-shape", "x=2x3"]
    check_net(tmp_path, text, {"a": [w]}, {"x": x}, expected, *flags, v1=True)


def test_phases_and_layers_in_place(tmp_path):
    rules = [
        ("", True),
        ("include { phase: TRAIN }", False),
        ("include { phase: TRAIN } include { phase: TEST }", True),
        ("exclude { phase: TEST }", False),
        ("exclude { phase: TEST stage: 'other' }", True),
        ("include { stage: 'deploy' max_level: 0 }", True),
        ("include { not_stage: 'deploy' }", False),
        ("include { min_level: 1 }", False),
    ]
    text = INPUT + "# This line ends with no line feed.\rstate { stage: 'deploy' }"
    text += "layer { name: 'abs' type: 'AbsVal' bottom: 'x' top: 'x' }"
    text += "layer { name: 'copy' type: 'Split' bottom: 'x' top: 'y' }"
    for index, (rule, _) in enumerate(rules):
        text += f"""layer {{ name: 'add{index}' type: 'Power' bottom: 'y' top: 'y'
            power_param {{ shift: {2**index} }} {rule} }}"""
    x = floats(1, 2, 4, 4)
    total = sum(2**index for index, (_, holds) in enumerate(rules) if holds)
    expected = {"y": abs(x) + total, "y@add0": abs(x) + 1, "x@abs": abs(x)}
    check_net(tmp_path, text, {}, {"x": x}, expected, "--outputs", ",".join(expected))


def test_dynamic_extents(tmp_path):
    x, w, b = floats(5, 2, 4, 4), floats(3, 32), floats(3)
    expected = {"y": x.reshape(5, 32) @ w.T + b}
    flags = ["--input-shape", "x=?x2x?x4"]
    check_net(tmp_path, one_layer(PRODUCT), {"it": [w, b]}, {"x": x}, expected, *flags)


def refusal(*arguments):
    output = arguments[0].with_name("out.tenon")
    return tool("tenon", "compile", *arguments, "-o", output, status=1).stderr


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ('type: "Python" python_param { module: "m" }', "not supported"),
        ('type: "ReLU" relu_param { cap: 6 }', "'relu_param.cap' is not supported"),
        ('type: "ReLU" relu_param { negative_slope: "a" }', "must be a number"),
        ('type: "Dropout" phase: TRAIN', "'phase' is not supported"),
        ('type: "Softmax" softmax_param { axis: 4 }', "the bottom has rank 4"),
        ('type: "Eltwise"', "must be at least 2"),
        ('type: "Pooling"', "'pooling_param.kernel_size' is missing"),
        ('type: "Pooling" pooling_param { kernel_size: 2 stride: 0 }', "between 1"),
        ('type: "Pooling" pooling_param { pool: STOCHASTIC }', "not supported"),
        (
            'type: "Pooling" pooling_param { pool: AVE kernel_size: 1 stride: 2 }',
            "empty",
        ),
        ('type: "Permute" permute_param { order: [1, 1] }', "distinct axes"),
        ('type: "Slice" top: "b" top: "c"', "3 equal slices"),
        (PRODUCT, "it has no weights"),
    ],
)
def test_refused_layers(tmp_path, fields, message):
    error = refusal(*save(tmp_path, one_layer(fields), {}))
    assert "node 'it'" in error
    assert message in error


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (INPUT + "layer { name: 'a'", "line 2: expected a field's name or '}'"),
        (INPUT + "layer { " * 200, "less nesting"),
        (INPUT + "layr { }", "line 2: a network has no field 'layr'"),
        (INPUT + "layers { layer { } }", "V0 layers"),
        (INPUT + "input_dim: 1", "four 'input_dim'"),
        (one_layer('type: "ReLU" include { phase: TSET }'), "not a valid rule"),
        (one_layer('type: "Eltwise" bottom: "y"'), "before any layer has written"),
    ],
    ids=range(7),
)
def test_refused_text(tmp_path, text, message):
    assert message in refusal(*save(tmp_path, text, {}))


def test_refused_weights(tmp_path):
    weights = {"it": [floats(32, 3), floats(3)]}
    arguments = save(tmp_path, one_layer(PRODUCT), weights)
    assert "is 32x3, but the layer needs 3x32" in refusal(*arguments)
    assert "name the network's prototxt" in refusal(arguments[-1])
    arguments[-1].write_bytes(encode_weights(weights)[:-5])
    assert "truncated" in refusal(*arguments)
    arguments[-1].write_bytes(encode_weights({"it": [np.ones((3, 32), np.float16)]}))
    assert "holds 48 values" in refusal(*arguments)
