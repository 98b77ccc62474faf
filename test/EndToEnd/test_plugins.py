"""The plugin interface, through test/Plugin/Inputs/Probe.cpp."""

import json
import shutil

import numpy as np
import onnx
import pytest
from harness import (
    ROOT,
    assert_matches,
    compile_model,
    floats,
    run_arguments,
    run_model,
    save_model,
    tool,
)

FOLDER = ROOT / "build" / "test" / "Plugin"
PROBE, PLAIN_C = FOLDER / "libprobe.so", FOLDER / "libplain-c.so"
X = np.array([[1, -2, 3], [-4, 5, 0.25]], np.float32)
RELU = "[act] y = Relu(x)"
ATTRIBUTES = """<floats = [0.5, -1.5], ints = [2, -3], int = -4, float = 0.25,
    string = "ab", strings = ["", "xyz"], tensor = int16[2] {8, -9}>"""


@pytest.fixture(autouse=True)
def no_search_path(monkeypatch):
    for name in "TENON_PLUGIN_PATH", "LD_LIBRARY_PATH", "PROBE":
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def model(tmp_path):
    """Saves a model of the given nodes, in ONNX's text."""

    def save(nodes, inputs="float[n, 3] x", outputs="y", version=1):
        head = f'<ir_version: 8, opset_import: ["" : 17, "test" : {version}]>'
        return save_model(f"{head} g ({inputs}) => ({outputs}) {{{nodes}}}", tmp_path)

    return save


def run(path, feeds, *flags, run_flags=()):
    compiled = compile_model(path, "--plugin", PROBE, *flags)
    return run_model(compiled, feeds, "--plugin", PROBE, *run_flags)


def compiler(path, *flags, status=0):
    return tool("tenon", "compile", path, "--plugin", PROBE, *flags, status=status)


def refusal(path, *flags):
    return compiler(path, *flags, status=1).stderr


def runtime_refusal(path, feeds, *flags):
    compiled = compile_model(path, "--plugin", PROBE)
    return tool("tenon-run", *run_arguments(compiled, feeds), *flags, status=1).stderr


def assert_all(found, *expected):
    for index, pair in enumerate(zip(found, expected, strict=True)):
        assert_matches(*pair, f"output {index}")


# Node parsers


def test_attributes_reach_parsers_and_kernels(model):
    nodes = f"""a = test.Attributes{ATTRIBUTES}()
                b = test.KernelAttributes{ATTRIBUTES}()"""
    values = np.array([0.5, -1.5, 2, -3, -4, 0.25, 7, 97, 98, 0, 3, 8, -9])
    assert_all(run(model(nodes, "", "a, b"), {}), values, values)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("int = -4,", "", "the attribute 'int' is missing"),
        ("int = -4", "int = 1.5", "the attribute 'int' must be an integer"),
        ("int = -4", "int = 128", "the attribute 'int' must be within the range"),
        ("int = -4", "int = [4]", "the attribute 'int' must be one value"),
        ("int = -4", "int = 4, more = 1", "the attribute 'more' is not supported"),
    ],
)
def test_wrong_attributes(model, old, new, message):
    path = model(f"y = test.Attributes{ATTRIBUTES.replace(old, new)}()")
    assert f"error: node 'y' (Attributes): {message}" in refusal(path)


def test_parsers_by_version(model):
    node = "y = test.Versioned(x)"
    assert_all(run(model(node, version=3), {"x": X}), X + 2)
    assert_all(run(model(node, version=5), {"x": X}), X * 5)
    assert "but the model uses version 1" in refusal(model(node, version=1))


def test_building(model):
    nodes = """a, b, c, d, e, f, g = test.Builds(x, count)
               h = test.Optional(x, , x)
               i = test.Optional(x, x, x)"""
    path = model(nodes, "float[n, 3] x, int64[1] count", "a, b, c, d, e, f, g, h, i")
    assert_all(
        run(path, {"x": X, "count": np.array([3])}),
        X.reshape(6, 1),
        X.T,
        X.sum(1, keepdims=True),
        X.max(1),
        (1 - X > X).astype(np.int32),
        [1, 4, -4],
        [0, 3, 6],
        X / X,
        (X + X) / X,
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("throw", "out of luck"),
        ("throw-int", "it threw an exception that is not a std::exception"),
        ("op", "there is no op named 'rellu'; did you mean 'relu'?"),
        ("attribute", "'nn.softmax' has no attribute 'axes'; did you mean 'axis'?"),
        ("kind", "in 'nn.softmax', attribute 'axis' failed to satisfy"),
        ("shape", "axis 5 is out of range for rank 2"),
        ("null", "a value that is null or has been erased was used"),
        ("fraction", "int32 cannot hold the number 0.5"),
        ("constant", "'x' must be a constant"),
        ("erase", "this kind of callback cannot change the graph"),
        ("rule", "no shape rule is registered for the custom op 'test::Nowhere'"),
    ],
)
def test_faulty_parser(model, fault, message):
    errors = refusal(model(f'y = test.FaultyParser<fault = "{fault}">(x)'))
    assert f"error: node 'y' (FaultyParser): {message}" in errors
    assert errors.count(f"(in plugin '{PROBE}')") == errors.count("error:") == 1


def test_parser_must_set_outputs(model):
    errors = refusal(model('y = test.FaultyParser<fault = "silent">(x)'))
    assert "node 'y' (FaultyParser): output 0 ('y') is not supported" in errors


def test_later_registration_wins(model, monkeypatch):
    path = model("y = test.Twice(x)")

    def check(mode, first, second, expected):
        monkeypatch.setenv("PROBE", mode)
        done = tool("tenon", "compile", path, "--plugin", first, "--plugin", second)
        assert_all(run_model(path.with_suffix(".tenon"), {"x": X}), expected)
        return done.stderr

    for first, second, expected in (PLAIN_C, PROBE, -X), (PROBE, PLAIN_C, X + X):
        assert check("twice", first, second, expected) == (
            f"tenon: warning: plugin '{second}' registers a parser for test.Twice "
            f"again, and replaces that of plugin '{first}'\n"
        )
    check("twice-removed", PLAIN_C, PROBE, X + X)
    assert check("twice", PROBE, f"{FOLDER}/./libprobe.so", -X) == ""


def test_built_in_parsers_give_way(model, monkeypatch):
    path = model(RELU)
    monkeypatch.setenv("PROBE", "replace-relu")
    assert "Relu again, and replaces the built-in one" in compiler(path).stderr
    assert_all(run(path, {"x": X}), -X)

    monkeypatch.setenv("PROBE", "replace-onnx")
    assert_all(run(path, {"x": X}), np.exp(X) / np.exp(X).sum(0))

    monkeypatch.setenv("PROBE", "remove-abs")
    path = model("y = Abs(x)")
    assert "node 'y' (Abs): this op is not supported" in refusal(path)


# Passes

STAGES = {
    "before-infer-shape": ["kBeforeInferShape", "0", "POSITION_BEGIN"],
    "after-infer-shape": ["kAfterInferShape", "1"],
    "after-fusion": ["kAfterBuiltinFusionPass", "3"],
    "after-optimize": ["kAfterOriginGraphOptimize", "4", "POSITION_END"],
    "after-stream-assignment": ["kAfterAssignLogicStream", "2"],
}


@pytest.mark.parametrize("stage", STAGES)
def test_schedule(model, monkeypatch, stage):
    path = model(RELU)
    for spelling in [stage, *STAGES[stage]]:
        monkeypatch.setenv("PROBE", f"at {spelling}")
        printed = compiler(path, "--print-pipeline").stdout
        assert f"tenon-stage{{name={stage} passes={{B,A,B}}}}" in printed
        assert printed.count("passes={") == 1
    assert compiler(path, "-O0", "--pass", f"{stage}=C,cse").stdout == "BABC"
    assert compiler(path, "--skip", "B").stdout == "A"


@pytest.mark.parametrize("stage", ["kCompatibleInherited", "5", "kInvalid"])
def test_idle_stages(model, monkeypatch, stage):
    monkeypatch.setenv("PROBE", f"at {stage}")
    done = compiler(model(RELU))
    assert done.stdout == ""
    assert f"warning: plugin '{PROBE}': pass 'A': stage '{stage}' has no" in done.stderr


def test_pass_registered_twice_runs_once(model, monkeypatch, tmp_path):
    monkeypatch.setenv("PROBE", "at 0")
    later = shutil.copy(PROBE, tmp_path / "liblater.so")
    done = compiler(model(RELU), "--plugin", later)
    assert done.stdout == "BAB"
    assert f"warning: plugin '{later}' registers the pass 'A' again" in done.stderr


def test_passes_rewrite(model):
    relu = np.maximum(X, 0)
    path = model(RELU)
    described = compiler(path, "--pass", "Describe").stdout
    assert described == "relu act Relu(x) -> output, input, 1\n"
    passes = "after-infer-shape=Double,ToCounter,Widen"
    assert_all(run(path, {"x": X}, "--pass", passes), (relu + 100) * 2 + 1)
    softmax = model("y = Softmax<axis = 1>(x)")
    expected = np.exp(X) / np.exp(X).sum(0)
    assert_all(run(softmax, {"x": X}, "--pass", "FirstAxis"), expected)


def test_passes_and_kernels_in_a_loop(model):
    path = model(
        """y = Loop<body = b (int64 i, bool go, float[n, 3] v) => (bool on, w) {
             on = Identity(go)
             w = Relu(v)
           }>(count, , x)""",
        "float[n, 3] x, int64 count",
    )
    found = run(path, {"x": X, "count": np.array(3)}, "--pass", "ToCounter,Double")
    expected = X
    for total in 100, 200, 300:
        expected = np.maximum(expected, 0) * 2 + 1 + total
    assert_all(found, expected)


def test_stream_pass(model):
    path = model("a = Relu(x)  y = Softmax(a)")
    flags = ["--plugin", PROBE, "--pass", "after-stream-assignment=Stream5"]
    report = tool("tenon", "inspect", compile_model(path, *flags), "--json").stdout
    assert [kernel["stream"] for kernel in json.loads(report)["kernels"]] == [5, 0]


NODE = "node 'act' (Relu)"


@pytest.mark.parametrize(
    ("stage", "name", "message"),
    [
        ("before-infer-shape", "throw", "{} failed: out of luck"),
        ("before-infer-shape", "Complain", f"{{}} failed: {NODE}: no Relu is allowed"),
        ("before-infer-shape", "Cycle", f"after {{}}: {NODE}: operand #0 does not dom"),
        ("after-infer-shape", "Retype", f"after {{}}: {NODE}: its result must be floa"),
        ("after-infer-shape", "EraseUsed", f"{{}} failed: {NODE}: 'nn.relu' cannot be"),
        ("after-fusion", "UseErased", f"{{}} failed: {NODE}: an op that is null or"),
        ("after-optimize", "RetypeOutput", f"after {{}}: output 'y' of {NODE} must st"),
        ("after-optimize", "Stream5", "{}: a stream pass can run only at"),
        ("after-stream-assignment", "RenameKernel", f"{{}} failed: {NODE}: the pass"),
        ("after-stream-assignment", "Stream64", f"{{}} failed: {NODE}: a stream must"),
    ],
)
def test_faulty_pass(model, stage, name, message):
    errors = refusal(model(RELU), "--pass", f"{stage}={name}")
    culprit = f"pass '{name}' of plugin '{PROBE}'"
    assert f"error: stage '{stage}': {message.format(culprit)}" in errors
    assert ("warning: " in errors) == (name == "Complain")


# Custom ops


@pytest.mark.parametrize("flags", [[], ["-O0"]])
def test_many_inputs_and_outputs(model, flags):
    nodes = """c = Constant<value = float[2] {7, 8}>()
               joined, lengths = test.Join(a, c, b, a)
               y = Neg(joined)
               ones = test.BroadcastShape(x, b)"""
    path = model(nodes, "float[n] a, float[m] b, float[k, 1] x", "y, lengths, ones")
    compiled = compile_model(path, "--plugin", PROBE, *flags)
    for n, m in (2, 1), (0, 5), (0, 0):
        feeds = {"a": floats(n), "b": floats(m), "x": floats(2, 1)}
        joined = np.concatenate([feeds["a"], [7, 8], feeds["b"], feeds["a"]])
        assert_all(
            run_model(compiled, feeds, "--plugin", PROBE),
            -joined.astype(np.float32),
            [n, 2, m, n],
            np.ones((2, m), bool),
        )
    arguments = run_arguments(compiled, feeds | {"a": floats(4)})
    errors = tool("tenon-run", *arguments, "--plugin", PROBE, status=1).stderr
    assert "node 'joined' (Join): the lists have 10 values, but only 8 fit" in errors


@pytest.mark.parametrize("flags", [[], ["-O0"], ["--streams", 2]])
def test_unused_repeated_and_data_dependent_tensors(model, flags):
    nodes = """kept = Compress(a, mask)
               joined, unused = test.Join(kept, a)
               ignored, lengths = test.Join(kept, joined)
               same = Identity(joined)
               row = Flatten<axis = 0>(lengths)"""
    path = model(nodes, "float[3] a, bool[3] mask", "joined, same, row")
    found = run(path, {"a": X[0], "mask": np.array([True, False, True])}, *flags)
    joined = np.float32([1, 3, 1, -2, 3])
    assert_all(found, joined, joined, [[2, 5]])


def test_each_op_has_its_own_state(model):
    path = model("a = test.Counter<step = 1>(x)  y = test.Counter<step = 10>(a)")
    assert_all(run(path, {"x": X}), X + 11)


def test_kernels_get_the_source_layout(model):
    nodes = """a = MaxPool<kernel_shape = [1, 1]>(x)
               b = test.Counter<step = 1>(a)
               y = MaxPool<kernel_shape = [1, 2]>(b)"""
    x = np.abs(floats(1, 5, 3, 2))
    found = run(model(nodes, "float[1, 5, 3, 2] x"), {"x": x})
    assert_all(found, x.max(3, keepdims=True) + 1)


def test_thread_pool(model):
    path = model("y = test.Threads()", "")
    assert_all(run(path, {}, run_flags=["--threads", 3]), [3, 30])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("throw", f"out of luck (in plugin '{PROBE}')"),
        ("negative", "the result would have an extent of -1"),
        ("none", f"it has 1 output, but its shape rule gives 0 (in plugin '{PROBE}')"),
    ],
)
def test_faulty_shape_rule(model, fault, message):
    errors = refusal(model(f'y = test.FaultyRule<fault = "{fault}">(x)'))
    assert f"error: node 'y' (FaultyRule): {message}" in errors


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('FaultyKernel<fault = "throw">', "out of luck"),
        ('FaultyKernel<fault = "type">', "a tensor does not have the element type"),
        ("Counter", "the attribute 'step' is missing"),
    ],
)
def test_faulty_kernel(model, node, message):
    path = model(f"y = test.{node}(x)")
    errors = runtime_refusal(path, {"x": X}, "--plugin", PROBE, "--threads", 2)
    assert f"error: node 'y' ({node.split('<')[0]}): {message}" in errors
    assert f"(in plugin '{PROBE}')" in errors
    assert not (path.parent / "outputs").exists()


def test_missing_kernel(model, monkeypatch):
    monkeypatch.setenv("TENON_PLUGIN_PATH", "first:second")
    path = model("y = test.NoKernel(x)")
    assert runtime_refusal(path, {"x": X}, "--plugin", PROBE).endswith(
        "error: node 'y' (NoKernel): there is no kernel for the custom op "
        f"'test.NoKernel': it is not in the plugins ({PROBE}), and there is no "
        "libtenon_op_NoKernel.so on TENON_PLUGIN_PATH (first:second) or on "
        "LD_LIBRARY_PATH (empty)\n"
    )
    report = tool("tenon", "inspect", path.with_suffix(".tenon"), "--json").stdout
    assert json.loads(report)["kernels"][0]["custom_op"] == "test.NoKernel"
    assert json.loads(report)["ops"] == {"custom": 1}


def test_op_type_is_not_a_path(model, monkeypatch, tmp_path):
    path = model("y = test.NoKernel(x)")
    proto = onnx.load(path)
    proto.graph.node[0].op_type = "../up"
    onnx.save(proto, path)
    (tmp_path / "libtenon_op_..").mkdir()
    shutil.copy(PROBE, tmp_path / "libtenon_op_.." / "up.so")
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(tmp_path))
    assert "not supported" in tool("tenon", "compile", path, status=1).stderr
    assert "no library is looked for by name" in runtime_refusal(path, {"x": X})


def test_library_found_by_name_adds_only_its_op(model, monkeypatch, tmp_path):
    shutil.copy(PROBE, tmp_path / "libtenon_op_Counter.so")
    path = model("y = test.Counter<step = 1>(x)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENON_PLUGIN_PATH", ":")
    tool("tenon", "compile", path, status=1)
    monkeypatch.setenv("TENON_PLUGIN_PATH", ".")
    monkeypatch.setenv("PROBE", "at 0")
    assert tool("tenon", "compile", path).stdout == ""
    path = model("a = test.Counter<step = 1>(x)  y = test.Optional(a, a, a)")
    assert (
        "(Optional): this op is not" in tool("tenon", "compile", path, status=1).stderr
    )


# Libraries


def test_every_command_takes_plugins(model):
    path = model("y = test.Counter<step = 1>(x)")
    compiled = compile_model(path, "--plugin", PROBE)
    folder, inputs = path.parent / "outputs", run_arguments(compiled, {"x": X})[3:]
    assert "test.Counter" in tool("tenon", "check", path, status=1).stdout
    for file in path, compiled:
        common = [file, "--plugin", PROBE]
        tool("tenon", "check", *common)
        assert "custom" in tool("tenon", "inspect", *common).stdout
        tool("tenon", "bench", *common, *inputs, "--runs", 2, "--profile")
        tool("tenon", "run", *common, *inputs, "--output-dir", folder / file.name)
        assert_matches(np.load(folder / file.name / "output_0.npy"), X + 1)
    tool("tenon-run", "bench", *common, *inputs, "--runs", 2)
    assert "nn.custom" in tool("tenon-translate", path, "--plugin", PROBE).stdout


def test_tenon_opt_names_the_plugin(model):
    path = model(RELU)
    imported = path.with_suffix(".mlir")
    tool("tenon-translate", path, "-o", imported)
    for name, message in {
        "Retype": f"after pass 'Retype' of plugin '{PROBE}': {NODE}",
        "segv": f"plugin '{PROBE}' crashed in the pass 'segv'",
    }.items():
        stage = f"--tenon-stage=name=after-fusion passes={{cse,{name}}}"
        done = tool("tenon-opt", imported, "--plugin", PROBE, stage, status=1)
        assert message in done.stderr


def test_unusable_libraries(model, tmp_path):
    path = model(RELU)
    compiled = compile_model(path)
    before = compiled.read_bytes()
    (tmp_path / "cut.so").write_bytes(PROBE.read_bytes()[:5000])
    for library, message in {
        "absent.so": ": there is no such file in the current folder, on TENON_",
        tmp_path: ": there is no such file",
        path: ": it cannot be loaded",
        tmp_path / "cut.so": "",
        ROOT / "build/lib/libtenon_runtime.so": ": this is not a Tenon plugin",
        FOLDER / "libfuture.so": ": it was built for version 1000 of the plugin int",
    }.items():
        for command in (
            ["tenon", "compile", path],
            ["tenon-run", *run_arguments(compiled, {"x": X})],
        ):
            errors = tool(*command, "--plugin", library, status=1).stderr
            assert f"error: plugin '{library}'{message}" in errors
    assert compiled.read_bytes() == before


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("throw", ": its registration failed: out of luck"),
        ("segv", " crashed in its registration: invalid memory access"),
        ("at later", ": pass 'B': unknown stage 'later'"),
        ("bad-name", ": the name of its pass 'two words' may have only"),
        ("unknown-pass", ": pass 'Doubel': it is scheduled, but not registered; did"),
    ],
)
def test_faulty_registration(model, monkeypatch, mode, message):
    monkeypatch.setenv("PROBE", mode)
    assert f"error: plugin '{PROBE}'{message}" in refusal(model(RELU))


@pytest.mark.parametrize("fault", ["segv", "abort", "overflow", "own-thread"])
def test_crashes(model, fault):
    crashed = f"error: plugin '{PROBE}' crashed in"
    for kind, part in ("Parser", "parser"), ("Rule", "shape rule"):
        errors = refusal(model(f'y = test.Faulty{kind}<fault = "{fault}">(x)'))
        assert f"{crashed} its {part} for node 'y' (Faulty{kind})" in errors
    path = model(f'y = test.FaultyKernel<fault = "{fault}">(x)')
    errors = runtime_refusal(path, {"x": X}, "--plugin", PROBE, "--threads", 2)
    assert f"{crashed} its kernel for node 'y' (FaultyKernel)" in errors
    assert errors.count("\n") == 1


@pytest.mark.parametrize("fault", ["segv", "abort", "overflow"])
def test_crash_in_a_pass_after_the_linker_has_run(model, fault):
    path = model("c = Constant<value = float {2}>()  d = Exp(c)  y = Mul(x, d)")
    errors = refusal(path, "--pass", f"after-optimize={fault}")
    assert f"error: plugin '{PROBE}' crashed in the pass '{fault}'" in errors
