"""Initializers that are also inputs, through each interface."""

import json
import os
import subprocess

import numpy as np
import onnxruntime
import pytest
import tenon
from harness import (
    BIN,
    LEVELS,
    ROOT,
    Graph,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_model,
    run_reference,
    save_model,
    tool,
)

# The first default is declared before the required input.
SMALL = """
<ir_version: 8, opset_import: ["" : 17]>
g (float scale, float[2] x, float[2] bias) => (float[2] y)
  <float scale = {2}, float[2] bias = {10, 20}> {
  scaled = Mul (x, scale)
  y = Add (scaled, bias)
}
"""
X = {"x": np.float32([1, 2])}
SCALE, BIAS = {"scale": np.array(3, np.float32)}, {"bias": np.float32([5, 6])}

# The shape decides that of the output, and the axes its rank.
SHAPES = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[6] x, int64[2] shape, int64[1] axes, float scale) => (y, z)
  <int64[2] shape = {2, 3}, int64[1] axes = {0}, float scale = {2}> {
  scaled = Mul (x, scale)
  y = Reshape (scaled, shape)
  z = Unsqueeze (x, axes)
}
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SESSION_CACHE", str(tmp_path / "cache"))


def list_weights(g):
    for tensor in g.initializers:
        g.input(tensor.name, tensor.dims)
    return g


def layers():
    """Two layers that list their weights as inputs. c0 and c2 have the same bytes."""
    g, weights = Graph(), floats(48, 48)
    x = g.node("Add", g.node("MatMul", g.input("x", [5, 48]), weights), floats(48))
    g.result("MatMul", g.node("Relu", x), weights)
    return list_weights(g)


def inspect(path):
    return json.loads(tool("tenon", "inspect", path, "--json").stdout)


def get_names(path):
    keys = ["inputs", "overridable", "folded_initializers"]
    return [[port["name"] for port in inspect(path)[key]] for key in keys]


def run_source(path, feed, *flags, status=0):
    done = tool("tenon", "run", *run_arguments(path, feed), *flags, status=status)
    files = sorted((path.parent / "outputs").glob("*.npy"))
    return done.stderr if status else [np.load(file) for file in files]


def assert_all_match(found, expected):
    for one, other in zip(found, expected, strict=True):
        assert_matches(one, other, atol=1e-4)


def test_small_defaults_need_no_flag(tmp_path, check):
    files = check(SMALL, X, X | SCALE, X | BIAS, X | SCALE | BIAS)
    for path in (files["tuned"], tmp_path / "model.onnx"):
        assert get_names(path) == [["x"], ["scale", "bias"], []]
    # Only a name gives a default.
    arguments = [*run_arguments(files["tuned"], X), tmp_path / "input_0.npy"]
    assert "takes 1 input, and none" in tool("tenon-run", *arguments, status=1).stderr
    timed = tool("tenon", "bench", files["tuned"], "--runs", 1, "--json").stdout
    assert [port["name"] for port in json.loads(timed)["inputs"]] == ["x"]


def small_convolution():
    g = Graph()
    x = g.node("Conv", g.input("x", [1, 2, 9, 9]), floats(4, 2, 3, 3), floats(4))
    g.result("Mul", x, floats(4, 1, 1))
    return list_weights(g)


@pytest.mark.parametrize("make", [layers, small_convolution])
def test_listed_weights_give_the_same_code(tmp_path, make):
    g = make()
    listed = inspect(compile_model(save_model(g, tmp_path)))
    del g.inputs[1:]
    plain = inspect(compile_model(save_model(g, tmp_path)))
    assert len(listed.pop("folded_initializers")) == 3
    assert plain.pop("folded_initializers") == []
    assert listed == plain


def test_a_folded_initializer_is_never_ignored(tmp_path):
    compiled = compile_model(save_model(layers(), tmp_path))
    feed = {"x": floats(5, 48), "c1": floats(48)}
    np.savez(tmp_path / "both.npz", **feed)
    np.savez(tmp_path / "one.npz", c1=feed["c1"])
    for file in ("both.npz", "one.npz"):
        arguments = ["--input", tmp_path / file, "--output-dir", tmp_path]
        stderr = tool("tenon-run", compiled, *arguments, status=1).stderr
        assert "compile the source model with --overridable c1" in stderr
    assert "--overridable c1" in run_source(compiled, feed, status=1)
    with pytest.raises(tenon.Error, match=r"overridable=\['c1'\]"):
        tenon.load(compiled).run(feed)


def test_flags(tmp_path, check):
    x, weights = {"x": floats(5, 48)}, {"c0": floats(48, 48)}
    for flags in (["--overridable", "c0"], ["--input-shape", "c0=48x48"]):
        files = check(layers(), x, x | weights, flags=flags, atol=1e-4)
        assert get_names(files["tuned"]) == [["x"], ["c0"], ["c1", "c2"]]

    path = save_model(SMALL, tmp_path)
    np.save(tmp_path / "bias.npy", BIAS["bias"])
    flags = ["--freeze", f"bias={tmp_path}/bias.npy", "--fold-initializers"]
    compiled = compile_model(path, *flags)
    assert get_names(compiled) == [["x"], [], ["scale"]]
    assert_all_match(run_model(compiled, X), run_reference(path, X | BIAS))
    # The default does not have this shape.
    compiled = compile_model(path, "--input-shape", "bias=1")
    assert get_names(compiled) == [["x", "bias"], ["scale"], []]
    stderr = tool("tenon", "compile", path, "--overridable", "bia", status=1).stderr
    assert "no overridable initializer of this name; did you mean 'bias'" in stderr


def test_before_ir_version_4_an_initializer_is_a_constant(tmp_path):
    path = save_model(SMALL.replace("ir_version: 8", "ir_version: 3"), tmp_path)
    assert get_names(path) == [["x"], [], []]
    assert "no input named 'bias'" in run_source(path, X | BIAS, status=1)


def test_a_subgraph_has_no_overridable_initializers(tmp_path):
    text = """
    <ir_version: 8, opset_import: ["" : 17]>
    g (bool c) => (float y) {
      y = If (c) <then_branch = t (float k) => (float a) <float k = {2}> { a = Neg (k) },
                  else_branch = e () => (float b) { b = Constant <value_float = 1.0> () }>
    }"""
    compiled = compile_model(save_model(text, tmp_path))
    assert get_names(compiled) == [["c"], [], []]
    assert run_model(compiled, {"c": np.array(True)}) == [-2]


def test_static_shapes_stay_static(tmp_path):
    path = save_model(SHAPES, tmp_path)
    assert get_names(path) == [["x"], ["scale"], ["shape", "axes"]]
    assert [port["shape"] for port in inspect(path)["outputs"]] == [[2, 3], [1, 6]]
    ours = tenon.InferenceSession(path)
    for shape, axis in [([3, 2], 1), ([1, 6], 0), ([3, 2], 0)]:
        feed = {"x": floats(6), "shape": np.int64(shape), "axes": np.int64([axis])}
        expected = run_reference(path, feed | SCALE)
        assert_all_match(run_source(path, feed | SCALE), expected)
        assert_all_match(ours.run(None, feed | SCALE), expected)


def test_run_overrides_any_initializer_of_a_source(tmp_path):
    path = save_model(layers(), tmp_path)
    feed = {"x": floats(5, 48), "c2": floats(48, 48)}
    for flags in ([], ["--verify"]):
        assert_all_match(run_source(path, feed, *flags), run_reference(path, feed))
    stderr = run_source(path, feed | {"c2": floats(3)}, status=1)
    assert "input 'c2' is float32 of shape 3\n" in stderr


def test_a_default_may_have_any_extents_or_be_strings(tmp_path):
    text = """
    <ir_version: 8, opset_import: ["" : 20]>
    g (float[n] x, float[n] more, string[1] word, float[] any) => (y, z, w)
      <float[1] more = {7}, string[1] word = {"ab"}, float[2] any = {1, 2}> {
      y = Concat <axis = 0> (x, more)
      z = StringConcat (word, word)
      w = Neg (any)
    }"""
    path = save_model(text, tmp_path)
    ours = tenon.InferenceSession(path)
    for extra in [
        {},
        {"more": floats(3)},
        {"word": np.array(["longer"], object)},
        {"any": floats(2, 3)},
    ]:
        assert_all_match(ours.run(None, X | extra), run_reference(path, X | extra))


def test_python(tmp_path):
    path = save_model(layers(), tmp_path)
    ours, theirs = tenon.InferenceSession(path), onnxruntime.InferenceSession(path)
    for method in ("get_inputs", "get_overridable_initializers"):
        found, expected = (
            [(port.name, port.type, port.shape) for port in getattr(session, method)()]
            for session in (ours, theirs)
        )
        assert found == expected
    x = {"x": floats(5, 48)}
    compiled = []
    for extra in ({"c1": floats(48)}, {}, {"c1": floats(48)}, {"c0": floats(48, 48)}):
        assert_all_match(ours.run(None, x | extra), theirs.run(None, x | extra))
        compiled.append(ours.model._latest)
        path.unlink(missing_ok=True)
    assert compiled[0] is compiled[2] is not compiled[3]


def test_python_does_not_compile_another_model(tmp_path):
    model = tenon.compile(save_model(layers(), tmp_path))
    os.utime(save_model(layers(), tmp_path), ns=(1, 1))
    with pytest.raises(tenon.Error, match="the file has changed"):
        model.run({"x": floats(5, 48), "c1": floats(48)})


@pytest.mark.parametrize("level", LEVELS)
def test_portable_graph(tmp_path, level):
    path = save_model(SMALL, tmp_path)
    stored = compile_model(path, "--target", "portable", *LEVELS[level], name="stored")
    for flags, names, extra in [
        ([], ["scale", "bias"], BIAS),
        (["--input-shape", "x=2"], ["scale", "bias"], SCALE),
        (["--fold-initializers", "--overridable", "bias"], ["bias"], BIAS),
    ]:
        compiled = compile_model(stored, *flags)
        assert get_names(compiled)[:2] == [["x"], names]
        for feed in (X, X | extra):
            assert_all_match(run_model(compiled, feed), run_reference(path, feed))


def test_verify_takes_the_defaults(tmp_path):
    path = save_model(SMALL, tmp_path)
    np.save(tmp_path / "x.npy", X["x"])
    samples = ["--input", tmp_path / "x.npy"] * 2
    stderr = tool("tenon", "compile", path, "--verify", *samples).stderr
    assert "2 samples" in stderr


PROGRAM = r"""
#include <stdio.h>
#define NEED(X) if (!(X)) return fprintf(stderr, "%s\n", #X), 1

#ifdef LIBRARY
#include "libnet.h"
#define CALL(name) net_##name
#define PORT(name, index) net_model_##name(index)
#else
#include <tenon/Runtime.h>
#define CALL(name) tenon_##name
#define PORT(name, index) tenon_model_##name(model, index)
#endif

int main(void) {
  static const float x[] = {1, 2}, scale = 3, bias[] = {5, 6};
  static const int64_t two = 2;
  TenonTensor inputs[4] = {{TENON_FLOAT32, 1, &two, x},
                           {TENON_FLOAT32, 0, NULL, &scale},
                           {TENON_FLOAT32, 1, &two, bias}};
#ifdef LIBRARY
  net_session *session;
  NEED(NET_INPUT_COUNT == 1 && NET_OVERRIDABLE_COUNT == 2);
  NEED(!net_session_create(NULL, &session));
#else
  TenonModel *model;
  TenonSession *session;
  NEED(!tenon_model_load_file("model.tenon", NULL, &model));
  NEED(tenon_model_input_count(model) == 1 && tenon_model_overridable_count(model) == 2);
  NEED(!tenon_session_create(model, NULL, &session));
#endif
  NEED(!PORT(input, 1) && !PORT(overridable, 2));
  printf("%s %s", PORT(input, 0)->name, PORT(overridable, 1)->name);
  NEED(CALL(session_run)(session, inputs, 0) == TENON_INVALID_ARGUMENT);
  NEED(CALL(session_run)(session, inputs, 4) == TENON_INVALID_ARGUMENT);
  for (size_t step = 0; step < 4; ++step) {
    static const size_t counts[] = {3, 2, 1, 3};
    inputs[1].dtype = step < 3 ? TENON_FLOAT32 : 0;
    NEED(!CALL(session_run)(session, inputs, counts[step]));
    printf(" %g", *(const float *)CALL(session_output)(session, 0)->data);
  }
  return 0;
}
"""


@pytest.mark.parametrize("kind", ["runtime", "library"])
def test_c_program(tmp_path, kind):
    path = save_model(SMALL, tmp_path)
    if kind == "library":
        tool("tenon", "compile", path, "--emit", "static", "-o", tmp_path / "libnet.a")
        flags = ["-DLIBRARY", "libnet.a", "-lm", "-pthread"]
    else:
        compile_model(path)
        folder = BIN.parent / "lib"
        flags = [f"-I{ROOT}/include", f"-L{folder}", f"-Wl,-rpath,{folder}"]
        flags.append("-ltenon_runtime")
    (tmp_path / "main.c").write_text(PROGRAM)
    subprocess.run(["clang", "main.c", *flags], cwd=tmp_path, check=True)
    shown = subprocess.check_output(["./a.out"], cwd=tmp_path, text=True)
    assert shown == "x bias 8 13 12 7"
