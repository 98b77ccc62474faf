"""What holds for all four formats: cuts, `tenon check`, plugins, and layout."""

import json

import caffe_nets
import graphdef
import harness
import numpy as np
import pytest
import tflite_models
from flatbuffers import flexbuffers
from harness import ROOT, assert_matches, compile_model, run_model, tool

from tenon_utils import mobilenet

PLUGIN = ["--plugin", ROOT / "build/test/Plugin/libformats.so"]
X = np.array([-2, 0.5, 3], np.float32)
AFFINE = {"gain": 1.5, "shifts": [0.25, -1.0, 2.0], "label": "four", "negate": True}

# Each writer saves a chain from the input x through the tensors t0, t1 and so on, with
# an op for each step. "Affine" is the plugin's op, and "Affine2" also gives its second
# output, which the chain goes on with.


def write_onnx(folder, steps):
    g = harness.Graph()
    x = g.input("x", [3])
    for index, step in enumerate(steps):
        if step.startswith("Affine"):
            g.node("Affine", x, outputs=2, domain="test", **AFFINE)
        else:
            g.node(step, x)
        g.nodes[-1].name = g.nodes[-1].output[step == "Affine2"] = x = f"t{index}"
    g.output(x)
    return harness.save_model(g, folder)


def write_tflite(folder, steps):
    m = tflite_models.Model()
    x = m.feed(X)
    m.graph["tensors"][x.index]["name"] = "x"
    options = {"custom_options": list(flexbuffers.Dumps(AFFINE))}
    for index, step in enumerate(steps):
        if step.startswith("Affine"):
            x = m.op("Affine", [x], (X, X), fields=options)[step == "Affine2"]
        else:
            x = m.op(step.upper(), [x], X)
        m.graph["tensors"][x.index]["name"] = f"t{index}"
    m.returns(x)
    return m.save(folder)


def write_tf(folder, steps):
    shape = graphdef.Raw(f"shape {graphdef.shape_of([3])}")
    text, x = graphdef.node("x", "Placeholder", dtype=np.float32, shape=shape), "x"
    for index, step in enumerate(steps):
        name = f"t{index}"
        if step == "Affine2":
            text += graphdef.node("both", "Affine", x, **AFFINE)
            text += graphdef.node(name, "Identity", "both:1")
        else:
            text += graphdef.node(name, step, x, **AFFINE if step == "Affine" else {})
        x = name
    (folder / "model.pbtxt").write_text(text)
    return folder / "model.pbtxt"


def write_caffe(folder, steps):
    affine = """type: "Affine" affine_param {
        gain: 1.5 shifts: 0.25 shifts: -1 shifts: 2 label: "four" negate: true }"""
    kinds = {"Abs": 'type: "AbsVal"', "Neg": 'type: "Power" power_param { scale: -1 }'}
    text, x = 'input: "x" input_shape { dim: 3 }\n', "x"
    for index, step in enumerate(steps):
        tops = {"Affine": ["{}", "spare"], "Affine2": ["spare", "{}"]}.get(step, ["{}"])
        ports = f'bottom: "{x}"' + "".join(f' top: "{top}"' for top in tops)
        x = f"t{index}"
        ports = ports.format(x).replace("spare", f"spare{index}")
        text += f'layer {{ name: "{x}" {ports} {kinds.get(step, affine)} }}\n'
    return caffe_nets.save(folder, text, {})[0]


WRITERS = {
    "onnx": write_onnx,
    "tflite": write_tflite,
    "tf": write_tf,
    "caffe": write_caffe,
}
each_format = pytest.mark.parametrize("kind", WRITERS)


def inspect(path):
    return json.loads(tool("tenon", "inspect", path, "--json").stdout)


@each_format
def test_a_cut_drops_the_unknown_ops_at_both_ends(tmp_path, kind):
    path = WRITERS[kind](tmp_path, ["Affine", "Abs", "Neg", "Affine"])
    compiled = compile_model(path, "--input-shape", "t0=nx2", "--outputs", "t2,t1")
    report = inspect(compiled)
    assert [port["name"] for port in report["inputs"]] == ["t0"]
    assert [port["name"] for port in report["outputs"]] == ["t2", "t1"]
    x = harness.floats(5, 2)
    assert_matches(np.stack(run_model(compiled, {"t0": x})), [-abs(x), abs(x)])


@each_format
@pytest.mark.parametrize("flag", ["--outputs=t9", "--input-shape=t9=3"])
def test_a_cut_must_name_a_tensor(tmp_path, kind, flag):
    assert "'t9'" in graphdef.refusal(WRITERS[kind](tmp_path, ["Abs"]), flag)


@each_format
def test_check(tmp_path, kind):
    path = WRITERS[kind](tmp_path, ["Abs", "Affine", "Neg", "Affine"])
    report = json.loads(tool("tenon", "check", path, "--json", status=1).stdout)
    (op,) = report["unsupported"]
    assert (report["format"], report["ok"]) == (kind, False)
    assert (op["op"], op["count"], op["first_node"]) == ("Affine", 2, "t1")
    for flags in PLUGIN, ["--outputs", "t0"]:
        assert tool("tenon", "check", path, *flags).stdout == f"{path}: ok\n"


@each_format
def test_a_node_parser_reads_attributes_and_sets_outputs(tmp_path, kind):
    path = WRITERS[kind](tmp_path, ["Abs", "Affine", "Affine2"])
    found = run_model(compile_model(path, *PLUGIN, "--outputs", "t1,t2"), {"x": X})
    assert_matches(np.stack(found), np.float32([[-3.25, 0.25, -6.5], [4, 4, 4]]))


@each_format
def test_a_model_parser_replaces_the_reader(tmp_path, monkeypatch, kind):
    monkeypatch.setenv("REPLACE_READERS", "1")
    path = tmp_path / "model"
    path.write_text(f"{kind} 3")
    assert (
        json.loads(tool("tenon", "check", path, *PLUGIN, "--json").stdout)["format"]
        == kind
    )
    (y,) = run_model(compile_model(path, *PLUGIN, "--format", kind), {"x": X})
    assert_matches(y, X.clip(0))


@each_format
def test_convert(tmp_path, kind):
    path = WRITERS[kind](tmp_path, ["Abs", "Neg"])
    flags = [f"--fmk={kind.upper()}", f"--modelFile={path}"]
    tool("tenon", "convert", *flags, f"--outputFile={tmp_path}/out")
    assert_matches(*run_model(tmp_path / "out.tenon", {"x": X}), -abs(X))


def test_a_mobilenet_has_no_change_of_layout_inside(tmp_path):
    network = mobilenet.Network(16, [(1, 16, 1, 1), (2, 24, 2, 2)], 64, 10)
    (source, feeds), *others = mobilenet.write_all(network, tmp_path).items()
    (expected,) = harness.run_reference(source, feeds)
    # From ONNX, only the image itself may need its channels moved.
    report = inspect(compile_model(source))
    assert report["ops"].get("transpose", 0) <= 1
    for path, feeds in others:
        compiled = compile_model(path)
        assert_matches(*run_model(compiled, feeds), expected, path.name)
        found = inspect(compiled)
        assert not {"transpose", "batch_norm"} & found["ops"].keys(), path.name
        pads = found["ops"].get("pad", 0)
        assert len(found["kernels"]) - pads <= len(report["kernels"]), path.name
