"""Tests the rules stage, gate and genrule, and targets that feed each other."""

import shutil
import time

import numpy as np
import pytest
from harness import ROOT, floats
from test_tenonfile import Project, cluster, finish, read_files  # noqa: F401

EXPORT = """import sys, onnx
head = '<ir_version: 10, opset_import: ["" : 21]>'
graph = "g (float[n, 4] x) => (float[n, 4] y) { y = %s(x) }"
onnx.save(onnx.parser.parse_model(head + graph), sys.argv[1])
"""
SOFTMAX = """def fits(model):
    if model.ops.get("softmax", 0) > 0:
        fail("the device has no softmax")

genrule(name = "net", srcs = ["export.py"], outs = ["net.onnx"], cmd = "python export.py $@")
stage(name = "tidy", after = "after-fusion", passes = ["cse"])
gate(name = "no_softmax", stage = ":tidy", check = fits)
model(name = "m", src = ":net", extra_stages = [":tidy"], gates = [":no_softmax"])
"""
CHAIN = """<ir_version: 10, opset_import: ["" : 21]>
g (float[64, 64] x) => (float[64, 64] y) { a = MatMul(x, x) y = MatMul(a, x) }"""


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "a project")
    project.write("chain.onnxtxt", CHAIN)
    return project


def write_gate(project, check, stage=None, source="chain.onnxtxt", options=""):
    project.write(
        "Tenonfile",
        f"""gate(name = "g", stage = {stage!r}, check = lambda m: {check})
model(name = "m", src = "{source}", gates = [":g"], {options})""",
    )


def test_gate_on_an_exported_model(project):
    project.write("Tenonfile", SOFTMAX)
    project.write("export.py", EXPORT % "Softmax")
    output = project.run("tenon build", status=1)
    assert (
        "Tenonfile:3:9: error: gate 'no_softmax' at stage 'tidy' of model 'm': "
        "the device has no softmax\n" in output
    )
    assert set(project.outputs()) == {"net.onnx"}
    # The cache has the refused model, and refuses it again.
    assert "has no softmax" in project.run("tenon build", status=1)
    assert set(project.outputs()) == {"net.onnx"}

    project.write("export.py", EXPORT % "Relu")
    assert project.build() == "2 built, 0 cached"
    project.write("export.py", EXPORT % "Relu" + "# A comment\n")
    assert project.build() == "1 built, 1 cached"
    good = project.outputs()["m.tenon"]
    project.write("export.py", EXPORT % "Softmax")
    project.run("tenon build", status=1)
    assert project.outputs()["m.tenon"] == good


def test_changed_gates_rerun_no_pass(project):
    project.write("Tenonfile", 'model(name = "m", src = "chain.onnxtxt")')
    project.build()
    # The one intermediate tensor has 64 * 64 floats.
    write_gate(project, "m.arena_bytes < 16384")
    output = project.run("tenon build", status=1)
    assert "gate 'g' on model 'm': its function returned False" in output
    write_gate(project, "m.arena_bytes < 1 << 20")
    assert project.build() == "0 built, 1 cached"
    write_gate(project, "m.ops == {'matmul': 2}", "after-infer-shape")
    project.run("tenon clean")
    assert project.build() == "0 built, 1 cached"
    size = len(project.outputs()["m.tenon"])
    write_gate(project, f"m.file_bytes == {size}")
    assert project.build() == "0 built, 1 cached"
    shutil.rmtree(project / ".tenon-cache")
    assert project.build() == "1 built, 0 cached"


@pytest.mark.parametrize("stage", [None, "after-stream-assignment"])
@pytest.mark.parametrize("place, status", [({}, 0), ({"a": "cpu"}, 1)])
def test_gate_that_no_kernel_is_on_the_cpu(project, stage, place, status):
    check = "[fail(k.nodes, 'is on the CPU') for k in m.kernels if k.device == 'cpu']"
    write_gate(project, check, stage, options=f"targets = ['opencl'], place = {place}")
    output = project.run("tenon build", status=status)
    assert ('["a"] is on the CPU' in output) == bool(status)


@pytest.mark.parametrize("options", ["", "verify = True", "emit = 'static'"])
def test_view(project, options):
    project.write("relu.onnxtxt", CHAIN.replace("MatMul(a, x)", "Relu(a)"))
    project.write(
        "Tenonfile",
        f"""def show(m):
    print(m.stage, m.target, m.ops, m.inputs, hasattr(m, "kernels"))
    print([(n.name, n.source_op, n.op, n.outputs[0].shape) for n in m.nodes])
def show_code(m):
    print(m.stage, m.devices, m.emitters, m.streams, m.transfers, m.weight_bytes)
gate(name = "a", stage = "after-optimize", check = show)
gate(name = "b", check = show_code)
pipeline(name = "p", gates = [":a"])
model(name = "m", src = "relu.onnxtxt", pipeline = ":p", gates = [":b"], {options})""",
    )
    assert project.run("tenon build").splitlines()[:3] == [
        'after-optimize host {"matmul": 1, "relu": 1} '
        '[struct(dtype = "float32", name = "x", shape = [64, 64])] False',
        '[("a", "MatMul", "matmul", [64, 64]), ("y", "Relu", "relu", [64, 64])]',
        'None {"cpu": 1} {"gemm": 1} 1 0 0',
    ]


@pytest.mark.parametrize(
    "check, stage, options, message",
    [
        ("m.kernels", "after-fusion", "", "there is no field 'kernels' here"),
        ("m.nodes.clear()", None, "", "this value is frozen"),
        ("pipeline(name = 'p')", None, "", "cannot declare a target"),
        ("[0 for i in range(1 << 40)]", None, "", "more than the limit"),
        ("True", "after-stream-assignment", "targets = ['portable']", "no target"),
        (
            "m.target != 'aarch64'",
            None,
            "targets = ['x86-64-v3', 'aarch64']",
            "model 'm' for aarch64: its function returned False",
        ),
        # The gate comes before the error that a later pass has.
        (
            "fail('too early')",
            "after-fusion",
            "stages = {'after-optimize': ['gpu.module(cse)']}",
            "at stage 'after-fusion' of model 'm': too early",
        ),
    ],
)
def test_gates_that_fail(project, check, stage, options, message):
    write_gate(project, check, stage, options=options)
    assert message in project.run("tenon build", status=1)
    assert not project.outputs()


def test_stages(project):
    def declare(passes, options=""):
        project.write(
            "Tenonfile",
            f"""stage(name = "late", after = ":early", passes = {passes})
stage(name = "early", after = "kAfterBuiltinFusionPass", passes = "canonicalize{{max-iterations=2}}")
gate(name = "g", stage = ":early", check = lambda m: m.ops == {{"matmul": 2}})
model(name = "m", src = "chain.onnxtxt", extra_stages = [":late"], gates = [":g"], {options})""",
        )

    declare([])
    project.build()
    declare(["cse"])
    assert "resumed after stage 'early'" in project.run("tenon build --explain")
    declare(["gpu.module(cse)"])
    output = project.run("tenon build", status=1)
    assert "stage 'late': pass 'gpu.module(cse)' failed" in output

    declare(["cse"], "dump_ir = 'ir', emit = 'mlir'")
    project.build()
    names = [path.stem[3:] for path in sorted((project / "ir").iterdir())]
    assert [n for n in names if n in ("after-fusion", "early", "late")] == [
        "after-fusion",
        "early",
        "late",
    ]
    pipeline = '--pass-pipeline="$(tenon build m --print-pipeline)"'
    again = project.run(f"tenon-opt ir/00-imported.mlir {pipeline}")
    assert again.strip() == (project / "tenon-out/m.mlir").read_text().strip()


@pytest.mark.parametrize("quote", ["", '"', "'"])
def test_file_names_reach_a_command_as_text(project, quote):
    source, result = """a 'b' "c" `touch x` $(touch x) *.txt""", "d/it's; a\\b"
    project.write(source, "text")
    command = f"cat {quote}$<{quote} > {quote}$@{quote}; test ! -e x"
    project.write(
        "Tenonfile",
        f"genrule(name = 'g', srcs = [{source!r}], outs = [{result!r}], cmd = {command!r})",
    )
    assert project.build() == "1 built, 0 cached"
    assert (project / "tenon-out" / result).read_text() == "text"


@pytest.mark.parametrize(
    "command, message",
    [
        ("touch $(OUTS); false | true", "its command ended with the status 1"),
        ("touch $(OUTS); kill -9 $$$$", "its command ended: Killed"),
        ("touch $(location a)", "its command did not write the file 'tenon-out/b'"),
        ("tee $(OUTS) < chain.onnxtxt", "its command ended with the status 1"),
    ],
)
def test_failed_commands_leave_nothing(project, command, message):
    project.write("Tenonfile", f"\ngenrule(name='g', outs=['a', 'b'], cmd={command!r})")
    output = project.run("tenon build", status=1)
    assert f"Tenonfile:2:1: error: genrule 'g' failed: {message}" in output
    assert not project.outputs() and not read_files(project / ".tenon-cache")


def test_killed_build_leaves_nothing(project, tmp_path):
    started = tmp_path / "started"
    command = f"echo half > $@; touch {started}; sleep 1"
    project.write("Tenonfile", f"genrule(name='g', outs=['a'], cmd={command!r})")
    process = project.start("exec tenon build")
    while not started.exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    finish(process, -9)
    assert not project.outputs() and not read_files(project / ".tenon-cache")


def test_commands_follow_what_they_declare(project):
    project.write(
        "Tenonfile",
        """genrule(name = "use", srcs = [":tool", ":word"], outs = ["said"], env = {"B": "b"},
        cmd = "$(location :tool) $$(cat $(location :word)) $$B $${A-unset} > $@")
genrule(name = "make", outs = ["tool", "word"], env = {"A": None},
        cmd = "echo 'echo $$@' > $(location tool); echo $$A > $(location word)")""",
    )
    for word, summary in [("1", "2 built"), ("2", "2 built"), ("1", "0 built")]:
        assert project.build(A=word).startswith(summary)
        assert project.outputs()["said"] == f"{word} b unset\n".encode()
    (project / "tenon-out/word").unlink()
    assert project.build(A="1", C="other") == "0 built, 2 cached"
    assert project.outputs()["word"] == b"1\n"


def test_models_feed_models_and_tests(project):
    project.write("other.onnxtxt", CHAIN.replace("MatMul(a, x)", "Relu(a)"))
    np.save(project / "x.npy", floats(64, 64) / 8)
    project.write(
        "Tenonfile",
        """model(name = "again", src = ":graph")
model(name = "graph", src = "chain.onnxtxt", targets = ["portable"])
model(name = "plain", src = "chain.onnxtxt", O0 = True)
model(name = "other", src = "other.onnxtxt")
[model_test(name = name, model = ":again", inputs = {"x": "x.npy"}, expected = expected)
 for name, expected in {"all": ":plain", "one": {"y": ":plain"}, "wrong": ":other"}.items()]""",
    )
    output = project.run("tenon test", status=1)
    assert "failed wrong\n" in output and "other.tenon: error: output 'y'" in output
    assert output.endswith("4 built, 0 cached\n2 passed, 1 failed\n")


SCHEDULE = """module attributes {transform.with_named_sequence} {
  transform.named_sequence @%s(%%root: !transform.any_op {transform.readonly}) {
    transform.yield
  }
}"""
SCHEDULED = """model(name = "scheduled", src = "chain.onnxtxt", stages = {"after-optimize": [
    "transform-preload-library{transform-library-paths=s.mlir}", "transform-interpreter"]})
"""


def test_file_that_an_option_names_is_an_input(project):
    project.write("Tenonfile", SCHEDULED)
    project.write("s.mlir", SCHEDULE % "__transform_main")
    assert project.build() == "1 built, 0 cached"
    project.write("s.mlir", SCHEDULE % "other")
    assert "__transform_main" in project.run("tenon build", status=1)


def test_compiler_with_flags(project):
    project.write("p.cpp", "int k = K;")
    project.write("Tenonfile", 'plugin(name = "p", srcs = ["p.cpp"])')
    results = set()
    for k in (1, 2):
        assert project.build(CXX=f"clang++ '-DK={k} + 0'") == "1 built, 0 cached"
        results.add(project.outputs()["p.so"])
    assert len(results) == 2


def test_example_and_dask(project, tmp_path, cluster):  # noqa: F811
    """With --explain, work that fell back to the client says so."""
    command = cluster[0] + " --explain"
    shutil.copytree(ROOT / "docs/examples", tmp_path / "examples")
    example = Project(tmp_path / "examples/tenonfile")
    assert example.run("tenon test").endswith("7 built, 0 cached\n3 passed, 0 failed\n")
    local = example.outputs()
    # The plugins would be built here in any case.
    shutil.rmtree(example / ".tenon-cache")
    for name in local.keys() - {"dialect.so", "npu.so"}:
        (example / "tenon-out" / name).unlink()
    output = example.run(command)
    assert output.endswith("5 built, 2 cached\n") and "; built here" not in output
    assert example.outputs() == local

    project.run(f"cp '{ROOT}'/docs/examples/kernel-by-name/* .")
    library = tmp_path / "plugins/libtenon_op_my_add.so"
    library.parent.mkdir()
    project.run(f"clang++ -shared -fPIC -I'{ROOT}/include' MyAdd.cpp -o '{library}'")
    project.write("s.mlir", SCHEDULE % "__transform_main")
    where = 'genrule(name = "where", outs = ["where"], cmd = "pwd > $@")\n'
    by_name = 'model(name = "by_name", src = "model.onnxtxt")\n'
    project.write("Tenonfile", SCHEDULED + by_name + where)
    here, path = project.copy(tmp_path / "here"), str(library.parent)
    here.build(TENON_PLUGIN_PATH=path)
    assert "; built here" not in project.run(command, TENON_PLUGIN_PATH=path)
    sent = project.outputs()
    assert sent.pop("where").startswith(f"{tmp_path}/dask".encode())
    assert sent.items() < here.outputs().items()
    assert project.build(TENON_PLUGIN_PATH=path) == "0 built, 3 cached"
