"""--verify names what changes a model's numbers, and nothing else."""

import logging
import re
import shlex
import subprocess

import numpy as np
import pytest
import tenon
from harness import BIN, ROOT, Graph, floats, integers, save_model, tool

WRONG = ROOT / "build/test/Plugin/libwrong.so"
PROBE = ROOT / "build/lib/libprobe.so"
HEAD = '<ir_version: 8, opset_import: ["" : 17, "com.example" : 1]>'
STAGES = ["before-infer-shape", "after-infer-shape", "after-fusion", "after-optimize"]
VICTIMS = {
    "ChangeConstant": lambda g, x: g.node("Mul", x, floats(12)),
    "SwapOperands": lambda g, x: g.node("Sub", x, g.node("Cos", x)),
    "DropNode": lambda g, x: g.node("Relu", x),
    "WrongAxis": lambda g, x: g.node("Softmax", x, axis=-1),
    "WrongEpsilon": lambda g, x: g.node(
        "LayerNormalization", x, floats(12), floats(12)
    ),
}


def around(victim, batch="n", depth=6):
    """Layers, the node "victim" whose result is "hurt", and more layers."""
    g = Graph()

    def layers(x):
        for _ in range(depth):
            x = g.node("Tanh", g.node("MatMul", x, floats(12, 12) / 3))
        return x

    victim(g, layers(g.input("x", [batch, 5, 12])))
    g.nodes[-1].name, g.nodes[-1].output[0] = "victim", "hurt"
    g.output(layers(g.node("Sin", "hurt")))
    return g


@pytest.fixture
def verify(tmp_path):
    """Compiles with --verify, and gives the messages."""

    def run(model, *flags, status=0):
        path = save_model(f"{HEAD} {model}" if type(model) is str else model, tmp_path)
        own = ["--verify", "--verify-dir", tmp_path / "a report"]
        return tool("tenon", "compile", path, *own, *flags, status=status).stderr

    return run


def repeat(messages):
    """Runs the command that an error gives. Returns its messages and its file."""
    words = shlex.split(re.search("to repeat it: (.*)", messages)[1])
    with open(words[2]) as file:
        return tool(*words, status=1).stderr, file.read()


def assert_passes(messages, samples=4):
    """Static shapes get a sample for each of four magnitudes, and dynamic ones more."""
    assert int(re.search(r"and the code on (\d+) sample", messages)[1]) >= samples
    assert "warning" not in messages


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("name", VICTIMS)
def test_a_wrong_pass_is_named(verify, tmp_path, name, stage):
    model = around(VICTIMS[name], batch="n" if STAGES.index(stage) % 2 else 3)
    passes = f"--pass={stage}=cse,{name},canonicalize"
    messages = verify(model, "--plugin", WRONG, passes, status=1)
    place = r"node 'victim' \(\w+\): the tensor 'hurt'"
    culprit = f"stage '{stage}': after pass '{name}' of plugin '.*libwrong.so'"
    assert re.search(f"error: {culprit}: {place} differs in .* by up to", messages)
    assert not (tmp_path / "model.tenon").exists()

    again, text = repeat(messages)
    assert re.search(f"{culprit}: {place} differs", again)
    assert text.count("nn.matmul") <= 2


def test_the_size_of_the_error_is_measured(verify, tmp_path):
    np.save(tmp_path / "x y.npy", np.float32([[1, -4], [8, 2]]))
    model = "g (float[2, 2] x) => (y) <float c = {25}> { [victim] y = Mul(x, c) }"
    flags = ["--plugin", WRONG, "--pass=ChangeConstant"]
    messages = verify(model, *flags, "--input", tmp_path / "x y.npy", status=1)
    assert "4 of 4 elements, by up to 2, which is 0.01 of its largest" in messages
    assert "element [1, 0] is 202, but was 200" in messages
    assert "this is on the given inputs" in messages


def test_a_right_pass_goes_through_and_the_file_is_the_same(verify, tmp_path):
    flags = ["--plugin", WRONG, "--pass=after-fusion=Rewrite"]
    assert_passes(verify(around(VICTIMS["SwapOperands"]), *flags))
    tool("tenon", "compile", tmp_path / "model.onnx", *flags, "-o", tmp_path / "plain")
    assert (tmp_path / "plain").read_bytes() == (tmp_path / "model.tenon").read_bytes()


def test_a_declared_tolerance_goes_for_its_own_pass(verify):
    model = around(VICTIMS["ChangeConstant"], depth=1)

    def run(passes, status=0):
        return verify(model, "--plugin", WRONG, f"--pass={passes}", status=status)

    assert_passes(run("Lossy"))
    assert_passes(run("Free,Free"))
    assert re.search("pass 'TooLossy'.*where 0.001 is allowed", run("TooLossy", 1))
    assert "after pass 'ChangeConstant'" in run("Lossy,ChangeConstant", 1)
    assert "a tolerance must be 0 or more" in run("Nonsense", 1)


def test_a_wrong_fusion_is_named(verify, monkeypatch):
    monkeypatch.setenv("PROBE", "drop-relu")
    messages = verify(around(VICTIMS["DropNode"]), "--plugin", PROBE, status=1)
    assert re.search(
        "stage 'after-fusion': after pass 'tenon-fuse', in the fusion 'ProbeFusion' "
        "of plugin '.*libprobe.so': node 'victim'",
        messages,
    )
    assert "after pass 'tenon-fuse'" in repeat(messages)[0]


@pytest.mark.parametrize("before, wrong, culprit", [
    ("tenon-derive-waits", "test-edit-body", r"in the code of kernel 'victim' on cpu: node 'victim' \(Sub\): the tensor 'hurt' differs"),
    ("tenon-select-kernels", "test-overlap-slots", "in the plan of buffers and streams"),
])  # fmt: skip
def test_wrong_code_is_named(tmp_path, before, wrong, culprit):
    path = save_model(around(VICTIMS["SwapOperands"]), tmp_path)
    tool("tenon-translate", path, "-o", tmp_path / "in.mlir")
    flags = ["--verify", "--verify-dir", tmp_path, "--disable-fusion"]
    pipeline = tool("tenon", "compile", path, *flags, "--print-pipeline").stdout.strip()
    tool("tenon-opt", tmp_path / "in.mlir", f"--pass-pipeline={pipeline}")
    pipeline = pipeline.replace(before, f"{wrong}{{node=victim}},{before}")
    arguments = [tmp_path / "in.mlir", f"--pass-pipeline={pipeline}"]
    messages = tool("tenon-opt", *arguments, status=1).stderr
    assert re.search(culprit, messages), messages
    again, text = repeat(messages)
    assert re.search(culprit, again)
    assert "buffers" in culprit or text.count("plan.kernel") == 1


def ties(g, x):
    """Floors that each depend on the last bit of a sum, and feed the next."""
    for _ in range(3):
        sums = g.node("MatMul", x, np.full((256, 64), 0.1, np.float32))
        x = g.node("Floor", g.node("Mul", sums, 10.0))
        x = g.node("Mod", g.node("Concat", *[x] * 4, axis=1), 7.0, fmod=1)
    return x


def test_magnified_rounding_is_no_fault_and_hides_none(verify, tmp_path):
    g = Graph()
    x = ties(g, g.input("x", [16, 256]))
    g.node("Mul", x, floats(256))
    g.nodes[-1].name = "victim"
    g.output(g.nodes[-1].output[0])
    np.save(tmp_path / "x.npy", integers(0, 7, 16, 256).astype(np.float32))
    flags = ["--input", tmp_path / "x.npy", "--plugin", WRONG]
    messages = verify(g, *flags)
    assert "the model magnifies rounding" in messages
    assert_passes(messages, samples=1)
    messages = verify(g, *flags, "--pass=after-optimize=ChangeConstant", status=1)
    assert re.search("error: .* pass 'ChangeConstant'.*node 'victim'", messages)


@pytest.mark.parametrize("model, samples", [
    ("g (float[3, 4] t, int64[n, m] ids) => (y) { y = Gather(t, ids) }", 40),
    ("g (int32[50] a, int32[50] b) => (y) { y = Div(a, b) }", 4),
    ("g (float[n, c, h, w] x, float[2, 3, 20, 20] k) => (y) { y = Conv(x, k) }", 4),
    ("g (float[5, 6] x, int64[1] k) => (y, i) { y, i = TopK(x, k) }", 4),
    ("g (float[b, new] x, float[b, all] mask, float[b, old] past) => (y) { k = Concat<axis = 1>(past, x) y = Mul(k, mask) }", 40),
    ("g (float[n] x) => (y) { y = NonZero(x) }", 20),
    ("g (float[40] x) => (y) { y = Log(x) }", 5),
    ("g (float[40] x) => (y) { r = RandomNormalLike(x) y = Add(x, r) }", 4),
    ("g (float16[9] x, bool[9] c, uint8[9] u) => (y) { v = Cast<to = 10>(u) y = Where(c, x, v) }", 4),
    ("g (float a, float b, float step) => (y) { y = Range(a, b, step) }", 4),
    ("g () => (y) <float[2] c = {1, 2}> { y = Exp(c) }", 1),
])  # fmt: skip
def test_seeded_inputs_are_valid(verify, model, samples):
    assert_passes(verify(model), samples)


def test_overflow_on_a_scaled_sample_is_no_fault(verify):
    """A sum of products that overflow is NaN at -O0, and infinite with FMA."""
    g = Graph()
    x = g.node("Exp", g.input("x", [32, 64]))
    g.result("MatMul", x, floats(64, 32) * 1e12)
    assert_passes(verify(g))


def test_seeded_inputs_have_what_shows_faults(verify):
    """A reproducer holds its sample."""
    model = """g (float[400] x, float[30] t, int64[400] ids, int64[400] a_mask) => (y) {
        m = Cast<to = 1>(a_mask) a = Mul(x, m) r = Gather(t, ids) y = Sub(a, r) }"""
    # The reproducer of a run that fails is the whole model.
    passes = "--pass=ReadOutside"
    messages, text = repeat(verify(model, "--plugin", WRONG, passes, status=1))
    assert re.search(
        r"pass 'ReadOutside'.*: the run fails: node 'r' \(Gather\)", messages
    )
    # Only large tensors are blobs, so this leaves out `t`.
    names = re.findall(r"<(w\w+)>", re.search("tenon.sample = .*", text)[0])
    blobs = [bytes.fromhex(re.search(f'{n}: "0x.{{8}}(\\w+)', text)[1]) for n in names]
    x, ids, mask = map(np.frombuffer, blobs, ["f4", "i8", "i8"])
    assert set(np.sign(x)) == {-1, 0, 1}
    assert set(ids) == set(range(30)) and set(mask) == {0, 1}


def test_what_cannot_run_is_named_and_the_rest_is_checked(verify):
    model = """g (float[4] x) => (y) {
        a = Relu(x) [odd] b = com.example.Opaque(a) [victim] y = Sub(b, x) }"""
    messages = verify(model, "--plugin", WRONG)
    assert "warning: --verify cannot run node 'odd' (Opaque): no plugin" in messages
    assert "and the code on 4 samples" in messages
    messages = verify(model, "--plugin", WRONG, "--pass=SwapOperands", status=1)
    assert re.search("pass 'SwapOperands'.*the tensor 'y' differs", messages)


def test_code_for_another_machine_is_not_called_verified(verify):
    messages = verify("g (float[4] x) => (y) { y = Relu(x) }", "--target=aarch64")
    assert "warning: --verify cannot run the target's code here" in messages
    assert "and the code" not in messages


@pytest.mark.parametrize("model, reason", [
    ("g (float[4] x) => (y) { y = com.example.Opaque(x) }", "it can run no node"),
    ("g (float[4] x) => (y) { z = Sub(x, x) y = Div(z, z) }", "seeded inputs give only NaNs"),
])  # fmt: skip
def test_checking_nothing_is_an_error(verify, model, reason):
    messages = verify(model, "--plugin", WRONG, status=1)
    assert f"error: --verify checks nothing, as {reason}" in messages


def test_a_model_that_refuses_all_samples_is_an_error(verify, tmp_path):
    model = "g (float[77] x, int64[2] s) => (y) { y = Reshape<allowzero = 1>(x, s) }"
    messages = verify(model, status=1)
    assert re.search("error: --verify checks nothing, .*Reshape.*--input", messages)
    assert not (tmp_path / "model.tenon").exists()
    for name, shape in {"good": [7, 11], "bad": [7, 12]}.items():
        np.save(tmp_path / f"{name}.npy", np.int64(shape))
    assert_passes(verify(model, f"--input=s={tmp_path}/good.npy"), samples=1)
    messages = verify(model, f"--input=s={tmp_path}/bad.npy", status=1)
    assert "error: --verify cannot run the model on the given inputs" in messages
    messages = verify(model, f"--input=t={tmp_path}/good.npy", status=1)
    assert "the model has no input named 't'" in messages


def test_a_loop_that_seeded_inputs_make_endless_is_left(verify):
    model = """g (float[1] x) => (y) <bool go = {1}, float[1] zero = {0}> {
        y = Loop("", go, zero) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] s) {
            s = Add(a, x) two = Constant<value_float = 2.0>() less = Less(s, two) d = Squeeze(less) }> }"""
    assert "and the code on" in verify(model)


def test_an_accelerator(verify):
    assert_passes(verify(around(VICTIMS["WrongAxis"], depth=1), "--target=opencl"))


def test_run_verifies_on_its_own_inputs(tmp_path):
    """Only a negative input shows that the Relu is gone."""
    path = save_model(
        f"{HEAD} g (float[2] x) => (y) {{ [victim] y = Relu(x) }}", tmp_path
    )
    flags = ["--verify", "--verify-dir", tmp_path, "--plugin", WRONG, "--pass=DropNode"]
    for x, status in ([1, 2], 0), ([1, -2], 1):
        np.save(tmp_path / "x.npy", np.float32(x))
        files = ["--input", tmp_path / "x.npy", "--output-dir", tmp_path / "out"]
        tool("tenon", "run", path, *flags, *files, status=status)


@pytest.mark.parametrize("arguments, result", [
    ("x=plus.npy y=plus.npy x=minus.npy y=plus.npy", "given sample 2"),
    ("x=plus.npy x=plus.npy x=minus.npy y=plus.npy", "given sample 3"),
    ("plus.npy minus.npy minus.npy plus.npy", "given sample 2"),
    ("y=minus.npy plus.npy plus.npy minus.npy", "given sample 3"),
    ("plus.npz minus.npz", "given sample 2"),
    ("x=minus.npy x=plus.npy", "given sample 1"),
    ("plus.npy minus.npy", 1),
    ("plus.npy minus.npy plus.npy minus.npy", 2),
    ("plus.npz plus.npz plus.npz", 3),
    ("plus.npz plus.npz x=plus.npy", "input 'y' is given 2 times, but there are 3 samples"),
])  # fmt: skip
def test_several_given_samples(verify, tmp_path, monkeypatch, arguments, result):
    """Only a negative `x` shows that the Relu is gone."""
    monkeypatch.chdir(tmp_path)
    for name, x in {"plus": [1, 2], "minus": [1, -2, 3]}.items():
        np.save(f"{name}.npy", np.float32(x))
        np.savez(f"{name}.npz", y=np.float32([5]), x=np.float32(x))
    model = "g (float[n] x, float[m] y) => (a, b) { [victim] a = Relu(x) b = Neg(y) }"
    flags = [f"--input={argument}" for argument in arguments.split()]
    flags += ["--plugin", WRONG, "--pass=DropNode"]
    messages = verify(model, *flags, status=int(type(result) is str))
    assert (result if type(result) is str else f"on {result} sample") in messages


def test_a_kernel_with_state_starts_each_run_afresh(verify):
    """Samples that the model refuses also advance its counter."""
    g = Graph()
    x = g.node("Abs", g.input("x", ["n", 8]))
    counted = g.node("Counter", x, domain="test", step=1.0)
    g.result("MatMul", g.node("Reshape", counted, [-1, 16]), floats(16, 16))
    assert_passes(verify(g, "--plugin", WRONG.with_name("libprobe.so")))


@pytest.mark.parametrize(
    "inputs", ['{"x": "x.npy"}', '[{"x": "plus.npy"}, {"x": "x.npy"}]']
)
def test_tenonfile(tmp_path, inputs):
    np.save(tmp_path / "plus.npy", np.float32([3, 4]))
    save_model(f"{HEAD} g (float[2] x) => (y) {{ [victim] y = Relu(x) }}", tmp_path)
    (tmp_path / "Tenonfile").write_text(
        f"""model(name = "m", src = "model.onnx", plugins = ["{WRONG}"], verify = True,
        verify_dir = "report", inputs = {inputs}, stages = {{"after-fusion": "DropNode"}})"""
    )
    for x, status in ([1, 2], 0), ([1, -2], 1):
        np.save(tmp_path / "x.npy", np.float32(x))
        done = subprocess.run(
            [BIN / "tenon", "build"], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
    assert "stage 'after-fusion': after pass 'DropNode'" in done.stderr
    assert (tmp_path / "report/reproducer.mlir").exists()


@pytest.mark.filterwarnings("error")
def test_python(tmp_path, caplog):
    path = save_model(f"{HEAD} g (float[2] x) => (y) {{ y = Relu(x) }}", tmp_path)
    plugin, declared = tenon.Plugin(), []

    @plugin.graph_pass("after-fusion")
    def drop(graph):
        for op in graph.ops("relu"):
            graph.replace(op, op.inputs[0])
        for share in declared:
            graph.declare_tolerance(share)

    options = {"verify": True, "verify_dir": tmp_path, "plugins": plugin}
    with caplog.at_level(logging.INFO, "tenon"):
        tenon.compile(path, inputs={"x": np.float32([1, 2])}, **options)
    assert "and the code on 1 sample" in caplog.text
    with pytest.raises(tenon.Error, match=r"pass 'drop' .*the tensor 'y' differs"):
        tenon.compile(path, inputs=[np.float32([1, -0.25])], **options)
    good, bad = np.float32([1, 2]), np.float32([1, -0.25])
    for inputs in [good, bad], [{"x": good}, {"x": bad}]:
        with pytest.raises(tenon.Error, match="on given sample 2"):
            tenon.compile(path, inputs=inputs, **options)
    declared.append(0.3)
    tenon.compile(path, inputs={"x": np.float32([1, -0.25])}, **options)
