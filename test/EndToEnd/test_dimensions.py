"""Dynamic dimensions: formulas that stay small, and names that are only hints."""

import json

import numpy as np
import onnx
import pytest
import tenon
from harness import (
    Graph,
    assert_matches,
    assert_run_fails,
    compile_model,
    floats,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)

from tenon_utils.scale import graphs

END = 2**63 - 1


def inspect(compiled):
    return json.loads(tool("tenon", "inspect", compiled, "--json").stdout)


def wavenet(layers):
    """Each residual is cut to the length of its layer's result."""
    g = Graph()
    x = g.input("x", [1, 2, "t"])
    for layer in range(layers):
        y = g.node("Conv", x, floats(2, 2, 2) / 4, dilations=[1 + layer % 3])
        start = g.node("Neg", g.node("Shape", y, start=2))
        x = g.node("Add", y, g.node("Slice", x, start, [END], [2]))
    g.output(x)
    return g


def test_deep_residual_crops(check):
    check(wavenet(14), *({"x": floats(1, 2, t)} for t in (28, 29, 200)))


def test_layers_that_pad_slice_and_crop(check):
    sizes = (1, 1), (7, 14), (23, 9), (1003, 5)
    check(graphs.make_cropping(120), *({"x": floats(1, 4, *s)} for s in sizes))


def test_a_sliding_window(check):
    g = Graph()
    x = g.input("x", ["t"])
    for _ in range(20):
        x = g.node("Slice", g.node("Concat", x, floats(2), axis=0), [-16], [END])
    g.output(x)
    check(g, *({"x": floats(t)} for t in (0, 3, 50)))


def test_printed_ir_grows_with_the_layers(tmp_path):
    def printed(layers):
        path = save_model(graphs.make_cropping(10 * layers), tmp_path)
        return len(tool("tenon-translate", path).stdout)

    assert printed(100) < 15 * printed(10)


def test_layers_that_differ_only_in_dynamic_extents_share_their_code(tmp_path):
    def count_kernels(layers):
        path = save_model(graphs.make_cropping(10 * layers), tmp_path)
        code = tmp_path / f"{layers}.mlir"
        tool("tenon", "compile", path, "--emit", "mlir", "-o", code)
        return code.read_text().count("llvm.func internal @kernel")

    assert 0 < count_kernels(30) == count_kernels(10)


def test_long_extents_survive_text_bytecode_and_portable_graphs(tmp_path):
    path = save_model(graphs.make_cropping(120), tmp_path)
    feeds = {"x": floats(1, 4, 23, 9)}
    (expected,) = run_reference(path, feeds)
    text, bytecode = tmp_path / "model.mlir", tmp_path / "model.mlirbc"
    text.write_text(tool("tenon-translate", path).stdout)
    assert "#extent" in text.read_text()
    tool("tenon-opt", text, "--emit-bytecode", "-o", bytecode)
    portable = compile_model(path, "--target", "portable", name="portable")
    for source, flags in [
        (text, ()),
        (bytecode, ()),
        (portable, ()),
        (portable, ("--input-shape", "x=1x4x23x9")),
    ]:
        (found,) = run_model(compile_model(source, "-O0", *flags), feeds)
        assert_matches(found, expected, source.name)


def test_a_message_about_a_long_extent_is_short(tmp_path):
    g = wavenet(14)
    g.result("Conv", g.outputs[0].name, floats(2, 5, 1))
    path = save_model(g, tmp_path)
    stderr = tool("tenon", "compile", path, "-o", tmp_path / "o", status=1).stderr
    assert "1x2x[f(t)]" in stderr and len(stderr) < 500, stderr


def test_a_run_that_is_too_short_names_the_layer(tmp_path):
    compiled = compile_model(save_model(wavenet(14), tmp_path))
    assert_run_fails(compiled, {"x": floats(1, 2, 20)}, "Conv", "")


def test_inputs_of_one_name_may_differ(check):
    g = Graph()
    a, b = g.input("a", ["n", "n"]), g.input("b", ["n"])
    g.result("Concat", g.node("ReduceSum", a, [1], keepdims=0), b, axis=0)
    runs = [{"a": floats(i, j), "b": floats(k)} for i, j, k in [(2, 2, 2), (2, 3, 5)]]
    for compiled in check(g, *runs).values():
        model = tenon.InferenceSession(compiled)
        assert [port.shape for port in model.get_inputs()] == [["n", "n"], ["n"]]
        assert model.get_outputs()[0].shape == ["2*n"]


def test_either_input_of_one_name_may_broadcast(check):
    g = Graph()
    g.result("Add", g.input("a", ["n", "m"]), g.input("b", ["n", "m"]))
    pairs = [((3, 4), (3, 4)), ((1, 4), (3, 1)), ((3, 4), (1, 1)), ((0, 4), (1, 4))]
    check(g, *({"a": floats(*a), "b": floats(*b)} for a, b in pairs))


def test_dimensions_that_an_op_needs_equal_are_checked(check):
    g = Graph()
    g.result("Concat", g.input("a", ["n", 2]), g.input("b", ["n", 3]), axis=1)
    for compiled in check(g, {"a": floats(4, 2), "b": floats(4, 3)}).values():
        arguments = run_arguments(compiled, {"a": floats(4, 2), "b": floats(5, 3)})
        stderr = tool("tenon-run", *arguments, status=1).stderr
        assert "(n = 5)" in stderr and "(n = 4)" in stderr


def test_a_dimension_may_need_to_equal_a_broadcast(check):
    g = Graph()
    a, b, c = (g.input(name, ["n", 2]) for name in "abc")
    g.result("Concat", c, g.node("Add", a, b), axis=1)
    g.result("Shape", c)

    def feeds(*rows):
        return {name: floats(n, 2) for name, n in zip("abc", rows, strict=True)}

    for compiled in check(g, feeds(3, 3, 3), feeds(1, 3, 3), feeds(3, 1, 3)).values():
        assert_run_fails(compiled, feeds(1, 1, 3), "Concat", "3")
        assert_run_fails(compiled, feeds(3, 3, 1), "Concat", "3")


def test_a_branch_that_is_not_taken_needs_nothing_equal(check):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["" : 21]>
        test (bool joins, float[n, 2] a, float[n, 2] b) => (y) {
            y = If(joins) <
                then_branch = first () => (t) { t = Concat<axis = 1>(a, b) },
                else_branch = second () => (e) { e = Concat<axis = 0>(a, b) }>
        }""")
    check(
        model,
        {"joins": np.array(True), "a": floats(3, 2), "b": floats(3, 2)},
        {"joins": np.array(False), "a": floats(3, 2), "b": floats(5, 2)},
    )


def test_names_that_the_user_gives_are_equal(tmp_path):
    g = Graph()
    g.result("Concat", g.input("a", ["n"]), g.input("b", ["n"]), axis=0)
    flags = "--input-shape", "a=k", "--input-shape", "b=k"
    compiled = compile_model(save_model(g, tmp_path), *flags)
    arguments = run_arguments(compiled, {"a": floats(4), "b": floats(5)})
    assert "(k = 5)" in tool("tenon-run", *arguments, status=1).stderr


@pytest.mark.parametrize("rows", [1, "length"])
def test_attention_with_a_mask_from_another_input_stays_fused(check, rows):
    g = Graph()
    x = g.input("x", ["batch", 2, "length", 8])
    mask = g.input("mask", ["batch", 1, rows, "length"])
    scores = g.node("MatMul", x, g.node("Transpose", x, perm=[0, 1, 3, 2]))
    g.result("MatMul", g.node("Softmax", g.node("Add", scores, mask)), x)
    sizes = [(3, 9, 3, 9), (3, 9, 1, 9), (1, 9, 3, 9), (3, 9, 3, 1), (2, 2, 2, 2)]
    runs = [
        {"x": floats(b, 2, n, 8), "mask": floats(c, 1, 1 if rows == 1 else m, m)}
        for b, n, c, m in sizes
    ]
    kernels = inspect(check(g, *runs)["tuned"])["kernels"]
    # The kernels before it find the keys that a whole mask hides.
    *before, last = (kernel["emitter"] for kernel in kernels)
    assert last == "attention" and "gemm" not in before and (rows != 1 or not before)


def test_a_mask_may_stretch_one_key_in_fused_attention(check):
    g = Graph()
    q, k = g.input("q", [2, 3, 8]), g.input("k", [2, 8, "keys"])
    v, mask = g.input("v", [2, "keys", 8]), g.input("mask", [1, "keys"])
    scores = g.node("Add", g.node("MatMul", q, k), mask)
    g.result("MatMul", g.node("Softmax", scores), v)
    runs = [
        {
            "q": floats(2, 3, 8),
            "k": floats(2, 8, keys),
            "v": floats(2, 5, 8),
            "mask": floats(1, masked),
        }
        for keys, masked in [(5, 5), (1, 5), (5, 1)]
    ]
    kernels = inspect(check(g, *runs)["tuned"])["kernels"]
    assert "attention" in [kernel["emitter"] for kernel in kernels]


def test_a_concatenation_of_many_inputs(check):
    g = Graph()
    parts = [g.input(f"x{i}", ["batch", f"n{i % 7}"]) for i in range(81)]
    g.result("Concat", *parts, axis=1)
    feeds = {f"x{i}": floats(3, i % 11) for i in range(81)}
    assert len(inspect(check(g, feeds)["tuned"])["kernels"]) == 6
