"""What a TFLite file holds besides ops, and what is refused."""

import json
import subprocess

import numpy as np
import pytest
import tflite_models
from flatbuffers import flexbuffers
from graphdef import field
from harness import (
    BIN,
    assert_matches,
    assert_run_fails,
    compile_model,
    floats,
    run_model,
    tool,
)
from tflite_models import Model, Quantized

SAME = {"padding": "SAME", "stride_h": 2, "stride_w": 2}


def refusal(path, *flags):
    output = path.with_name("refused.tenon")
    return tool("tenon", "compile", path, "-o", output, *flags, status=1).stderr


def test_the_shape_signature_leaves_extents_open(tmp_path):
    m, a = Model(), floats(1, 4, 4, 2)
    x = m.feed(a, shape_signature=[-1, -1, 4, 2])
    ones = {"filter_height": 1, "filter_width": 1}
    y = m.op("MAX_POOL_2D", [x], a[:, ::2, ::2], "Pool2D", **SAME, **ones)
    bounds = [0, -2], [0, 0], [1, 1]
    last = m.op("STRIDED_SLICE", [y, *bounds], y.value, "StridedSlice", end_mask=3)
    m.returns(last)
    compiled = compile_model(m.save(tmp_path))
    for b in floats(3, 7, 4, 2), floats(1, 1, 4, 2):
        (found,) = run_model(compiled, {"in0": b})
        assert_matches(found, b[:, ::2, ::2][:, -2:])


def test_int32_shape_arithmetic_keeps_static_extents(tmp_path):
    m, a, w = Model(), floats(3, 4), floats(1, 1, 1, 4)
    x = m.feed(a, shape_signature=[-1, 4])
    batch = m.op("SLICE", [m.op("SHAPE", [x], [3, 4]), [0], [1]], [3])
    shape = m.op("CONCATENATION", [batch, [1, 1, 4]], [3, 1, 1, 4])
    image = m.op("RESHAPE", [x, shape], a.reshape(3, 1, 1, 4))
    # The number of groups follows from that of the channels.
    steps = {"stride_h": 1, "stride_w": 1}
    y = image.value * w
    m.returns(m.op("DEPTHWISE_CONV_2D", [image, w], y, "DepthwiseConv2D", **steps))
    m.check(tmp_path)


def test_a_buffer_may_follow_the_flatbuffer(tmp_path):
    m, a, b = Model(), floats(4), floats(4)
    m.op("ADD", [m.feed(a), b], a + b)
    m.buffers[1] = {"offset": 4096, "size": b.nbytes}
    path = m.save(tmp_path)
    assert "beyond the end of the file" in refusal(path)
    path.write_bytes(path.read_bytes().ljust(4096, b"\0") + b.tobytes())
    m.compare(run_model(compile_model(path), m.feeds))


def test_names_may_be_missing_or_repeat(tmp_path):
    m, a = Model(), floats(3)
    m.returns(m.op("ABS", [m.op("SIN", [m.op("NEG", [m.feed(a)], a)], a)], a))
    for tensor, name in zip(m.graph["tensors"], ["x", "", "x", "y"], strict=True):
        tensor["name"] = name
    compiled = compile_model(m.save(tmp_path), "--outputs", "tensor_1,x_2")
    assert_matches(np.stack(run_model(compiled, {"x": a})), [-a, np.sin(-a)])


def test_a_network_keeps_its_layout(tmp_path):
    m, a = Model(), floats(1, 8, 8, 16)
    options = SAME | {"fused_activation_function": "RELU6"}
    inputs = [m.feed(a), floats(16, 3, 3, 16), floats(16)]
    y = m.op("CONV_2D", inputs, a[:, :4, :4], "Conv2D", **options)
    inputs = [y, floats(1, 3, 3, 16), floats(16)]
    m.returns(
        m.op("DEPTHWISE_CONV_2D", inputs, a[:, :2, :2], "DepthwiseConv2D", **options)
    )
    report = tool("tenon", "inspect", compile_model(m.save(tmp_path)), "--json")
    assert len(json.loads(report.stdout)["kernels"]) == 2


def test_an_unknown_op_is_named(tmp_path):
    m, a = Model(), floats(3)
    options = {"custom_options": list(flexbuffers.Dumps({"gain": 2.0}))}
    m.op("Acme", [m.feed(a)], a, fields=options)
    m.op("SKIP_GRAM", [a], a)
    stderr = refusal(m.save(tmp_path))
    assert "node 'Acme1' (Acme): this op is not supported" in stderr
    assert "node 'SKIP_GRAM3' (SKIP_GRAM): this op is not supported" in stderr


def test_an_operator_with_no_outputs_is_not_dropped(tmp_path):
    m, a = Model(), floats(3)
    x = m.feed(a)
    m.op("NEG", [x], -a)
    m.op("AcmeLog", [x], ())
    assert "node 'operator_1' (AcmeLog): this op is not" in refusal(m.save(tmp_path))


@pytest.mark.parametrize("is_guarded", [False, True])
def test_an_assertion_ends_the_run(tmp_path, is_guarded):
    m, a = Model(), floats(3)
    holds = m.feed(True)
    options = {"custom_options": list(flexbuffers.Dumps(["Assert", "node"]))}
    if is_guarded:
        branch = Model(m)
        inner = branch.feed(True)
        branch.op("FlexAssert", [inner, a], (), fields=options)
        branch.returns(inner)
        indices = {"then_subgraph_index": 1, "else_subgraph_index": 1}
        m.op("IF", [holds, holds], True, "If", **indices)
    else:
        m.op("FlexAssert", [holds, a], (), fields=options)
    m.returns(m.op("NEG", [m.feed(a)], -a))
    m.check(tmp_path)
    feeds = m.feeds | {"in0": np.array(False)}
    compiled = compile_model(m.save(tmp_path))
    assert_run_fails(compiled, feeds, "FlexAssert", "the assertion failed")


ONES = np.ones((2, 2), np.float32)
BYTES = Quantized(np.int8(ONES), 0.5)


@pytest.mark.parametrize(
    ("op", "inputs", "table", "options", "message"),
    [
        ("ADD", [None], "Add", {}, "input 1 is missing"),
        ("ADD", [ONES], "Add", {"fused_activation_function": "SIGN_BIT"}, "SIGN_BIT"),
        ("CONV_2D", [ONES], "Conv2D", SAME, "must have rank 4"),
        (
            "FULLY_CONNECTED",
            [ONES],
            "FullyConnected",
            {"weights_format": 1},
            "weights_format",
        ),
        ("FULLY_CONNECTED", [Quantized(BYTES.value, [1, 2, 3])], None, {}, "3 scales"),
        ("MUL", [Quantized(BYTES.value, -1)], None, {}, "scale that is negative"),
        ("RESHAPE", [[3]], None, {}, "3"),
        ("UNSORTED_SEGMENT_SUM", [[0, 0, 0], 1], None, {}, "3"),
        ("SLICE", [[0, 1], [1, 2]], None, {}, "slice"),
        ("STRIDED_SLICE", [[0], [1], [0]], None, {}, "a stride may not be 0"),
        ("MIRROR_PAD", [[[0, 2], [0, 0]]], None, {}, "can mirror only 1"),
    ],
)
def test_a_bad_node_is_named(tmp_path, op, inputs, table, options, message):
    m = Model()
    y = m.op(op, [m.feed(ONES), *inputs], ONES, table, **options)
    stderr = refusal(m.save(tmp_path))
    assert f"node '{op}{y.index}' ({op}): " in stderr and message in stderr


def test_an_index_may_not_be_negative(tmp_path):
    m = Model()
    m.op("GATHER", [ONES, m.feed([0, -1])], ONES)
    compiled = compile_model(m.save(tmp_path))
    assert_run_fails(compiled, m.feeds, "GATHER", "an index is negative")


def test_a_subgraph_may_not_run_itself(tmp_path):
    m = Model()
    m.op("WHILE", [m.feed(ONES)], ONES, "While")
    assert "nested too deeply" in refusal(m.save(tmp_path))


def test_a_damaged_file_never_crashes(tmp_path):
    m, a = Model(), floats(1, 2, 2, 2)
    y = m.op("CONV_2D", [m.feed(a), a, [1.0]], a[:, :1, :1, :1], "Conv2D", **SAME)
    m.op("PAD", [y, [[0, 0]] * 4], y.value)
    path = m.save(tmp_path)
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert "damaged or cut short" in refusal(path)
    for place in range(8, len(whole), 24):
        path.write_bytes(whole[:place] + b"\x7f" + whole[place + 1 :])
        done = subprocess.run([BIN / "tenon", "check", path], capture_output=True)
        assert done.returncode in (0, 1), place


def test_an_option_from_a_later_format_is_refused(tmp_path, monkeypatch):
    later = tmp_path / "Later.fbs"
    known = "table Softmax { beta: float;"
    later.write_text(
        tflite_models.SCHEMA.read_text().replace(known, known + "axis: int;")
    )
    monkeypatch.setattr(tflite_models, "SCHEMA", later)
    m, x = Model(), np.ones((2, 2), np.float32)
    m.op("SOFTMAX", [m.feed(x)], x / 2, "Softmax", beta=1, axis=-2)
    errors = tool("tenon", "check", m.save(tmp_path), status=1).stderr
    assert "(SOFTMAX): it has an option from a later version" in errors


def test_signatures(tmp_path):
    m, a = Model(), floats(3)
    second = Model(m)
    for key, graph, op, y in [("neg", m, "NEG", -a), ("abs", second, "ABS", abs(a))]:
        graph.op(op, [graph.feed(a)], y)
        ports = {"inputs": [{"name": "x"}], "outputs": [{"name": "y", "tensor": 1}]}
        m.signatures.append(ports | {"key": key, "subgraph": graph.index})
    path = m.save(tmp_path)
    for flags, name, y in [
        ([], "in0", -a),
        (["--outputs", "ABS1"], "in0", abs(a)),
        (["--outputs", "y"], "x", -a),
        (["--signature", "abs"], "x", abs(a)),
        (["--signature", "abs", "--input-shape", "in0=3"], "in0", abs(a)),
    ]:
        (found,) = run_model(compile_model(path, *flags), {name: a})
        assert_matches(found, y, str(flags))
    assert "it has 'neg', 'abs'" in refusal(path, "--signature", "other")


def test_a_complex_output_is_refused(tmp_path):
    m = Model()
    m.op("RFFT2D", [m.feed(floats(1, 4)), [1, 4]], np.zeros((1, 3), np.complex64))
    assert "the output 'RFFT2D2' is complex" in refusal(m.save(tmp_path))


def flex(m, op, inputs, expected=None, node=b""):
    """With no expected value, the op gives a list."""
    builder = flexbuffers.Builder()
    with builder.Vector():
        builder.String(op)
        builder.String(node.decode())
    fields = {"custom_options": list(builder.Finish())}
    y = m.op("Flex" + op, inputs, 0 if expected is None else expected, fields=fields)
    if expected is None:
        m.graph["tensors"][y.index]["type"] = "VARIANT"
    return y


def test_a_loop_fills_the_list_of_a_flex_op(tmp_path):
    m, a = Model(), floats(3, 2)
    cond, body = Model(m), Model(m)
    i, _, _ = (cond.feed(x) for x in (0, 0, a))
    cond.op("LESS", [i, 3], True)
    i, sink, rows = (body.feed(x) for x in (0, 0, a))
    row = body.op("NEG", [body.op("GATHER", [rows, i], a[0])], a[0])
    sink = flex(body, "TensorListSetItem", [sink, i, row])
    body.returns(body.op("ADD", [i, 1], 0), sink, rows)

    dtype = field(5, field(1, "element_dtype"), field(2, b"\x30\x01"))
    blank = flex(m, "TensorListReserve", [-1, 3], node=dtype)
    indices = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    _, sink, _ = m.op("WHILE", [0, blank, m.feed(a)], (0, 0, a), "While", **indices)
    m.returns(flex(m, "TensorListStack", [sink, -1], -a))
    m.check(tmp_path)
    m.graph["operators"][0]["custom_options"] = [1, 2, 3]
    assert "not those of a Flex op" in refusal(m.save(tmp_path))
