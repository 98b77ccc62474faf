"""Graphs that tempt a compiler into a rewrite or a shortcut that is not exact."""

import numpy as np
from harness import Graph, compile_model, floats, run_model, save_model
from onnx import TensorProto, helper


def test_a_chain_of_casts_keeps_each_loss(check):
    g = Graph()
    x = g.feed(np.float64([0, 0.9, -1.5, 2.5, 100.1]))
    for middle in "INT32", "INT8", "BOOL", "FLOAT":
        narrow = g.node("Cast", x, to=getattr(TensorProto, middle))
        g.result("Cast", narrow, to=TensorProto.DOUBLE)
        g.result("Cast", narrow, to=TensorProto.INT64)
    check(g)


def test_a_zero_in_a_chain_of_reshapes_copies_from_the_nearest(check):
    g = Graph()
    for x in g.input("x", ["n", 3, 4]), g.feed(floats(2, 3, 4)):
        g.result("Reshape", g.node("Reshape", x, [4, -1, 3]), [0, 0, -1])
        g.result("Reshape", g.node("Reshape", x, [-1, 2]), [0, 1, 2])
    empty = g.node("Reshape", g.feed(floats(3, 0)), [0, 5], allowzero=1)
    g.result("Reshape", empty, [7, 0, 2], allowzero=1)
    check(g, {"x": floats(2, 3, 4)}, {"x": floats(5, 3, 4)})


def test_transposes_before_a_product(check):
    g = Graph()
    for perm in [0, 1], [1, 0], [0, 1, 2], [0, 2, 1], [1, 0, 2], [2, 1, 0]:
        a, b = (g.feed(floats(*[3] * len(perm))) for _ in range(2))
        g.result("MatMul", g.node("Transpose", a, perm=perm), b)
        g.result("MatMul", a, g.node("Transpose", b, perm=perm))
    check(g)


def test_padding_before_a_window_is_data(check):
    g = Graph()
    padded = g.node("Pad", g.feed(-1 - abs(floats(1, 3, 5, 5))), [0, 0, 1, 1] * 2)
    for op in "MaxPool", "AveragePool":
        g.result(op, padded, kernel_shape=[3, 3], pads=[1] * 4)
    ones = g.node("Pad", g.feed(floats(1, 3, 5, 5)), [0, 0, 1, 1] * 2, 1.0)
    g.result("Conv", ones, floats(2, 3, 3, 3))
    check(g)


def test_nan_passes_a_fused_relu(check):
    g = Graph()
    x = np.float32([[np.nan, 1], [-1, -2]])
    weights = np.ones((2, 2), np.float32)
    g.result("Relu", g.node("MatMul", g.feed(x), weights))
    image = g.feed(x.reshape(2, 2, 1, 1))
    g.result("Relu", g.node("Conv", image, weights.reshape(2, 2, 1, 1)))
    expected = np.float32([[np.nan, np.nan], [0, 0]])
    check(g, expected=[expected, expected.reshape(2, 2, 1, 1)])


def test_channels_that_fill_no_vector(check):
    g = Graph()
    x = g.feed(floats(2, 3, 5, 5))
    parts = [g.node("Conv", x, floats(count, 3, 1, 1)) for count in (1, 17, 3)]
    y = g.node("Concat", *parts, axis=1)
    y = g.result("Conv", y, floats(21, 1, 3, 3) / 3, group=21, pads=[1] * 4)
    g.result("Softmax", g.result("Conv", y, floats(15, 7, 1, 1) / 3, group=3), axis=1)
    check(g)


def test_no_rows(check):
    g = Graph()
    for x in g.input("x", ["n", 4]), g.feed(floats(0, 4)):
        y = g.result("MatMul", x, floats(4, 3))
        g.result("Concat", y, floats(2, 3), y, axis=0)
        g.result("ReduceSum", y, [0])
    check(g, {"x": floats(0, 4)}, {"x": floats(2, 4)})


def test_names_that_differ_only_in_punctuation(check):
    g = Graph()
    names = ["a.b", "a_b", "a/b", "a:b", "a b", "a%b", '"a\\b"']
    for name in names:
        g.nodes.append(helper.make_node("Neg", [g.input(name, [2])], [f"{name}.0"]))
        g.output(f"{name}.0")
    check(g, {name: floats(2) for name in names})


def test_records_of_an_earlier_batch_size(check):
    g = Graph()
    y = g.node("Relu", g.input("x", ["n", 3]))
    g.result("Reshape", y, g.node("Shape", y))
    model = g.model()
    record = helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 3])
    model.graph.value_info.append(record)
    x = abs(floats(4, 3))
    check(model, {"x": x}, expected=[x])


def test_a_value_that_only_an_inner_branch_reads(check):
    model = """
    <ir_version: 10, opset_import: ["" : 21]>
    g (float[64] x, bool outer, bool inner) => (float[64] y) {
      kept = Softmax(x)
      a = Exp(x)
      b = Softmax(a)
      c = Softmax(b)
      y = If(outer) <
        then_branch = t () => (float[64] u) {
          d = Softmax(c)
          u = If(inner) <
            then_branch = tt () => (float[64] v) { v = Add(kept, d) },
            else_branch = te () => (float[64] w) { w = Sub(a, d) }>
        },
        else_branch = e () => (float[64] z) { z = Neg(c) }>
    }"""
    choices = np.array([[True, True], [True, False], [False, True]])
    check(
        model,
        *(
            {"x": floats(64), "outer": np.array(a), "inner": np.array(b)}
            for a, b in choices
        ),
    )


def test_weights_past_2_gib(tmp_path):
    rows, width, offset = 2**19 + 1, 1024, 2**32
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[rows, width])
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="data")
    tensor.external_data.add(key="offset", value=str(offset))
    # All but two rows of the file are holes.
    table = np.memmap(tmp_path / "data", np.float32, "w+", offset, (rows, width))
    table[[0, -1]] = floats(2, width)
    table.flush()

    g = Graph()
    g.initializers.append(tensor)
    g.result("Gather", "w", g.feed([rows - 1, 7, 0]))
    compiled = compile_model(save_model(g, tmp_path))
    try:
        (found,) = run_model(compiled, g.feeds)
    finally:
        compiled.unlink()
    np.testing.assert_array_equal(found, table[[-1, 7, 0]])
